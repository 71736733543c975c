package dev.carpool.topology;

import dev.carpool.topology.HostStatus.Snapshot;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Wal;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Iterator;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * When one timeline reached each position, which turns a standby's position into a lag. The age of
 * its last commit alone would grow while the primary is merely idle. Guarded by {@link Topology}.
 */
final class WalHistory {
  private static final int MAX_MARKS = 4096;
  private static final long NOWHERE = -1;

  /** Reports further apart than this had a time between them when nobody was probing. */
  private static final long GAP = TimeUnit.SECONDS.toNanos(1);

  /**
   * A state that was reached between two reports.
   *
   * @param beforeLastEnd a position that lies before the last commit or abort
   */
  private record Mark(
      long position, @Nullable Snapshot snapshot, long beforeLastEnd, long notYetAt, long seenAt) {}

  private final Deque<Mark> marks = new ArrayDeque<>();
  private @Nullable Wal head;
  private long reportedAt;

  /** The newest state, or null if no position is known. */
  @Nullable Wal head() {
    return head;
  }

  /** Whether a state can follow the ones that are here. */
  boolean leadsTo(@Nullable Wal wal) {
    return head == null
        || wal == null
        || (wal.system().equals(head.system())
            && wal.timeline() == head.timeline()
            && wal.flushed() >= head.flushed());
  }

  /** Adds a report. The snapshot is a primary's. */
  void record(@Nullable Wal wal, @Nullable Snapshot snapshot, long now) {
    head = wal;
    long position = wal == null ? NOWHERE : wal.flushed();
    Mark last = marks.peekLast();
    if (last == null) {
      marks.add(new Mark(position, snapshot, NOWHERE, now, now));
    } else if (!Objects.equals(snapshot, last.snapshot)) {
      marks.add(new Mark(position, snapshot, last.position, reportedAt, now));
    } else if (position != last.position) {
      marks.add(new Mark(position, snapshot, last.beforeLastEnd, reportedAt, now));
    }
    if (marks.size() > MAX_MARKS) {
      marks.removeFirst();
    }
    reportedAt = now;
  }

  /** Whether a standby is at the very position that some report gave. */
  boolean passesThrough(Wal standby) {
    return marks.stream()
        .anyMatch(
            mark -> mark.position == standby.replayed() || mark.position == standby.flushed());
  }

  /**
   * The age, at {@code seenAt}, of the oldest commit that a standby lacks.
   *
   * @param sameTransactions its transaction IDs are sure to mean what the primary's do
   */
  long lag(Standby standby, long seenAt, boolean sameTransactions) {
    Mark missed = null;
    for (Iterator<Mark> older = marks.descendingIterator(); older.hasNext(); ) {
      Mark mark = older.next();
      if (!has(standby, mark, sameTransactions)) {
        missed = mark;
      } else if (missed == null) {
        return 0;
      } else {
        boolean unwatched = missed.seenAt - missed.notYetAt > GAP;
        long atMost = Math.min(standby.replayAge(), seenAt - missed.notYetAt);
        return Math.max(seenAt - missed.seenAt, unwatched ? atMost : 0);
      }
    }
    return missed == null ? 0 : Math.max(seenAt - missed.seenAt, standby.replayAge());
  }

  /** WAL with no commit in it is not missed, nor is half a record, which cannot be replayed. */
  private static boolean has(Standby standby, Mark mark, boolean sameTransactions) {
    Wal wal = standby.wal();
    Snapshot own = standby.snapshot();
    Snapshot wanted = mark.snapshot;
    if (wal == null || mark.position == NOWHERE) {
      return wanted == null || own.xmax() >= wanted.xmax();
    }
    return wal.replayed() >= mark.position
        || (wanted != null
            && (sameTransactions || wal.flushed() >= mark.position)
            && wal.replayed() > mark.beforeLastEnd
            && own.xmin() >= wanted.xmin()
            && own.xmax() >= wanted.xmax());
  }
}
