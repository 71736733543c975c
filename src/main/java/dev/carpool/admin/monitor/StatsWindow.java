package dev.carpool.admin.monitor;

import dev.carpool.stats.Stats;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Collects counts until it is rolled over. Costs nothing while idle. Admin event loop only. */
final class StatsWindow {
  private final Supplier<Stats> empty;
  private @Nullable Stats open;
  private Interval last = new Interval(Interval.NOTHING, 1);

  StatsWindow(Supplier<Stats> empty) {
    this.empty = empty;
  }

  void add(Stats delta) {
    if (open == null) {
      open = empty.get();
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
