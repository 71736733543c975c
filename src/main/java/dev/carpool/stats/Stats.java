package dev.carpool.stats;

import java.util.Arrays;

/**
 * One pool's counts, and the counters of its traffic. Its event loop writes them; others get a
 * {@link #copy}.
 */
public final class Stats {
  public static final Counter REQUESTS_STARTED =
      Counter.of("requests_started", "Requests received: each is owed one ReadyForQuery.");
  public static final Counter REQUESTS_COMPLETED =
      Counter.of("requests_completed", "Requests answered or abandoned.");
  public static final Counter TRANSACTIONS = Counter.of("transactions", "Transactions ended.");
  public static final Counter BYTES_RECEIVED =
      Counter.of("received_bytes", "Bytes received from clients.");
  public static final Counter BYTES_SENT = Counter.of("sent_bytes", "Bytes sent to clients.");
  public static final Counter CLIENT_PARSES =
      Counter.of("client_parses", "Named statements that clients prepared.");
  public static final Counter SERVER_PARSES =
      Counter.of("server_parses", "Statements prepared again on another server connection.");
  public static final Counter BINDS = Counter.of("binds", "Binds of named statements.");
  public static final Counter SHARED_READS =
      Counter.of("shared_reads", "Reads answered from a shared connection.");

  /** Nanoseconds that a request waited for a server connection. */
  public final Histogram waitTime;

  /** Nanoseconds from sending a request to its ReadyForQuery. */
  public final Histogram queryTime;

  /** Nanoseconds from a transaction's first request to its end. */
  public final Histogram transactionTime = nanos(false);

  /** Nanoseconds from lending a server connection to its return; a shared batch counts once. */
  public final Histogram holdTime = nanos(false);

  /** Reads in a shared batch. */
  public final Histogram batchSize = new Histogram(0, 9, false);

  private long[] counts = new long[Counter.all().size()];

  public Stats() {
    this(true);
  }

  private Stats(boolean fine) {
    waitTime = nanos(fine);
    queryTime = nanos(fine);
  }

  /** Smaller stats, for sums whose quantiles nobody asks for. */
  public static Stats coarse() {
    return new Stats(false);
  }

  private static Histogram nanos(boolean fine) {
    return new Histogram(16, 22, fine);
  }

  /** Roughly what it retains beyond its size when new. */
  public int grownBytes() {
    return waitTime.splitBytes() + queryTime.splitBytes();
  }

  public void count(Counter counter) {
    count(counter, 1);
  }

  public void count(Counter counter, long amount) {
    grow(counter.index() + 1);
    counts[counter.index()] += amount;
  }

  public long get(Counter counter) {
    return counter.index() < counts.length ? counts[counter.index()] : 0;
  }

  public void add(Stats other) {
    add(other, 1);
  }

  private void add(Stats other, int sign) {
    grow(other.counts.length);
    for (int i = 0; i < other.counts.length; i++) {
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

  private void grow(int length) {
    if (counts.length < length) {
      counts = Arrays.copyOf(counts, length);
    }
  }
}
