package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;

/**
 * Counts how often a client's request has been repeated because its server connection was lost.
 * Belongs to the client's event loop.
 */
final class Replays {
  private static final int MAX = 2;

  private int count;
  private long latestAt;

  /** A new request begins. */
  void clear() {
    count = 0;
  }

  /**
   * Counts one more try on another connection, and says whether that is allowed. A restart ends all
   * connections at once, so meeting another that was already dead uses up no try.
   */
  boolean take(ServerConnection lost, PgError error, long now) {
    String code = error.sqlState();
    boolean wholesale =
        code.equals(SqlState.CONNECTION_FAILURE)
            || code.equals(SqlState.ADMIN_SHUTDOWN)
            || code.equals(SqlState.CRASH_SHUTDOWN);
    if (count > 0 && wholesale && lost.openedAt() - latestAt < 0) {
      return true;
    }
    latestAt = now;
    return count++ < MAX;
  }
}
