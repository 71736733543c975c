package dev.carpool.pool;

import java.util.Arrays;

/** One pool's counts, in plain fields. Its event loop writes them; others get a {@link #copy}. */
public final class Stats {
  private static final int COUNTERS = Counter.values().length;

  /** Nanoseconds that a request waited for a server connection. */
  public final Histogram waitTime = nanos();

  /** Nanoseconds from sending a request to its ReadyForQuery. */
  public final Histogram queryTime = nanos();

  /** Nanoseconds from a transaction's first request to its end. */
  public final Histogram transactionTime = nanos();

  /** Nanoseconds from lending a server connection to its return; a shared batch counts once. */
  public final Histogram holdTime = nanos();

  /** Reads in a shared batch. */
  public final Histogram batchSize = new Histogram(0, 9);

  private final long[] counts = new long[COUNTERS];

  private static Histogram nanos() {
    return new Histogram(16, 22);
  }

  public void count(Counter counter) {
    counts[counter.ordinal()]++;
  }

  public void count(Counter counter, long amount) {
    counts[counter.ordinal()] += amount;
  }

  public long get(Counter counter) {
    return counts[counter.ordinal()];
  }

  public void add(Stats other) {
    add(other, 1);
  }

  private void add(Stats other, int sign) {
    for (int i = 0; i < COUNTERS; i++) {
      counts[i] += sign * other.counts[i];
    }
    waitTime.add(other.waitTime, sign);
    queryTime.add(other.queryTime, sign);
    transactionTime.add(other.transactionTime, sign);
    holdTime.add(other.holdTime, sign);
    batchSize.add(other.batchSize, sign);
  }

  /** What has been counted since an earlier copy. */
  public Stats since(Stats earlier) {
    Stats difference = copy();
    difference.add(earlier, -1);
    return difference;
  }

  /** Whether anything has been counted since an earlier copy. */
  public boolean changedSince(Stats earlier) {
    return !Arrays.equals(counts, earlier.counts)
        || waitTime.sum() != earlier.waitTime.sum()
        || holdTime.sum() != earlier.holdTime.sum();
  }

  public Stats copy() {
    Stats copy = new Stats();
    copy.add(this);
    return copy;
  }
}
