package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** Imports the pool modes, sizes, limits and timeouts of [pgbouncer], a database or a user. */
final class ImportLimits {
  private static final int UNLIMITED_POOL = 262_143;
  private static final int FOREVER = 2_147_483;

  private static final Map<String, Setting<?>> GLOBAL_ONLY =
      Map.of(
          "max_prepared_statements", Settings.MAX_PREPARED_STATEMENTS,
          "server_idle_timeout", Settings.SERVER_CONNECTION_IDLE_TIMEOUT,
          "query_wait_timeout", Settings.QUERY_WAIT_TIMEOUT);

  private static final Map<String, Setting<?>> OF_DATABASES =
      Map.of(
          "max_db_connections", Settings.MAX_DB_CONNECTIONS,
          "max_db_client_connections", Settings.MAX_DB_CLIENT_CONNECTIONS,
          "server_lifetime", Settings.SERVER_LIFETIME);

  private static final Map<String, Setting<?>> OF_USERS =
      Map.of(
          "max_user_connections", Settings.MAX_USER_CONNECTIONS,
          "max_user_client_connections", Settings.MAX_USER_CLIENT_CONNECTIONS,
          "client_idle_timeout", Settings.CLIENT_CONNECTION_IDLE_TIMEOUT,
          "idle_transaction_timeout", Settings.IDLE_TRANSACTION_TIMEOUT,
          "transaction_timeout", Settings.TRANSACTION_TIMEOUT,
          "query_timeout", Settings.QUERY_TIMEOUT);

  private final ImportReport report;
  private final Entry size;
  private final Entry reserve;
  private final Entry minimum;
  private final boolean usesReserve;

  /** Whether some database has a value of its own for pool_size, or for the reserve. */
  private final Set<String> varied = new HashSet<>();

  /** Imports [pgbouncer]. */
  ImportLimits(IniKeys main, ImportDraft top, ImportReport report) {
    this.report = report;
    size = main.take("default_pool_size", "20");
    reserve = main.take("reserve_pool_size", "0");
    minimum = main.take("min_pool_size", "0");
    usesReserve = seconds(main.take("reserve_pool_timeout", "5")).signum() > 0;
    resize(top, size, reserve, minimum);
    // PgBouncer's limits are for the process, and some of Carpool's for each pooler.
    top.put(Settings.POOLERS, 1, size);
    Entry mode = main.take("pool_mode", "session");
    top.put(Settings.POOL_MODE, mode.value(), mode);
    Entry clients = main.take("max_client_conn", "100");
    top.put(Settings.MAX_CLIENT_CONNECTIONS, Math.min(clients.number(), 1_000_000), clients);
    deadline(top, Settings.LOGIN_TIMEOUT, main.take("client_login_timeout", "60"));
    deadline(top, Settings.BACKEND_CONNECT_TIMEOUT, main.take("server_connect_timeout", "15"));
    for (Map<String, Setting<?>> table : List.of(GLOBAL_ONLY, OF_DATABASES, OF_USERS)) {
      table.forEach(
          (key, setting) ->
              main.take(key)
                  .ifPresent(
                      entry ->
                          top.put(
                              setting,
                              setting.label().equals("TIME")
                                  ? seconds(entry).toPlainString()
                                  : Math.max(0, entry.number()),
                              entry)));
    }
  }

  void database(IniKeys keys, ImportDraft into) {
    Optional<Entry> ownSize = own(keys, "pool_size");
    Optional<Entry> alias = own(keys, "reserve_pool");
    Optional<Entry> ownReserve = own(keys, "reserve_pool_size").or(() -> alias);
    ownSize.ifPresent(entry -> varied.add("pool_size"));
    ownReserve.ifPresent(entry -> varied.add("reserve_pool_size"));
    resize(
        into,
        ownSize.orElse(size),
        ownReserve.orElse(reserve),
        own(keys, "min_pool_size").orElse(minimum));
    override(keys, OF_DATABASES, into);
  }

  /** Imports a line of [users]. Call it after all databases. */
  void user(IniKeys keys, ImportDraft into) {
    Optional<Entry> ownSize = own(keys, "pool_size");
    Optional<Entry> ownReserve = own(keys, "reserve_pool_size");
    Entry given = ownSize.or(() -> ownReserve).orElse(null);
    if (given != null) {
      int max = total(ownSize.orElse(size), ownReserve.orElse(reserve));
      into.put(Settings.MAX_POOL_SIZE, max, given);
      String other =
          ownSize.isEmpty() ? "pool_size" : ownReserve.isEmpty() ? "reserve_pool_size" : "";
      if (varied.contains(other)) {
        report.note(given, "is added to the global " + other + ", not to each database's");
      }
    }
    override(keys, OF_USERS, into);
  }

  private void resize(ImportDraft into, Entry poolSize, Entry reserved, Entry least) {
    int max = total(poolSize, reserved);
    into.put(Settings.MAX_POOL_SIZE, max, poolSize);
    if (least.number() > 0 || into.get(Settings.MIN_POOL_SIZE) > 0) {
      into.put(Settings.MIN_POOL_SIZE, Math.max(0, Math.min(least.number(), max)), least);
    }
  }

  private int total(Entry poolSize, Entry reserved) {
    long extra = usesReserve ? Math.max(0, reserved.number()) : 0;
    if (extra > 0) {
      report.note(reserved, "is added to max_pool_size, and used without a wait");
    }
    return poolSize.number() <= 0
        ? UNLIMITED_POOL
        : (int) Math.min(UNLIMITED_POOL, poolSize.number() + extra);
  }

  /** Imports an entry's pool mode and the table's keys, of which zero means the global value. */
  private static void override(IniKeys keys, Map<String, Setting<?>> table, ImportDraft into) {
    keys.take("pool_mode").ifPresent(mode -> into.put(Settings.POOL_MODE, mode.value(), mode));
    table.forEach(
        (key, setting) ->
            own(keys, key)
                .filter(entry -> entry.number() > 0)
                .ifPresent(entry -> into.put(setting, entry.value(), entry)));
  }

  /** In a connection string a number is decimal, has no fraction, and inherits if negative. */
  private static Optional<Entry> own(IniKeys keys, String key) {
    return keys.take(key)
        .map(
            entry -> {
              if (!entry.value().matches("[-+]?\\d{1,9}")) {
                throw entry.bad("a whole number");
              }
              return new Entry(key, Integer.valueOf(entry.value()).toString(), entry.origin());
            })
        .filter(entry -> entry.number() >= 0);
  }

  /** PgBouncer turns these off at zero, and Carpool always has them. */
  private static void deadline(ImportDraft top, Setting<?> setting, Entry entry) {
    BigDecimal time = seconds(entry);
    top.put(setting, time.signum() == 0 ? FOREVER : time.toPlainString(), entry);
  }

  private static BigDecimal seconds(Entry entry) {
    if (!entry.value().matches("\\+?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d{1,2})?")) {
      throw entry.bad("a number of seconds");
    }
    return new BigDecimal(entry.value())
        .min(BigDecimal.valueOf(FOREVER))
        .setScale(3, RoundingMode.UP)
        .stripTrailingZeros();
  }
}
