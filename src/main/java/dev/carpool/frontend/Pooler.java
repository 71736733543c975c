package dev.carpool.frontend;

import dev.carpool.backend.Backends;
import dev.carpool.backend.Loop;
import dev.carpool.backend.ServerLogin;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.frontend.login.Admitted;
import dev.carpool.frontend.login.Login;
import dev.carpool.pool.Counter;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Session;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One event loop's clients and pools. Nothing here is touched by another thread. */
public final class Pooler {
  final Loop loop;
  final ServerLogin serverLogin;
  final Backends backends;

  private record Key(String database, String user) {}

  private final Map<Key, Service> services = new LinkedHashMap<>();
  private final CancelKeys cancelKeys;
  private final Replications replications;
  private Config config;
  private int clients;
  private long ids;
  private boolean draining;

  public Pooler(Context context, Config config, int index, Backends backends) {
    this.config = config;
    this.backends = backends;
    this.loop = new Loop(Transports.eventLoop(context));
    this.serverLogin = new ServerLogin(context);
    this.cancelKeys = new CancelKeys(index, config.poolers());
    this.replications = new Replications(cancelKeys);
  }

  public Config config() {
    return config;
  }

  public Collection<Service> services() {
    return Collections.unmodifiableCollection(services.values());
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
      return tooMany("pools", "max_pools", services.size());
    }
    Service service =
        services.computeIfAbsent(key, k -> new Service(this, config.pool(k.database, k.user)));
    clients++;
    if (login.replication() != null) {
      return replications.admit(login, service.servers(), () -> clients--);
    }
    return service
        .admit(login)
        .<Admitted>map(session -> new Place(service, login, session))
        .onFailure(refused -> clients--);
  }

  /** Cancels a client's request, and tells whether the key is one of this pooler's. */
  public Future<Boolean> cancel(byte[] key) {
    return cancelKeys.cancel(key);
  }

  public void reconfigure(Config next) {
    config = next;
    services.forEach((key, service) -> service.reconfigure(next.pool(key.database, key.user)));
  }

  /** Applies the time limits. Call it several times a second. */
  public void tick() {
    long now = System.nanoTime();
    services.values().removeIf(service -> !service.tick(now));
  }

  /** Admits nobody more, and disconnects each client once it is between transactions. */
  public void drain() {
    draining = true;
    replications.closeAll();
    services.values().forEach(service -> List.copyOf(service.clients()).forEach(Client::advance));
  }

  /** Disconnects everyone now, and cancels what they are running. */
  public void stop() {
    draining = true;
    replications.closeAll();
    for (Service service : services.values()) {
      service.pool().pause();
      service.kill(Counter.CLIENT_CLOSED_SHUTDOWN, Service.shuttingDown());
    }
  }

  boolean isDraining() {
    return draining;
  }

  long nextId() {
    return ++ids;
  }

  void closed(Client client) {
    clients--;
    cancelKeys.revoke(client);
  }

  private boolean lacksRoomFor(Key key) {
    return !services.containsKey(key) && services.size() >= config.get(Settings.MAX_POOLS);
  }

  private static Future<Admitted> tooMany(String what, String setting, int count) {
    return Future.failedFuture(
        PgError.fatal(
            SqlState.TOO_MANY_CONNECTIONS,
            "sorry, too many %s already (%d have reached %s)".formatted(what, count, setting)));
  }

  private final class Place implements Admitted {
    private final Service service;
    private final Login login;
    private final Session session;

    Place(Service service, Login login, Session session) {
      this.service = service;
      this.login = login;
      this.session = session;
    }

    @Override
    public void start(Channel channel, ByteBuf unread) {
      Client client = new Client(service, login, session, channel);
      service.opened(client);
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

    private Future<?> cancel(Client client) {
      service.stats.count(Counter.CANCELS);
      return client.cancel();
    }

    @Override
    public void abandon() {
      clients--;
    }
  }
}
