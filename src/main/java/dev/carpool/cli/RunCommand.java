package dev.carpool.cli;

import dev.carpool.config.ConfigLoader;
import dev.carpool.config.Setting;
import dev.carpool.config.SettingScope;
import dev.carpool.config.Settings;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Option;

/** {@code carpool [flags]}: runs the pooler until it is told to stop. Main thread. */
@Command(
    name = "carpool",
    description = {
      "A PostgreSQL connection pooler. --backend HOST:PORT is a complete set-up.",
      "",
      "Each flag is also a YAML key (max_pool_size) and a variable (CARPOOL_MAX_POOL_SIZE). A"
          + " flag beats a variable, which beats the file. A bare TIME is seconds; 500ms, 10m"
          + " and 1h work too.",
      ""
    },
    commandListHeading = "%nCommands:%n",
    exitCodeListHeading = "%nExit status:%n",
    exitCodeList = {
      ExitCode.OK + ":Success, or a shutdown that was asked for.",
      ExitCode.SOFTWARE + ":Any other failure.",
      ExitCode.USAGE + ":A bad flag, variable or file, or a port in use."
    })
final class RunCommand extends CliCommand {
  private final Map<String, String> environment;

  @Option(
      names = {"-c", "--config"},
      paramLabel = "FILE",
      description = "A YAML file, watched for changes. Also " + ConfigLoader.CONFIG_VARIABLE + ".")
  @Nullable String file;

  RunCommand(Map<String, String> environment) {
    this.environment = environment;
  }

  @Override
  public Integer call() {
    Map<Setting<?>, String> flags = new LinkedHashMap<>();
    for (Setting<?> setting : Settings.in(SettingScope.GLOBAL)) {
      List<String> given = spec.findOption(setting.flag()).stringValues();
      if (!given.isEmpty()) {
        flags.put(
            setting, setting.isList() ? String.join(",", given) : given.get(given.size() - 1));
      }
    }
    String path =
        Objects.requireNonNullElse(
            file, environment.getOrDefault(ConfigLoader.CONFIG_VARIABLE, ""));
    return Daemon.run(new ConfigLoader(path.isEmpty() ? null : Path.of(path), environment, flags));
  }

  /** The flag for a setting. */
  static OptionSpec option(Setting<?> setting) {
    String help =
        setting.description()
            + (setting.label().equals("WORD") ? " It is " + setting.accepts() + "." : "")
            + (setting.defaultText().isEmpty() ? "" : " Default: " + setting.defaultText() + ".");
    OptionSpec.Builder option =
        OptionSpec.builder(setting.flag())
            .paramLabel(setting.label())
            .type(String.class)
            .description(help);
    return (setting.label().equals("BOOL") ? option.arity("0..1").fallbackValue("true") : option)
        .build();
  }
}
