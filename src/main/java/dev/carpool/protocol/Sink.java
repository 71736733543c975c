package dev.carpool.protocol;

import io.netty.buffer.ByteBuf;

/** Where relayed bytes go. */
public interface Sink {
  /** Sends a range on. The caller still releases {@code source}. */
  void forward(ByteBuf source, int start, int end);
}
