package dev.carpool.config;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Keeps the documents and samples true. {@code -Dsettings.write} rewrites the reference table. */
class SettingsPageTest {
  private static final Path PAGE = Path.of("docs", "settings.md");
  private static final String HEADER =
      "| Key | Default | Takes | Also in | Meaning |\n|---|---|---|---|---|\n";

  @Test
  void theReferenceIsTheTableOfSettings() throws IOException {
    String page = Files.readString(PAGE);
    String expected =
        page.substring(0, page.indexOf(HEADER))
            + HEADER
            + Settings.all().stream().map(SettingsPageTest::row).collect(Collectors.joining());
    if (Boolean.getBoolean("settings.write")) {
      Files.writeString(PAGE, expected);
    }
    assertThat(Files.readString(PAGE))
        .as("run mvn test -Dtest=SettingsPageTest -Dsettings.write to update the page")
        .isEqualTo(expected);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "docs/settings.md",
        "docs/migrating.md",
        "docs/standby-reads.md",
        "docs/restarts.md"
      })
  void theExamplesLoad(String page) throws IOException {
    var examples =
        Pattern.compile("```yaml\n(.*?)```", Pattern.DOTALL)
            .matcher(Files.readString(Path.of(page)))
            .results();
    assertThat(examples.map(example -> ConfigLoader.parse(example.group(1)))).isNotEmpty();
  }

  @Test
  void theSampleHoldsTheDefaultsAndWorksUncommented() throws IOException {
    String sample = Files.readString(Path.of("conf", "carpool.yaml"));
    assertThat(ConfigLoader.parse(sample).rows())
        .allMatch(row -> row.value().equals(row.defaultValue()));
    assertThat(
            ConfigLoader.parse(sample.replaceAll("(?m)^#(?=\\w|  )", ""))
                .pool("reports", "u")
                .backend()
                .target())
        .isEqualTo(Target.PREFER_STANDBY);
  }

  private static String row(Setting<?> setting) {
    String scopes =
        Stream.of(SettingScope.DATABASE, SettingScope.USER, SettingScope.LISTENER)
            .filter(setting::allowedIn)
            .map(SettingScope::section)
            .collect(Collectors.joining(", "));
    return "| "
        + String.join(
            " | ",
            "`" + setting.name() + "`",
            setting.defaultText().isEmpty() ? "unset" : "`" + setting.defaultText() + "`",
            setting.label().equals("TIME")
                ? "a time"
                : setting
                    .accepts()
                    .replaceFirst("a whole number from |one of ", "")
                    .replace("*", "`*`"),
            scopes + (setting.allowedIn(SettingScope.GLOBAL) ? "" : " only"),
            setting.description() + (setting.needsRestart() ? " Needs a restart." : ""))
        + " |\n";
  }
}
