package dev.carpool.transport;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.protocol.Messages;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.embedded.EmbeddedChannel;
import org.junit.jupiter.api.Test;

class OutboxTest {
  private static final String LONG = "x".repeat(100_000);
  private final EmbeddedChannel channel = new EmbeddedChannel();
  private final Loop loop = new Loop(channel.eventLoop(), System::nanoTime);
  private final Outbox out = Outbox.toClient(channel, loop);

  /** Returns the source, which only the outbox can still hold. */
  private ByteBuf forward(String text) {
    ByteBuf source = Unpooled.buffer().writeBytes(Messages.bytes(text));
    out.forward(source, 0, text.length());
    source.release();
    return source;
  }

  private String written() {
    channel.runPendingTasks();
    StringBuilder all = new StringBuilder();
    for (ByteBuf next = channel.readOutbound(); next != null; next = channel.readOutbound()) {
      all.append(next.toString(ISO_8859_1));
      next.release();
    }
    return all.toString();
  }

  @Test
  void shortRangesLeaveAsOneBufferAtTheEndOfTheTurn() {
    forward("ab");
    forward("cd");
    assertThat(channel.outboundMessages()).isEmpty();
    channel.runPendingTasks();
    assertThat(channel.outboundMessages()).hasSize(1);
    assertThat(written()).isEqualTo("abcd");
  }

  @Test
  void aServerIsSentItsWorkBeforeClientsGetTheirAnswers() {
    forward("answer");
    Outbox.toServer(channel, loop).buffer().writeBytes(Messages.bytes("work,"));
    assertThat(written()).isEqualTo("work,answer");
  }

  @Test
  void aLongRangeLeavesAsASliceInItsTurn() {
    forward("a");
    ByteBuf source = forward(LONG);
    forward("b");
    assertThat(source.refCnt()).isOne();
    assertThat(out.position()).isEqualTo(LONG.length() + 2L);
    assertThat(written()).isEqualTo("a" + LONG + "b");
    assertThat(source.refCnt()).isZero();
  }

  @Test
  void whatIsHeldCanBeTakenBack() {
    forward("before");
    out.hold();
    long mark = out.position();
    forward(LONG);
    assertThat(written()).isEqualTo("before");
    assertThat(out.rewind(mark)).isTrue();
    forward("after");
    assertThat(written()).isEmpty();
    out.letGo();
    assertThat(written()).isEqualTo("after");
  }

  @Test
  void whatHasLeftCannotBeTakenBack() {
    forward("ab");
    assertThat(written()).isEqualTo("ab");
    forward("cd");
    assertThat(out.rewind(1)).isFalse();
    assertThat(written()).isEqualTo("cd");
  }

  @Test
  void aClosedSocketKeepsNothingAndHoldsNobodyUp() {
    assertThat(channel.close().isSuccess()).isTrue();
    assertThat(forward(LONG).refCnt()).isZero();
    assertThat(out.isWritable()).isTrue();
    assertThat(out.backlog()).isZero();
  }
}
