package dev.carpool.admin.snapshot;

import dev.carpool.memory.MemoryUse;
import java.util.List;

/**
 * One pooler at one moment.
 *
 * @param takenAt that moment, by {@link System#nanoTime}
 */
public record PoolerSnapshot(
    long takenAt, List<PoolSnapshot> pools, LoginSnapshot logins, MemoryUse memory) {}
