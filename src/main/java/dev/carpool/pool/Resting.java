package dev.carpool.pool;

import dev.carpool.pool.PoolEntry.State;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import java.util.ArrayDeque;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * The free connections that a full pool keeps from its waiters, to stay within its {@link
 * ActiveLimit}. They rest only while the others change hands quickly and somebody waits, so nobody
 * is held up by a slow statement or a lock. Belongs to the pool's event loop.
 */
public final class Resting<M extends PoolEntry> {
  static final Counter RESTS =
      Counter.of(
          "rests", "Times that a free server connection was held back, as fewer were faster.");

  private static final int SLICE_MILLIS = 10;
  private static final int MIN_HANDOVERS = 10;

  /** A connection that has been lent for longer does not count toward the limit. */
  private static final long BRIEF_NANOS = 25_000_000;

  private final List<M> entries;
  private final Consumer<M> offer;
  private final PoolTimer timer;
  private final LongSupplier clock;
  private final Stats stats;
  private final ActiveLimit search = new ActiveLimit();
  private final ArrayDeque<M> resting = new ArrayDeque<>(0);
  private boolean timing;
  private boolean waking;
  private int limit = Integer.MAX_VALUE;
  private int uncounted;
  private int handovers;
  private long sliceAt;
  private long transactions;

  /** {@code entries} is a live view of the pool's, and {@code offer} gives it one back. */
  Resting(List<M> entries, Consumer<M> offer, PoolTimer timer, LongSupplier clock, Stats stats) {
    this.entries = entries;
    this.offer = offer;
    this.timer = timer;
    this.clock = clock;
    this.stats = stats;
  }

  /** Keeps a free connection, or returns false if it is for a waiter. None may be idle. */
  boolean takes(M entry) {
    if (waking || active() <= limit) {
      handovers++;
      if (!timing) {
        startSlice(clock.getAsLong());
      }
      return false;
    }
    stats.count(RESTS, entry.state == State.RESTING ? 0 : 1);
    entry.state = State.RESTING;
    resting.push(entry);
    return true;
  }

  /** Offers each to the pool, which closes those that are due and gives back the rest. */
  void review() {
    for (int left = resting.size(); left > 0 && !resting.isEmpty(); left--) {
      offer.accept(resting.removeLast());
    }
  }

  void wakeAll() {
    boolean before = waking;
    waking = true;
    review();
    waking = before;
  }

  private int active() {
    return entries.size() - uncounted - resting.size();
  }

  private void startSlice(long now) {
    timing = true;
    handovers = 0;
    sliceAt = now;
    transactions = stats.get(Stats.TRANSACTIONS);
    timer.after(SLICE_MILLIS, this::endSlice);
  }

  private void endSlice() {
    if (handovers < MIN_HANDOVERS) {
      limit = Integer.MAX_VALUE;
      search.interrupted();
      wakeAll();
      timing = false;
      return;
    }
    long now = clock.getAsLong();
    uncounted = 0;
    for (M entry : entries) {
      uncounted += !entry.isIdle() && now - entry.changedAt > BRIEF_NANOS ? 1 : 0;
    }
    search.record(
        stats.get(Stats.TRANSACTIONS) - transactions, now - sliceAt, entries.size() - uncounted);
    limit = search.current();
    startSlice(now);
    while (!resting.isEmpty() && active() < limit) {
      offer.accept(resting.pop());
    }
  }
}
