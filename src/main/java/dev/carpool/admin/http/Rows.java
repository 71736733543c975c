package dev.carpool.admin.http;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Advice;
import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.HostPort;
import dev.carpool.config.ListenerConfig;
import dev.carpool.stats.StatementCounts;
import dev.carpool.stats.Stats;
import io.vertx.core.json.JsonObject;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The rows of the dashboard's tables. Times are in seconds, and the filter sees only strings. */
final class Rows {
  private Rows() {}

  static JsonObject counts(StateCounts counts) {
    return new JsonObject()
        .put("clients", counts.clients())
        .put("waiting", counts.of(ClientStatus.WAITING))
        .put("pinned", counts.of(ClientStatus.PINNED))
        .put("longestWait", counts.longestWait() / 1e9)
        .put("servers", counts.open())
        .put("busy", counts.busy());
  }

  static JsonObject pool(Account pool, @Nullable Verdict trouble) {
    StateCounts counts = pool.counts();
    boolean queueing = counts.of(ClientStatus.WAITING) > 0 && counts.busy() == counts.open();
    return counts(counts)
        .put("pool", pool.key().toString())
        .put("state", trouble != null ? trouble.label() : queueing ? "queueing" : "ok")
        .put("mode", label(pool.config().poolMode()))
        .put("size", pool.size())
        .put("queries", pool.lastSecond().perSecond(Stats.REQUESTS_COMPLETED))
        .put("sharedShare", pool.lastSecond().sharedShare());
  }

  static JsonObject client(ClientSnapshot client) {
    return new JsonObject()
        .put("pool", client.pool().toString())
        .put("id", client.socket().id())
        .put("application", client.application())
        .put("address", client.socket().peer())
        .put("state", client.state().label())
        .put("pin", client.pin())
        .put("pid", client.server() == null ? null : Integer.toString(client.server().pid()))
        .put("seconds", client.nanos() / 1e9)
        .put("statement", client.statement());
  }

  static JsonObject statement(StatementSnapshot statement) {
    StatementCounts counts = statement.counts();
    return new JsonObject()
        .put("pool", statement.pool().toString())
        .put("statement", statement.statement())
        .put("handling", statement.handling().label())
        .put("why", statement.why())
        .put("calls", counts.calls())
        .put("errors", counts.errors())
        .put("seconds", counts.nanos() / 1e9)
        .put("holding", counts.heldNanos() / 1e9);
  }

  static JsonObject host(HostSnapshot host, List<HostSnapshot> all) {
    Instant failed = host.lastErrorAt();
    return new JsonObject()
        .put("host", host.host().toString())
        .put("state", host.health().label())
        .put("role", host.role().label())
        .put("chosen", host.chosen())
        .put("lag", host.lag() == null ? null : host.lag().toMillis() / 1e3)
        .put("timeline", host.timeline())
        .put("reads", host.reads())
        .put("readShare", host.readShareAmong(all))
        .put("error", failed == null ? null : host.lastError())
        .put(
            "errorAge",
            failed == null
                ? null
                : Math.max(1, Duration.between(failed, Instant.now()).toSeconds()));
  }

  static JsonObject listener(ListenerConfig listener, int port) {
    Path directory = listener.unixSocketDir();
    return new JsonObject()
        .put("name", listener.name())
        .put("address", new HostPort(listener.host(), port).toString())
        .put("socket", directory == null ? null : directory.resolve(".s.PGSQL." + port).toString())
        .put("tls", listener.tls() == null ? "off" : label(listener.tls().mode()));
  }

  static JsonObject advice(Advice advice) {
    return new JsonObject()
        .put("subject", advice.subject())
        .put("setting", advice.setting())
        .put("current", advice.current())
        .put("advised", advice.advised())
        .put("verdict", advice.verdict().label())
        .put("reason", advice.reason());
  }

  static JsonObject reason(Map.Entry<String, Long> count) {
    return JsonObject.of("reason", count.getKey(), "count", count.getValue());
  }

  static String label(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }
}
