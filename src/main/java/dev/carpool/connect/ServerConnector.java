package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Waiter;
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
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Opens the server connections of one database and user, and fills its pool. One event loop. */
public final class ServerConnector implements ServerConnection.Listener {
  private static final Logger LOG = LoggerFactory.getLogger(ServerConnector.class);

  /** How many connections the server takes from roles with no privilege. */
  private static final String CAPACITY =
      """
      SELECT pg_catalog.current_setting('max_connections'),
        pg_catalog.current_setting('superuser_reserved_connections'),
        pg_catalog.current_setting('reserved_connections', true)
      """;

  final Identities identities = new Identities();
  final PoolCredential credential;

  private final Loop loop;
  private final Stats stats;

  private final ServerLogin login;
  private final Backends backends;
  private final Interner<Parameters> values;
  private final OwnStartup ownStartup;
  private final Pool<ServerConnection> pool;
  private final Consumer<PgError> disconnectAll;
  private final Set<ConnectAttempt> attempts = new LinkedHashSet<>();
  private PoolConfig config;
  private HostSelector hosts;

  private @Nullable SessionDefaults defaults;
  private @Nullable PgError lastFailure;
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
    this.config = config;
    this.loop = loop;
    this.stats = stats;
    this.lostAt = loop.now();

    this.login = login;
    this.backends = backends;
    this.values = values;
    ownStartup =
        new OwnStartup(values, () -> Objects.requireNonNull(defaults), this::relearnDefaults);
    this.disconnectAll = disconnectAll;
    Backend backend = backends.of(config.backend());
    backend.count(config.backend(), 1);

    this.pool =
        new Pool<>(
            config, backend.cap(), this::openPooled, task -> loop.after(0, task), loop::now, stats);
    this.credential = new PoolCredential(loop, this::tryOut);
    pool.replacement(credential);
    this.hosts = selectorFor(backend);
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

  Backend backend() {
    return hosts.backend();
  }

  /** Rises whenever the backend's catalog or roles may have changed. */
  public AtomicLong changes() {
    return backend().changes;
  }

  /** Says that the cap keeps someone waiting. */
  public String capReached() {
    return backend().capReached();
  }

  /** What new sessions start with; null until a login has succeeded. */
  public @Nullable SessionDefaults defaults() {
    return defaults;
  }

  /** Why the latest attempt to open a pooled connection failed, if it did. */
  public @Nullable PgError lastFailure() {
    return credential.isRuledOut() ? credential.refusal() : lastFailure;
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
    close();
    config = next;
    if (moved) {
      hosts.replace();
      hosts = selectorFor(backend);

      identities.moved();
      changes().incrementAndGet();
      roundTrip = Long.MAX_VALUE;
      pool.retireAll();
    }
    hosts.reconfigure(next);
    pool.reconfigure(next, backend.cap());
    return moved;
  }

  /** Says at each tick whether anybody depends on connections that could not be opened again. */
  public void hasClients(boolean any) {
    credential.hasClients(any);
    if (!any && credential.refusal() != null) {
      pool.retireAll();
    }
  }

  /** Follows the backend's hosts, and returns whether any connection is open or on its way. */
  public boolean tick(long now) {
    advanceAttempts();
    return hosts.tick(now, credential.get()) || !attempts.isEmpty();
  }

  /** Withdraws this pool's say in the backend's cap. */
  public void close() {
    backend().count(config.backend(), -1);
  }

  /** Opens a connection that takes no pool slot, and that the caller closes. */
  public Future<ServerConnection> openOwn(Map<String, String> startup) {
    Credential with = credential.get();
    return with == null
        ? Future.failedFuture(PgError.fatal(SqlState.CONNECTION_REJECTED, "nobody has logged in"))
        : open(with, startup).map(this::adopt);
  }

  /** Logs in, waiting through a short outage and for a slot. The channel is the caller's. */
  public Future<LoginResult> open(Credential with, Map<String, String> startup) {
    PgError down = hosts.outage.verdict(loop.now());
    if (down != null) {
      return Future.failedFuture(down);
    }
    HostSelector asked = hosts;
    return open(with, startup, null)
        .recover(
            failure -> asked.isReplaced() ? open(with, startup) : Future.failedFuture(failure));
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
  <T> Future<T> inTime(ServerConnection server, Future<T> answers) {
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

  /** Learns what a new connection starts with. Connections with other defaults retire. */
  Future<SessionDefaults> learnDefaults(ServerConnection server, long loginBegan) {
    Backend backend = backend();
    long asked = loop.now();
    return new InternalQuery(server)
        .send()
        .compose(
            answered -> {
              answeredIn(loop.now() - asked);
              InternalQuery capacity = new InternalQuery(server);
              List<String[]> rows = capacity.query(CAPACITY);
              capacity.send().onSuccess(done -> backend.serverTakes(ordinarySlots(rows.get(0))));
              Future<Identities.Identity> identity = identities.read(server);
              return SessionDefaultsReader.read(server)
                  .compose(found -> identify(identity, loginBegan).map(found));
            })
        .map(
            found -> {
              SessionDefaults known = defaults;
              if (known == null || !known.absorb(found)) {
                logLimits(known, found);
                known = found;
                defaults = found;
                pool.retireAll();
              }
              server.defaults(known);
              return known;
            });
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

  /**
   * The connections and clients of a role or database that has lost its name must not meet those of
   * its successor, and no connection can be opened for them any more.
   */
  private Future<Void> identify(Future<Identities.Identity> identity, long loginBegan) {
    return identity.compose(
        found -> {
          if (identities.isReplacedBy(found, loginBegan, loop.now())) {
            changes().incrementAndGet();
            LOG.warn("{}/{} now names another role or database", config.database(), config.user());
            pool.retireAll();
            disconnectAll.accept(Identities.replaced());
          }
          return Future.succeededFuture();
        });
  }

  private Future<LoginResult> tryOut(Credential with) {
    Map<String, String> startup = Map.of("application_name", LoginCheck.APPLICATION_NAME);
    return checks().run(() -> open(with, startup).map(this::triedOut));
  }

  private LoginResult triedOut(LoginResult session) {
    adopt(session).close();
    // A client may be waiting for a connection that does not fit to make way.
    loop.after(0, pool::tick);
    return session;
  }

  /** The only host has come back as a standby. */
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

  private Future<LoginResult> open(
      Credential with, Map<String, String> startup, ConnectionCap.@Nullable Slot slot) {
    ConnectAttempt attempt = new ConnectAttempt(loop, hosts, with, startup, slot);
    attempts.add(attempt);
    attempt.result().onComplete(done -> attempts.remove(attempt));
    attempt.advance();
    return attempt.result();
  }

  private void openPooled(ConnectionCap.Slot slot) {
    HostSelector asked = hosts;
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
    long began = loop.now();
    open(with, startup, slot)
        .andThen(
            done -> {
              if (done.succeeded()) {
                credential.accepted(with, done.result());
              } else if (startup.isEmpty()) {
                credential.failed(with, PgError.from(done.cause()));
              }
            })
        .map(this::adopt)
        .compose(
            server ->
                inTime(server, prepare(server, startup, began)).onFailure(e -> server.close()))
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

  private Future<ServerConnection> prepare(
      ServerConnection server, Map<String, String> startup, long loginBegan) {
    return startup.isEmpty()
        ? learnDefaults(server, loginBegan).map(server)
        : identify(identities.read(server), loginBegan)
            .compose(known -> ownStartup.prepare(server, startup));
  }

  private static int ordinarySlots(String[] limits) {
    return Integer.parseInt(limits[0])
        - Integer.parseInt(limits[1])
        - (limits[2] == null ? 0 : Integer.parseInt(limits[2]));
  }

  /** Says once what a hardened server, or a login trigger, costs. */
  private void logLimits(@Nullable SessionDefaults before, SessionDefaults found) {
    Set<String> denied = new TreeSet<>(found.access().denied());
    if (!denied.isEmpty() && (before == null || !before.access().equals(found.access()))) {
      boolean blind =
          denied.stream()
              .anyMatch(
                  name ->
                      !Set.of("set_config", "pg_database", "pg_db_role_setting").contains(name));
      LOG.warn(
          "{}/{} may not use {}. {}",
          config.database(),
          config.user(),
          denied,
          blind
              ? "What a statement reaches is unknown, so each transaction is followed by a probe and few reads share. A custom setting that a routine sets is carried only if some client's SQL has named it."
              : "Settings are restored more slowly, or a custom setting from ALTER ROLE changes for connected clients too.");
    }
    if (found.loginTrigger().needsOwnBackend()
        && (before == null || !before.loginTrigger().needsOwnBackend())) {
      LOG.warn(
          "a login trigger of {} leaves state that cannot be copied, so each client of {} gets a backend of its own",
          config.database(),
          config.user());
    }
  }

  private Future<?> relearnDefaults() {
    long began = loop.now();
    return openOwn(Map.of())
        .compose(plain -> learnDefaults(plain, began).andThen(done -> plain.close()));
  }

  private void openFailed(PgError error, boolean outdated) {
    if (lastFailure == null || Outage.isTemporary(lastFailure) != Outage.isTemporary(error)) {
      LOG.warn(
          "cannot open a server connection for {}/{}: {}",
          config.database(),
          config.user(),
          error.message());
    }
    lastFailure = error;
    pool.openFailed(error, outdated || Outage.isTemporary(error));
    if (error.sqlState().equals(SqlState.TOO_MANY_CONNECTIONS)) {
      pool.serverFull();
    }
  }
}
