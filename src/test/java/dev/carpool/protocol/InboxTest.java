package dev.carpool.protocol;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class InboxTest {
  private final Inbox inbox = new Inbox();

  private static ByteBuf bytes(String text) {
    return Unpooled.buffer().writeBytes(Messages.bytes(text));
  }

  private String unread() {
    return inbox.buffer().toString(inbox.start(), inbox.available(), ISO_8859_1);
  }

  @AfterEach
  void release() {
    inbox.clear();
  }

  @Test
  void aReadIsHeldWithoutACopyAndReleasedOnceDrained() {
    ByteBuf read = bytes("abc");
    inbox.add(read);
    assertThat(inbox.buffer()).isSameAs(read);
    inbox.consume(3);
    inbox.tidy();
    assertThat(read.refCnt()).isZero();
  }

  @Test
  void markedBytesSurviveTidyingAndLaterReads() {
    inbox.add(bytes("--------ab"));
    inbox.consume(8);
    inbox.mark();
    inbox.consume(2);
    inbox.tidy();
    inbox.add(bytes("cd"));
    assertThat(unread()).isEqualTo("cd");
    assertThat(inbox.keptBytes()).isEqualTo(2);
    inbox.rewind();
    assertThat(unread()).isEqualTo("abcd");
  }

  @Test
  void unmarkingGivesUpWhatWasKept() {
    inbox.add(bytes("abcd"));
    inbox.mark();
    inbox.consume(2);
    inbox.unmark();
    inbox.rewind();
    assertThat(unread()).isEqualTo("cd");
  }

  @Test
  void aSliceThatIsStillBeingWrittenIsNotOverwritten() {
    inbox.add(Unpooled.buffer(4).writeBytes(Messages.bytes("abcd")));
    ByteBuf slice = inbox.buffer().retainedSlice(0, 3);
    inbox.consume(3);
    inbox.tidy();
    inbox.add(bytes("efg"));
    assertThat(slice.toString(ISO_8859_1)).isEqualTo("abc");
    assertThat(unread()).isEqualTo("defg");
    slice.release();
  }

  @Test
  void aRunEndsAtAnotherTypeOrAnIncompleteMessage() {
    inbox.add(bytes("D\0\0\0\5xD\0\0\0\5yC\0\0\0\4"));
    assertThat(Inbox.endOfRun(inbox.buffer(), 0, 17, (byte) 'D')).isEqualTo(12);
    assertThat(Inbox.endOfRun(inbox.buffer(), 0, 11, (byte) 'D')).isEqualTo(6);
    assertThat(Inbox.endOfRun(inbox.buffer(), 0, 8, (byte) 'D')).isEqualTo(6);
  }

  @ParameterizedTest
  @ValueSource(ints = {Integer.MIN_VALUE, -1, 3, Integer.MAX_VALUE})
  void anImpossibleLengthIsAnError(int length) {
    inbox.add(bytes("Q").writeInt(length));
    assertThatThrownBy(() -> Inbox.frameLength(inbox.buffer(), 0))
        .isInstanceOf(PgError.class)
        .hasMessageContaining("invalid message length");
  }
}
