package dev.carpool.admin.snapshot;

import dev.carpool.memory.MemoryUse;
import java.util.List;

/**
 * One pooler at one moment.
 *
 * @param takenAt that moment, by {@link System#nanoTime}
 * @param logins the clients that have connected and not yet logged in
 */
public record PoolerSnapshot(
    long takenAt, List<PoolSnapshot> pools, int logins, MemoryUse memory) {}
