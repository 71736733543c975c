package dev.carpool.relay;

import dev.carpool.transport.Outbox;

/**
 * The start of a transaction in its client's input and output, kept for as long as the transaction
 * could start again unseen on another connection. Belongs to the client's event loop.
 */
public final class ReplayPoint {
  private static final int MAX_KEPT_BYTES = 256 * 1024;

  private final RequestReader requests;
  private final Outbox out;
  private long firstReplyAt;

  public ReplayPoint(RequestReader requests, Outbox out) {
    this.requests = requests;
    this.out = out;
  }

  public void set() {
    requests.inbox.mark();
    firstReplyAt = out.position();
  }

  public boolean isSet() {
    return requests.inbox.isMarked();
  }

  /** Something has happened that must not happen twice. */
  public void drop() {
    requests.inbox.unmark();
  }

  public void dropIfTooLarge() {
    if (requests.inbox.keptBytes() > MAX_KEPT_BYTES) {
      drop();
    }
  }

  /** Takes back the replies and makes the requests unread, unless some reply has left. */
  public boolean rewind() {
    boolean unseen = out.rewind(firstReplyAt);
    if (unseen) {
      requests.rewind();
    }
    return unseen;
  }
}
