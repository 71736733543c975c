package dev.carpool.frontend;

import dev.carpool.config.PoolConfig;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import dev.carpool.stats.ClientCloseReason;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * The time limits on a client. Query time runs only during a query, idle time from the last reply.
 */
final class Timeouts {
  /** How long a server may take to act on the cancel of a query that has timed out. */
  private static final long CANCEL_NANOS = TimeUnit.SECONDS.toNanos(5);

  private Timeouts() {}

  /**
   * Whether a text ends a transaction and begins the next, as COMMIT AND CHAIN does. No
   * ReadyForQuery shows that, and PostgreSQL's transaction_timeout starts again.
   */
  static boolean chains(Analysis text) {
    int flow = text.flow();
    return (flow & Flow.OPENS) != 0 && (flow & (Flow.COMMITS | Flow.ABORTS)) != 0;
  }

  static boolean anySet(PoolConfig config) {
    return !config.clientIdleTimeout().isZero()
        || !config.idleTransactionTimeout().isZero()
        || !config.transactionTimeout().isZero()
        || !config.queryTimeout().isZero();
  }

  static void apply(ClientConnection client, PoolConfig config, long now) {
    long idle = now - client.activeAt();
    if (passed(config.transactionTimeout(), client.transactionAge(now)) && isUnfinished(client)) {
      client.close(
          ClientCloseReason.TRANSACTION_TIMEOUT,
          terminating(SqlState.TRANSACTION_TIMEOUT, "transaction_timeout"));
    } else if (client.isRunning()) {
      limitQuery(client, config.queryTimeout(), now - client.responses().requestAt());
    } else if (client.state().isWaiting() || client.state() == ClientState.SETTLING) {
      return;
    } else if (!client.isInTransaction() && passed(config.clientIdleTimeout(), idle)) {
      client.close(
          ClientCloseReason.IDLE_TIMEOUT,
          terminating(SqlState.IDLE_SESSION_TIMEOUT, "client_connection_idle_timeout"));
    } else if (client.isInTransaction() && passed(config.idleTransactionTimeout(), idle)) {
      client.close(
          ClientCloseReason.IDLE_TRANSACTION_TIMEOUT,
          terminating(SqlState.IDLE_IN_TRANSACTION_TIMEOUT, "idle_transaction_timeout"));
    }
  }

  /** A transaction that is being settled has ended, though its client may not have heard yet. */
  private static boolean isUnfinished(ClientConnection client) {
    return client.state() != ClientState.SETTLING
        && !client.responses().isBetweenTransactions()
        && (client.isInTransaction() || client.isRunning());
  }

  private static void limitQuery(ClientConnection client, Duration limit, long running) {
    if (passed(limit, running - CANCEL_NANOS)) {
      client.close(
          ClientCloseReason.QUERY_TIMEOUT, terminating(SqlState.QUERY_CANCELED, "query_timeout"));
    } else if (passed(limit, running) && !client.responses().hasCancelReason()) {
      client.responses().explainCancel("canceling statement due to query_timeout");
      var unused = client.onCancel();
    }
  }

  private static boolean passed(Duration limit, long nanos) {
    return !limit.isZero() && nanos >= limit.toNanos();
  }

  private static PgError terminating(String sqlState, String setting) {
    return PgError.fatal(sqlState, "terminating connection due to " + setting);
  }
}
