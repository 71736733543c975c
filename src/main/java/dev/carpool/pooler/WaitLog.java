package dev.carpool.pooler;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Waiter;
import dev.carpool.routing.PoolGroup;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs a long wait with those who hold the connections. Belongs to one pooler's event loop. */
final class WaitLog {
  private static final Logger LOG = LoggerFactory.getLogger(WaitLog.class);

  private static final long QUIET_NANOS = TimeUnit.SECONDS.toNanos(10);
  private static final int MAX_HOLDERS = 5;

  private final Inspector inspector;
  private final Map<PoolGroup, Long> loggedAt = new WeakHashMap<>();

  WaitLog(Inspector inspector) {
    this.inspector = inspector;
  }

  /** Logs at most one line for a pool in ten seconds. Call it several times a second. */
  void check(Collection<PoolGroup> groups, Duration threshold) {
    long now = System.nanoTime();
    for (PoolGroup group : threshold.isZero() ? List.<PoolGroup>of() : groups) {
      Collection<Waiter<ServerConnection>> waiters = group.pool().waiters();
      if (!waiters.isEmpty()
          && now - waiters.iterator().next().since() > threshold.toNanos()
          && now - loggedAt.getOrDefault(group, now - QUIET_NANOS) >= QUIET_NANOS) {
        loggedAt.put(group, now);
        log(group);
      }
    }
  }

  private void log(PoolGroup group) {
    List<ClientSnapshot> all =
        inspector.contenders(group).sorted(ClientSnapshot.LONGEST_FIRST).toList();
    List<ClientSnapshot> waiting = all.stream().filter(client -> !client.holds()).toList();
    List<ClientSnapshot> holders = all.stream().filter(ClientSnapshot::holds).toList();
    LOG.warn(
        "long wait for a server connection of {}/{}{}: {} waiting, the longest {}; {} of"
            + " max_pool_size {} held, the longest {}",
        group.config().database(),
        group.config().user(),
        group.pool().isPaused() ? ", which is paused" : "",
        waiting.size(),
        describe(waiting, 1),
        holders.size(),
        group.config().maxPoolSize(),
        describe(holders, MAX_HOLDERS));
  }

  private static List<String> describe(List<ClientSnapshot> clients, int limit) {
    return clients.stream().limit(limit).map(WaitLog::describe).toList();
  }

  private static String describe(ClientSnapshot client) {
    return "{%s \"%s\" %s%s for %d ms%s: %s}"
        .formatted(
            client.socket().peer(),
            client.application(),
            client.state().label(),
            client.pin().isEmpty() ? "" : " (" + client.pin() + ")",
            TimeUnit.NANOSECONDS.toMillis(client.nanos()),
            client.server() == null ? "" : " on pid " + client.server().pid(),
            client.statement());
  }
}
