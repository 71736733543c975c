package dev.carpool.admin.monitor;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.PoolMode;
import dev.carpool.config.Settings;
import dev.carpool.pool.Limit;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Why a pool's requests wait, and what helps.
 *
 * @param setting the one that bears on it, if any does
 * @param current that setting's value
 * @param cause a clause, such as "the pool is full"
 */
record Holdup(
    Verdict verdict,
    @Nullable String setting,
    @Nullable Integer current,
    String cause,
    String remedy) {

  /** A shorter wait is an ordinary queue. */
  static final long LONG_WAIT = TimeUnit.SECONDS.toNanos(1);

  static final Holdup PAUSED =
      new Holdup(
          Verdict.PAUSED,
          null,
          null,
          "the database is paused",
          "Run RESUME in the console when the work is done.");

  static final Holdup CONNECTING =
      new Holdup(
          Verdict.CONNECTING,
          null,
          null,
          "server connections open slowly or not at all",
          "The log has PostgreSQL's reason, such as a changed password or no room in max_connections. A larger pool does not help.");

  private static final Holdup SATURATED =
      new Holdup(
          Verdict.SATURATED,
          null,
          null,
          "PostgreSQL is at its capacity",
          "Carpool leaves connections idle, as fewer get more done. Lighten the heaviest statements, or give PostgreSQL more CPU. A larger pool does not help.");

  private static final Holdup PINNED =
      new Holdup(
          Verdict.PINNED,
          null,
          null,
          "pinned clients hold the connections",
          "Have them release their session state sooner, or give their user a pool with room for them all. KILL_CLIENT with a holder's id frees its connection now.");

  private static final Holdup SLOW =
      new Holdup(
          Verdict.SLOW,
          null,
          null,
          "slow statements hold the connections",
          "Look their server PIDs up in pg_stat_activity. If they wait for a lock, pg_blocking_pids names its holder, and a larger pool does not help. query_timeout cancels such statements.");

  /** Judges one pooler's pool, which is not paused. Null if nobody waits there. */
  static @Nullable Holdup of(PoolSnapshot pool) {
    StateCounts counts = pool.counts();
    PoolConfig config = pool.config();
    Limit limit = pool.heldBy();
    if (counts.of(ClientStatus.WAITING) == 0) {
      return null;
    }
    if (limit == null) {
      return CONNECTING;
    }
    if (!limit.setting().equals(Settings.MAX_POOL_SIZE.name())) {
      return atLimit(limit);
    }
    Holdup holders = byHolders(counts, config);
    if (holders != null) {
      return holders;
    }
    return counts.of(ServerStatus.IDLE) > 0 && counts.longestWait() >= LONG_WAIT
        ? SATURATED
        : full(config);
  }

  /** Blames the holders, if half of the connections or more are stalled. */
  static @Nullable Holdup byHolders(StateCounts counts, PoolConfig config) {
    int idle = counts.stalled(ClientStatus.IDLE_IN_TRANSACTION);
    int pinned = config.poolMode() == PoolMode.SESSION ? 0 : counts.stalled(ClientStatus.PINNED);
    int slow = counts.stalled(ClientStatus.ACTIVE);
    if (2 * (idle + pinned + slow) < Math.max(1, counts.open())) {
      return null;
    }
    return idle >= Math.max(pinned, slow)
        ? idleTransactions(config)
        : pinned >= slow ? PINNED : SLOW;
  }

  private static Holdup atLimit(Limit limit) {
    return new Holdup(
        Verdict.AT_LIMIT,
        limit.setting(),
        limit.value(),
        Phrases.text("%s (%d) is reached", limit.setting(), limit.value()),
        Phrases.text(
            "Raise %s if PostgreSQL's max_connections has room, or shrink the pool that takes the most. A larger max_pool_size does not help.",
            limit.setting()));
  }

  static Holdup full(PoolConfig config) {
    return new Holdup(
        Verdict.TOO_FEW,
        Settings.MAX_POOL_SIZE.name(),
        config.maxPoolSize(),
        "the pool is full",
        config.poolMode() == PoolMode.SESSION
            ? "In session mode each client keeps a connection. Raise max_pool_size, or use transaction mode."
            : "A larger max_pool_size helps, unless PostgreSQL is out of CPU or the holders wait for locks.");
  }

  private static Holdup idleTransactions(PoolConfig config) {
    return new Holdup(
        Verdict.HELD_IDLE,
        Settings.IDLE_TRANSACTION_TIMEOUT.name(),
        (int) config.idleTransactionTimeout().toSeconds(),
        "idle transactions hold the connections",
        "Have the application commit sooner, and set idle_transaction_timeout; a larger pool would fill up too. KILL_CLIENT with a holder's id frees its connection now, and rolls its transaction back.");
  }

  /** Names what it applies to for a pool: those with the same name share a limit. */
  String scope(PoolConfig pool) {
    if (verdict != Verdict.AT_LIMIT) {
      return PoolKey.of(pool).toString();
    }
    if (Settings.MAX_USER_CONNECTIONS.name().equals(setting)) {
      return "user " + pool.user();
    }
    return Settings.MAX_DB_CONNECTIONS.name().equals(setting)
        ? "database " + pool.database()
        : Phrases.hosts(pool.backend());
  }

  Advice advice(String subject, @Nullable Integer advised, String reason) {
    return new Advice(subject, setting, current, advised, verdict, reason);
  }
}
