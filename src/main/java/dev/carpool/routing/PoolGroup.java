package dev.carpool.routing;

import dev.carpool.auth.Credential;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.config.Config;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.connect.LoginCheck;
import dev.carpool.connect.ServerConnector;
import dev.carpool.connect.ServerLogin;
import dev.carpool.connect.StartupCheck;
import dev.carpool.memory.Holding;
import dev.carpool.notify.ListenConnection;
import dev.carpool.notify.Notifiers;
import dev.carpool.pool.Limit;
import dev.carpool.pool.Pool;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.session.StatementCache;
import dev.carpool.sharing.Sharing;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * All that one pooler has for one database and user, but for its clients. Belongs to the pooler's
 * event loop.
 */
public final class PoolGroup {
  public static final Counter CLIENTS_ADMITTED =
      Counter.of("clients_admitted", "Clients that logged in.");
  public static final Counter LOGINS_REFUSED = Counter.error("login_refused");

  public static final Counter OUT_OF_MEMORY = Counter.error("out_of_memory");

  /** What an unused group retains, with the monitor's records of it, measured on Java 25. */
  private static final int BASE_BYTES = 21_000;

  /** An entry of a set, with the longest name of a setting. */
  private static final int NAME_BYTES = 350;

  private static final long UNUSED_NANOS = TimeUnit.MINUTES.toNanos(1);

  public final Stats stats = new Stats();
  public final StatementCache statementCache;
  public final Loop loop;
  public final ServerConnector connector;
  public final Poolers poolers;
  public final Notifiers notifiers;
  public final Router router;
  public final Catalog catalog;
  public final StatementTable statements;
  public final SlowStatements slow = new SlowStatements();
  public final SequenceUsage sequenceUsage = new SequenceUsage();
  public final CustomSettings customSettings = new CustomSettings();
  public final Migrations migrations = new Migrations();

  private final PoolCaches caches;
  private final LoginCheck logins;
  private final StartupCheck startups;
  private final Map<String, ListenConnection> listenConnections = new HashMap<>();

  private int maxClientStatements;
  private int admitting;
  private long usedAt;
  private long charged;
  private boolean changesPathLate;

  /** Makes a group that has no connection yet. {@code disconnectAll} ends all its clients. */
  public PoolGroup(
      Config config,
      String database,
      String user,
      Loop loop,
      ServerLogin serverLogin,
      Backends backends,
      Poolers poolers,
      Consumer<PgError> disconnectAll) {
    this.loop = loop;
    this.poolers = poolers;
    Session.Vocabulary vocabulary = new Session.Vocabulary(loop.memory);
    statementCache = new StatementCache(loop.memory);
    connector =
        new ServerConnector(
            config.pool(database, user),
            loop,
            serverLogin,
            backends,
            vocabulary.values(),
            stats,
            disconnectAll);
    notifiers = new Notifiers(connector, poolers);
    logins = new LoginCheck(connector);
    startups = new StartupCheck(connector, logins, vocabulary);
    catalog =
        new Catalog(
            connector::changes,
            loop::now,
            loop::after,
            stats,
            bytes -> loop.memory.charge(Holding.CATALOG, bytes));
    statements = new StatementTable(loop, catalog);
    slow.threshold(config.get(Settings.LOG_MIN_DURATION_STATEMENT));
    caches = new PoolCaches(statementCache, statements, catalog, startups, this::servers);
    loop.memory.add(caches);
    router =
        new Router(
            connector, new Sharing(connector, catalog, vocabulary.values()), catalog, statements);
    maxClientStatements = config.get(Settings.MAX_CLIENT_STATEMENTS);
    usedAt = loop.now();
    charge(BASE_BYTES);
  }

  public PoolConfig config() {
    return connector.config();
  }

  public Pool<ServerConnection> pool() {
    return connector.pool();
  }

  /** The primary's pool, and then the standbys'. */
  public Stream<Pool<ServerConnection>> pools() {
    return Stream.concat(Stream.of(pool()), router.standbys.pools());
  }

  /** The connections of all its pools. */
  public List<ServerConnection> servers() {
    return pools().flatMap(pool -> pool.entries().stream()).toList();
  }

  /** Closes every present connection once it is free. */
  public void retireAll() {
    pool().retireAll();
    router.standbys.retireAll();
  }

  /** Why a client may not have one more statement of this size, if it may not. */
  public @Nullable PgError statementRefusal(Session session, boolean named, int bytes) {
    int limit = maxClientStatements;
    if (named && session.statements.size() >= limit) {
      return PgError.error(
          SqlState.CONFIGURATION_LIMIT_EXCEEDED,
          "too many prepared statements (max_client_statements is %d)".formatted(limit));
    }
    return loop.memory.refusal(
        session.ownBytes() + bytes + (named ? session.statements.bytes() : 0));
  }

  /** Checks a client's credential and startup parameters with PostgreSQL. */
  public Future<Session> admit(
      Credential credential, boolean mustCheckPassword, Map<String, String> parameters) {
    admitting++;
    return logins
        .prove(credential, mustCheckPassword)
        .compose(proven -> startups.open(parameters))
        .andThen(
            result -> {
              admitting--;
              stats.count(result.succeeded() ? CLIENTS_ADMITTED : LOGINS_REFUSED);
              usedAt = result.succeeded() ? loop.now() : usedAt;
            });
  }

  /** Runs one statement on a connection that is opened for it, and gives its rows. */
  public Future<List<String[]>> askAside(
      Map<String, String> startup,
      Predicate<ServerConnection> suits,
      String sql,
      String... values) {
    return connector
        .openOwn(startup)
        .compose(
            own -> {
              InternalQuery query = new InternalQuery(own).shield();
              List<String[]> rows = suits.test(own) ? query.query(sql, values) : List.of();
              return query.send().map(rows).andThen(done -> own.close());
            });
  }

  /** Closes every server connection at once. */
  public void disconnect(PgError error) {
    router.standbys.retireAll();
    servers().forEach(server -> server.discard(ServerCloseReason.RETIRED));
    listenConnections.values().forEach(connection -> connection.close(error));
  }

  public void reconfigure(Config next) {
    maxClientStatements = next.get(Settings.MAX_CLIENT_STATEMENTS);
    slow.threshold(next.get(Settings.LOG_MIN_DURATION_STATEMENT));
    boolean hasMoved = connector.reconfigure(next.pool(config().database(), config().user()));
    router.standbys.reconfigure(hasMoved);
    if (hasMoved) {
      PgError moved = PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the backend has changed");
      listenConnections.values().forEach(connection -> connection.close(moved));
    }
  }

  /** Applies the time limits, and returns false once nobody needs this any more. */
  public boolean tick(long now, boolean hasClients) {
    usedAt = hasClients ? now : usedAt;
    connector.hasClients(hasClients || admitting > 0);
    boolean needed = connector.tick(now) || admitting > 0;
    if (connector.defaults() != null) {
      pool().tick();
      router.tick();
      notifiers.tick();
      connector.tickHolders(now);
      needed |= router.standbys.tick(now, hasClients);
      listenConnections.values().forEach(connection -> connection.tick(now));
      needed |= pool().opening() > 0 || !pool().entries().isEmpty() || now - usedAt < UNUSED_NANOS;
    }
    charge(needed ? ownBytes() : 0);
    if (!needed) {
      connector.close();
      caches.clear();
      loop.memory.remove(caches);
    }
    return needed;
  }

  /** The error for a request that has waited too long, with what kept it waiting. */
  public PgError waitTimeout() {
    Map<Pin, Integer> pins = new EnumMap<>(Pin.class);
    for (ServerConnection server : pool().entries()) {
      LeaseHolder holder = server.holder();
      if (holder != null) {
        holder.pins().forEach(pin -> pins.merge(pin, 1, Integer::sum));
      }
    }
    PgError failure = connector.lastFailure();
    Limit limit = pool().heldBy();
    String cause;
    if (pool().isPaused()) {
      cause = "the pool is paused";
    } else if (failure != null) {
      cause = failure.message();
    } else {
      cause = limit == null ? "none was opened in time" : limit.reached();
    }
    String pinned =
        pins.entrySet().stream()
            .map(entry -> entry.getValue() + " by " + entry.getKey().description())
            .collect(Collectors.joining(", "));
    return PgError.error(
        SqlState.TOO_MANY_CONNECTIONS,
        "no server connection within query_wait_timeout (%d ms): %s%s"
            .formatted(
                config().queryWaitTimeout().toMillis(),
                cause,
                pinned.isEmpty() ? "" : "; pinned to clients: " + pinned));
  }

  /** Pins a session, and counts that if it is news, or takes the pin away. */
  public void pin(Session session, Pin pin, boolean holds) {
    if (!holds) {
      session.pins.remove(pin);
    } else if (session.pins.add(pin)) {
      stats.count(pin.counter);
    }
  }

  public ListenConnection listenConnection(Session session) {
    return listenConnections.computeIfAbsent(
        session.parseContext().dialect().clientEncoding(),
        encoding -> new ListenConnection(connector, notifiers, encoding));
  }

  /** Roughly what it retains and cannot drop. */
  private long ownBytes() {
    long names = (long) customSettings.count() + router.certain.count() + sequenceUsage.failures();
    long servers = servers().stream().mapToLong(ServerConnection::bytes).sum();
    // The monitor keeps up to two copies of the stats.
    return BASE_BYTES + 3L * stats.grownBytes() + servers + NAME_BYTES * names;
  }

  private void charge(long bytes) {
    loop.memory.charge(Holding.POOLS, bytes - charged);
    charged = bytes;
  }

  /**
   * Whether some transaction has changed its search path midway, and then needed its own variable
   * types.
   */
  boolean changesPathLate() {
    return changesPathLate;
  }

  public void notePathChangedLate() {
    changesPathLate = true;
  }
}
