package dev.carpool.session;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.protocol.Messages;
import dev.carpool.sql.Analyses;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;

class SequencesTest {
  private static final String LASTVAL = "SELECT lastval()";
  private static final String CURRVAL = "SELECT currval('s')";
  private final Sequences sequences = new Sequences();

  private static Analysis analyze(String sql) {
    return new Analyzer(bytes -> {}).analyze(Messages.bytes(sql), 0, sql.length(), Analyses.USUAL);
  }

  private String answer(String sql, Long... advanced) {
    Set<Long> usable = new HashSet<>(sequences.kept());
    Sequences.dropAdvanced(
        usable, advanced.length == 0 ? 0 : Effects.ADVANCES_SEQUENCE, List.of(advanced));
    Rewrite rewrite = new Rewrite(Messages.bytes(sql));
    sequences.answer(analyze(sql), usable, false, rewrite);
    return Messages.wire(rewrite.apply());
  }

  @Test
  void lastvalIsAnsweredUnlessAnySequenceMayHaveMoved() {
    sequences.keep(0, 41);
    sequences.keep(0, 42);
    assertThat(answer(LASTVAL)).contains("'42'").doesNotContain("'41'");
    assertThat(answer(LASTVAL, 7L)).isEqualTo(LASTVAL);
  }

  @Test
  void currvalIsAnsweredForTheSequencesThatHaveNotMoved() {
    sequences.keep(7, 700);
    sequences.keep(8, 800);
    assertThat(answer(CURRVAL, 8L)).contains("'700'", "('s')").doesNotContain("'800'");
    assertThat(answer(CURRVAL, 7L, 8L)).isEqualTo(CURRVAL);
  }

  @Test
  void forgottenValuesLeaveTheCallsToTheServer() {
    sequences.keep(0, 1);
    sequences.keep(7, 1);
    sequences.forget();
    assertThat(answer(LASTVAL)).isEqualTo(LASTVAL);
    assertThat(answer(CURRVAL)).isEqualTo(CURRVAL);
  }

  @Test
  void atTheBoundTheOldestValuesGo() {
    for (int sequence = 1; sequence <= 5000; sequence++) {
      sequences.keep(sequence, sequence);
    }
    sequences.keep(1, -5);
    assertThat(answer(CURRVAL)).contains("'-5'", "'5000'").doesNotContain("'1'", "'2'");
  }

  @Test
  void aTextThatNamesAnythingElseMayDoMoreThanRead() {
    assertThat(List.of(LASTVAL, "SELECT currval(pg_get_serial_sequence('t', 'id'))"))
        .allMatch(sql -> Sequences.onlyReads(analyze(sql)));
    assertThat(List.of("SELECT f(), lastval()", "SELECT lastval() FROM v", "EXECUTE p(lastval())"))
        .noneMatch(sql -> Sequences.onlyReads(analyze(sql)));
  }

  @Test
  void aTextGrowsByABoundedFactor() {
    for (int sequence = 1; sequence <= 100; sequence++) {
      sequences.keep(sequence, sequence);
    }
    String sql = CURRVAL + ", currval('s')".repeat(20_000);
    assertThat(answer(sql).length()).isLessThan(11 * sql.length() + (1 << 20));
  }
}
