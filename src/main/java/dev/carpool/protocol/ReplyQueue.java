package dev.carpool.protocol;

import dev.carpool.protocol.Reply.Outcome;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/**
 * The replies that one server connection owes, in order. It models the two cases in which a server
 * does not answer: it skips to the next Sync after an error, and it ignores Sync during COPY IN.
 * Does no I/O, and belongs to the connection's event loop.
 */
public final class ReplyQueue {
  /** Queued for CopyDone and CopyFail, which have no reply but end the ignoring of Syncs. */
  public static final char COPY_END = 'c';

  /** Queued for a Close whose reply proves that no {@linkplain #inDoubt doubtful} one follows. */
  public static final char FENCE = 'X';

  private static final int MAX_SPARE_ENTRIES = 512;

  private static final class Entry {
    int request;
    Reply reply = Reply.SWALLOW;
    @Nullable Object subject;
  }

  private final ArrayDeque<Entry> owed = new ArrayDeque<>();
  private final ArrayDeque<Entry> spare = new ArrayDeque<>();

  /** The server drops everything until a Sync, and none has been sent. */
  private boolean skipping;

  /** The server has run an extended message since its last ReadyForQuery. */
  private boolean unsynced;

  private boolean copyingIn;

  /** The oldest message has had part of its answer. */
  private boolean begun;

  /** Syncs sent during a COPY IN that failed: the server answers those that it had not read. */
  private int doubtfulSyncs;

  /** Records a message, by its type letter, that is being sent to the server. */
  public void expect(int request, Reply reply, @Nullable Object subject) {
    if (request == ClientMessage.SYNC) {
      skipping = false;
    } else if (skipping || (request == COPY_END && owed.isEmpty())) {
      reply.ended(Outcome.SKIPPED, subject);
      return;
    }
    Entry entry = spare.pollLast();
    if (entry == null) {
      entry = new Entry();
    }
    entry.request = request;
    entry.reply = reply;
    entry.subject = subject;
    owed.addLast(entry);
  }

  /** Who gets the server's next message, or null if none is owed. */
  public @Nullable Reply head() {
    Entry head = owed.peekFirst();
    return head == null ? null : head.reply;
  }

  public @Nullable Object subject() {
    Entry head = owed.peekFirst();
    return head == null ? null : head.subject;
  }

  public boolean isEmpty() {
    return owed.isEmpty();
  }

  public int size() {
    return owed.size();
  }

  public boolean isSkipping() {
    return skipping;
  }

  public boolean isCopyingIn() {
    return copyingIn;
  }

  /** Whether the server waits for COPY data whose end has not been sent. */
  public boolean awaitsCopyData() {
    return copyingIn && owed.stream().noneMatch(entry -> entry.request == COPY_END);
  }

  /** Whether a ReadyForQuery is sure to come with no more from the client. */
  public boolean owesReady() {
    Entry head = owed.peekFirst();
    if (copyingIn && head != null && !isExtended(head)) {
      return !awaitsCopyData();
    }
    // A Sync before the end of a COPY is ignored.
    return !owed.stream()
        .dropWhile(entry -> copyingIn && entry.request != COPY_END)
        .allMatch(ReplyQueue::isExtended);
  }

  /** Whether more ReadyForQuery messages may come than are owed. */
  public boolean inDoubt() {
    return doubtfulSyncs > 0;
  }

  /** Whether nothing is owed and no batch is open. */
  public boolean isIdle() {
    return owed.isEmpty() && !skipping && !unsynced && doubtfulSyncs == 0;
  }

  /**
   * Accounts for a ReadyForQuery.
   *
   * @return false if it answers a doubtful Sync, and so belongs to no entry
   */
  public boolean ready() {
    Entry head = owed.peekFirst();
    unsynced = false;
    boolean due =
        head != null
            && (head.request == ClientMessage.SYNC
                || (!isExtended(head) && (begun || doubtfulSyncs == 0)));
    if (due) {
      finish(Outcome.COMPLETED);
      return true;
    }
    if (doubtfulSyncs == 0) {
      throw outOfStep(ServerMessage.READY_FOR_QUERY);
    }
    doubtfulSyncs--;
    skipping = false;
    return false;
  }

  /** Accounts for any other message, except those that a server may send at any time. */
  public void received(byte type) {
    Entry head = owed.peekFirst();
    if (head == null) {
      throw outOfStep(type);
    }
    if (!begun && head.request != ClientMessage.SYNC) {
      doubtfulSyncs = 0;
    }
    begun = true;
    if (type == ServerMessage.COPY_IN) {
      copyingIn = true;
    } else if (copyingIn
        && (type == ServerMessage.COMMAND_COMPLETE || type == ServerMessage.ERROR)) {
      leaveCopy(type == ServerMessage.ERROR);
    }
    if (!isExtended(head)) {
      return;
    }
    if (type == ServerMessage.ERROR) {
      unsynced = true;
      finish(Outcome.FAILED);
      skipToSync();
    } else if (completes(head.request, type)) {
      unsynced |= head.request != FENCE;
      finish(Outcome.COMPLETED);
    }
  }

  /** Tells everyone who is owed a reply that it will not come. */
  public void abandon() {
    while (!owed.isEmpty()) {
      finish(Outcome.SKIPPED);
    }
  }

  private static boolean isExtended(Entry entry) {
    return !ClientMessage.endsRequest(entry.request);
  }

  private static boolean completes(int request, byte type) {
    return switch (type) {
      case ServerMessage.PARSE_COMPLETE -> require(request == ClientMessage.PARSE, type);
      case ServerMessage.BIND_COMPLETE -> require(request == ClientMessage.BIND, type);
      case ServerMessage.CLOSE_COMPLETE ->
          require(request == ClientMessage.CLOSE || request == FENCE, type);
      case ServerMessage.ROW_DESCRIPTION, ServerMessage.NO_DATA ->
          require(request == ClientMessage.DESCRIBE, type);
      case ServerMessage.COMMAND_COMPLETE,
          ServerMessage.EMPTY_QUERY,
          ServerMessage.PORTAL_SUSPENDED ->
          require(request == ClientMessage.EXECUTE, type);
      default -> false;
    };
  }

  private static boolean require(boolean expected, byte type) {
    if (!expected) {
      throw outOfStep(type);
    }
    return true;
  }

  /** Drops the Syncs that were sent between the COPY and its end. */
  private void leaveCopy(boolean failed) {
    copyingIn = false;
    Entry copy = owed.removeFirst();
    while (!owed.isEmpty() && owed.getFirst().request == ClientMessage.SYNC) {
      owed.removeFirst();
      doubtfulSyncs += failed ? 1 : 0;
    }
    if (!owed.isEmpty() && owed.getFirst().request == COPY_END) {
      owed.removeFirst();
    }
    owed.addFirst(copy);
  }

  private void skipToSync() {
    while (!owed.isEmpty() && owed.getFirst().request != ClientMessage.SYNC) {
      finish(Outcome.SKIPPED);
    }
    skipping = owed.isEmpty();
  }

  private void finish(Outcome outcome) {
    Entry entry = owed.removeFirst();
    while (!owed.isEmpty() && owed.getFirst().request == COPY_END) {
      owed.removeFirst();
    }
    begun = false;
    Reply reply = entry.reply;
    Object subject = entry.subject;
    entry.reply = Reply.SWALLOW;
    entry.subject = null;
    if (spare.size() < MAX_SPARE_ENTRIES) {
      spare.addLast(entry);
    }
    reply.ended(outcome, subject);
  }

  private static PgError outOfStep(byte type) {
    return PgError.violation("the server sent an unexpected message of type " + (char) type);
  }
}
