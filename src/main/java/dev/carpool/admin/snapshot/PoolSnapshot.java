package dev.carpool.admin.snapshot;

import dev.carpool.config.PoolConfig;
import dev.carpool.pool.Limit;
import dev.carpool.stats.Stats;
import org.jspecify.annotations.Nullable;

/**
 * One pool of one pooler.
 *
 * @param id differs from that of an earlier pool with the same key, whose counts are not included
 * @param stats a copy that nobody changes; the same instance again means that nothing happened
 * @param heldNanos the time for which connections have been lent, unfinished loans included
 * @param waitedNanos the time for which requests have waited, unfinished waits included
 * @param maxConnections the server's max_connections, or 0 until a login has shown it
 * @param heldBy the limit that keeps its waiters waiting; null if none wait, or for another cause
 */
public record PoolSnapshot(
    long id,
    PoolConfig config,
    StateCounts counts,
    Stats stats,
    long heldNanos,
    long waitedNanos,
    int maxConnections,
    @Nullable Limit heldBy) {
  public PoolKey key() {
    return PoolKey.of(config);
  }
}
