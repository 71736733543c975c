package dev.carpool.admin.console;

import static dev.carpool.admin.console.Column.integer;
import static dev.carpool.admin.console.Column.text;
import static dev.carpool.admin.console.Column.zero;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Advice;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/** The reports on pools and databases, in PgBouncer's columns. Admin event loop only. */
final class PoolReports {
  private record Database(PoolConfig config, StateCounts counts) {}

  private final Monitor monitor;
  private final Control control;

  PoolReports(Monitor monitor, Control control) {
    this.monitor = monitor;
    this.control = control;
  }

  Report<Account> pools() {
    return Report.fresh(
        monitor,
        List.of(
            text("database", a -> a.key().database()),
            text("user", a -> a.key().user()),
            integer("cl_active", a -> a.counts().clients() - a.counts().of(ClientStatus.WAITING)),
            integer("cl_waiting", a -> a.counts().of(ClientStatus.WAITING)),
            zero("cl_active_cancel_req"),
            zero("cl_waiting_cancel_req"),
            integer(
                "sv_active",
                a -> a.counts().of(ServerStatus.ACTIVE) + a.counts().of(ServerStatus.SHARED)),
            zero("sv_active_cancel"),
            zero("sv_being_canceled"),
            integer("sv_idle", a -> a.counts().of(ServerStatus.IDLE)),
            zero("sv_used"),
            integer("sv_tested", a -> a.counts().of(ServerStatus.CLEANING)),
            integer("sv_login", a -> a.counts().of(ServerStatus.OPENING)),
            integer("maxwait", a -> SocketReports.wholeSeconds(a.counts().longestWait())),
            integer("maxwait_us", a -> SocketReports.extraMicros(a.counts().longestWait())),
            text("pool_mode", a -> mode(a.config())),
            text("load_balance_hosts", a -> null)),
        monitor::live);
  }

  Report<?> databases() {
    return Report.fresh(
        monitor,
        List.<Column<Database>>of(
            text("name", d -> d.config.database()),
            text(
                "host",
                d ->
                    d.config.backend().hosts().stream()
                        .map(HostPort::host)
                        .collect(Collectors.joining(","))),
            integer("port", d -> d.config.backend().hosts().get(0).port()),
            text("database", d -> d.config.backendDatabase()),
            text("force_user", d -> null),
            integer("pool_size", d -> d.config.maxPoolSize() * control.config().poolers()),
            integer("min_pool_size", d -> d.config.minPoolSize() * control.config().poolers()),
            zero("reserve_pool_size"),
            integer("server_lifetime", d -> (int) d.config.serverLifetime().toSeconds()),
            text("pool_mode", d -> mode(d.config)),
            text("load_balance_hosts", d -> null),
            integer("max_connections", d -> d.config.maxDbConnections()),
            integer("current_connections", d -> d.counts.servers()),
            integer("max_client_connections", d -> d.config.maxDbClients()),
            integer("current_client_connections", d -> d.counts.clients()),
            integer("paused", d -> control.paused(d.config.database()) ? 1 : 0),
            integer("disabled", d -> control.disabled(d.config.database()) ? 1 : 0)),
        this::databaseRows);
  }

  /** The databases that are configured or in use. */
  private List<Database> databaseRows() {
    Config config = control.config();
    Map<String, List<Account>> databases = monitor.byDatabase();
    config.databases().keySet().forEach(name -> databases.putIfAbsent(name, List.of()));
    return databases.entrySet().stream()
        .map(
            entry ->
                new Database(config.pool(entry.getKey(), ""), Account.counts(entry.getValue())))
        .toList();
  }

  boolean knows(String database) {
    return monitor.byDatabase().containsKey(database)
        || control.config().databases().containsKey(database);
  }

  Report<Map.Entry<String, Integer>> lists() {
    return Report.fresh(
        monitor,
        List.of(text("list", Map.Entry::getKey), integer("items", Map.Entry::getValue)),
        () -> {
          List<Account> pools = monitor.live();
          StateCounts counts = Account.counts(pools);
          return List.of(
              Map.entry("databases", databaseRows().size()),
              Map.entry("users", (int) pools.stream().map(a -> a.key().user()).distinct().count()),
              Map.entry("peers", control.config().get(Settings.CANCEL_PEERS).size()),
              Map.entry("pools", pools.size()),
              Map.entry("peer_pools", 0),
              Map.entry("free_clients", 0),
              Map.entry("used_clients", counts.clients() + monitor.logins().inProgress()),
              Map.entry("login_clients", monitor.logins().inProgress()),
              Map.entry("free_servers", 0),
              Map.entry("used_servers", counts.servers()),
              Map.entry("dns_names", 0),
              Map.entry("dns_zones", 0),
              Map.entry("dns_queries", 0),
              Map.entry("dns_pending", 0));
        });
  }

  Report<Config.Row> config() {
    return new Report<>(
        List.of(
            text("key", Config.Row::key),
            text("value", Config.Row::value),
            text("default", Config.Row::defaultValue),
            text("changeable", row -> row.changeable() ? "yes" : "no")),
        () -> Future.succeededFuture(configRows(control.config())));
  }

  /**
   * Monitors read the limit on clients under PgBouncer's name, and compare it with the process's
   * count.
   */
  private static List<Config.Row> configRows(Config config) {
    Setting<Integer> limit = Settings.MAX_CLIENT_CONNECTIONS;
    List<Config.Row> rows = new ArrayList<>(config.rows());
    rows.add(
        new Config.Row(
            "max_client_conn",
            Long.toString((long) config.get(limit) * config.poolers()),
            Long.toString(Long.parseLong(limit.defaultText()) * config.poolers()),
            false));
    return rows;
  }

  Report<Advice> advice() {
    return Report.fresh(
        monitor,
        List.of(
            text("subject", Advice::subject),
            text("setting", Advice::setting),
            integer("current", Advice::current),
            integer("advised", Advice::advised),
            text("verdict", advice -> advice.verdict().label()),
            text("reason", Advice::reason)),
        monitor::advice);
  }

  private static String mode(PoolConfig config) {
    return config.poolMode().name().toLowerCase(Locale.ROOT);
  }
}
