package dev.carpool.pooler;

import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerStatements;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.frontend.CancelKeys;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.frontend.ClientHandler;
import dev.carpool.frontend.ReplicationClients;
import dev.carpool.login.Admitted;
import dev.carpool.login.Login;
import dev.carpool.notify.ListenConnection;
import dev.carpool.pool.PoolFiller;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sharing.Batch;
import dev.carpool.sharing.NotShared;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import dev.carpool.topology.Backends;
import dev.carpool.tracking.StateCapture;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.lang.invoke.MethodHandles;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One event loop's clients and pools. Nothing here is touched by another thread. */
public final class Pooler {
  /** The classes that declare counters. Each series must exist, at zero, before it first rises. */
  public static final List<Class<?>> COUNTING =
      List.of(
          Stats.class,
          ClientCloseReason.class,
          ServerCloseReason.class,
          PoolFiller.class,
          Pin.class,
          Restore.class,
          ServerStatements.class,
          Batch.class,
          NotShared.class,
          ListenConnection.class,
          PoolGroup.class,
          StateCapture.class,
          ResponseWriter.class,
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

  public final Loop loop;
  public final ServerLogin serverLogin;
  public final Backends backends;

  private record Key(String database, String user) {}

  private final Map<Key, PoolGroup> groups = new LinkedHashMap<>();
  private final CancelKeys cancelKeys;
  private final ReplicationClients replications;
  private Config config;
  private int clients;
  private long ids;
  private boolean draining;

  public Pooler(
      Context context, Config config, int index, Backends backends, ServerLogin serverLogin) {
    this.config = config;
    this.backends = backends;
    this.loop = new Loop(Transports.eventLoop(context), System::nanoTime);
    this.serverLogin = serverLogin;
    this.cancelKeys = new CancelKeys(index, config.poolers());
    this.replications = new ReplicationClients(cancelKeys);
  }

  public Config config() {
    return config;
  }

  public Collection<PoolGroup> groups() {
    return Collections.unmodifiableCollection(groups.values());
  }

  /** The clients that are connected, or whose login is being checked with PostgreSQL. */
  public int clients() {
    return clients;
  }

  /** Checks a client's login with PostgreSQL, and keeps a place for it. */
  public Future<Admitted> admit(Login login) {
    if (draining) {
      return Future.failedFuture(PgError.fatal(SqlState.CANNOT_CONNECT_NOW, "Carpool is stopping"));
    }
    Key key = new Key(login.database(), login.user());
    if (clients >= config.get(Settings.MAX_CLIENT_CONNECTIONS)) {
      return tooMany("clients", "max_client_connections", clients);
    }
    if (lacksRoomFor(key)) {
      // Failed logins leave empty pools behind, which must not keep anybody out.
      tick();
    }
    if (lacksRoomFor(key)) {
      return tooMany("pools", "max_pools", groups.size());
    }
    PoolGroup group =
        groups.computeIfAbsent(key, k -> new PoolGroup(this, config.pool(k.database, k.user)));
    clients++;
    if (login.replication() != null) {
      return replications.admit(login, group.connector(), () -> clients--);
    }
    return group
        .admit(login)
        .<Admitted>map(session -> new Place(group, login, session))
        .onFailure(refused -> clients--);
  }

  /** Cancels a client's request, and tells whether the key is one of this pooler's. */
  public Future<Boolean> cancel(byte[] key) {
    return cancelKeys.cancel(key);
  }

  public void reconfigure(Config next) {
    config = next;
    groups.forEach((key, group) -> group.reconfigure(next.pool(key.database, key.user)));
  }

  /** Applies the time limits. Call it several times a second. */
  public void tick() {
    long now = System.nanoTime();
    groups.values().removeIf(group -> !group.tick(now));
  }

  /** Admits nobody more, and disconnects each client once it is between transactions. */
  public void drain() {
    draining = true;
    replications.closeAll();
    groups
        .values()
        .forEach(group -> List.copyOf(group.clients()).forEach(ClientConnection::advance));
  }

  /** Disconnects everyone now, and cancels what they are running. */
  public void stop() {
    draining = true;
    replications.closeAll();
    for (PoolGroup group : groups.values()) {
      group.pool().pause();
      group.kill(ClientCloseReason.SHUTDOWN, PoolGroup.shuttingDown());
    }
  }

  /** Disconnects all of a group's clients and servers at once. */
  void kill(PoolGroup group, ClientCloseReason reason, PgError error) {
    group.kill(reason, error);
  }

  public boolean isDraining() {
    return draining;
  }

  public long nextId() {
    return ++ids;
  }

  public void closed(ClientConnection client) {
    clients--;
    cancelKeys.revoke(client);
  }

  private boolean lacksRoomFor(Key key) {
    return !groups.containsKey(key) && groups.size() >= config.get(Settings.MAX_POOLS);
  }

  private static Future<Admitted> tooMany(String what, String setting, int count) {
    return Future.failedFuture(
        PgError.fatal(
            SqlState.TOO_MANY_CONNECTIONS,
            "sorry, too many %s already (%d have reached %s)".formatted(what, count, setting)));
  }

  private final class Place implements Admitted {
    private final PoolGroup group;
    private final Login login;
    private final Session session;

    Place(PoolGroup group, Login login, Session session) {
      this.group = group;
      this.login = login;
      this.session = session;
    }

    @Override
    public void start(Channel channel, ByteBuf unread) {
      ClientConnection client = new ClientConnection(group, login, session, channel);
      group.opened(client);
      ByteBuf out = client.responses().out.buffer();
      session
          .reported()
          .asMap()
          .forEach((name, value) -> Messages.parameterStatus(out, name, value));
      int start = Messages.begin(out, 'K');
      Messages.end(
          out.writeBytes(cancelKeys.issue(client, () -> cancel(client), login.minorVersion())),
          start);
      Messages.readyForQuery(out, 'I');
      channel.pipeline().addLast(new ClientHandler(client));
      client.received(unread);
    }

    private Future<?> cancel(ClientConnection client) {
      group.stats.count(ClientConnection.CANCELS);
      return client.cancel();
    }

    @Override
    public void abandon() {
      clients--;
    }
  }
}
