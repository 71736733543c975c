package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Purpose;
import dev.carpool.pool.Slot;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backend;
import dev.carpool.topology.Backends;
import dev.carpool.topology.HostReads;
import dev.carpool.topology.Topology;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Opens the server connections of one database and user, for its pool and for Carpool's own use.
 * Belongs to one event loop.
 */
public final class ServerConnector implements ServerConnection.Listener {
  private static final Logger LOG = LoggerFactory.getLogger(ServerConnector.class);

  final PoolDefaults defaults;
  final PoolCredential credential;

  private final Loop loop;
  private final Stats stats;

  private final ServerLogin login;
  private final Backends backends;
  private final Interner<Parameters> values;
  private final PoolOpener opener = new PoolOpener(this);
  private final Pool<ServerConnection> pool;
  private final Consumer<PgError> disconnectAll;
  private final Set<ConnectAttempt> attempts = new LinkedHashSet<>();
  private final boolean forStandby;
  private PoolConfig config;
  private HostSelector hosts;
  private List<ConnectionCap> caps;

  private long roundTrip = Long.MAX_VALUE;
  private long lostAt;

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
    this(config, loop, login, backends, values, stats, disconnectAll, false);
  }

  private ServerConnector(
      PoolConfig config,
      Loop loop,
      ServerLogin login,
      Backends backends,
      Interner<Parameters> values,
      Stats stats,
      Consumer<PgError> disconnectAll,
      boolean forStandby) {
    this.forStandby = forStandby;
    this.config = config;
    this.loop = loop;
    this.stats = stats;
    this.lostAt = loop.now();

    this.login = login;
    this.backends = backends;
    this.values = values;
    defaults = new PoolDefaults(this, values, disconnectAll);
    this.disconnectAll = disconnectAll;
    Backend backend = backends.of(config.backend());
    backend.count(config.backend(), 1);

    this.caps = capsFor(config);
    this.credential = new PoolCredential(loop, this::tryOut, () -> backend().cap().isRoomy());
    this.pool =
        new Pool<>(
            config,
            caps,
            opener::open,
            credential,
            loop::after,
            loop::now,
            forStandby ? new Stats() : stats);
    this.hosts = selectorFor(backend);
  }

  /**
   * Makes an empty pool for a standby. Its use of connections says nothing about this pool's size.
   */
  public ServerConnector forStandby(PoolConfig standby) {
    return new ServerConnector(standby, loop, login, backends, values, stats, error -> {}, true);
  }

  /** Opens connections from now on with the credential that another pool has. */
  public void useLoginOf(ServerConnector other) {
    credential.copy(other.credential);
  }

  public Topology topology() {
    return backend().topology;
  }

  /** Counts the reads that a host has run for pools with {@code standby_reads}. */
  public HostReads readsOn(HostPort host) {
    return backends.health(host).reads;
  }

  /** Whether a connection of Carpool's own that can be spared should give way to pooled ones. */
  public boolean isCrowdedByOwn() {
    return caps.stream().anyMatch(ConnectionCap::isCrowdedByOwn);
  }

  /** Logs in to bring the {@link #defaults()} up to date. */
  public Future<?> relearnDefaults() {
    return defaults.relearn();
  }

  /** Lets those who hold the pool's connections apply their time limits. */
  public void tickHolders(long now) {
    for (ServerConnection server : List.copyOf(pool.entries())) {
      LeaseHolder holder = server.holder();
      if (holder != null) {
        holder.tick(now);
      }
    }
  }

  public Pool<ServerConnection> pool() {
    return pool;
  }

  public Loop loop() {
    return loop;
  }

  public Stats stats() {
    return stats;
  }

  public PoolConfig config() {
    return config;
  }

  HostSelector hosts() {
    return hosts;
  }

  Backend backend() {
    return hosts.backend();
  }

  /** Rises whenever the backend's catalog or roles may have changed. */
  public AtomicLong changes() {
    return backend().changes;
  }

  /** Carpool's own connections, and those yet to join the pool, with when each was opened. */
  public Map<ServerConnection, Long> unpooled() {
    return hosts.unpooled();
  }

  /** What new sessions start with; null until a login has succeeded. */
  public @Nullable SessionDefaults defaults() {
    return defaults.get();
  }

  /** The server's max_connections at the latest reading of the defaults, or 0 before the first. */
  public int maxConnections() {
    return defaults.maxConnections();
  }

  /** Why the latest attempt to open a pooled connection failed, if it did. */
  public @Nullable PgError lastFailure() {
    return credential.isRuledOut() ? credential.refusal() : opener.lastFailure();
  }

  /** When a connection was last lost, or else when this was made. */
  public long lostAt() {
    return lostAt;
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
    backend().count(config.backend(), -1);
    config = next;
    if (moved) {
      hosts.replace();
      hosts = selectorFor(backend);
      defaults.identities.moved();
      changes().incrementAndGet();
      roundTrip = Long.MAX_VALUE;
      pool.retireAll();
    }
    hosts.reconfigure(next);
    caps = capsFor(next);
    pool.reconfigure(next, caps);
    return moved;
  }

  /** Says at each tick whether anybody depends on connections that could not be opened again. */
  public void hasClients(boolean any) {
    credential.hasClients(any);
    if (!any && credential.refusal() != null) {
      pool.retireAll();
    } else if (credential.wantsFirstConnection(pool.entries().isEmpty())) {
      pool.openFirst();
    }
  }

  /** Follows the backend's hosts, and returns whether any connection is open or on its way. */
  public boolean tick(long now) {
    advanceAttempts();
    return hosts.tick(now, credential.get()) || !attempts.isEmpty();
  }

  /** Closes the role probes for good, at shutdown. */
  public void stopProbing() {
    hosts.stopProbing();
  }

  /** Withdraws this pool's say in the backend's cap. */
  public void close() {
    backend().count(config.backend(), -1);
  }

  /** Opens a connection that takes no pool slot, and that the caller soon closes. */
  public Future<ServerConnection> openOwn(Map<String, String> startup) {
    return openOwn(startup, Purpose.ERRAND);
  }

  /** Opens a connection that takes no pool slot, and that may stay open. */
  public Future<ServerConnection> openOwn(Map<String, String> startup, Purpose purpose) {
    Credential with = credential.get();
    return with == null
        ? Future.failedFuture(PgError.fatal(SqlState.CONNECTION_REJECTED, "nobody has logged in"))
        : open(with, startup, purpose).map(this::adopt);
  }

  /** Logs in, waiting through a short outage and for a slot. The channel is the caller's. */
  public Future<LoginResult> open(Credential with, Map<String, String> startup, Purpose purpose) {
    PgError down = hosts.outage.verdict(loop.now());
    if (down != null) {
      return Future.failedFuture(down);
    }
    HostSelector asked = hosts;
    return open(with, startup, purpose, null)
        .recover(
            failure ->
                asked.isReplaced() ? open(with, startup, purpose) : Future.failedFuture(failure));
  }

  /** Records a credential that PostgreSQL has just accepted. */
  void proven(Credential proven, LoginResult session) {
    credential.proven(proven, session);
    hosts.proven(proven);
  }

  /** The queue of login checks that this pool shares with the backend's others. */
  Turns checks() {
    return login.checks(backend());
  }

  /** Ends a new connection whose backend does not answer Carpool's first questions. */
  public <T> Future<T> inTime(ServerConnection server, Future<T> answers) {
    loop.after(
        config.backend().connectTimeout().toMillis(),
        () -> {
          if (!answers.isComplete()) {
            server.fail(
                PgError.fatal(
                    SqlState.CONNECTION_FAILURE, "no answer within backend_connect_timeout"),
                true,
                ServerCloseReason.ABANDONED);
          }
        });
    return answers;
  }

  @Override
  public Future<Void> cancel(LoginResult session) {
    return login.cancel(session.address(), config.backend(), session.cancelKey());
  }

  @Override
  public void failed(ServerConnection server, PgError error, ServerCloseReason reason) {
    if (reason == ServerCloseReason.LOST) {
      lostAt = loop.now();
      // The server may have been restored, or replaced by another.
      changes().incrementAndGet();
    }
    LOG.info(
        "server connection {} of {}/{} ended: SQLSTATE {}",
        server.pid(),
        config.database(),
        config.user(),
        error.sqlState());
  }

  private Future<LoginResult> tryOut(Credential with) {
    Map<String, String> startup = Map.of("application_name", LoginCheck.APPLICATION_NAME);
    return checks().run(() -> open(with, startup, Purpose.ERRAND).map(this::triedOut));
  }

  private LoginResult triedOut(LoginResult session) {
    adopt(session).close();
    // A client may be waiting for a connection that does not fit to make way.
    loop.after(0, pool::tick);
    return session;
  }

  /** Disconnects the clients, since the only host has come back as a standby. */
  private void demoted() {
    changes().incrementAndGet();
    LOG.warn("the backend of {}/{} has become a standby", config.database(), config.user());
    disconnectAll.accept(
        PgError.fatal(
            SqlState.ADMIN_SHUTDOWN, "terminating connection because the server is now a standby"));
  }

  /** Takes over the channel of a login. */
  ServerConnection adopt(LoginResult session) {
    return new ServerConnection(session, loop, values, this);
  }

  /** A standby's pool has only its host's cap, so that it takes nothing from the primary's. */
  private List<ConnectionCap> capsFor(PoolConfig settings) {
    return forStandby ? List.of(backends.of(settings.backend()).cap()) : backends.caps(settings);
  }

  private HostSelector selectorFor(Backend backend) {
    return new HostSelector(
        loop, login, pool, backend, config, this::adopt, this::advanceAttempts, this::demoted);
  }

  private void advanceAttempts() {
    List.copyOf(attempts).forEach(ConnectAttempt::advance);
  }

  private boolean leadsToSameServer(PoolConfig other) {
    return other.backend().hosts().equals(config.backend().hosts())
        && other.backend().target() == config.backend().target()
        && other.backend().tls().equals(config.backend().tls())
        && other.backendDatabase().equals(config.backendDatabase());
  }

  /** Starts a {@link ConnectAttempt}. A pooled connection brings its slot. */
  Future<LoginResult> open(
      Credential with, Map<String, String> startup, Purpose purpose, @Nullable Slot slot) {
    ConnectAttempt attempt = new ConnectAttempt(loop, hosts, caps, with, startup, purpose, slot);
    attempts.add(attempt);
    attempt.result().onComplete(done -> attempts.remove(attempt));
    attempt.advance();
    return attempt.result();
  }
}
