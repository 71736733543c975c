package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Pool;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backend;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Loop;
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
public final class ServerConnector {
  private static final Logger LOG = LoggerFactory.getLogger(ServerConnector.class);

  /** How many connections the server takes from roles with no privilege. */
  private static final String CAPACITY =
      """
      SELECT current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int
        - coalesce(current_setting('reserved_connections', true)::int, 0)
      """;

  private final Loop loop;
  private final Stats stats;
  private final ServerLogin login;
  private final Backends backends;
  private final Interner<Parameters> values;
  private final Pool<ServerConnection> pool;
  private final Consumer<PgError> disconnectAll;
  private final Set<ConnectAttempt> openings = new LinkedHashSet<>();
  private PoolConfig config;
  private HostSelector hosts;
  private Outage outage = new Outage();
  private @Nullable Credential credential;
  private @Nullable SessionDefaults defaults;
  private @Nullable PgError lastFailure;
  private long roundTrip = Long.MAX_VALUE;

  /**
   * Makes an empty pool.
   *
   * @param disconnectAll ends every client, so that those who know other hosts can choose again
   */
  public ServerConnector(
      PoolConfig config,
      Loop loop,
      ServerLogin login,
      Backends backends,
      Interner<Parameters> values,
      Stats stats,
      Consumer<PgError> disconnectAll) {
    this.config = config;
    this.loop = loop;
    this.stats = stats;
    this.login = login;
    this.backends = backends;
    this.values = values;
    this.disconnectAll = disconnectAll;
    Backend backend = backends.of(config.backend());
    backend.count(config.backend(), 1);
    this.hosts = new HostSelector(this, login, backend, config);
    this.pool =
        new Pool<>(
            config,
            backend.cap(),
            this::openPooled,
            task -> loop.after(0, task),
            System::nanoTime,
            stats);
  }

  public Pool<ServerConnection> pool() {
    return pool;
  }

  public Stats stats() {
    return stats;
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
    return "all are in use (max_server_connections is %d)".formatted(backend().cap().limit());
  }

  /** What new sessions start with; null until a login has succeeded. */
  public @Nullable SessionDefaults defaults() {
    return defaults;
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
      hosts = new HostSelector(this, login, backend, next);
      outage = new Outage();
      changes().incrementAndGet();
      roundTrip = Long.MAX_VALUE;
      pool.retireAll();
    }
    hosts.reconfigure(next);
    pool.reconfigure(next, backend.cap());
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
  public Future<LoginResult> open(Credential with, Map<String, String> startup) {
    PgError down = outage.verdict(System.nanoTime());
    if (down != null) {
      return Future.failedFuture(down);
    }
    HostSelector asked = hosts;
    return open(with, startup, null)
        .recover(failure -> uses(asked) ? Future.failedFuture(failure) : open(with, startup));
  }

  /** Records a credential that PostgreSQL has just accepted. */
  void credential(Credential proven) {
    credential = proven;
    hosts.proven(proven);
  }

  /** Learns what a new connection starts with. Connections with other defaults retire. */
  Future<SessionDefaults> learnDefaults(ServerConnection server) {
    Backend backend = backend();
    long asked = System.nanoTime();
    return new InternalQuery(server)
        .send()
        .compose(
            answered -> {
              answeredIn(System.nanoTime() - asked);
              InternalQuery capacity = new InternalQuery(server).shield();
              List<String[]> rows = capacity.query(CAPACITY);
              capacity
                  .send()
                  .onSuccess(done -> backend.serverTakes(Integer.parseInt(rows.get(0)[0])));
              return SessionDefaultsReader.read(server);
            })
        .map(
            found -> {
              SessionDefaults known = defaults;
              if (known == null || !known.absorb(found)) {
                known = found;
                defaults = found;
                pool.retireAll();
              }
              server.defaults(known);
              return known;
            });
  }

  public Future<Void> cancel(LoginResult session) {
    return login.cancel(session.address(), config.backend(), session.cancelKey());
  }

  public void failed(ServerConnection server, PgError error, ServerCloseReason reason) {
    if (reason == ServerCloseReason.LOST) {
      // The server may have been restored, or replaced by another.
      changes().incrementAndGet();
    }
    LOG.info(
        "server connection {} of {}/{} ended: SQLSTATE {}",
        server.pid(),
        config.database(),
        config.user(),
        error.sqlState());
    if (pool.entries().contains(server)) {
      pool.close(server, reason);
    }
  }

  public void gone(ServerConnection server) {
    if (pool.entries().contains(server)) {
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
      new ArrayList<>(openings).forEach(ConnectAttempt::advance);
    }
  }

  boolean uses(HostSelector other) {
    return hosts == other;
  }

  Outage outage() {
    return outage;
  }

  public Loop loop() {
    return loop;
  }

  public Interner<Parameters> values() {
    return values;
  }

  private boolean leadsToSameServer(PoolConfig other) {
    return other.backend().hosts().equals(config.backend().hosts())
        && other.backend().target() == config.backend().target()
        && other.backend().tls().equals(config.backend().tls())
        && other.backendDatabase().equals(config.backendDatabase());
  }

  private Future<LoginResult> open(
      Credential with, Map<String, String> startup, ConnectionCap.@Nullable Slot slot) {
    ConnectAttempt opening = new ConnectAttempt(this, hosts, with, startup, slot);
    openings.add(opening);
    opening.result().onComplete(done -> openings.remove(opening));
    opening.advance();
    return opening.result();
  }

  private void openPooled(ConnectionCap.Slot slot) {
    HostSelector asked = hosts;
    open(Objects.requireNonNull(credential), Map.of(), slot)
        .map(session -> new ServerConnection(session, this))
        .compose(server -> learnDefaults(server).map(server).onFailure(e -> server.close()))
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
