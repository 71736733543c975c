package dev.carpool.stats;

import org.jspecify.annotations.Nullable;

/**
 * Counts values in buckets whose upper bounds double. A fine one also splits each bucket that is
 * used, so that its quantiles are right to 3%. Not thread-safe.
 */
public final class Histogram {
  private static final int PART_BITS = 4;
  private static final int PARTS = 1 << PART_BITS;

  private final int shift;
  private final long[] counts;
  private final long @Nullable [][] parts;
  private int split;
  private long sum;

  /** The first bucket ends at {@code 2^shift}; the last of {@code buckets} has no bound. */
  Histogram(int shift, int buckets, boolean fine) {
    this.shift = shift;
    this.counts = new long[buckets];
    this.parts = fine ? new long[buckets][] : null;
  }

  public void record(long value) {
    long below = Math.max(value - 1, 0);
    int bucket = Math.min(64 - Long.numberOfLeadingZeros(below >>> shift), counts.length - 1);
    counts[bucket]++;
    sum += value;
    if (parts != null) {
      long part = (below - lowerBound(bucket)) >>> (widthBits(bucket) - PART_BITS);
      partsOf(parts, bucket)[(int) Math.min(part, PARTS - 1)]++;
    }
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

  /** Estimates a quantile; 0 if nothing was recorded. */
  public double quantile(double fraction) {
    double rank = fraction * count();
    for (int i = 0; i < counts.length; i++) {
      if (counts[i] > 0 && rank <= counts[i]) {
        return lowerBound(i) + Math.scalb(position(i, rank), widthBits(i));
      }
      rank -= counts[i];
    }
    return 0;
  }

  /** The mean value; 0 if nothing was recorded. */
  public double mean() {
    return (double) sum / Math.max(1, count());
  }

  /** Roughly what the split buckets retain. */
  int splitBytes() {
    return split * (16 + Long.BYTES * PARTS);
  }

  /**
   * Adds the other's values, or with a sign of -1 takes them away. A fine one takes only fine ones.
   */
  void add(Histogram other, int sign) {
    for (int i = 0; i < counts.length; i++) {
      counts[i] += sign * other.counts[i];
      long[] more = (other.parts == null || other.counts[i] == 0) ? null : other.parts[i];
      if (parts != null && more != null) {
        long[] own = partsOf(parts, i);
        for (int part = 0; part < PARTS; part++) {
          own[part] += sign * more[part];
        }
      }
    }
    sum += sign * other.sum;
  }

  /** Where in a bucket, from 0 to 1, the value of this rank lies: in the middle of its part. */
  private double position(int bucket, double rank) {
    long[] own = parts == null ? null : parts[bucket];
    long passed = 0;
    for (int part = 0; own != null && part < PARTS; part++) {
      passed += own[part];
      if (passed > 0 && rank <= passed) {
        return (part + 0.5) / PARTS;
      }
    }
    return rank / counts[bucket];
  }

  private long lowerBound(int bucket) {
    return bucket == 0 ? 0 : 1L << widthBits(bucket);
  }

  /** The last bucket counts as one more doubling. */
  private int widthBits(int bucket) {
    return shift + Math.max(0, bucket - 1);
  }

  private long[] partsOf(long[][] all, int bucket) {
    long[] own = all[bucket];
    if (own == null) {
      own = new long[PARTS];
      all[bucket] = own;
      split++;
    }
    return own;
  }
}
