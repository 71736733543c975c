package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Waiter;

/**
 * The client of a read that has been enqueued. Exactly one callback ends the wait, and {@link
 * #granted} means that nobody else came, so that the client gets the connection to itself.
 */
public interface ReadClient extends Waiter<ServerConnection> {
  /** The replies, all but ReadyForQuery, are in the client's outbox. */
  void answered();

  /** The read must run on a connection of its own, as the client sent it. */
  void runAlone();
}
