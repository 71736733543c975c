package dev.carpool.admin.monitor;

import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.PoolConfig;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.stats.Stats;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One database and user, summed over the poolers. Its totals only grow, even when a pooler drops
 * its pool and makes another. Admin event loop only.
 */
public final class Account {
  /** A pooler's latest report, and the one that the last demand sample ended with. */
  private static final class Part {
    PoolSnapshot latest;
    long latestAt;
    PoolSnapshot sampled;
    long sampledAt;

    Part(PoolSnapshot first, long at) {
      latest = first;
      latestAt = at;
      sampled = first;
      sampledAt = at;
    }
  }

  /** A shorter wait, as of a read for its batch, says nothing about why others timed out. */
  private static final long TELLING_WAIT = TimeUnit.MILLISECONDS.toNanos(50);

  private final PoolKey key;
  private final Map<Integer, Part> parts = new HashMap<>(2);
  private final Stats total = Stats.coarse();
  private final StatsWindow second = new StatsWindow(Stats::coarse);
  private final StatsWindow minute = new StatsWindow(Stats::coarse);
  private PoolConfig config;
  private final Demand demand = new Demand();
  private final Burst timeouts = new Burst();
  private @Nullable Holdup lastHoldup;
  private long lastSeen;
  private int maxConnections;

  Account(PoolConfig config) {
    this.key = PoolKey.of(config);
    this.config = config;
  }

  public PoolKey key() {
    return key;
  }

  public PoolConfig config() {
    return config;
  }

  /** How many poolers have this pool now. */
  public int pools() {
    return parts.size();
  }

  /** The most server connections that those pools may have. */
  public int size() {
    return pools() * config.maxPoolSize();
  }

  public StateCounts counts() {
    StateCounts sum = new StateCounts();
    parts.values().forEach(part -> sum.add(part.latest.counts()));
    return sum;
  }

  public static StateCounts counts(Collection<Account> accounts) {
    StateCounts sum = new StateCounts();
    accounts.forEach(account -> sum.add(account.counts()));
    return sum;
  }

  /** Everything counted so far. The caller does not change it. */
  public Stats total() {
    return total;
  }

  public Interval lastSecond() {
    return second.last();
  }

  public Interval lastMinute() {
    return minute.last();
  }

  Demand demand() {
    return demand;
  }

  /** Why requests wait in the pooler where they have waited longest; null if none do. */
  @Nullable Holdup holdup() {
    return parts.values().stream()
        .map(part -> part.latest)
        .max(Comparator.comparingLong(pool -> pool.counts().longestWait()))
        .map(Holdup::of)
        .orElse(null);
  }

  /** Why they waited when they last did at the end of a second. */
  @Nullable Holdup lastHoldup() {
    return lastHoldup;
  }

  /** Waits that ended in query_wait_timeout. */
  Burst timeouts() {
    return timeouts;
  }

  /** The max_pool_size to advise if the pool is too small. */
  int largerSize() {
    return Math.max(demand.advisedSize(), config.maxPoolSize() + 1);
  }

  /** The server's max_connections when last seen, or 0. */
  int maxConnections() {
    return maxConnections;
  }

  long lastSeen() {
    return lastSeen;
  }

  /** Takes in a pooler's report and returns what is new in it, if anything. */
  @Nullable Stats update(int pooler, PoolSnapshot pool, long at) {
    if (!pool.config().equals(config)) {
      demand.reconfigured();
    }
    config = pool.config();
    lastSeen = at;
    maxConnections = pool.maxConnections() > 0 ? pool.maxConnections() : maxConnections;
    Part part = parts.get(pooler);
    Stats before = Interval.NOTHING;
    if (part == null || part.latest.id() != pool.id()) {
      parts.put(pooler, new Part(pool, at));
    } else {
      before = part.latest.stats();
      part.latest = pool;
      part.latestAt = at;
    }
    if (!pool.stats().changedSince(before)) {
      return null;
    }
    Stats delta = pool.stats().since(before);
    total.add(delta);
    second.add(delta);
    minute.add(delta);
    timeouts.add(delta.get(ClientConnection.WAIT_TIMEOUTS), at);
    return delta;
  }

  /** Forgets the pooler's pool unless the report taken at this time had it. */
  void dropIfAbsent(int pooler, long at) {
    parts.computeIfPresent(pooler, (unused, part) -> part.latestAt == at ? part : null);
  }

  void rollSecond(double seconds, boolean paused) {
    second.roll(seconds);
    Holdup holdup = holdup();
    if (holdup != null && counts().longestWait() >= TELLING_WAIT) {
      lastHoldup = paused ? Holdup.PAUSED : holdup;
    }
    for (Part part : parts.values()) {
      // A pause makes a queue that no pool size would remove.
      if (!paused) {
        demand.sample(part.sampled, part.latest, part.latestAt - part.sampledAt);
      }
      part.sampled = part.latest;
      part.sampledAt = part.latestAt;
    }
  }

  void rollMinute(double seconds) {
    minute.roll(seconds);
    demand.rollMinute();
  }
}
