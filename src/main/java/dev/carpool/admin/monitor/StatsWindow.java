package dev.carpool.admin.monitor;

import dev.carpool.stats.Stats;
import org.jspecify.annotations.Nullable;

/** Collects counts until it is rolled over. Costs nothing while idle. Admin event loop only. */
final class StatsWindow {
  private @Nullable Stats open;
  private Interval last = new Interval(Interval.NOTHING, 1);

  void add(Stats delta) {
    if (open == null) {
      open = new Stats();
    }
    open.add(delta);
  }

  void roll(double seconds) {
    last = new Interval(open == null ? Interval.NOTHING : open, seconds);
    open = null;
  }

  /** The last complete interval. */
  Interval last() {
    return last;
  }
}
