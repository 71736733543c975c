package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.Pool;
import dev.carpool.protocol.PgError;
import dev.carpool.sharing.Sharing;
import dev.carpool.topology.HostReads;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The connections of one database and user to one standby, and the reads that wait for them.
 * Belongs to the pool's event loop.
 */
final class StandbyPool {
  /** A read that has had no connection by then goes to the primary. */
  private static final Duration WAIT = Duration.ofMillis(200);

  final HostPort host;
  final Sharing together;
  final Sharing alone;

  /** The estimated nanoseconds of the reads that are here. */
  long work;

  private final ServerConnector home;
  private final ServerConnector connector;
  private final StandbyGate gate;
  private final HostReads answered;
  private boolean serving;

  StandbyPool(HostPort host, ServerConnector home, Sharing sharing, PrimaryWatch primary) {
    this.host = host;
    this.home = home;
    connector = home.forStandby(home.config().onStandby(host, WAIT));
    gate = new StandbyGate(host, connector, home, primary);
    together = sharing.behind(gate, connector, false);
    alone = sharing.behind(gate, connector, true);
    answered = home.readsOn(host);
  }

  Pool<ServerConnection> pool() {
    return connector.pool();
  }

  /** Why it takes no read now, if it takes none. */
  @Nullable OnPrimary obstacle() {
    if (!gate.rest.isOver()) {
      return gate.rest.reason();
    }
    return serving ? null : OnPrimary.NO_STANDBY;
  }

  void answered() {
    answered.count();
  }

  /** Takes settings that lead to the same servers. */
  void reconfigure() {
    var unused = connector.reconfigure(home.config().onStandby(host, WAIT));
  }

  /**
   * Applies the time limits, and returns whether any connection is open or on its way. No read
   * waits for the first connection, so a standby that is down costs nothing.
   */
  boolean tick(long now, boolean wanted) {
    connector.useLoginOf(home);
    boolean open = connector.tick(now);
    pool().tick();
    connector.tickHolders(now);
    together.tick();
    gate.tick();
    serving =
        wanted
            && pool().entries().stream()
                .anyMatch(server -> !server.isClosing() && !server.isRetired());
    if (!wanted) {
      pool().retireAll();
    } else if (pool().entries().isEmpty() && pool().opening() == 0 && gate.rest.isOver()) {
      openFirst();
    }
    return open || pool().opening() > 0 || !pool().entries().isEmpty();
  }

  /** Ends every connection at once. What was running there is repeated on the primary. */
  void drop() {
    serving = false;
    List.copyOf(pool().entries()).stream()
        .filter(ServerConnection::isOpen)
        .forEach(server -> server.failOver("the standby is out of use"));
  }

  void close() {
    connector.close();
  }

  private void openFirst() {
    PgError failure = connector.lastFailure();
    if (failure != null && Rest.lasts(failure)) {
      gate.rest.ruledOut(OnPrimary.NO_STANDBY, host + " refuses the login: " + failure.message());
    } else if (failure != null) {
      gate.failed();
    }
    pool().openFirst();
  }
}
