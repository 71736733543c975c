package dev.carpool.notify;

import dev.carpool.notify.ChannelLog.Cursor;
import dev.carpool.notify.ChannelLog.Entry;
import dev.carpool.transport.Outbox;
import java.util.Comparator;
import java.util.PriorityQueue;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What one listener has not been sent: a cursor for each channel on which it is behind, merged in
 * the order of arrival. Belongs to the listener's event loop.
 */
final class Unread {
  private static final Comparator<Cursor> OLDEST_FIRST =
      Comparator.comparingLong(cursor -> cursor.entry().sequence);

  private final ChannelLog.Subscriber owner;
  private final PriorityQueue<Cursor> cursors = new PriorityQueue<>(1, OLDEST_FIRST);

  Unread(ChannelLog.Subscriber owner) {
    this.owner = owner;
  }

  void add(Cursor cursor) {
    cursors.add(cursor);
  }

  @Nullable Entry first() {
    Cursor oldest = cursors.peek();
    return oldest == null ? null : oldest.entry();
  }

  long bytes() {
    return cursors.stream().mapToLong(Cursor::unreadBytes).sum();
  }

  /**
   * Writes notifications in order, and returns their size. It stops after {@code room} bytes, at
   * sequence number {@code until}, or with {@code asciiOnly} at one that is not ASCII.
   */
  int write(Outbox out, int room, long until, boolean asciiOnly) {
    int written = 0;
    for (Entry next = first();
        next != null && written < room && next.sequence < until && (next.ascii || !asciiOnly);
        next = first()) {
      out.buffer().writeBytes(next.message);
      written += next.message.length;
      Cursor oldest = cursors.remove();
      if (oldest.advance(owner)) {
        cursors.add(oldest);
      }
    }
    return written;
  }

  void drop(Set<String> channels) {
    cursors.removeIf(
        cursor -> {
          boolean dropped = channels.contains(cursor.log().channel);
          if (dropped) {
            cursor.close();
          }
          return dropped;
        });
  }
}
