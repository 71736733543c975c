package dev.carpool.admin.monitor;

import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;

/** What was counted in a stretch of time. Nobody changes its stats. */
public record Interval(Stats stats, double seconds) {
  /** Stats in which nothing was counted. */
  static final Stats NOTHING = new Stats();

  public double perSecond(Counter counter) {
    return stats.get(counter) / seconds;
  }

  /** The part of the requests that were answered from a shared connection. */
  public double sharedShare() {
    long requests = Math.max(1, stats.get(Stats.REQUESTS_COMPLETED));
    return Math.min(1, (double) stats.get(Stats.SHARED_READS) / requests);
  }
}
