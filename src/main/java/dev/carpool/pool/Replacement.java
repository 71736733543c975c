package dev.carpool.pool;

/**
 * Whether a pool's clients would get another connection for one that it closes. Called on the
 * pool's event loop.
 */
public interface Replacement {
  /** Whether one could be opened now. If that is not known, it is found out for a later call. */
  boolean isAssured();

  /** Whether one could be opened now, and nothing says that this will change with time. */
  boolean isAssuredLater();

  /** Whether the server is known to refuse a new one. */
  boolean isRuledOut();
}
