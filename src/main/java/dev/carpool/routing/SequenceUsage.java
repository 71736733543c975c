package dev.carpool.routing;

/** What one pool has seen of its clients' use of sequences. Belongs to the pool's event loop. */
public final class SequenceUsage {
  private boolean read;

  /** From now on, the values of currval and lastval are kept after each transaction. */
  public void noteRead() {
    read = true;
  }

  public boolean isRead() {
    return read;
  }
}
