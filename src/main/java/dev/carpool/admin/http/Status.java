package dev.carpool.admin.http;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Incident;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.ListenerConfig;
import dev.carpool.session.Pin;
import dev.carpool.standby.OnPrimary;
import dev.carpool.stats.Counter;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import io.vertx.core.json.JsonObject;
import java.net.InetAddress;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Makes the document that the dashboard draws. Its size is bounded. Admin event loop only. */
final class Status {
  private static final int LONG_PAGE = 25;
  private static final int SHORT_PAGE = 10;
  private static final int INCIDENTS_PAGE = 4;

  /** Each pooler describes this many of its heaviest for each poll. */
  private static final int STATEMENTS = 100;

  private static final int STATEMENTS_SEARCHED = 500;

  private final Monitor monitor;
  private final Control control;
  private final String version;
  private final long started = System.nanoTime();

  Status(Monitor monitor, Control control, String version) {
    this.monitor = monitor;
    this.control = control;
    this.version = version;
  }

  Future<JsonObject> read(Query query) {
    Future<List<ClientSnapshot>> contenders = ask(control::contenders);
    Future<List<StatementSnapshot>> statements =
        ask(() -> control.statements(query.isFiltered() ? STATEMENTS_SEARCHED : STATEMENTS));
    return Future.join(monitor.refresh(), contenders, statements)
        .otherwiseEmpty()
        .map(unused -> document(query, contenders.result(), statements.result()));
  }

  /** The rest of the page matters most when a pooler does not answer, so a list may be missing. */
  private <T> Future<List<T>> ask(Supplier<Future<List<T>>> list) {
    return monitor.silence().compareTo(Monitor.STUCK) >= 0
        ? Future.failedFuture("a pooler is stuck")
        : list.get().timeout(1, TimeUnit.SECONDS);
  }

  private JsonObject document(
      Query query,
      @Nullable List<ClientSnapshot> contenders,
      @Nullable List<StatementSnapshot> statements) {
    long now = System.nanoTime();
    List<Incident> incidents = monitor.incidents();
    Trouble trouble = new Trouble(incidents);
    Timeline timeline = new Timeline(monitor.timeline(), now);
    List<ClientSnapshot> known = contenders == null ? List.of() : contenders;
    return totals()
        .mergeIn(timeline.json())
        .mergeIn(addresses(query))
        .put("version", version)
        .put("poolers", control.config().poolers())
        .put("uptime", TimeUnit.NANOSECONDS.toSeconds(now - started))
        .put("ready", control.ready())
        .put("incidents", trouble.incidents(query, INCIDENTS_PAGE, known))
        .put(
            "pools",
            query.filtered(
                "pools",
                LONG_PAGE,
                trouble.pools(monitor.live()),
                pool -> Rows.pool(pool, trouble.verdict(pool))))
        .put(
            "holders",
            contenders == null
                ? null
                : query.filtered("holders", LONG_PAGE, trouble.clients(known, true), Rows::client))
        .put(
            "waiters",
            query.filtered("waiters", SHORT_PAGE, trouble.clients(known, false), Rows::client))
        .put(
            "statements",
            statements == null
                ? null
                : query.filtered("statements", SHORT_PAGE, statements, Rows::statement))
        .put(
            "advice", query.filtered("advice", SHORT_PAGE, monitor.sizing(incidents), Rows::advice))
        .put("errors", query.page("errors", LONG_PAGE, timeline.failures(), Rows::reason))
        .put(
            "pins",
            query.page("pins", LONG_PAGE, byReason(Pin.values(), pin -> pin.counter), Rows::reason))
        .put(
            "primaryReads",
            query.page(
                "primaryReads",
                LONG_PAGE,
                byReason(OnPrimary.values(), reason -> reason.counter),
                Rows::reason));
  }

  /** The counts of the whole process. A login that waits for RESUME counts as waiting. */
  private JsonObject totals() {
    StateCounts counts = Account.counts(monitor.live());
    int held = monitor.logins().held().size();
    return Rows.counts(counts)
        .put("waiting", counts.of(ClientStatus.WAITING) + held)
        .put("longestWait", monitor.longestWait() / 1e9)
        .put("heldLogins", held)
        .put("logins", monitor.logins().inProgress());
  }

  private JsonObject addresses(Query query) {
    List<ListenerConfig> listeners = control.config().listeners();
    List<HostSnapshot> hosts = control.hosts();
    ListenerConfig main = listeners.get(0);
    InetAddress address = NetUtil.createInetAddressFromIpAddressString(main.host());
    boolean everywhere = address != null && address.isAnyLocalAddress();
    return new JsonObject()
        .put("hosts", query.page("hosts", SHORT_PAGE, hosts, host -> Rows.host(host, hosts)))
        .put(
            "listeners",
            query.page(
                "listeners",
                SHORT_PAGE,
                listeners,
                listener -> Rows.listener(listener, control.port(listener))))
        .put(
            "connect",
            JsonObject.of("host", everywhere ? null : main.host(), "port", control.port(main)));
  }

  private <R extends Enum<R>> List<Map.Entry<String, Long>> byReason(
      R[] reasons, Function<R, Counter> counter) {
    return Stream.of(reasons)
        .map(reason -> Map.entry(Rows.label(reason), monitor.total().get(counter.apply(reason))))
        .filter(count -> count.getValue() > 0)
        .toList();
  }
}
