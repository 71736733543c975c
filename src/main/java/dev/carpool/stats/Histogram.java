package dev.carpool.stats;

/** Counts values in buckets whose upper bounds double. Not thread-safe. */
public final class Histogram {
  private final int shift;
  private final long[] counts;
  private long sum;

  /** The first bucket ends at {@code 2^shift}; the last of {@code buckets} has no bound. */
  Histogram(int shift, int buckets) {
    this.shift = shift;
    this.counts = new long[buckets];
  }

  public void record(long value) {
    int bucket = 64 - Long.numberOfLeadingZeros(Math.max(value - 1, 0) >>> shift);
    counts[Math.min(bucket, counts.length - 1)]++;
    sum += value;
  }

  public int buckets() {
    return counts.length;
  }

  /** The greatest value that the bucket holds. */
  public long upperBound(int bucket) {
    return bucket == counts.length - 1 ? Long.MAX_VALUE : 1L << (shift + bucket);
  }

  /** The values in this bucket alone. */
  public long count(int bucket) {
    return counts[bucket];
  }

  public long count() {
    long total = 0;
    for (long count : counts) {
      total += count;
    }
    return total;
  }

  public long sum() {
    return sum;
  }

  /** Estimates a quantile by interpolating in its bucket; 0 if nothing was recorded. */
  public double quantile(double fraction) {
    double rank = fraction * count();
    for (int i = 0; i < counts.length; i++) {
      if (counts[i] > 0 && rank <= counts[i]) {
        double low = i == 0 ? 0 : (double) upperBound(i - 1);
        return i == counts.length - 1 ? low : low + (upperBound(i) - low) * rank / counts[i];
      }
      rank -= counts[i];
    }
    return 0;
  }

  /** The mean value; 0 if nothing was recorded. */
  public double mean() {
    return (double) sum / Math.max(1, count());
  }

  void add(Histogram other, int sign) {
    for (int i = 0; i < counts.length; i++) {
      counts[i] += sign * other.counts[i];
    }
    sum += sign * other.sum;
  }
}
