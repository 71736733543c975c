package dev.carpool.backend;

import dev.carpool.session.Session;

/** Whose values currval and lastval would give on one backend. Belongs to its event loop. */
public final class ServerSequences {
  /** The client that last used a sequence here, or zero, and its count of such uses by then. */
  private long user;

  private long use;

  public void usedBy(Session session) {
    session.sequences.used();
    user = session.id();
    use = session.sequences.uses();
  }

  /** Whether the backend has this client's latest values. */
  public boolean areOf(Session session) {
    return user == session.id() && use == session.sequences.uses();
  }

  /** Whether DISCARD SEQUENCES must run before this client's transaction. */
  boolean mustDiscardFor(Session session) {
    return user != 0 && !areOf(session);
  }

  public void discarded() {
    user = 0;
  }
}
