package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Pool;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Lets go of what nobody will miss, while a stopping Carpool waits for its clients to leave. Runs
 * on the pool's event loop.
 *
 * @param patience how long it waits in all
 */
public record Lingering(Duration patience) {
  /** HikariCP checks a connection before use if it has idled half a second, and pgx after one. */
  private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(2);

  /** Call it several times a second. */
  public void shed(PoolClients pool) {
    long now = pool.group.loop.now();
    pool.all().stream()
        .filter(client -> isDispensable(client, now))
        .toList()
        .forEach(
            client -> client.close(ClientCloseReason.SHUTDOWN, ClientConnection.shuttingDown()));
    int keep = pool.all().isEmpty() ? 0 : 1;
    pool.group.pools().forEach(servers -> closeSpare(servers, keep, now));
  }

  /**
   * Some pools never check a connection, but do replace it at an age. So one is left alone until it
   * has outlived every lifetime that the wait can cover. A pinned client would lose its locks.
   */
  private boolean isDispensable(ClientConnection client, long now) {
    return now - client.activeAt() >= IDLE_NANOS
        && now - client.connectedAt >= patience.toNanos()
        && client.isBetweenTransactions()
        && client.server() == null;
  }

  /** Whoever serves the clients that have left needs their room in PostgreSQL. */
  private static void closeSpare(Pool<ServerConnection> pool, int keep, long now) {
    pool.keepMinimum(false);
    List<ServerConnection> open = pool.entries().stream().filter(s -> !s.isClosing()).toList();
    open.stream()
        .filter(server -> server.isIdle() && now - server.changedAt() >= IDLE_NANOS)
        .limit(Math.max(0, open.size() - keep))
        .forEach(server -> pool.retire(server, ServerCloseReason.RETIRED));
  }
}
