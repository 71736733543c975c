package dev.carpool.topology;

import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Wal;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * Whether one standby has the primary's data, and how late it is. An ordinary role cannot ask a
 * standby which timeline it is replaying, so after a promotion that is inferred from how it moves.
 * Lasts until the standby restarts, as a rewind needs. Guarded by {@link Topology}.
 */
final class Follower {
  /** After a WAL switch, a standby's position may pass the primary's for a moment. */
  private static final int MAX_TIMES_AHEAD = 5;

  /** A standby that stands still this long, where the new primary has never been, has forked. */
  private static final long STUCK = TimeUnit.SECONDS.toNanos(1);

  private static final long FOREVER = Long.MAX_VALUE / 2;

  /** How a standby's WAL relates to the primary's. */
  enum Lineage {
    FOLLOWS,
    /** Past the point of a promotion, and yet to show on which side. */
    UNPROVEN,
    /** It has WAL that the primary does not. */
    FORKED
  }

  private Standby seen;
  private long seenAt;
  private long movedAt;
  private boolean receiving;
  private boolean primaryWasDown;

  /** For how long a primary may have been committing, unseen by this standby and by the probes. */
  private long cutOff;

  /** What it had replayed before the primary was last asked. */
  private long earlier;

  /** What it had replayed when the history began. */
  private long start;

  private int timesAhead;
  private boolean leftBehind;
  private boolean crossedOver;
  private Lineage lineage = Lineage.FOLLOWS;
  private long lag;

  Follower(Standby first, long now) {
    seen = first;
    seenAt = now;
    receiving = first.receiver() != 0;
    cutOff = receiving ? 0 : FOREVER;
    historyBegins(now);
  }

  boolean isSameServer(Standby other) {
    return seen.server().equals(other.server());
  }

  boolean isReceiving() {
    return receiving;
  }

  Lineage lineage() {
    return lineage;
  }

  Duration lag() {
    return Duration.ofNanos(lag);
  }

  /** A limit of zero is none. */
  boolean isLaterThan(Duration limit) {
    return !limit.isZero() && lag > limit.toNanos();
  }

  void saw(Standby next, long now, boolean primaryIsDown) {
    // A receiver that is turned away each time it starts has a new process each time.
    receiving = next.receiver() != 0 && next.receiver() == seen.receiver();
    if (receiving) {
      cutOff = 0;
    } else if (!primaryIsDown || !primaryWasDown) {
      cutOff += now - seenAt;
    }
    if (next.wal() != null && seen.wal() != null) {
      movedAt = next.wal().replayed() == seen.wal().replayed() ? movedAt : now;
      leftBehind &= next.wal().timeline() == seen.wal().timeline();
    }
    primaryWasDown = primaryIsDown;
    seen = next;
    seenAt = now;
  }

  /** Forgets what was known in relation to another primary or timeline. */
  void historyBegins(long now) {
    start = seen.wal() == null ? 0 : seen.wal().replayed();
    movedAt = now;
    earlier = 0;
    timesAhead = 0;
    crossedOver = false;
  }

  /** Nobody can have replayed what the primary had not written when it was asked afterwards. */
  void primaryIsAt(Wal primary) {
    Wal own = seen.wal();
    if (own != null && own.system().equals(primary.system())) {
      boolean ahead = earlier > primary.flushed();
      leftBehind |= ahead && own.timeline() < primary.timeline();
      if (timesAhead < MAX_TIMES_AHEAD) {
        timesAhead = ahead ? timesAhead + 1 : 0;
      }
      earlier = own.replayed();
    }
  }

  /**
   * Works out the lineage and the lag.
   *
   * @param led the primary is answering, so the history is complete
   * @param rivals the positions of old primaries that are still up, and may be feeding it
   */
  void assess(WalHistory history, boolean led, Set<Long> rivals) {
    cutOff = led ? 0 : cutOff;
    Wal own = seen.wal();
    Wal head = history.head();
    long behind = 0;
    if (own == null || head == null) {
      lineage = leftBehind ? Lineage.FORKED : Lineage.FOLLOWS;
      behind = history.lag(seen, seenAt, true);
    } else if (!own.system().equals(head.system())) {
      lineage = led ? Lineage.FORKED : Lineage.FOLLOWS;
    } else if (own.timeline() > head.timeline()) {
      lineage = led ? Lineage.UNPROVEN : Lineage.FOLLOWS;
    } else {
      boolean certain =
          own.timeline() == head.timeline()
              || (own.timeline() + 1 == head.timeline() && own.replayed() <= head.replayed());
      crossedOver = crossedOver || (!certain && showsItFollows(own, history, rivals));
      lineage = lineage(certain || crossedOver);
      behind = history.lag(seen, seenAt, certain);
    }
    lag =
        seen.statedLag() != null
            ? seen.statedLag()
            : Math.max(behind, Math.min(cutOff, seen.replayAge()));
  }

  private boolean showsItFollows(Wal own, WalHistory history, Set<Long> rivals) {
    return receiving
        && ((rivals.isEmpty() && own.replayed() > start)
            || (!rivals.contains(own.flushed()) && history.passesThrough(own)));
  }

  private Lineage lineage(boolean follows) {
    if (leftBehind || timesAhead == MAX_TIMES_AHEAD) {
      return Lineage.FORKED;
    }
    if (follows) {
      return Lineage.FOLLOWS;
    }
    return seenAt - movedAt > STUCK ? Lineage.FORKED : Lineage.UNPROVEN;
  }
}
