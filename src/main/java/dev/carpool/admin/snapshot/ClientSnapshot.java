package dev.carpool.admin.snapshot;

import java.time.Instant;
import java.util.Comparator;
import org.jspecify.annotations.Nullable;

/**
 * One client.
 *
 * @param nanos how long it has waited for its server connection, or held it; else 0
 * @param statement the shape of its latest statement, which has no literals
 * @param pin why it keeps its server connection between transactions, or empty
 * @param server the connection that it has to itself
 */
public record ClientSnapshot(
    int pooler,
    PoolKey pool,
    SocketInfo socket,
    String application,
    ClientStatus state,
    long nanos,
    Instant lastRequest,
    String statement,
    String pin,
    int preparedStatements,
    @Nullable ServerSnapshot server) {

  /** Puts those who have waited or held the longest first. */
  public static final Comparator<ClientSnapshot> LONGEST_FIRST =
      Comparator.comparingLong(ClientSnapshot::nanos).reversed();

  /** Whether it has a server connection to itself. A contender that has none waits for one. */
  public boolean holds() {
    return server != null;
  }
}
