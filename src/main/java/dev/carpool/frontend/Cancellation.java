package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.function.Supplier;

/**
 * Remembers that a client's request is to be cancelled, until the request is somewhere where it can
 * be. Belongs to the client's event loop.
 */
final class Cancellation {
  /** Long enough for a request to have started, so that a cancel finds it. */
  private static final int DELAY_MILLIS = 10;

  private final Supplier<Future<Void>> again;
  private final Loop loop;
  private final RequestReader requests;
  private final ResponseWriter responses;
  private boolean wanted;

  /** {@code again} repeats the cancel, wherever the request is by then. */
  Cancellation(
      Supplier<Future<Void>> again, Loop loop, RequestReader requests, ResponseWriter responses) {
    this.again = again;
    this.loop = loop;
    this.requests = requests;
    this.responses = responses;
  }

  static PgError error() {
    return PgError.error(SqlState.QUERY_CANCELED, "canceling statement due to user request");
  }

  boolean isWanted() {
    return wanted;
  }

  /** Aims at the request that no server has yet, if there is one. */
  void aimAtUnsent() {
    wanted = requests.inbox.available() > 0;
  }

  void clear() {
    wanted = false;
  }

  /**
   * Whether the request is to fail with no server. If it were a BEGIN, what was sent behind it
   * would run outside a transaction.
   */
  boolean failsRequest() {
    return wanted && responses.hasOpenRequest() && !requests.hasSecondRequest();
  }

  /**
   * Cancels what a client with a server connection has sent, and completes when that has struck.
   */
  Future<Void> strike(ServerLease lease, ServerConnection server) {
    if (lease.awaitsEarlierEnd()) {
      wanted = true;
      retrySoon();
    } else if (!responses.hasOpenRequest()) {
      aimAtUnsent();
    } else if (!server.replies.isEmpty()) {
      wanted = true;
      return server.cancel();
    }
    return Future.succeededFuture();
  }

  /** Tries again in a moment, unless the request has ended by then. */
  void retrySoon() {
    if (wanted) {
      loop.after(DELAY_MILLIS, this::retry);
    }
  }

  private void retry() {
    if (wanted) {
      var unused = again.get();
    }
  }
}
