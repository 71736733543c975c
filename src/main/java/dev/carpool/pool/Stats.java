package dev.carpool.pool;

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
    for (int i = 0; i < COUNTERS; i++) {
      counts[i] += other.counts[i];
    }
    waitTime.add(other.waitTime);
    queryTime.add(other.queryTime);
    transactionTime.add(other.transactionTime);
    holdTime.add(other.holdTime);
    batchSize.add(other.batchSize);
  }

  public Stats copy() {
    Stats copy = new Stats();
    copy.add(this);
    return copy;
  }
}
