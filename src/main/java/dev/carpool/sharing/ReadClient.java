package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import org.jspecify.annotations.Nullable;

/** The client of a read that was offered for sharing. Exactly one callback ends each offer. */
public interface ReadClient {
  /** When the read arrived. */
  long since();

  /** The connection that suits the client best if it turns out to be alone. */
  @Nullable ServerConnection preferred();

  /** The replies, all but ReadyForQuery, are in the client's outbox. */
  void answered();

  /** Nobody else came, so the client gets the connection to itself. */
  void granted(ServerConnection server);

  /** The read must run on a connection of its own, as the client sent it. */
  void runAlone();

  void timedOut();

  void refused(Throwable cause);
}
