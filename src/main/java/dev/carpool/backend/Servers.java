package dev.carpool.backend;

import dev.carpool.auth.Credential;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.Budget;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Stats;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Baseline;
import dev.carpool.session.Interner;
import dev.carpool.session.Values;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Opens the server connections of one database and user, and fills its pool. One event loop. */
public final class Servers {
  private static final Logger LOG = LoggerFactory.getLogger(Servers.class);

  /** How many connections the server takes from roles with no privilege. */
  private static final String CAPACITY =
      """
      SELECT current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0)
      """;

  private final Loop loop;
  private final ServerLogin login;
  private final Backends backends;
  private final Interner<Values> values;
  private final Pool<ServerConnection> pool;
  private final Consumer<PgError> disconnectAll;
  private final Set<Opening> openings = new LinkedHashSet<>();
  private PoolConfig config;
  private Hosts hosts;
  private Outage outage = new Outage();
  private @Nullable Credential credential;
  private @Nullable Baseline baseline;
  private @Nullable PgError lastFailure;
  private long roundTrip = Long.MAX_VALUE;

  /**
   * Makes an empty pool.
   *
   * @param disconnectAll ends every client, so that those who know other hosts can choose again
   */
  public Servers(
      PoolConfig config,
      Loop loop,
      ServerLogin login,
      Backends backends,
      Interner<Values> values,
      Stats stats,
      Consumer<PgError> disconnectAll) {
    this.config = config;
    this.loop = loop;
    this.login = login;
    this.backends = backends;
    this.values = values;
    this.disconnectAll = disconnectAll;
    Backend backend = backends.of(config.backend());
    backend.count(config.backend(), 1);
    this.hosts = new Hosts(this, login, backend, config);
    this.pool =
        new Pool<>(
            config,
            backend.budget(),
            this::openPooled,
            task -> loop.after(0, task),
            System::nanoTime,
            stats);
  }

  public Pool<ServerConnection> pool() {
    return pool;
  }

  public PoolConfig config() {
    return config;
  }

  public Backend backend() {
    return hosts.backend();
  }

  /** Rises whenever the backend's catalog or roles may have changed. */
  public AtomicLong changes() {
    return backend().changes;
  }

  /** Says that the cap keeps someone waiting. */
  public String capReached() {
    return "all are in use (max_server_connections is %d)".formatted(backend().budget().limit());
  }

  /** What new sessions start with; null until a login has succeeded. */
  public @Nullable Baseline baseline() {
    return baseline;
  }

  /** Why the latest attempt to open a pooled connection failed, if it did. */
  public @Nullable PgError lastFailure() {
    return lastFailure;
  }

  /** Records how long the backend took to answer. */
  public void answeredIn(long nanos) {
    roundTrip = Math.min(roundTrip, nanos);
  }

  /** The least time, in nanoseconds, in which the backend has answered, empty requests included. */
  public long roundTrip() {
    return roundTrip;
  }

  /** Applies new settings, and returns whether they name another backend. */
  public boolean reconfigure(PoolConfig next) {
    boolean moved = !leadsToSameServer(next);
    Backend backend = backends.of(next.backend());
    backend.count(next.backend(), 1);
    close();
    config = next;
    if (moved) {
      hosts.endWatch();
      hosts = new Hosts(this, login, backend, next);
      outage = new Outage();
      changes().incrementAndGet();
      roundTrip = Long.MAX_VALUE;
      pool.retireAll();
    }
    hosts.reconfigure(next);
    pool.reconfigure(next, backend.budget());
    return moved;
  }

  /** Follows the backend's hosts, and returns whether any connection is open or on its way. */
  public boolean tick(long now) {
    advanceOpenings();
    return hosts.tick(now, credential) || !openings.isEmpty();
  }

  /** Withdraws this pool's say in the backend's cap. */
  public void close() {
    backend().count(config.backend(), -1);
  }

  /** Opens a connection that takes no pool slot, and that the caller closes. */
  public Future<ServerConnection> openOwn(Map<String, String> startup) {
    return credential == null
        ? Future.failedFuture(PgError.fatal(SqlState.CONNECTION_REJECTED, "nobody has logged in"))
        : open(credential, startup).map(session -> new ServerConnection(session, this));
  }

  /** Logs in, waiting through a short outage and for a slot. The channel is the caller's. */
  public Future<ServerSession> open(Credential with, Map<String, String> startup) {
    PgError down = outage.verdict(System.nanoTime());
    if (down != null) {
      return Future.failedFuture(down);
    }
    Hosts asked = hosts;
    return open(with, startup, null)
        .recover(failure -> uses(asked) ? Future.failedFuture(failure) : open(with, startup));
  }

  /** Records a credential that PostgreSQL has just accepted. */
  void credential(Credential proven) {
    credential = proven;
    hosts.proven(proven);
  }

  /** Learns what a new connection starts with. Connections with other defaults retire. */
  Future<Baseline> learnBaseline(ServerConnection server) {
    Backend backend = backend();
    long asked = System.nanoTime();
    return new Exchange(server)
        .send()
        .compose(
            answered -> {
              answeredIn(System.nanoTime() - asked);
              Exchange capacity = new Exchange(server).shield();
              List<String[]> rows = capacity.query(CAPACITY);
              capacity
                  .send()
                  .onSuccess(done -> backend.serverTakes(Integer.parseInt(rows.get(0)[0])));
              return BaselineReader.read(server);
            })
        .map(
            found -> {
              Baseline known = baseline;
              if (known == null || !known.absorb(found)) {
                known = found;
                baseline = found;
                pool.retireAll();
              }
              server.baseline(known);
              return known;
            });
  }

  public Future<Void> cancel(ServerSession session) {
    return login.cancel(session.address(), config.backend(), session.cancelKey());
  }

  void failed(ServerConnection server, PgError error, Counter reason) {
    if (reason == Counter.SERVER_CLOSED_LOST) {
      // The server may have been restored, or replaced by another.
      changes().incrementAndGet();
    }
    LOG.info(
        "server connection {} of {}/{} ended: SQLSTATE {}",
        server.pid(),
        config.database(),
        config.user(),
        error.sqlState());
    if (pool.members().contains(server)) {
      pool.close(server, reason);
    }
  }

  void gone(ServerConnection server) {
    if (pool.members().contains(server)) {
      pool.gone(server);
    }
  }

  /** The only host has come back as a standby. */
  void demoted() {
    changes().incrementAndGet();
    LOG.warn("the backend of {}/{} has become a standby", config.database(), config.user());
    disconnectAll.accept(
        PgError.fatal(
            SqlState.ADMIN_SHUTDOWN, "terminating connection because the server is now a standby"));
  }

  void advanceOpenings() {
    if (!openings.isEmpty()) {
      new ArrayList<>(openings).forEach(Opening::advance);
    }
  }

  boolean uses(Hosts other) {
    return hosts == other;
  }

  Outage outage() {
    return outage;
  }

  Loop loop() {
    return loop;
  }

  Interner<Values> values() {
    return values;
  }

  private boolean leadsToSameServer(PoolConfig other) {
    return other.backend().hosts().equals(config.backend().hosts())
        && other.backend().target() == config.backend().target()
        && other.backend().tls().equals(config.backend().tls())
        && other.backendDatabase().equals(config.backendDatabase());
  }

  private Future<ServerSession> open(
      Credential with, Map<String, String> startup, Budget.@Nullable Slot slot) {
    Opening opening = new Opening(this, hosts, with, startup, slot);
    openings.add(opening);
    opening.result().onComplete(done -> openings.remove(opening));
    opening.advance();
    return opening.result();
  }

  private void openPooled(Budget.Slot slot) {
    Hosts asked = hosts;
    open(Objects.requireNonNull(credential), Map.of(), slot)
        .map(session -> new ServerConnection(session, this))
        .compose(server -> learnBaseline(server).map(server).onFailure(e -> server.close()))
        .onComplete(
            server -> {
              lastFailure = null;
              if (!uses(asked)) {
                server.retire();
              }
              pool.opened(server, slot);
            },
            failure -> openFailed(PgError.from(failure), !uses(asked)));
  }

  private void openFailed(PgError error, boolean outdated) {
    if (lastFailure == null || isTemporary(lastFailure) != isTemporary(error)) {
      LOG.warn(
          "cannot open a server connection for {}/{}: {}",
          config.database(),
          config.user(),
          error.message());
    }
    lastFailure = error;
    pool.openFailed(error, outdated || isTemporary(error));
  }

  /** Connection faults, lack of resources, and a server that is starting or stopping. */
  static boolean isTemporary(PgError error) {
    String state = error.sqlState();
    return state.equals(SqlState.UNABLE_TO_CONNECT)
        || state.equals(SqlState.CONNECTION_FAILURE)
        || state.startsWith("53")
        || state.startsWith("57");
  }
}
