package dev.carpool.memory;

import java.util.Locale;

/** What memory is held for. */
public enum Holding {
  CLIENTS(Kind.STATE, "Clients, with their settings, channels and names for statements"),
  STATEMENTS(Kind.STATE, "Clients' prepared statements; equal ones count once"),
  NOTIFICATIONS(Kind.STATE, "Notifications that some listener has not been sent"),
  POOLS(Kind.STATE, "Pools, their server connections, and the names that they have learned"),
  LOGINS(Kind.STATE, "Logins in progress that have sent more than is usual"),
  STARTUPS(Kind.CACHE, "Sets of startup parameters that PostgreSQL has accepted"),
  SHAPES(Kind.CACHE, "What each shape of statement names and may do"),
  STATEMENT_COUNTS(Kind.CACHE, "The rows of SHOW STATEMENTS"),
  CATALOG(Kind.CACHE, "Facts about tables and routines"),
  SPARE_STATEMENTS(Kind.CACHE, "Statements that no client holds, kept in case one wants them"),
  REQUESTS(Kind.BUFFER, "Bytes from clients that have not been relayed"),
  LARGE_REQUESTS(Kind.BUFFER, "Room for messages that must be read whole"),
  UNSENT(Kind.BUFFER, "Bytes that a client or server has not read");

  /** State and caches share the heap. Buffers are in direct memory. */
  public enum Kind {
    STATE,
    CACHE,
    BUFFER;

    public String label() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  public final Kind kind;
  public final String description;

  Holding(Kind kind, String description) {
    this.kind = kind;
    this.description = description;
  }

  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
