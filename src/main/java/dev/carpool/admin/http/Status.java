package dev.carpool.admin.http;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Advice;
import dev.carpool.admin.monitor.Interval;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.session.Pin;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Stream;

/** Makes the document that the dashboard draws. Its size is bounded. Admin event loop only. */
final class Status {
  private static final int MAX_ROWS = 50;

  private final Monitor monitor;
  private final Control control;
  private final String version;
  private final long started = System.nanoTime();

  Status(Monitor monitor, Control control, String version) {
    this.monitor = monitor;
    this.control = control;
    this.version = version;
  }

  Future<JsonObject> read() {
    return monitor
        .refresh()
        // The rest of the page matters most when a pooler is too busy to answer.
        .compose(unused -> control.contenders().timeout(1, TimeUnit.SECONDS).otherwise(List.of()))
        .map(this::document);
  }

  private JsonObject document(List<ClientSnapshot> contenders) {
    long now = System.nanoTime();
    List<Account> pools = new ArrayList<>(monitor.live());
    pools.sort(
        Comparator.<Account>comparingLong(pool -> pool.counts().longestWait())
            .thenComparingDouble(pool -> pool.lastSecond().perSecond(Stats.REQUESTS_COMPLETED))
            .reversed());
    List<ClientSnapshot> holders =
        contenders.stream()
            .filter(c -> c.server() != null)
            .sorted(ClientSnapshot.LONGEST_FIRST)
            .toList();
    List<Counter> pins =
        Stream.of(Pin.values())
            .map(pin -> pin.counter)
            .filter(c -> monitor.total().get(c) > 0)
            .toList();
    return counts(Monitor.counts(pools))
        .put("version", version)
        .put("poolers", control.config().poolers())
        .put("uptime", TimeUnit.NANOSECONDS.toSeconds(now - started))
        .put("ready", control.ready())
        .put(
            "timeline", new JsonArray(monitor.timeline().stream().map(p -> point(p, now)).toList()))
        .put("pools", table(pools, this::pool))
        .put("holders", table(holders, Status::holder))
        .put("advice", table(monitor.advice(), Status::advice))
        .put(
            "pins",
            table(
                pins,
                pin -> JsonObject.of("reason", pin.reason(), "count", monitor.total().get(pin))));
  }

  private static <T> JsonObject table(List<T> all, Function<T, JsonObject> row) {
    return JsonObject.of(
        "total", all.size(), "rows", new JsonArray(all.stream().limit(MAX_ROWS).map(row).toList()));
  }

  private static JsonObject counts(StateCounts counts) {
    return new JsonObject()
        .put("clients", counts.clients())
        .put("waiting", counts.of(ClientStatus.WAITING))
        .put("pinned", counts.of(ClientStatus.PINNED))
        .put("longestWait", counts.longestWait() / 1e9)
        .put("servers", counts.servers())
        .put("busy", counts.busy());
  }

  private static JsonObject point(Monitor.Point point, long now) {
    Interval second = point.second();
    Stats stats = second.stats();
    double waitP99 = stats.waitTime.sum() == 0 ? 0 : stats.waitTime.quantile(0.99);
    return new JsonObject()
        .put("age", (float) ((now - point.at()) / 1e9))
        .put("queries", (float) second.perSecond(Stats.REQUESTS_COMPLETED))
        .put("transactions", (float) second.perSecond(Stats.TRANSACTIONS))
        .put("shared", (float) second.perSecond(Stats.SHARED_READS))
        .put("sharedShare", (float) second.sharedShare())
        .put("batch", (float) stats.batchSize.mean())
        .put("queryP50", (float) (stats.queryTime.quantile(0.5) / 1e9))
        .put("queryP99", (float) (stats.queryTime.quantile(0.99) / 1e9))
        .put("waitMean", (float) (stats.waitTime.mean() / 1e9))
        .put("waitP99", (float) (waitP99 / 1e9));
  }

  private JsonObject pool(Account pool) {
    return counts(pool.counts())
        .put("database", pool.key().database())
        .put("user", pool.key().user())
        .put("mode", pool.config().poolMode().name().toLowerCase(Locale.ROOT))
        .put("paused", control.paused(pool.key().database()))
        .put("size", pool.size())
        .put("queries", pool.lastSecond().perSecond(Stats.REQUESTS_COMPLETED))
        .put("sharedShare", pool.lastSecond().sharedShare());
  }

  private static JsonObject holder(ClientSnapshot client) {
    return new JsonObject()
        .put("database", client.pool().database())
        .put("user", client.pool().user())
        .put("application", client.application())
        .put("address", client.socket().peer())
        .put("state", client.state().label() + (client.pin().isEmpty() ? "" : ": " + client.pin()))
        .put("seconds", client.nanos() / 1e9)
        .put("statement", client.statement());
  }

  private static JsonObject advice(Advice advice) {
    return new JsonObject()
        .put("subject", advice.subject())
        .put("setting", advice.setting())
        .put("current", advice.current())
        .put("advised", advice.advised())
        .put("verdict", advice.verdict().label())
        .put("reason", advice.reason());
  }
}
