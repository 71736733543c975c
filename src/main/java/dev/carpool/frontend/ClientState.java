package dev.carpool.frontend;

import dev.carpool.session.Session;

/**
 * What Carpool is doing for a client. Whether the client is in a transaction is a separate fact,
 * which its {@link Session} has.
 */
public enum ClientState {
  /** Its next message must first be routed. It has a server connection only if it is pinned. */
  READY,
  /** A request has failed without a server, and the rest of its batch is being dropped. */
  DISCARDING,
  /** Its read waits for, or is in, a shared batch or a try at a standby. */
  SHARING,
  /** It waits for a server connection of its own. */
  QUEUED,
  /** Its messages go to a server connection. */
  LINKED,
  /** Carpool is finding out what its transaction left. */
  SETTLING,
  CLOSED;

  boolean mayBecome(ClientState next) {
    return switch (this) {
      case READY ->
          next == DISCARDING
              || next == SHARING
              || next == QUEUED
              || next == LINKED
              || next == CLOSED;
      case DISCARDING, SETTLING -> next == READY || next == CLOSED;
      case SHARING, QUEUED ->
          next == READY || next == DISCARDING || next == QUEUED || next == LINKED || next == CLOSED;
      case LINKED ->
          next == READY
              || next == DISCARDING
              || next == QUEUED
              || next == SETTLING
              || next == CLOSED;
      case CLOSED -> false;
    };
  }

  /** Whether the client's request has been routed, and has no connection of its own yet. */
  public boolean isWaiting() {
    return this == SHARING || this == QUEUED;
  }
}
