package dev.carpool.login;

import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;

/** A client that may come in. Exactly one of the methods is called, once. */
public interface Admitted {
  /**
   * Takes over a channel on which AuthenticationOk has been written but not flushed.
   *
   * @param unread what the client has sent since, which the callee releases
   */
  void start(Channel channel, ByteBuf unread);

  /** The client left first. */
  void abandon();
}
