package dev.carpool.admin.monitor;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.pool.PoolFiller;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * How many connections a pool has needed in the last hour, in its busiest pooler. Admin event loop
 * only.
 *
 * <p>By Little's law, the time for which connections were held during a second (rate times holding
 * time) is the mean number in use, and the time that requests waited is the mean queue.
 */
final class Demand {
  private static final int MINUTES = 60;
  private static final int QUEUE_MINUTES = 5;

  /** A shorter sample says more about when it was taken than about the load. */
  private static final long SHORTEST_SAMPLE = 200_000_000;

  private static final long BRIEF_WAIT = 1_000_000;

  /** A mean queue below this is the noise of any pool. */
  private static final double SMALLEST_QUEUE = 0.1;

  private final float[] busy = new float[MINUTES];
  private final float[] wanted = new float[MINUTES];
  private final float[] clients = new float[MINUTES];
  private final float[] queue = new float[QUEUE_MINUTES];
  private final int[] reopened = new int[MINUTES];
  private @Nullable Holdup holdup;
  private long idledOut;
  private int minute;

  void sample(PoolSnapshot before, PoolSnapshot after, long nanos) {
    if (nanos < SHORTEST_SAMPLE) {
      return;
    }
    int size = after.config().maxPoolSize();
    double inUse = Math.min(size, (double) (after.heldNanos() - before.heldNanos()) / nanos);
    double waiting = (double) (after.waitedNanos() - before.waitedNanos()) / nanos;
    // Requests also wait while connections open or the backend is down; only a full pool is small.
    boolean full = Math.min(before.counts().open(), after.counts().open()) >= size;
    // Shared reads wait a moment for their batch to leave, however many connections are free.
    long waits = after.stats().waitTime.count() - before.stats().waitTime.count();
    boolean blocked = inUse >= size / 2.0 || waiting * nanos >= (double) waits * BRIEF_WAIT;
    Holdup other = otherCause(before, after);
    double queued = 0;
    if (waiting >= SMALLEST_QUEUE && (other != null || (full && blocked))) {
      holdup = other == null ? Holdup.full(after.config()) : other;
      queued = other == null ? waiting : 0;
      raise(queue, waiting);
    }
    raise(busy, inUse);
    raise(wanted, inUse + queued);
    raise(clients, Math.max(after.counts().clients(), inUse + queued));

    idledOut += growth(before, after, ServerCloseReason.IDLE_TIMEOUT.counter);
    long again = Math.min(idledOut, growth(before, after, PoolFiller.OPENED));
    idledOut -= again;
    reopened[minute % MINUTES] += (int) again;
  }

  /** Forgets the symptoms of the old settings. What the load needs is still known. */
  void reconfigured() {
    Arrays.fill(queue, 0);
    Arrays.fill(reopened, 0);
    idledOut = 0;
  }

  void rollMinute() {
    minute++;
    for (float[] peaks : List.of(busy, wanted, clients, queue)) {
      peaks[minute % peaks.length] = 0;
    }
    reopened[minute % MINUTES] = 0;
  }

  /** The most connections in use, as the mean of a second. */
  double peakBusy() {
    return peak(busy);
  }

  /** Why requests last queued, unless that was long ago. */
  @Nullable Holdup holdup() {
    return peakQueue() > 0 ? holdup : null;
  }

  /** The longest recent queue, as the mean of a second. */
  double peakQueue() {
    return peak(queue);
  }

  /** Connections that were closed as idle and then had to be opened again. */
  int reopened() {
    return Arrays.stream(reopened).sum();
  }

  /** Twice the peak, counting those who queued. More connections than clients are no use. */
  int advisedSize() {
    return Math.max(
        1, Math.min((int) Math.ceil(2 * peak(wanted)), (int) Math.round(peak(clients))));
  }

  /** The reason, if there is one, why a larger pool would not have ended this second's queue. */
  private static @Nullable Holdup otherCause(PoolSnapshot before, PoolSnapshot after) {
    return Stream.of(after, before)
        .map(Holdup::of)
        .filter(Objects::nonNull)
        .filter(
            holdup -> holdup.verdict() != Verdict.TOO_FEW && holdup.verdict() != Verdict.CONNECTING)
        .findFirst()
        .orElse(null);
  }

  private static long growth(PoolSnapshot before, PoolSnapshot after, Counter counter) {
    return after.stats().get(counter) - before.stats().get(counter);
  }

  private void raise(float[] peaks, double value) {
    int slot = minute % peaks.length;
    peaks[slot] = Math.max(peaks[slot], (float) value);
  }

  private static double peak(float[] peaks) {
    float peak = 0;
    for (float value : peaks) {
      peak = Math.max(peak, value);
    }
    return peak;
  }
}
