package dev.carpool.backend;

import dev.carpool.auth.Credential;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Stats;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Baseline;
import dev.carpool.session.Interner;
import dev.carpool.session.Values;
import io.vertx.core.Future;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Opens the server connections of one database and user, and fills its pool. One event loop. */
public final class Servers {
  private static final Logger LOG = LoggerFactory.getLogger(Servers.class);

  private final Loop loop;
  private final ServerLogin login;
  private final Backends backends;
  private final Interner<Values> values;
  private final Pool<ServerConnection> pool;
  private PoolConfig config;
  private AtomicLong changes;
  private @Nullable Credential credential;
  private @Nullable Baseline baseline;
  private @Nullable PgError lastFailure;
  private long roundTrip = Long.MAX_VALUE;

  public Servers(
      PoolConfig config,
      Loop loop,
      ServerLogin login,
      Backends backends,
      Interner<Values> values,
      Stats stats) {
    this.config = config;
    this.loop = loop;
    this.login = login;
    this.backends = backends;
    this.values = values;
    this.changes = backends.changes(config.backend());
    this.pool = new Pool<>(config, this::openPooled, System::nanoTime, stats);
  }

  public Pool<ServerConnection> pool() {
    return pool;
  }

  public PoolConfig config() {
    return config;
  }

  /** See {@link Backends#changes}. */
  public AtomicLong changes() {
    return changes;
  }

  /** What new sessions start with; null until a login has succeeded. */
  public @Nullable Baseline baseline() {
    return baseline;
  }

  /** Why the latest attempt to open a pooled connection failed, if it did. */
  public @Nullable PgError lastFailure() {
    return lastFailure;
  }

  /** The least time, in nanoseconds, in which the backend has answered an empty request. */
  public long roundTrip() {
    return roundTrip;
  }

  /** Applies new settings, and returns whether they name another backend. */
  public boolean reconfigure(PoolConfig next) {
    boolean moved = !leadsToSameServer(next);
    config = next;
    if (moved) {
      changes = backends.changes(next.backend());
      changes.incrementAndGet();
      roundTrip = Long.MAX_VALUE;
      pool.retireAll();
    }
    pool.reconfigure(next);
    return moved;
  }

  /** Opens a connection that takes no pool slot, and that the caller closes. */
  public Future<ServerConnection> openOwn(Map<String, String> startup) {
    return credential == null
        ? Future.failedFuture(PgError.fatal(SqlState.CONNECTION_REJECTED, "nobody has logged in"))
        : open(credential, startup).map(session -> new ServerConnection(session, this));
  }

  /** Logs in, and leaves the channel to the caller. */
  public Future<ServerSession> open(Credential with, Map<String, String> startup) {
    return login.open(
        config.backend().hosts().get(0),
        config.backend(),
        config.backendDatabase(),
        config.user(),
        with,
        startup);
  }

  /** Records a credential that PostgreSQL has just accepted. */
  void credential(Credential proven) {
    credential = proven;
  }

  /** Learns what a new connection starts with. Connections with other defaults retire. */
  Future<Baseline> learnBaseline(ServerConnection server) {
    long asked = System.nanoTime();
    return new Exchange(server)
        .send()
        .compose(
            answered -> {
              roundTrip = Math.min(roundTrip, System.nanoTime() - asked);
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
      changes.incrementAndGet();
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

  private void openPooled() {
    PoolConfig openedUnder = config;
    openOwn(Map.of())
        .compose(server -> learnBaseline(server).map(server).onFailure(e -> server.close()))
        .onComplete(
            server -> {
              lastFailure = null;
              if (!leadsToSameServer(openedUnder)) {
                server.retire();
              }
              pool.opened(server);
            },
            failure -> openFailed(PgError.from(failure)));
  }

  private void openFailed(PgError error) {
    if (lastFailure == null || !lastFailure.sqlState().equals(error.sqlState())) {
      LOG.warn(
          "cannot open a server connection for {}/{}: {}",
          config.database(),
          config.user(),
          error.message());
    }
    lastFailure = error;
    pool.openFailed(error, isTemporary(error));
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
