package dev.carpool.stats;

import java.util.Locale;

/** What Carpool does for a statement, the cheapest first. */
public enum Handling {
  /** It is answered with no server. */
  EARLY,
  /** It may run in a batch with other clients' reads. */
  SHARES,
  /** It takes a connection of its own, and leaves nothing there. */
  ALONE,
  /** Its connection is cleaned before another client gets it. */
  SCRUBS,
  /** PostgreSQL is asked what it left, which costs a round trip. */
  PROBES,
  /** It has left what keeps its client on the connection. */
  PINS;

  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
