package dev.carpool.backend;

import dev.carpool.protocol.OwnReply;
import org.jspecify.annotations.Nullable;

/**
 * The COMMIT or ROLLBACK of a transaction that only read, whose client has had its answer. The
 * connection may be lent at once. Its next holder's first batch takes this along, and otherwise it
 * gets a Sync of its own at the end of the turn. Used once, on the connection's event loop.
 */
public final class EarlyEnd implements OwnReply {
  private final Runnable onDone;

  /** How much had been sent on the connection, up to its last message. */
  long position;

  /** It has a Sync of its own, so that what is sent behind it runs even if it fails. */
  boolean synced;

  private boolean done;

  EarlyEnd(Runnable onDone) {
    this.onDone = onDone;
  }

  /** Whether the server has answered, or is being closed. */
  public boolean isDone() {
    return done;
  }

  /** Only the Execute has a subject. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (subject != null && !synced) {
      finish();
    }
  }

  void finish() {
    done = true;
    onDone.run();
  }
}
