package dev.carpool.sharing;

import dev.carpool.sql.Analysis;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Whether one shape of read has lately been fast and small, and how much work it is. Belongs to its
 * pool's event loop.
 */
final class ShapeHistory {
  /** A longer run is slow. Lenient, because a measured time includes waiting for a core. */
  static final long SLOW_NANOS = TimeUnit.MILLISECONDS.toNanos(20);

  static final int SMALL_BYTES = 32 * 1024;

  private static final long MIN_COST = TimeUnit.MICROSECONDS.toNanos(10);
  private static final long FORGIVEN_NANOS = TimeUnit.SECONDS.toNanos(10);
  private static final int FIRST_PROBATION = 3;
  private static final int LAST_PROBATION = 4096;

  /** Good runs on a connection of its own that it still owes. */
  private int owed = FIRST_PROBATION;

  private int probation = FIRST_PROBATION;
  private long lostAt;
  private boolean isNew = true;

  /** Whose trust it shares on, if it never ran alone. */
  private @Nullable NewShapes sponsor;

  /** Near the low end of the measured times: the rest is other people's work. */
  private long cost = SLOW_NANOS;

  static ShapeHistory of(Analysis analysis) {
    if (analysis.history() instanceof ShapeHistory history) {
      return history;
    }
    ShapeHistory history = new ShapeHistory();
    analysis.history(history);
    return history;
  }

  boolean isGood() {
    return owed == 0;
  }

  long cost() {
    return cost;
  }

  /** Spares a shape that has never run its probation, if its forerunners have earned that. */
  void admit(NewShapes newShapes) {
    if (isNew && newShapes.areTrusted()) {
      isNew = false;
      sponsor = newShapes;
      owed = 0;
      cost = Math.max(MIN_COST, newShapes.cost());
    }
  }

  void ranAlone(long nanos, long bytes, NewShapes newShapes) {
    boolean bad = nanos > SLOW_NANOS || bytes > SMALL_BYTES;
    if (isNew && bad) {
      newShapes.distrust();
    } else if (isNew) {
      newShapes.ranWell(nanos);
    }
    isNew = false;
    if (bad) {
      disappoint();
      owed = Math.max(owed, FIRST_PROBATION);
    } else {
      owed = Math.max(owed - 1, 0);
      cost = Math.max(MIN_COST, Math.min(nanos, cost + cost / 8));
    }
  }

  /** Learns from a batch that took {@code ratio} times its estimate. */
  void ranShared(double ratio) {
    cost = Math.max(MIN_COST, (long) (cost * Math.min(ratio, 1.005)));
  }

  /** It was in a slow batch, and nothing shows whose fault that was. */
  void doubt() {
    disappoint();
    owed = Math.max(owed, 1);
  }

  /** It spoiled a batch. Each further time, it takes longer to be trusted again. */
  void lose(long now) {
    disappoint();
    if (lostAt == 0 || now - lostAt > FORGIVEN_NANOS) {
      probation = FIRST_PROBATION;
    }
    if (owed < probation) {
      probation = Math.min(LAST_PROBATION, probation * 4);
      owed = probation;
    }
    lostAt = now;
  }

  private void disappoint() {
    if (sponsor != null) {
      sponsor.distrust();
      sponsor = null;
    }
  }
}
