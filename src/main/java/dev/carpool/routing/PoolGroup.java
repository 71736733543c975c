package dev.carpool.routing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.connect.LoginCheck;
import dev.carpool.connect.ServerConnector;
import dev.carpool.connect.StartupCheck;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.frontend.Timeouts;
import dev.carpool.login.Login;
import dev.carpool.notify.ListenConnection;
import dev.carpool.pool.Pool;
import dev.carpool.pooler.Pooler;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.session.SessionDefaults;
import dev.carpool.session.StatementCache;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.tracking.TransactionEffects;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.Collection;
import java.util.Collections;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** All that one pooler has for one database and user. Belongs to the pooler's event loop. */
public final class PoolGroup {
  public static final Counter CLIENTS_ADMITTED =
      Counter.of("clients_admitted", "Clients that logged in.");
  public static final Counter LOGINS_REFUSED = Counter.error("login_refused");

  private static final Logger LOG = LoggerFactory.getLogger(PoolGroup.class);
  private static final int MAX_CUSTOM_SETTINGS = 256;
  private static final long UNNOTICED_DDL_NANOS = TimeUnit.SECONDS.toNanos(5);
  private static final long UNUSED_NANOS = TimeUnit.MINUTES.toNanos(1);

  public final Stats stats = new Stats();
  public final StatementCache statementCache = new StatementCache();
  public final Sharing sharing;

  private final Pooler pooler;
  private final ServerConnector connector;
  private final LoginCheck logins;
  private final StartupCheck startups;
  private final Set<ClientConnection> clients = new LinkedHashSet<>();
  private final Map<String, ListenConnection> hubs = new HashMap<>();

  /** Names to try after code that was not read, since PostgreSQL cannot list custom settings. */
  private final Set<String> customSettings = new LinkedHashSet<>();

  private Catalog catalog;
  private long changesSeen = -1;
  private long changesSeenAt;
  private boolean refreshAsked;
  private boolean sequencesRead;
  private int admitting;
  private long usedAt = System.nanoTime();

  public PoolGroup(Pooler pooler, PoolConfig config) {
    this.pooler = pooler;
    Session.Vocabulary vocabulary = new Session.Vocabulary();
    connector =
        new ServerConnector(
            config,
            pooler.loop,
            pooler.serverLogin,
            pooler.backends,
            vocabulary.values(),
            stats,
            error -> kill(ClientCloseReason.SERVER_LOST, error));
    logins = new LoginCheck(connector);
    startups = new StartupCheck(connector, logins, vocabulary);
    catalog = new Catalog(connector.changes(), System::nanoTime);
    sharing =
        new Sharing(
            connector,
            pooler.loop,
            statementCache,
            vocabulary.values(),
            this::effectsForSharing,
            stats);
  }

  public PoolConfig config() {
    return connector.config();
  }

  public Pool<ServerConnection> pool() {
    return connector.pool();
  }

  public Stats stats() {
    return stats;
  }

  public Collection<ClientConnection> clients() {
    return Collections.unmodifiableSet(clients);
  }

  /** Disconnects every client and server at once. */
  public void kill(ClientCloseReason reason, PgError error) {
    pool().retireAll();
    List.copyOf(clients).forEach(client -> client.close(reason, error));
    List.copyOf(pool().entries())
        .forEach(server -> pool().close(server, ServerCloseReason.RETIRED));
    hubs.values().forEach(listenConnection -> listenConnection.close(error));
  }

  public Future<Session> admit(Login login) {
    admitting++;
    return logins
        .prove(login.credential(), login.provenByBackend())
        .compose(proven -> startups.open(login.parameters()))
        .andThen(
            result -> {
              admitting--;
              stats.count(result.succeeded() ? CLIENTS_ADMITTED : LOGINS_REFUSED);
              usedAt = result.succeeded() ? System.nanoTime() : usedAt;
            });
  }

  public ServerConnector connector() {
    return connector;
  }

  public void opened(ClientConnection client) {
    clients.add(client);
  }

  public void closed(ClientConnection client, ClientCloseReason reason, @Nullable PgError error) {
    clients.remove(client);
    usedAt = System.nanoTime();
    stats.count(reason.counter);
    pooler.closed(client);
    // The message of a server's error can quote a statement, so only the code is logged.
    LOG.atLevel(error == null ? Level.DEBUG : Level.INFO)
        .log(
            "client {} of {}/{} from {} closed: {}{}",
            client.id(),
            config().database(),
            config().user(),
            client.login().address(),
            reason.counter.reason(),
            error == null ? "" : ", SQLSTATE " + error.sqlState());
  }

  public void reconfigure(PoolConfig next) {
    if (connector.reconfigure(next)) {
      catalog = new Catalog(connector.changes(), System::nanoTime);
      PgError moved = PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the backend has changed");
      hubs.values().forEach(listenConnection -> listenConnection.close(moved));
    }
  }

  /** Applies the time limits, and returns false once nobody needs this any more. */
  public boolean tick(long now) {
    boolean needed = connector.tick(now) || admitting > 0;
    if (connector.defaults() != null) {
      applyLimits(now);
      needed |=
          !clients.isEmpty()
              || pool().opening() > 0
              || !pool().entries().isEmpty()
              || now - usedAt < UNUSED_NANOS;
    }
    if (!needed) {
      connector.close();
    }
    return needed;
  }

  private void applyLimits(long now) {
    pool().tick();
    refreshAsked = false;
    sharing.tick();
    hubs.values().forEach(ListenConnection::tick);
    if (Timeouts.anySet(config())) {
      List.copyOf(clients).forEach(client -> Timeouts.apply(client, config(), now));
    }
  }

  /** The error for a request that has waited too long, with what kept it waiting. */
  public PgError waitTimeout() {
    Map<Pin, Integer> pins = new EnumMap<>(Pin.class);
    for (ServerConnection server : pool().entries()) {
      ClientConnection holder = ClientConnection.holding(server);
      if (holder != null) {
        holder.session().pins.forEach(pin -> pins.merge(pin, 1, Integer::sum));
      }
    }
    PgError failure = connector.lastFailure();
    String cause;
    if (pool().isPaused()) {
      cause = "the pool is paused";
    } else if (failure != null) {
      cause = failure.message();
    } else if (pool().isAtCap()) {
      cause = connector.capReached();
    } else {
      cause = "all are in use (max_pool_size is %d)".formatted(config().maxPoolSize());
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

  /** All that a statement may do, or {@link Sharing#UNRESOLVED} if the catalog should be asked. */
  public int effects(Analysis analysis) {
    Reach reach = catalog.reach(analysis);
    return reach == null || catalog.refreshDue(analysis) ? Sharing.UNRESOLVED : reach.effects();
  }

  /** One read is enough to refresh a verdict that still holds, so the others go on sharing. */
  private int effectsForSharing(Analysis analysis) {
    Reach reach = catalog.reach(analysis);
    if (reach == null) {
      return Sharing.UNRESOLVED;
    }
    if (!refreshAsked && catalog.refreshDue(analysis)) {
      refreshAsked = true;
      return Sharing.UNRESOLVED;
    }
    return reach.effects();
  }

  public void pin(Session session, Pin pin, boolean holds) {
    if (!holds) {
      session.pins.remove(pin);
    } else if (session.pins.add(pin)) {
      stats.count(pin.counter);
    }
  }

  /** Pins for good if a transaction may have had the effect. */
  public void pin(Session session, Pin pin, TransactionEffects.Summary left, int effect) {
    pin(session, pin, left.has(effect) || session.pins.contains(pin));
  }

  public ListenConnection listenConnection(Session session) {
    return hubs.computeIfAbsent(
        session.parseContext().dialect().clientEncoding(),
        encoding -> new ListenConnection(connector, encoding, stats));
  }

  public Catalog catalog() {
    return catalog;
  }

  /** A time after which no DDL is known to have run, and any other need not have been noticed. */
  public long catalogSettledSince() {
    long now = System.nanoTime();
    long changes = connector.changes().get();
    if (changes != changesSeen) {
      changesSeen = changes;
      changesSeenAt = now;
    }
    return Math.max(changesSeenAt, now - UNNOTICED_DDL_NANOS);
  }

  public void catalogChanged() {
    connector.changes().incrementAndGet();
  }

  public SessionDefaults defaults() {
    return Objects.requireNonNull(connector.defaults());
  }

  /** From now on, the values of currval and lastval are kept after each transaction. */
  public void sequencesAreRead() {
    sequencesRead = true;
  }

  public boolean areSequencesRead() {
    return sequencesRead;
  }

  public void rememberCustomSettings(Collection<String> names) {
    for (String name : names) {
      if (name.indexOf('.') > 0 && customSettings.size() < MAX_CUSTOM_SETTINGS) {
        customSettings.add(name);
      }
    }
  }

  public Set<String> customSettings() {
    return customSettings;
  }

  public int maxClientStatements() {
    return pooler.config().get(Settings.MAX_CLIENT_STATEMENTS);
  }

  public boolean isDraining() {
    return pooler.isDraining();
  }

  public long nextId() {
    return pooler.nextId();
  }

  public Loop loop() {
    return pooler.loop;
  }

  public static PgError shuttingDown() {
    return PgError.fatal(
        SqlState.ADMIN_SHUTDOWN, "terminating connection because Carpool is stopping");
  }
}
