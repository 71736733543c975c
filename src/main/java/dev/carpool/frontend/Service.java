package dev.carpool.frontend;

import dev.carpool.backend.LoginCheck;
import dev.carpool.backend.Loop;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Servers;
import dev.carpool.backend.StartupCheck;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.frontend.login.Login;
import dev.carpool.notify.Hub;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Pool;
import dev.carpool.pool.Stats;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Baseline;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.session.Texts;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Analysis;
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
public final class Service {

  private static final Logger LOG = LoggerFactory.getLogger(Service.class);
  private static final int MAX_CUSTOM_SETTINGS = 256;
  private static final long UNNOTICED_DDL_NANOS = TimeUnit.SECONDS.toNanos(5);
  private static final long UNUSED_NANOS = TimeUnit.MINUTES.toNanos(1);

  final Stats stats = new Stats();
  final Texts texts = new Texts();
  final Sharing sharing;

  private final Pooler pooler;
  private final Servers servers;
  private final LoginCheck logins;
  private final StartupCheck startups;
  private final Set<Client> clients = new LinkedHashSet<>();
  private final Map<String, Hub> hubs = new HashMap<>();

  /** Names to try after code that was not read, since PostgreSQL cannot list custom settings. */
  private final Set<String> customSettings = new LinkedHashSet<>();

  private Catalog catalog;
  private long changesSeen = -1;
  private long changesSeenAt;
  private boolean refreshAsked;
  private boolean sequencesRead;
  private int admitting;
  private long usedAt = System.nanoTime();

  Service(Pooler pooler, PoolConfig config) {
    this.pooler = pooler;
    Session.Vocabulary vocabulary = new Session.Vocabulary();
    servers =
        new Servers(
            config,
            pooler.loop,
            pooler.serverLogin,
            pooler.backends,
            vocabulary.values(),
            stats,
            error -> kill(Counter.CLIENT_CLOSED_SERVER_LOST, error));
    logins = new LoginCheck(servers);
    startups = new StartupCheck(servers, logins, vocabulary);
    catalog = new Catalog(servers.changes(), System::nanoTime);
    sharing =
        new Sharing(
            servers, pooler.loop, texts, vocabulary.values(), this::effectsForSharing, stats);
  }

  public PoolConfig config() {
    return servers.config();
  }

  public Pool<ServerConnection> pool() {
    return servers.pool();
  }

  public Stats stats() {
    return stats;
  }

  public Collection<Client> clients() {
    return Collections.unmodifiableSet(clients);
  }

  /** Disconnects every client and server at once. */
  public void kill(Counter reason, PgError error) {
    pool().retireAll();
    List.copyOf(clients).forEach(client -> client.close(reason, error));
    List.copyOf(pool().members())
        .forEach(server -> pool().close(server, Counter.SERVER_CLOSED_RETIRED));
    hubs.values().forEach(hub -> hub.close(error));
  }

  Future<Session> admit(Login login) {
    admitting++;
    return logins
        .prove(login.credential(), login.provenByBackend())
        .compose(proven -> startups.open(login.parameters()))
        .andThen(
            result -> {
              admitting--;
              stats.count(
                  result.succeeded() ? Counter.CLIENTS_ADMITTED : Counter.ERROR_LOGIN_REFUSED);
              usedAt = result.succeeded() ? System.nanoTime() : usedAt;
            });
  }

  Servers servers() {
    return servers;
  }

  void opened(Client client) {
    clients.add(client);
  }

  void closed(Client client, Counter reason, @Nullable PgError error) {
    clients.remove(client);
    usedAt = System.nanoTime();
    stats.count(reason);
    pooler.closed(client);
    // The message of a server's error can quote a statement, so only the code is logged.
    LOG.atLevel(error == null ? Level.DEBUG : Level.INFO)
        .log(
            "client {} of {}/{} from {} closed: {}{}",
            client.id(),
            config().database(),
            config().user(),
            client.login().address(),
            reason.reason(),
            error == null ? "" : ", SQLSTATE " + error.sqlState());
  }

  void reconfigure(PoolConfig next) {
    if (servers.reconfigure(next)) {
      catalog = new Catalog(servers.changes(), System::nanoTime);
      PgError moved = PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the backend has changed");
      hubs.values().forEach(hub -> hub.close(moved));
    }
  }

  /** Applies the time limits, and returns false once nobody needs this any more. */
  boolean tick(long now) {
    boolean needed = servers.tick(now) || admitting > 0;
    if (servers.baseline() != null) {
      applyLimits(now);
      needed |=
          !clients.isEmpty()
              || pool().opening() > 0
              || !pool().members().isEmpty()
              || now - usedAt < UNUSED_NANOS;
    }
    if (!needed) {
      servers.close();
    }
    return needed;
  }

  private void applyLimits(long now) {
    pool().tick();
    refreshAsked = false;
    sharing.tick();
    hubs.values().forEach(Hub::tick);
    if (Timeouts.anySet(config())) {
      List.copyOf(clients).forEach(client -> Timeouts.apply(client, config(), now));
    }
  }

  /** The error for a request that has waited too long, with what kept it waiting. */
  PgError waitTimeout() {
    Map<Pin, Integer> pins = new EnumMap<>(Pin.class);
    for (ServerConnection server : pool().members()) {
      Client holder = Client.holding(server);
      if (holder != null) {
        holder.session().pins.forEach(pin -> pins.merge(pin, 1, Integer::sum));
      }
    }
    PgError failure = servers.lastFailure();
    String cause;
    if (pool().isPaused()) {
      cause = "the pool is paused";
    } else if (failure != null) {
      cause = failure.message();
    } else if (pool().isAtCap()) {
      cause = servers.capReached();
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
  int effects(Analysis analysis) {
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

  void pin(Session session, Pin pin, boolean holds) {
    if (!holds) {
      session.pins.remove(pin);
    } else if (session.pins.add(pin)) {
      stats.count(Counter.valueOf("PIN_" + pin.name()));
    }
  }

  /** Pins for good if a transaction may have had the effect. */
  void pin(Session session, Pin pin, Footprint.Summary left, int effect) {
    pin(session, pin, left.has(effect) || session.pins.contains(pin));
  }

  Hub hub(Session session) {
    return hubs.computeIfAbsent(
        session.parseContext().dialect().clientEncoding(),
        encoding -> new Hub(servers, encoding, stats));
  }

  Catalog catalog() {
    return catalog;
  }

  /** A time after which no DDL is known to have run, and any other need not have been noticed. */
  long catalogSettledSince() {
    long now = System.nanoTime();
    long changes = servers.changes().get();
    if (changes != changesSeen) {
      changesSeen = changes;
      changesSeenAt = now;
    }
    return Math.max(changesSeenAt, now - UNNOTICED_DDL_NANOS);
  }

  void catalogChanged() {
    servers.changes().incrementAndGet();
  }

  Baseline baseline() {
    return Objects.requireNonNull(servers.baseline());
  }

  /** From now on, the values of currval and lastval are kept after each transaction. */
  void sequencesAreRead() {
    sequencesRead = true;
  }

  boolean areSequencesRead() {
    return sequencesRead;
  }

  void rememberCustomSettings(Collection<String> names) {
    for (String name : names) {
      if (name.indexOf('.') > 0 && customSettings.size() < MAX_CUSTOM_SETTINGS) {
        customSettings.add(name);
      }
    }
  }

  Set<String> customSettings() {
    return customSettings;
  }

  int maxClientStatements() {
    return pooler.config().get(Settings.MAX_CLIENT_STATEMENTS);
  }

  boolean isDraining() {
    return pooler.isDraining();
  }

  long nextId() {
    return pooler.nextId();
  }

  Loop loop() {
    return pooler.loop;
  }

  static PgError shuttingDown() {
    return PgError.fatal(
        SqlState.ADMIN_SHUTDOWN, "terminating connection because Carpool is stopping");
  }
}
