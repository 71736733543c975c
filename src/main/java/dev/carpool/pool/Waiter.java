package dev.carpool.pool;

import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Someone who wants a connection. Exactly one of the callbacks ends each wait. */
public interface Waiter<M extends PoolEntry> {
  /** How a connection suits a waiter. */
  enum Fit {
    NONE,
    /** The waiter would leave it unfit for some others. */
    SPOILS,
    FULL
  }

  default Fit fit(M entry) {
    return Fit.FULL;
  }

  /** The startup parameters of a new connection that would fit. */
  default Map<String, String> startup() {
    return Map.of();
  }

  /** Equal for the waiters of one tenant, among which the pool is shared fairly. */
  default long tenant() {
    return 0;
  }

  /** See {@link PoolEntry#key}. */
  Object key();

  /** A connection to take ahead of all others if it is idle. */
  @Nullable M preferred();

  /** When the wait began, by the pool's clock. */
  long since();

  void granted(M entry);

  /** The wait reached {@code query_wait_timeout}. */
  void timedOut();

  /** No connection can be had, for a reason that waiting will not mend. */
  void refused(Throwable cause);
}
