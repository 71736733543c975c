package dev.carpool.protocol;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Requests and answers are written as their type letters. */
class ReplyQueueTest {
  private final ReplyQueue queue = new ReplyQueue();
  private final List<String> ends = new ArrayList<>();

  private void send(String requests) {
    for (int i = 0; i < requests.length(); i++) {
      char request = requests.charAt(i);
      queue.expect(
          request, Reply.SWALLOW.then(outcome -> ends.add(request + " " + outcome)), request);
    }
  }

  private void receive(String answers) {
    for (int i = 0; i < answers.length(); i++) {
      if (answers.charAt(i) == 'Z') {
        assertThat(queue.ready()).as("the ReadyForQuery was owed").isTrue();
      } else {
        queue.received((byte) answers.charAt(i));
      }
    }
  }

  @Test
  void eachMessageEndsWithItsLastAnswer() {
    send("PDBECSQ");
    receive("1t");
    assertThat(queue.subject()).isEqualTo('D');
    receive("T2DDs3ZTDCE");
    assertThat(queue.subject()).isEqualTo('Q');
    receive("Z");
    assertThat(ends).hasSize(7).allMatch(end -> end.endsWith("COMPLETED"));
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void aBatchIsOpenUntilItsSync() {
    send("P");
    receive("1");
    assertThat(queue.isEmpty()).isTrue();
    assertThat(queue.isIdle()).isFalse();
    send("S");
    receive("Z");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void anErrorSkipsEvenAQueryButNothingPastTheSync() {
    send("BEQSP");
    receive("EZ1");
    assertThat(ends)
        .containsExactly("B FAILED", "E SKIPPED", "Q SKIPPED", "S COMPLETED", "P COMPLETED");
  }

  @Test
  void whatIsSentAfterAnErrorIsSkippedAtOnce() {
    send("P");
    receive("E");
    send("B");
    assertThat(ends).containsExactly("P FAILED", "B SKIPPED");
    assertThat(queue.isSkipping()).isTrue();
    send("S");
    receive("Z");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void aSyncInsideACopyIsNotAnswered() {
    send("ES");
    receive("G");
    assertThat(queue.isCopyingIn()).isTrue();
    send("ScS");
    receive("CZ");
    assertThat(ends).containsExactly("E COMPLETED", "S COMPLETED");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void aSyncInsideAFailedCopyIsInDoubtUntilAFence() {
    send("EScS");
    receive("GEZ");
    assertThat(queue.inDoubt()).isTrue();
    assertThat(queue.isIdle()).isFalse();
    send("X");
    receive("3");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void anAnsweredDoubtfulSyncDoesNotEndTheNextQuery() {
    send("EScSQ");
    receive("GEZ");
    assertThat(queue.ready()).isFalse();
    assertThat(queue.subject()).isEqualTo('Q');
    receive("CZ");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void aCopyEndWithNoCopyIsOwedNothing() {
    send("cQc");
    receive("EZ");
    assertThat(queue.isIdle()).isTrue();
  }

  @Test
  void abandoningSkipsEverythingInOrder() {
    send("BES");
    queue.abandon();
    assertThat(ends).containsExactly("B SKIPPED", "E SKIPPED", "S SKIPPED");
    assertThat(queue.head()).isNull();
  }

  @ParameterizedTest
  @ValueSource(strings = {"2", "3", "T", "C", "Z", "11"})
  void anAnswerThatDoesNotFitIsAnError(String answers) {
    send("P");
    assertThatThrownBy(() -> receive(answers))
        .isInstanceOf(PgError.class)
        .hasMessageContaining("unexpected message");
  }
}
