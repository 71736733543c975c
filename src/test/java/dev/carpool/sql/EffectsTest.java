package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Checks the cases in effects.txt. They share one analyzer, whose cache must keep them apart. */
class EffectsTest {
  private static final Analyzer ANALYZER = new Analyzer(bytes -> {});

  record Case(String sql, String expected) {}

  static List<Case> cases() throws IOException {
    try (InputStream in = EffectsTest.class.getResourceAsStream("effects.txt")) {
      String table = new String(Objects.requireNonNull(in).readAllBytes(), UTF_8);
      List<Case> cases = new ArrayList<>();
      String expected = "";
      for (String line : table.lines().toList()) {
        if (line.startsWith("  ")) {
          cases.add(new Case(line.strip().replace('¶', '\n'), expected));
        } else if (!line.startsWith("#")) {
          expected = line;
        }
      }
      return cases;
    }
  }

  @ParameterizedTest
  @MethodSource("cases")
  void effectsAndSettings(Case c) {
    byte[] text = c.sql().getBytes(UTF_8);
    Analysis analysis = ANALYZER.analyze(text, 0, text.length, Analyses.USUAL);
    int effects = analysis.effects();
    assertThat(Effects.implied(effects)).isEqualTo(effects);
    int hidden = effects == Effects.UNSHAREABLE ? 0 : Effects.UNSHAREABLE;
    if ((effects & Effects.OPAQUE) != 0) {
      hidden |=
          Effects.UNKNOWN | Effects.ADVANCES_SEQUENCE | Effects.ANY_SEQUENCE | Effects.RUNS_DATA;
    }
    String shown = Analyses.describe(effects & ~hidden);
    assertThat(
            (shown + " " + String.join(" ", analysis.settings().names(SettingUses.LASTING)))
                .strip())
        .isEqualTo(c.expected());
  }

  @Test
  void noTwoEffectsShareABit() throws IllegalAccessException {
    for (var field : Effects.class.getFields()) {
      if (field.getType() == int.class && Integer.bitCount(field.getInt(null)) == 1) {
        assertThat(Analyses.describe(field.getInt(null))).isEqualTo(field.getName());
      }
    }
  }
}
