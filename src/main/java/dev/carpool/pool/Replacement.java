package dev.carpool.pool;

/**
 * Whether a pool's clients would get another connection for one that it closes. Called on the
 * pool's event loop.
 */
public interface Replacement {
  /** Whether one could be opened now. If that is not known, it is found out for a later call. */
  default boolean isAssured() {
    return true;
  }

  /** The same, and nothing says that this will change with time. */
  default boolean isAssuredLater() {
    return true;
  }

  /** Whether the server is known to refuse a new one. */
  default boolean isRuledOut() {
    return false;
  }
}
