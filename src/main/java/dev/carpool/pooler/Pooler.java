package dev.carpool.pooler;

import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerStatements;
import dev.carpool.catalog.Catalog;
import dev.carpool.config.Config;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.frontend.CancelKeys;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.frontend.EarlyAnswers;
import dev.carpool.frontend.Lingering;
import dev.carpool.frontend.PoolClients;
import dev.carpool.frontend.ReplicationClients;
import dev.carpool.login.Admitted;
import dev.carpool.login.Login;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.memory.MemoryLimits;
import dev.carpool.notify.ListenConnection;
import dev.carpool.pool.PoolFiller;
import dev.carpool.pool.Resting;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Poolers;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sharing.Batch;
import dev.carpool.sharing.NotShared;
import dev.carpool.standby.OnPrimary;
import dev.carpool.standby.StandbyRouter;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backends;
import dev.carpool.tracking.StateCapture;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.lang.invoke.MethodHandles;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** One event loop's clients and pools. Nothing here is touched by another thread. */
public final class Pooler {
  /** The classes that declare counters. Each metric must exist before it first rises. */
  public static final List<Class<?>> COUNTING =
      List.of(
          Stats.class,
          ClientCloseReason.class,
          ServerCloseReason.class,
          PoolFiller.class,
          Resting.class,
          Pin.class,
          Restore.class,
          ServerStatements.class,
          Batch.class,
          NotShared.class,
          StandbyRouter.class,
          OnPrimary.class,
          ListenConnection.class,
          PoolGroup.class,
          StateCapture.class,
          Catalog.class,
          ResponseWriter.class,
          EarlyAnswers.class,
          ClientConnection.class);

  static {
    try {
      for (Class<?> owner : COUNTING) {
        MethodHandles.lookup().ensureInitialized(owner);
      }
    } catch (IllegalAccessException e) {
      throw new LinkageError("a class that declares counters must be public", e);
    }
  }

  private final Loop loop;
  private final ServerLogin serverLogin;
  private final Backends backends;
  private final ClientLimits limits;
  private final Poolers poolers;
  private final Map<PoolKey, PoolClients> pools = new LinkedHashMap<>();
  private final CancelKeys cancelKeys;
  private final ReplicationClients replications;
  private Config config;
  private Pauses pauses = Pauses.NONE;
  private int clients;
  private long ids;
  private @Nullable Lingering lingering;
  private boolean draining;

  Pooler(
      Context context,
      Config config,
      Poolers poolers,
      PoolerServices services,
      ServerLogin serverLogin) {
    this.poolers = poolers;
    this.config = config;
    this.backends = services.backends();
    this.limits = services.clientLimits();
    this.serverLogin = serverLogin;
    this.loop = Loop.of(context, MemoryLimits.ofThisProcess(config.poolers()));
    this.cancelKeys = new CancelKeys(poolers.pooler(), config.poolers());
    this.replications = new ReplicationClients(cancelKeys);
  }

  Config config() {
    return config;
  }

  /** A copy, so the caller may do what adds or removes a pool. */
  List<PoolGroup> groups() {
    return pools.values().stream().map(pool -> pool.group).toList();
  }

  MemoryBudget memory() {
    return loop.memory;
  }

  List<PoolClients> pools(Predicate<PoolConfig> wanted) {
    return pools.values().stream().filter(pool -> wanted.test(pool.group.config())).toList();
  }

  PoolClients clientsOf(PoolGroup group) {
    return Objects.requireNonNull(pools.get(PoolKey.of(group.config())));
  }

  /** The clients that are connected, or whose login is being checked with PostgreSQL. */
  int clients() {
    return clients;
  }

  /** Checks a client's login with PostgreSQL, and keeps a place for it. */
  Future<Admitted> admit(Login login) {
    if (draining) {
      return Future.failedFuture(stopping());
    }
    if (!config.serves(login.database())) {
      return Future.failedFuture(
          PgError.fatal(
                  SqlState.INVALID_CATALOG_NAME,
                  "database \"" + login.database() + "\" does not exist")
              .withHint("Carpool serves only the databases that its configuration lists."));
    }
    PoolKey key = new PoolKey(login.database(), login.user());
    if (clients >= config.get(Settings.MAX_CLIENT_CONNECTIONS)) {
      return tooMany("clients", "max_client_connections", clients);
    }
    if (lacksRoomFor(key)) {
      // Failed logins leave empty pools behind, which must not keep anybody out.
      tick();
    }
    if (lacksRoomFor(key)) {
      return tooMany("pools", "max_pools", pools.size());
    }
    PgError refusal = loop.memory.loginRefusal();
    refusal = refusal != null ? refusal : limits.refusal(config.pool(key.database(), key.user()));
    if (refusal != null) {
      return Future.failedFuture(refusal);
    }
    PoolClients pool = pools.computeIfAbsent(key, this::newPool);
    if (login.replication() != null) {
      return replicate(login, pool.group);
    }
    clients++;
    return pool.group
        .admit(login.credential(), login.provenByBackend(), login.parameters())
        .map(session -> place(pool, login, session))
        .onFailure(refused -> clients--);
  }

  /** Cancels a client's request, and tells whether the key is one of this pooler's. */
  Future<Boolean> cancel(byte[] key) {
    return cancelKeys.cancel(key);
  }

  void reconfigure(Config next) {
    for (PoolGroup group : groups()) {
      String database = group.config().database();
      // Its clients would go on in a database, or as a role, that they are no longer given.
      if (!next.serves(database)
          || !next.backendUser(database).equals(config.backendUser(database))) {
        kill(
            group,
            PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the entry of this database has changed"));
      }
      if (next.serves(database)) {
        group.reconfigure(next);
      }
    }
    config = next;
  }

  Pauses pauses() {
    return pauses;
  }

  /** Pauses these databases and resumes the others. */
  void pause(Pauses next) {
    Pauses before = pauses;
    pauses = next;
    for (PoolGroup group : groups()) {
      if (next.covers(group.config().database())) {
        group.pool().pause();
      } else if (before.covers(group.config().database())) {
        group.pool().resume();
      }
    }
  }

  /** Applies the time limits. Call it several times a second. */
  void tick() {
    long now = loop.now();
    pools.values().removeIf(pool -> !pool.tick(now));
    if (lingering != null) {
      pools.values().forEach(lingering::shed);
    }
    loop.reviewMemory();
  }

  /** Goes on serving, but lets go of idle clients and spare connections. */
  void linger(Duration patience) {
    lingering = new Lingering(patience);
  }

  /** Admits nobody more, and disconnects each client once it is between transactions. */
  void drain() {
    draining = true;
    replications.closeAll();
    pools.values().forEach(PoolClients::drain);
  }

  /** Disconnects everyone now, and cancels what they are running. */
  void stop() {
    for (PoolClients pool : pools.values()) {
      pool.group.pool().pause();
      pool.group.connector.stopProbing();
      pool.kill(ClientCloseReason.SHUTDOWN, ClientConnection.shuttingDown());
    }
    drain();
  }

  /** Disconnects all of a group's clients and servers at once. */
  void kill(PoolGroup group, PgError error) {
    clientsOf(group).kill(ClientCloseReason.KILLED, error);
  }

  /** Disconnects one client, ends what it is running, and tells whether there was such a client. */
  Future<Boolean> kill(long sessionId) {
    for (PoolClients pool : pools.values()) {
      for (ClientConnection client : pool.all()) {
        if (client.session.id() == sessionId) {
          return pool.signal(client.session.processId(), true).map(true);
        }
      }
    }
    return Future.succeededFuture(false);
  }

  private PoolClients newPool(PoolKey key) {
    return new PoolClients(
        disconnectAll ->
            new PoolGroup(
                config,
                key.database(),
                key.user(),
                loop,
                serverLogin,
                backends,
                poolers,
                disconnectAll),
        cancelKeys,
        () -> leave(key.database(), key.user()));
  }

  private Future<Admitted> replicate(Login login, PoolGroup group) {
    clients++;
    return replications
        .admit(
            login,
            group.connector,
            () -> limits.enter(group.config()),
            () -> leave(login.database(), login.user()))
        .onFailure(refused -> clients--);
  }

  private void leave(String database, String user) {
    clients--;
    limits.leave(database, user);
  }

  /**
   * Counts a client against its database's and user's limits. This follows the login, so that wrong
   * passwords cannot use them up.
   */
  private Admitted place(PoolClients pool, Login login, Session session) {
    PgError refusal = limits.enter(pool.group.config());
    if (refusal != null) {
      throw refusal;
    }
    session.admitted(++ids, pool.group.config().poolMode());
    return new Admitted() {
      @Override
      public void start(Channel channel, ByteBuf unread) {
        pool.start(login, session, channel, unread);
      }

      @Override
      public void abandon() {
        leave(login.database(), login.user());
      }
    };
  }

  /** The refusal of a login during a shutdown. */
  static PgError stopping() {
    return PgError.fatal(SqlState.CANNOT_CONNECT_NOW, "Carpool is stopping");
  }

  private boolean lacksRoomFor(PoolKey key) {
    return !pools.containsKey(key) && pools.size() >= config.get(Settings.MAX_POOLS);
  }

  private static Future<Admitted> tooMany(String what, String setting, int count) {
    return Future.failedFuture(
        PgError.fatal(
            SqlState.TOO_MANY_CONNECTIONS,
            "sorry, too many %s already (%d have reached %s)".formatted(what, count, setting)));
  }
}
