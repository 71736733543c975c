package dev.carpool.config;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Everything that governs the pool of one database and user, with overrides applied. A zero timeout
 * or limit of a database or user is off; a zero {@code serverLifetime} closes a connection after
 * each use.
 *
 * @param database the name that clients ask for
 * @param backendDatabase the name that PostgreSQL knows
 * @param ignoreStartupParameters in lower case
 */
public record PoolConfig(
    String database,
    String user,
    String backendDatabase,
    BackendConfig backend,
    PoolMode poolMode,
    int maxPoolSize,
    int minPoolSize,
    int maxDbConnections,
    int maxUserConnections,
    int maxDbClients,
    int maxUserClients,
    int maxPreparedStatements,
    int maxStreamsPerConnection,
    boolean standbyReads,
    Duration clientIdleTimeout,
    Duration serverIdleTimeout,
    Duration queryWaitTimeout,
    Duration serverLifetime,
    Duration idleTransactionTimeout,
    Duration transactionTimeout,
    Duration queryTimeout,
    Set<String> ignoreStartupParameters,
    @Nullable Path backendPasswordFile,
    @Nullable PasswordCommand backendPasswordCommand) {
  public PoolConfig {
    ignoreStartupParameters = Set.copyOf(ignoreStartupParameters);
  }

  /** The settings of the pool that {@code standby_reads} keeps for one host. */
  public PoolConfig onStandby(HostPort host, Duration wait) {
    return new PoolConfig(
        database,
        user,
        backendDatabase,
        backend.only(host),
        poolMode,
        maxPoolSize,
        0,
        maxDbConnections,
        maxUserConnections,
        maxDbClients,
        maxUserClients,
        maxPreparedStatements,
        maxStreamsPerConnection,
        false,
        clientIdleTimeout,
        serverIdleTimeout,
        wait,
        serverLifetime,
        idleTransactionTimeout,
        transactionTimeout,
        queryTimeout,
        ignoreStartupParameters,
        backendPasswordFile,
        backendPasswordCommand);
  }
}
