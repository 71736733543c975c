package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Purpose;
import dev.carpool.pool.Slot;
import dev.carpool.pool.Waiter;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Transports;
import io.vertx.core.Future;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Opens the connections that one pool asks for, and tells it how each attempt ended. Belongs to the
 * pool's event loop.
 */
final class PoolOpener {
  private static final Logger LOG = LoggerFactory.getLogger(PoolOpener.class);

  private final ServerConnector connector;
  private @Nullable PgError lastFailure;

  PoolOpener(ServerConnector connector) {
    this.connector = connector;
  }

  /** Why the latest attempt failed, if it did. */
  @Nullable PgError lastFailure() {
    return lastFailure;
  }

  void open(Slot slot) {
    HostSelector asked = connector.hosts();
    PoolCredential credential = connector.credential;
    Pool<ServerConnection> pool = connector.pool();
    Waiter<ServerConnection> waiter = pool.openingFor();
    Map<String, String> startup = waiter == null ? Map.of() : waiter.startup();
    Credential with = Objects.requireNonNull(credential.get());
    PgError refusal = credential.recentRefusal();
    if (refusal != null && pool.entries().stream().anyMatch(entry -> !entry.isClosing())) {
      // A busy pool would otherwise fail several logins a second for as long as its clients stay.
      slot.release();
      openFailed(refusal, false);
      return;
    }
    logIn(with, startup, slot)
        .recover(
            failure ->
                failure instanceof OwnStartup.StaleDefaults stale
                    ? relearn(with, slot, stale).compose(done -> logIn(with, startup, slot))
                    : Future.failedFuture(failure))
        .andThen(done -> slot.letGo())
        .onComplete(
            server -> {
              lastFailure = null;
              if (asked.isReplaced()) {
                server.retire();
              }
              server.join(pool, slot);
            },
            failure -> {
              PgError error = PgError.from(failure);
              boolean outdated = asked.isReplaced() || !with.equals(credential.get());
              openFailed(error, outdated || !startup.isEmpty());
              if (waiter != null
                  && !startup.isEmpty()
                  && !Outage.isTemporary(error)
                  && pool.waiters().contains(waiter)) {
                pool.withdraw(waiter);
                waiter.refused(error);
              }
            });
  }

  /**
   * Reads the defaults by a plain login. It takes its turn on the slot, since the caps may have no
   * other.
   */
  private Future<Void> relearn(Credential with, Slot slot, OwnStartup.StaleDefaults stale) {
    return logIn(with, Map.of(), slot)
        .onSuccess(plain -> connector.defaults.ownStartup.relearned(stale))
        .compose(PoolOpener::close);
  }

  /** Opens a connection and readies it. One that finds stale defaults has gone when this fails. */
  private Future<ServerConnection> logIn(Credential with, Map<String, String> startup, Slot slot) {
    slot.keep();
    long began = connector.loop().now();
    return connector
        .open(with, startup, Purpose.CLIENTS, slot)
        .andThen(
            done -> {
              if (done.succeeded()) {
                connector.credential.accepted(with, done.result());
              } else if (startup.isEmpty()) {
                connector.credential.failed(with, PgError.from(done.cause()));
              }
            })
        .map(connector::adopt)
        .compose(
            server ->
                connector
                    .inTime(server, connector.defaults.prepare(server, startup, began))
                    // The pool would never hear of one that had ended before it joined.
                    .compose(
                        ready ->
                            server.isOpen()
                                ? Future.succeededFuture(server)
                                : Future.failedFuture(ServerConnection.lost()))
                    .recover(
                        failure -> {
                          Future<Void> closed = close(server);
                          return failure instanceof OwnStartup.StaleDefaults
                              ? closed.compose(gone -> Future.failedFuture(failure))
                              : Future.failedFuture(failure);
                        }));
  }

  private static Future<Void> close(ServerConnection server) {
    server.close();
    return Transports.completion(server.channel().closeFuture());
  }

  private void openFailed(PgError error, boolean outdated) {
    if (lastFailure == null || Outage.isTemporary(lastFailure) != Outage.isTemporary(error)) {
      LOG.warn(
          "cannot open a server connection for {}/{}: {}",
          connector.config().database(),
          connector.config().user(),
          error.message());
    }
    lastFailure = error;
    connector.pool().openFailed(error, outdated || Outage.isTemporary(error));
    if (error.sqlState().equals(SqlState.TOO_MANY_CONNECTIONS)) {
      connector.pool().serverFull();
    }
  }
}
