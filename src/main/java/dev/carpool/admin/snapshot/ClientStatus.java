package dev.carpool.admin.snapshot;

import java.util.Locale;

/** What a client is doing. */
public enum ClientStatus {
  /** Between transactions, with no server connection. */
  IDLE,
  /** It has sent a request and has no server connection yet. */
  WAITING,
  /** A request is running. */
  ACTIVE,
  /** It keeps a server connection for an open transaction, and runs nothing. */
  IDLE_IN_TRANSACTION,
  /** It keeps a server connection between transactions, for the session state there. */
  PINNED;

  public String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
