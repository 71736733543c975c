package dev.carpool.pooler;

import dev.carpool.config.PoolConfig;
import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Counts the clients of each database and of each user over all poolers. It counts those that have
 * no limit too, since a reload may give them one. Safe on any thread.
 */
public final class ClientLimits {
  private final Map<String, Integer> byDatabase = new HashMap<>();
  private final Map<String, Integer> byUser = new HashMap<>();

  /** Why the pool may not have another client now, if it may not. */
  synchronized @Nullable PgError refusal(PoolConfig pool) {
    if (isReached(pool.maxDbClients(), byDatabase, pool.database())) {
      return tooMany(
          "database", pool.database(), Settings.MAX_DB_CLIENT_CONNECTIONS, pool.maxDbClients());
    }
    return isReached(pool.maxUserClients(), byUser, pool.user())
        ? tooMany("user", pool.user(), Settings.MAX_USER_CLIENT_CONNECTIONS, pool.maxUserClients())
        : null;
  }

  /** Counts a client in, or else says why not. */
  synchronized @Nullable PgError enter(PoolConfig pool) {
    PgError refusal = refusal(pool);
    if (refusal == null) {
      count(pool.database(), pool.user(), 1);
    }
    return refusal;
  }

  synchronized void leave(String database, String user) {
    count(database, user, -1);
  }

  private void count(String database, String user, int change) {
    byDatabase.merge(database, change, ClientLimits::sumUnlessZero);
    byUser.merge(user, change, ClientLimits::sumUnlessZero);
  }

  private static @Nullable Integer sumUnlessZero(Integer one, Integer other) {
    return one + other == 0 ? null : one + other;
  }

  private static boolean isReached(int limit, Map<String, Integer> clients, String name) {
    return limit > 0 && clients.getOrDefault(name, 0) >= limit;
  }

  private static PgError tooMany(String kind, String name, Setting<?> setting, int limit) {
    return PgError.fatal(
        SqlState.TOO_MANY_CONNECTIONS,
        "too many clients of %s \"%s\" (%s is %d)".formatted(kind, name, setting, limit));
  }
}
