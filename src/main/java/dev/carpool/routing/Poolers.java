package dev.carpool.routing;

import dev.carpool.config.HostPort;
import dev.carpool.notify.Audience;
import dev.carpool.topology.DatabaseSite;
import io.vertx.core.Future;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * All the poolers of the process, as one of them reaches them. Every future has a deadline, and
 * completes on that one's event loop.
 */
public interface Poolers extends Audience {
  /** A client, with the process ID that it got at login. */
  record Client(int processId, String user) {}

  /**
   * A cancel or termination that PostgreSQL has allowed.
   *
   * @param server where that was decided
   * @param users those whose clients the sender can have a right to signal
   */
  record Signal(int processId, boolean terminates, HostPort server, Set<String> users) {
    public Signal {
      users = Set.copyOf(users);
    }
  }

  /**
   * Finds the clients of a server that have these IDs; for null, all its clients, up to a bound.
   */
  Future<List<Client>> find(HostPort server, @Nullable Set<Integer> processIds);

  /** Completes when the signal has struck, so that it cannot strike a later statement. */
  Future<?> signal(Signal signal);

  /**
   * Makes a database's backends show whether it is in use: if it has clients, each of their pools
   * keeps a connection for a while; if not, the idle connections close.
   *
   * @param asker the process ID of a client that does not count
   */
  Future<?> vacate(DatabaseSite site, int asker);
}
