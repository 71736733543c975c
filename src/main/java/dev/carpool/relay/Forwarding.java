package dev.carpool.relay;

import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import io.netty.buffer.ByteBuf;
import org.jspecify.annotations.Nullable;

/** A reply that gives the client the whole answer, and acts only on how it ended. */
abstract class Forwarding implements Reply {
  private final Reply responses;

  Forwarding(Reply responses) {
    this.responses = responses;
  }

  @Override
  public final @Nullable Sink sink(byte type) {
    return responses.sink(type);
  }

  @Override
  public final void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    responses.read(type, in, start, end, subject);
  }
}
