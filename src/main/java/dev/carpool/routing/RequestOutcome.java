package dev.carpool.routing;

/** How a request was answered. */
public enum RequestOutcome {
  SHARED,
  /** It was one statement that opened a transaction, on a connection of its own. */
  ALONE,
  /** It was anything else that succeeded, and its time may include the client's or another's. */
  RELAYED,
  FAILED
}
