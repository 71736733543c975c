package dev.carpool.notify;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import java.util.LinkedHashSet;
import java.util.Objects;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One channel's subscribers, and its notifications that some of them have not been sent. Each is
 * stored once. Belongs to the pool's event loop.
 */
final class ChannelLog {
  /** One client, as a log sees it. */
  interface Subscriber {
    /** It had been sent everything, and now has something to read. */
    void fallBehind(Cursor cursor);

    /** The log has lost its source. */
    void cutOff(PgError reason);
  }

  private static final int ENTRY_BYTES = 72;

  /** A whole NotificationResponse. */
  static final class Entry {
    /** Its place among all that the listening connection has read. */
    final long sequence;

    final byte[] message;
    final boolean ascii;

    /** The weight of all earlier entries. */
    private final long offset;

    private @Nullable Entry next;
    private int cursors;

    private Entry(long sequence, byte[] message, long offset) {
      this.sequence = sequence;
      this.message = message;
      this.offset = offset;
      ascii = IntStream.range(Messages.HEADER + 4, message.length).allMatch(at -> message[at] >= 0);
    }
  }

  /** The place of a subscriber that is behind. It keeps its entry, and all later ones, stored. */
  final class Cursor {
    private Entry entry;

    private Cursor(Entry entry) {
      this.entry = entry;
      entry.cursors++;
    }

    ChannelLog log() {
      return ChannelLog.this;
    }

    Entry entry() {
      return entry;
    }

    long unreadBytes() {
      return appended - entry.offset;
    }

    /** Moves past its entry. After the last one it is closed, and returns false. */
    boolean advance(Subscriber owner) {
      Entry next = entry.next;
      if (next == null) {
        caughtUp.add(owner);
      } else {
        next.cursors++;
      }
      close();
      entry = next == null ? entry : next;
      return next != null;
    }

    void close() {
      entry.cursors--;
      while (head != null && head.cursors == 0) {
        memory.charge(Holding.NOTIFICATIONS, -weight(head));
        head = head.next;
      }
      tail = head == null ? null : tail;
    }
  }

  final String channel;

  /** Includes those whose handover has not ended, who are given nothing yet. */
  final Set<Subscriber> subscribers = new LinkedHashSet<>(2);

  private final MemoryBudget memory;
  private final Set<Subscriber> caughtUp = new LinkedHashSet<>(2);
  private @Nullable Entry head;
  private @Nullable Entry tail;
  private long appended;
  private int readers;

  ChannelLog(String channel, MemoryBudget memory) {
    this.channel = channel;
    this.memory = memory;
  }

  /** Gives a subscriber all that follows. */
  void start(Subscriber subscriber) {
    caughtUp.add(subscriber);
    readers++;
  }

  /** Gives a subscriber no more. It must have no cursor here. */
  void stop(Subscriber subscriber) {
    caughtUp.remove(subscriber);
    readers--;
  }

  /** Stores a notification, and returns how many are to get it. */
  int append(long sequence, byte[] message) {
    if (readers == 0) {
      return 0;
    }
    Entry entry = new Entry(sequence, message, appended);
    appended += weight(entry);
    memory.charge(Holding.NOTIFICATIONS, weight(entry));
    if (head == null) {
      head = entry;
    } else {
      Objects.requireNonNull(tail).next = entry;
    }
    tail = entry;
    caughtUp.forEach(subscriber -> subscriber.fallBehind(new Cursor(entry)));
    caughtUp.clear();
    return readers;
  }

  private static int weight(Entry entry) {
    return ENTRY_BYTES + entry.message.length;
  }
}
