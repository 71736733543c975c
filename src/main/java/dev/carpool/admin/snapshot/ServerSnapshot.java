package dev.carpool.admin.snapshot;

import java.time.Instant;

/**
 * One server connection.
 *
 * @param pid the backend's process id
 * @param retired whether it will be closed once free
 * @param client the id of the client that holds it, or 0
 */
public record ServerSnapshot(
    PoolKey pool,
    SocketInfo socket,
    ServerStatus state,
    int pid,
    boolean retired,
    Instant lastUsed,
    String application,
    int preparedStatements,
    long client) {}
