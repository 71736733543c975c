package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.fixture.Fuzz;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** No bytes make the analyzer throw, or point outside them, or lose state by normalizing. */
public class AnalyzerFuzzTest {
  private static final Analyzer ANALYZER = new Analyzer(bytes -> {});
  private static final List<Dialect> DIALECTS =
      List.of(Analyses.USUAL, new Dialect(false, "LATIN1"), new Dialect(true, "SHIFT_JIS_2004"));

  @Test
  void survivesAnyBytes(@TempDir Path directory) throws IOException, InterruptedException {
    List<byte[]> seeds = EffectsTest.cases().stream().map(c -> c.sql().getBytes(UTF_8)).toList();
    Fuzz.run(AnalyzerFuzzTest.class, directory, 10_000, seeds);
  }

  /** Jazzer's entry point. */
  public static void fuzzerTestOneInput(byte[] text) {
    for (Dialect dialect : DIALECTS) {
      Analysis analysis = ANALYZER.analyze(text, 0, text.length, dialect);
      for (Command c : analysis.commands()) {
        check(c.start() < c.end() && c.end() <= text.length && c.bodyStart() < c.end());
        check(c.index() < analysis.statements());
      }
      for (SequenceCall call : analysis.sequenceCalls()) {
        check(text[call.open()] == '(' && text[call.close()] == ')');
      }
    }
    Analysis normalized = ANALYZER.analyze(text, 0, text.length, Analyses.USUAL);
    Analysis exact = Analyzer.scan(new Source(text, 0, text.length, true), true, false);
    check((exact.effects() & ~normalized.effects()) == 0);
    check(
        normalized
            .settings()
            .names(SettingUses.LASTING)
            .containsAll(exact.settings().names(SettingUses.LASTING)));
    check(normalized.commands().equals(exact.commands()));
  }

  private static void check(boolean holds) {
    if (!holds) {
      throw new AssertionError();
    }
  }
}
