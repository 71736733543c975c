package dev.carpool.backend;

import dev.carpool.protocol.PgError;
import dev.carpool.session.Pin;
import io.netty.buffer.ByteBuf;
import java.util.Set;

/** Whoever is using a server connection. Called on the connection's event loop. */
public interface LeaseHolder {
  /** A read has been processed, the socket takes writes again, or a cancel has landed. */
  void progressed();

  /** Applies the holder's own time limits. Called several times a second. */
  default void tick(long now) {}

  /** Whether the holder is a batch of several clients' reads. */
  default boolean isShared() {
    return false;
  }

  /** Why the holder keeps the connection between transactions. */
  default Set<Pin> pins() {
    return Set.of();
  }

  /** A notice or notification that no request caused. The caller releases the buffer. */
  default void unprompted(byte type, ByteBuf in, int start, int end) {}

  /** A ReadyForQuery for a Sync that was sent during a failed COPY. */
  default void extraReady() {}

  /**
   * The connection has failed, and all that it owed has been skipped.
   *
   * @param ranNothing it is certain that none of the holder's messages were run
   */
  void lost(PgError error, boolean ranNothing);
}
