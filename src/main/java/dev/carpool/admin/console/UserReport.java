package dev.carpool.admin.console;

import static dev.carpool.admin.console.Column.integer;
import static dev.carpool.admin.console.Column.text;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.Config;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Section;
import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** SHOW USERS, in PgBouncer's columns. Admin event loop only. */
final class UserReport {
  private record User(String name, Config config, StateCounts counts) {
    /** The value in the user's own entry, or null. */
    @Nullable String own(Setting<?> setting) {
      Section entry = config.users().get(name);
      return entry == null || !entry.has(setting)
          ? null
          : entry.get(setting).toString().toLowerCase(Locale.ROOT);
    }

    PoolConfig pool() {
      return config.pool("", name);
    }

    /** Over all poolers, as in SHOW DATABASES. */
    @Nullable String poolSize() {
      return own(Settings.MAX_POOL_SIZE) == null
          ? null
          : String.valueOf(pool().maxPoolSize() * config.poolers());
    }
  }

  private UserReport() {}

  static Report<?> of(Monitor monitor, Control control) {
    return Report.fresh(
        monitor,
        List.<Column<User>>of(
            text("name", User::name),
            text("pool_size", User::poolSize),
            text("reserve_pool_size", u -> null),
            text("pool_mode", u -> u.own(Settings.POOL_MODE)),
            integer("max_user_connections", u -> u.pool().maxUserConnections()),
            integer("current_connections", u -> u.counts.servers()),
            integer("max_user_client_connections", u -> u.pool().maxUserClients()),
            integer("current_client_connections", u -> u.counts.clients())),
        () -> rows(monitor, control.config()));
  }

  /** The users that are configured or in use. */
  private static List<User> rows(Monitor monitor, Config config) {
    Map<String, StateCounts> users = new TreeMap<>();
    config.users().keySet().forEach(name -> users.put(name, new StateCounts()));
    for (Account pool : monitor.live()) {
      users.computeIfAbsent(pool.key().user(), name -> new StateCounts()).add(pool.counts());
    }
    return users.entrySet().stream()
        .map(user -> new User(user.getKey(), config, user.getValue()))
        .toList();
  }
}
