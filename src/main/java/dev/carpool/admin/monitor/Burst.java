package dev.carpool.admin.monitor;

import java.util.concurrent.TimeUnit;

/** Counts failures until a minute passes without one. Admin event loop only. */
final class Burst {
  private static final long QUIET = TimeUnit.MINUTES.toNanos(1);

  private long count;
  private long lastAt;

  void add(long failures, long now) {
    if (failures > 0) {
      count = count(now) + failures;
      lastAt = now;
    }
  }

  long count(long now) {
    return age(now) < QUIET ? count : 0;
  }

  /** The nanoseconds since the last one. */
  long age(long now) {
    return Math.max(0, now - lastAt);
  }
}
