package dev.carpool.pooler;

import static io.vertx.core.Future.succeededFuture;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.HostPort;
import dev.carpool.frontend.PoolClients;
import dev.carpool.login.Security;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Poolers;
import dev.carpool.stats.Counter;
import dev.carpool.topology.DatabaseSite;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What a pooler can be told or asked over the {@link PoolerBus}. A new command is one more record
 * here. Commands and answers cross threads, so they are immutable. A null database means all.
 *
 * @param <T> the answer
 */
sealed interface PoolerCommand<T> {
  /** Carries the command out, on the pooler's event loop. */
  Future<T> runOn(Parts parts);

  /** What a command may touch. It never leaves the pooler's event loop. */
  record Parts(Pooler pooler, LoginRouter logins, Inspector inspector) {
    Stream<PoolGroup> groups(@Nullable String database) {
      return pooler.groups().stream()
          .filter(group -> database == null || group.config().database().equals(database));
    }

    Stream<PoolClients> poolsOn(HostPort server) {
      return pooler.pools(pool -> pool.backend().hosts().contains(server)).stream();
    }

    Stream<PoolClients> poolsOf(DatabaseSite site) {
      return pooler.pools(site::isServedBy).stream();
    }
  }

  /** Tells when the event loop got to it, by {@link System#nanoTime}. */
  record Ping() implements PoolerCommand<Long> {
    @Override
    public Future<Long> runOn(Parts parts) {
      return succeededFuture(System.nanoTime());
    }
  }

  record TakeSnapshot() implements PoolerCommand<PoolerSnapshot> {
    @Override
    public Future<PoolerSnapshot> runOn(Parts parts) {
      return succeededFuture(parts.inspector.snapshot(parts.logins.snapshot()));
    }
  }

  record ListClients() implements PoolerCommand<List<ClientSnapshot>> {
    @Override
    public Future<List<ClientSnapshot>> runOn(Parts parts) {
      return succeededFuture(parts.inspector.clients());
    }
  }

  /** Lists the clients that hold a server connection or wait for one. */
  record ListContenders() implements PoolerCommand<List<ClientSnapshot>> {
    @Override
    public Future<List<ClientSnapshot>> runOn(Parts parts) {
      return succeededFuture(parts.inspector.contenders());
    }
  }

  record ListServers() implements PoolerCommand<List<ServerSnapshot>> {
    @Override
    public Future<List<ServerSnapshot>> runOn(Parts parts) {
      return succeededFuture(parts.inspector.servers());
    }
  }

  record ListStatements(int limit) implements PoolerCommand<List<StatementSnapshot>> {
    @Override
    public Future<List<StatementSnapshot>> runOn(Parts parts) {
      return succeededFuture(HeaviestStatements.of(parts.pooler.groups(), limit));
    }
  }

  /** Sums a counter over the present pools. */
  record Count(Counter counter) implements PoolerCommand<Long> {
    @Override
    public Future<Long> runOn(Parts parts) {
      return succeededFuture(parts.groups(null).mapToLong(g -> g.stats.get(counter)).sum());
    }
  }

  record HasNoClients() implements PoolerCommand<Boolean> {
    @Override
    public Future<Boolean> runOn(Parts parts) {
      return succeededFuture(parts.pooler.clients() == 0 && !parts.logins.expectsClients());
    }
  }

  /** Whether no server connection is open and, if {@code norOpening}, none is on its way. */
  record HasNoServers(@Nullable String database, boolean norOpening)
      implements PoolerCommand<Boolean> {
    @Override
    public Future<Boolean> runOn(Parts parts) {
      return succeededFuture(
          parts
              .groups(database)
              .flatMap(PoolGroup::pools)
              .allMatch(pool -> pool.entries().isEmpty() && !(norOpening && pool.opening() > 0)));
    }
  }

  /** Cancels a client's request, and tells whether the key is one of this pooler's. */
  @SuppressWarnings("ArrayRecordComponent")
  record Cancel(byte[] key) implements PoolerCommand<Boolean> {
    @Override
    public Future<Boolean> runOn(Parts parts) {
      return parts.pooler.cancel(key);
    }
  }

  /** Finds a server's clients by their process IDs; null means all. */
  record FindClients(HostPort server, @Nullable Set<Integer> processIds)
      implements PoolerCommand<List<Poolers.Client>> {
    /** The most that one pooler gives, and that all give together. */
    static final int MAX_FOUND = 20_000;

    @Override
    public Future<List<Poolers.Client>> runOn(Parts parts) {
      return succeededFuture(parts.poolsOn(server).flatMap(this::in).limit(MAX_FOUND).toList());
    }

    private Stream<Poolers.Client> in(PoolClients pool) {
      Stream<Integer> found =
          processIds == null
              ? pool.all().stream().map(client -> client.session.processId())
              : processIds.stream().filter(pool::has);
      return found.map(id -> new Poolers.Client(id, pool.group.config().user()));
    }
  }

  record SignalClient(Poolers.Signal signal) implements PoolerCommand<Void> {
    @Override
    public Future<Void> runOn(Parts parts) {
      return parts
          .poolsOn(signal.server())
          .filter(pool -> pool.has(signal.processId()))
          .filter(pool -> signal.users().contains(pool.group.config().user()))
          .findAny()
          .map(pool -> pool.signal(signal.processId(), signal.terminates()).<Void>mapEmpty())
          .orElse(succeededFuture());
    }
  }

  /** Disconnects a client, and tells whether there was one with this number. */
  record KillClient(long sessionId) implements PoolerCommand<Boolean> {
    @Override
    public Future<Boolean> runOn(Parts parts) {
      return parts.pooler.kill(sessionId);
    }
  }

  /** Completes when the listening connections have read what has been committed. */
  record CatchUp(DatabaseSite site) implements PoolerCommand<Void> {
    @Override
    public Future<Void> runOn(Parts parts) {
      return Future.join(
              parts.poolsOf(site).map(pool -> pool.group.notifiers.catchUp(site)).toList())
          .mapEmpty();
    }
  }

  /** Lets PostgreSQL see a database's clients other than the asker, and tells if there are any. */
  record ShowOccupants(DatabaseSite site, int asker) implements PoolerCommand<Boolean> {
    @Override
    public Future<Boolean> runOn(Parts parts) {
      return Future.all(parts.poolsOf(site).map(pool -> pool.occupancy.show(site, asker)).toList())
          .map(answers -> answers.list().contains(true));
    }
  }

  /** A command that is done when it returns, and has nothing to tell. */
  sealed interface Action extends PoolerCommand<Void> {
    void apply(Parts parts);

    @Override
    default Future<Void> runOn(Parts parts) {
      apply(parts);
      return succeededFuture();
    }
  }

  record Reload(Security security) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.logins.reconfigure(security);
      parts.pooler.reconfigure(security.config());
    }
  }

  /** Pauses these databases and resumes the others. */
  record SetPauses(Pauses pauses) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.pooler.pause(pauses);
      parts.logins.reviewHeld();
    }
  }

  /** Refuses new clients of these databases, and of no others. */
  record SetDisabled(Set<String> databases) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.logins.disable(databases);
    }
  }

  record Reconnect(@Nullable String database) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.groups(database).forEach(PoolGroup::retireAll);
    }
  }

  /** Closes the idle connections to a database. */
  record Vacate(DatabaseSite site) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.poolsOf(site).forEach(pool -> pool.occupancy.vacate(site));
      parts.logins.vacate(site);
    }
  }

  record Kill(@Nullable String database) implements Action {
    @Override
    public void apply(Parts parts) {
      PgError why =
          PgError.fatal(
              SqlState.ADMIN_SHUTDOWN, "terminating connection due to KILL on the console");
      parts.groups(database).forEach(g -> parts.pooler.kill(g, why));
    }
  }

  /** Refuses new clients, and serves the others for so long, unless they leave. */
  record Linger(Duration patience) implements Action {
    @Override
    public void apply(Parts parts) {
      parts.logins.refuseNew();
      parts.pooler.linger(patience);
    }
  }

  /** Refuses new clients, and lets the others finish their transactions. */
  record Drain() implements Action {
    @Override
    public void apply(Parts parts) {
      parts.logins.refuseAll();
      parts.pooler.drain();
    }
  }

  /** Disconnects everyone now, and cancels what they are running. */
  record Stop() implements Action {
    @Override
    public void apply(Parts parts) {
      parts.pooler.stop();
    }
  }
}
