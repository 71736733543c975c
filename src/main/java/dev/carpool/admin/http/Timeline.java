package dev.carpool.admin.http;

import dev.carpool.admin.monitor.Interval;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.login.RefusalReason;
import dev.carpool.pool.PoolFiller;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Histogram;
import dev.carpool.stats.Stats;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** The last few minutes for the dashboard: the charts' points, and the errors. */
final class Timeline {
  private static final List<Counter> TIMEOUTS =
      List.of(
          ClientConnection.WAIT_TIMEOUTS,
          ClientCloseReason.QUERY_TIMEOUT.counter,
          ClientCloseReason.TRANSACTION_TIMEOUT.counter,
          ClientCloseReason.IDLE_TRANSACTION_TIMEOUT.counter);

  /** Besides the time-outs. A refused login is counted with its reason instead. */
  private static final List<Counter> FAILURES =
      List.of(
          PoolFiller.FAILURES,
          ClientConnection.FAILED_RESTORES,
          PoolGroup.OUT_OF_MEMORY,
          ClientCloseReason.PROTOCOL_ERROR.counter,
          ClientCloseReason.SERVER_LOST.counter,
          ClientCloseReason.SERVER_REFUSED.counter,
          ClientCloseReason.LISTENER_LOST.counter,
          ClientCloseReason.UNSUITABLE_SERVER.counter);

  private final JsonArray points = new JsonArray();
  private final Map<String, Long> failures = new TreeMap<>();
  private long sqlErrors;

  Timeline(Collection<Monitor.Point> timeline, long now) {
    timeline.forEach(point -> points.add(point(point, now)));
  }

  JsonObject json() {
    return JsonObject.of(
        "timeline",
        points,
        "sqlErrors",
        sqlErrors,
        "failures",
        failures.values().stream().mapToLong(Long::longValue).sum());
  }

  /** The errors other than those in SQL, by reason. */
  List<Map.Entry<String, Long>> failures() {
    return List.copyOf(failures.entrySet());
  }

  private JsonObject point(Monitor.Point point, long now) {
    Interval second = point.second();
    Stats stats = second.stats();
    long others = tally(stats, FAILURES);
    for (Map.Entry<RefusalReason, Long> refused : point.refused().entrySet()) {
      failures.merge(
          "login refused: " + Rows.label(refused.getKey()), refused.getValue(), Long::sum);
      others += refused.getValue();
    }
    sqlErrors += stats.get(ResponseWriter.SQL_ERRORS);
    double longestEnded = stats.waitTime.sum() == 0 ? 0 : stats.waitTime.quantile(1);
    return new JsonObject()
        .put("age", seconds((double) (now - point.at())))
        .put("queries", (float) second.perSecond(Stats.REQUESTS_COMPLETED))
        .put("transactions", (float) second.perSecond(Stats.TRANSACTIONS))
        .put("shared", (float) second.perSecond(Stats.SHARED_READS))
        .put("sharedShare", (float) second.sharedShare())
        .put("queryP50", quantile(stats.queryTime, 0.5))
        .put("queryP99", quantile(stats.queryTime, 0.99))
        .put("waitMean", seconds(stats.waitTime.mean()))
        .put("waitLongest", seconds(Math.max(longestEnded, (double) point.longestWait())))
        .put("timeouts", (float) (tally(stats, TIMEOUTS) / second.seconds()))
        .put("failures", (float) (others / second.seconds()))
        .put("sqlErrors", (float) second.perSecond(ResponseWriter.SQL_ERRORS));
  }

  private long tally(Stats stats, List<Counter> counters) {
    long sum = 0;
    for (Counter counter : counters) {
      if (stats.get(counter) > 0) {
        failures.merge(String.valueOf(counter.reason()), stats.get(counter), Long::sum);
        sum += stats.get(counter);
      }
    }
    return sum;
  }

  private static @Nullable Float quantile(Histogram times, double fraction) {
    return times.count() == 0 ? null : seconds(times.quantile(fraction));
  }

  private static float seconds(double nanos) {
    return (float) (nanos / 1e9);
  }
}
