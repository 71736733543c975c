package dev.carpool.session;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.protocol.Messages;
import dev.carpool.sql.SequenceCall;
import java.util.List;
import org.junit.jupiter.api.Test;

class SequencesTest {
  private static final String LASTVAL = "SELECT lastval()";
  private static final String CURRVAL = "SELECT currval('s')";
  private final Sequences sequences = new Sequences();

  private String answer(String sql, Long... advanced) {
    Rewrite rewrite = new Rewrite(Messages.bytes(sql));
    var call =
        new SequenceCall(
            sql.equals(LASTVAL), "SELECT ".length(), sql.indexOf('('), sql.indexOf(')'));
    sequences.answer(List.of(call), List.of(advanced), rewrite);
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
  void atTheBoundKeptValuesAreStillUpdated() {
    for (int sequence = 1; sequence <= 5000; sequence++) {
      sequences.keep(sequence, sequence);
    }
    sequences.keep(1, -5);
    assertThat(answer(CURRVAL)).contains("'-5'").doesNotContain("'1'", "'5000'");
  }
}
