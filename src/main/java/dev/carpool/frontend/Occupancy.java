package dev.carpool.frontend;

import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.topology.DatabaseSite;
import io.vertx.core.Future;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Makes one pool's backends show PostgreSQL whether the pool has clients, while a statement such as
 * DROP DATABASE waits for other sessions to leave. Belongs to the pool's event loop.
 *
 * <p>Clients get a <em>stand-in</em>: a connection that only sits in the database. If PostgreSQL
 * terminates it, as DROP DATABASE with FORCE does, they end with it.
 */
public final class Occupancy implements LeaseHolder {
  /** How long a request has effect, unless it is repeated. */
  private static final long TERM_NANOS = TimeUnit.SECONDS.toNanos(3);

  private static final int LOGIN_MILLIS = 1500;

  private final PoolGroup group;
  private final Collection<ClientConnection> clients;
  private @Nullable Future<ServerConnection> standIn;
  private boolean vacated;
  private long askedAt;
  private int asker;

  /** {@code clients} is a live view. */
  Occupancy(PoolGroup group, Collection<ClientConnection> clients) {
    this.group = group;
    this.clients = clients;
  }

  /** Opens a stand-in if one is needed, and tells whether the pool has other clients there. */
  public Future<Boolean> show(DatabaseSite site, int asker) {
    this.asker = asker;
    askedAt = group.loop.now();
    if (occupants().isEmpty() || group.pool().isPaused()) {
      dismiss();
      return Future.succeededFuture(false);
    }
    Future<ServerConnection> opening =
        standIn != null
            ? standIn
            : group
                .connector
                .openOwn(Map.of("application_name", "carpool: idle clients"))
                .onSuccess(server -> server.holder(this));
    standIn = opening;
    return group
        .loop
        .atMost(LOGIN_MILLIS, opening)
        .map(over -> !opening.succeeded() || opening.result().address().equals(site.address()));
  }

  /** Closes the idle connections to a server. The minimum is kept again once there is a client. */
  public void vacate(DatabaseSite site) {
    vacated = true;
    group.pool().keepMinimum(false);
    group.router.standbys.retireAll();
    for (ServerConnection server : List.copyOf(group.pool().entries())) {
      if (server.isIdle() && server.address().equals(site.address())) {
        group.pool().retire(server, ServerCloseReason.RETIRED);
      }
    }
  }

  @Override
  public void tick(long now) {
    boolean over = now - askedAt > TERM_NANOS;
    if (standIn != null && (over || clients.isEmpty())) {
      dismiss();
    }
    if (vacated && over && !clients.isEmpty()) {
      vacated = false;
      group.pool().keepMinimum(true);
    }
  }

  @Override
  public void progressed() {}

  @Override
  public void lost(PgError error, boolean ranNothing) {
    standIn = null;
    if (error.sqlState().equals(SqlState.ADMIN_SHUTDOWN)) {
      others().forEach(client -> client.close(ClientCloseReason.KILLED, error));
    }
  }

  /**
   * A client that has been silent since all the pool's backends were terminated does not count. Its
   * own would have gone with them, and scripts clear a database in that way before they drop it.
   */
  private List<ClientConnection> occupants() {
    long lostAt = group.connector.lostAt();
    boolean spared =
        group.pool().entries().stream()
            .anyMatch(server -> !server.isClosing() && server.openedAt() - lostAt < 0);
    return others().stream().filter(client -> spared || client.activeAt() - lostAt >= 0).toList();
  }

  private List<ClientConnection> others() {
    return clients.stream().filter(client -> client.session.processId() != asker).toList();
  }

  private void dismiss() {
    if (standIn != null) {
      standIn.onSuccess(ServerConnection::close);
      standIn = null;
    }
  }
}
