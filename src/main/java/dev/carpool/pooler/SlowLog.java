package dev.carpool.pooler;

import dev.carpool.config.PoolConfig;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.SlowStatements;
import dev.carpool.routing.SlowStatements.SlowCall;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs the statements that took {@code log_min_duration_statement}. Runs on a pooler's loop. */
final class SlowLog {
  private static final Logger LOG = LoggerFactory.getLogger(SlowLog.class);

  /** {@code rank} is its place among its own pool's, so that one pool cannot drown the others. */
  private record Line(PoolConfig pool, int rank, SlowCall call) {}

  private SlowLog() {}

  /** Logs a few, and counts the rest. Call it once a second. */
  static void write(Collection<PoolGroup> groups) {
    List<Line> lines = new ArrayList<>();
    long count = 0;
    for (PoolGroup group : groups) {
      if (group.slow.count() > 0) {
        count += group.slow.count();
        List<SlowCall> calls = group.slow.take();
        for (int rank = 0; rank < calls.size(); rank++) {
          lines.add(new Line(group.config(), rank, calls.get(rank)));
        }
      }
    }
    lines.stream()
        .sorted(Comparator.comparingInt(Line::rank).thenComparingLong(line -> -line.call.nanos()))
        .limit(SlowStatements.MAX_KEPT)
        .forEach(SlowLog::log);
    if (count > SlowStatements.MAX_KEPT) {
      LOG.warn("{} more slow statements were not logged", count - SlowStatements.MAX_KEPT);
    }
  }

  private static void log(Line line) {
    SlowCall call = line.call;
    LOG.warn(
        "slow statement of {}/{}, client {} \"{}\", {} ms{}: {}",
        line.pool.database(),
        line.pool.user(),
        call.client(),
        call.application(),
        Math.round(call.nanos() / 1e3) / 1e3,
        call.failed() ? ", failed" : "",
        call.shape());
  }
}
