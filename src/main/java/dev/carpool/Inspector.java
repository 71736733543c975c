package dev.carpool;

import dev.carpool.admin.snapshot.Census;
import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientState;
import dev.carpool.admin.snapshot.Link;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.ServerState;
import dev.carpool.backend.ServerConnection;
import dev.carpool.frontend.Client;
import dev.carpool.frontend.Pooler;
import dev.carpool.frontend.Service;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Stats;
import dev.carpool.pool.Waiter;
import dev.carpool.sharing.Batch;
import dev.carpool.sharing.Group;
import dev.carpool.sql.Analysis;
import io.netty.channel.Channel;
import io.netty.handler.ssl.SslHandler;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Instant;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Reads one pooler's pools into snapshots, and changes nothing. Belongs to its event loop. */
final class Inspector {
  /** Keeps the ids of server connections apart from those of clients. */
  private static final long SERVER_IDS = 1L << 48;

  private final Pooler pooler;
  private final int index;
  private final Map<Service, PoolSnapshot> previous = new WeakHashMap<>();
  private long pools;

  Inspector(Pooler pooler, int index) {
    this.pooler = pooler;
    this.index = index;
  }

  PoolerSnapshot snapshot(int logins) {
    long now = System.nanoTime();
    // A pool that nobody has got into is only a name that a stranger sent.
    return new PoolerSnapshot(
        now,
        pooler.services().stream()
            .filter(Inspector::hasAdmitted)
            .map(service -> pool(service, now))
            .toList(),
        logins);
  }

  private static boolean hasAdmitted(Service service) {
    return service.stats().get(Counter.CLIENTS_ADMITTED) > 0;
  }

  private PoolSnapshot pool(Service service, long now) {
    Stats stats = service.stats();
    Census census = new Census();
    long held = stats.holdTime.sum();
    long waited = stats.waitTime.sum();
    Set<Client> queue = queue(service);
    for (Client client : queue) {
      waited += now - client.since();
      census.waited(now - client.since());
    }
    // Counted from the queue and the servers, so that idle clients cost nothing.
    census.count(ClientState.WAITING, queue.size());
    int busy = queue.size();
    int maxConnections = 0;
    for (ServerConnection server : service.pool().members()) {
      Client holder = Client.holding(server);
      if (holder != null && holder.phase() != Client.Phase.CLOSED) {
        census.count(state(holder, queue), 1);
        busy++;
      } else if (server.tenant() instanceof Batch batch) {
        census.count(ClientState.ACTIVE, batch.unanswered());
        busy += batch.unanswered();
      }
      maxConnections = server.maxConnections();
      census.count(state(server), 1);
      held += server.isIdle() || server.isClosing() ? 0 : now - server.changedAt();
    }
    census.count(ClientState.IDLE, Math.max(0, service.clients().size() - busy));
    census.count(ServerState.OPENING, service.pool().opening());

    PoolSnapshot last = previous.get(service);
    Stats copy = last == null || stats.changedSince(last.stats()) ? stats.copy() : last.stats();
    PoolSnapshot next =
        new PoolSnapshot(
            last == null ? ++pools : last.id(),
            service.config(),
            census,
            copy,
            held,
            waited,
            maxConnections);
    previous.put(service, next);
    return next;
  }

  List<ClientSnapshot> clients() {
    return pooler.services().stream()
        .flatMap(service -> describe(service, service.clients().stream()))
        .toList();
  }

  List<ClientSnapshot> contenders() {
    return pooler.services().stream().flatMap(this::contenders).toList();
  }

  /** The clients that hold one of the pool's connections, or wait for one. */
  Stream<ClientSnapshot> contenders(Service service) {
    Stream<Client> holders =
        service.pool().members().stream()
            .flatMap(server -> Stream.ofNullable(Client.holding(server)));
    return describe(service, Stream.concat(holders, queue(service).stream()));
  }

  List<ServerSnapshot> servers() {
    Moment now = new Moment();
    return pooler.services().stream()
        .flatMap(
            service ->
                service.pool().members().stream()
                    .map(server -> describe(key(service), server, now)))
        .toList();
  }

  private Stream<ClientSnapshot> describe(Service service, Stream<Client> clients) {
    Moment now = new Moment();
    PoolKey pool = key(service);
    Set<Client> queue = queue(service);
    return clients.map(client -> describe(pool, client, state(client, queue), now));
  }

  private ClientSnapshot describe(PoolKey pool, Client client, ClientState state, Moment now) {
    ServerConnection server = client.server();
    Analysis statement = client.statement();
    long since =
        server != null
            ? server.changedAt()
            : state == ClientState.WAITING ? client.since() : now.nanos;
    return new ClientSnapshot(
        index,
        pool,
        link(id(client), client.login().address(), client.channel(), now.of(client.connectedAt())),
        client.session().reported().get("application_name", ""),
        state,
        now.nanos - since,
        now.of(client.activeAt()),
        statement == null ? "" : statement.shape(),
        client.session().pins.stream()
            .map(pin -> pin.name().toLowerCase(Locale.ROOT))
            .collect(Collectors.joining(",")),
        client.session().statements.size(),
        server == null ? null : describe(pool, server, now));
  }

  private ServerSnapshot describe(PoolKey pool, ServerConnection server, Moment now) {
    Channel channel = server.channel();
    Client holder = Client.holding(server);
    long id = SERVER_IDS + ((long) server.pid() << 16) + Link.port(tcp(channel.localAddress()));
    return new ServerSnapshot(
        pool,
        link(id, channel.remoteAddress(), channel, now.of(server.openedAt())),
        state(server),
        server.pid(),
        server.isRetired(),
        now.of(server.changedAt()),
        server.reported().get("application_name", ""),
        server.statements.size(),
        holder == null ? 0 : id(holder));
  }

  private static Set<Client> queue(Service service) {
    Set<Client> queue = new HashSet<>();
    for (Waiter<ServerConnection> waiter : service.pool().waiters()) {
      Collection<?> parties = waiter instanceof Group reads ? reads.riders() : List.of(waiter);
      for (Object party : parties) {
        Optional.ofNullable(Client.waitingAs(party)).ifPresent(queue::add);
      }
    }
    return queue;
  }

  private static ClientState state(Client client, Set<Client> queue) {
    return switch (client.phase()) {
      case IDLE, CLOSED -> client.server() == null ? ClientState.IDLE : ClientState.PINNED;
      case QUEUED -> ClientState.WAITING;
      case SHARING -> queue.contains(client) ? ClientState.WAITING : ClientState.ACTIVE;
      case LINKED -> client.isRunning() ? ClientState.ACTIVE : ClientState.IDLE_IN_TRANSACTION;
      case SETTLING -> ClientState.ACTIVE;
    };
  }

  private static ServerState state(ServerConnection server) {
    if (server.isIdle()) {
      return ServerState.IDLE;
    } else if (server.tenant() instanceof Batch) {
      return ServerState.SHARED;
    }
    Client holder = Client.holding(server);
    return holder != null && holder.phase() != Client.Phase.SETTLING
        ? ServerState.ACTIVE
        : ServerState.CLEANING;
  }

  private long id(Client client) {
    return client.id() * pooler.config().poolers() + index;
  }

  private static PoolKey key(Service service) {
    return new PoolKey(service.config().database(), service.config().user());
  }

  private static Link link(
      long id, @Nullable SocketAddress remote, Channel channel, Instant opened) {
    SslHandler ssl = channel.pipeline().get(SslHandler.class);
    String tls =
        ssl == null
            ? ""
            : ssl.engine().getSession().getProtocol()
                + "/"
                + ssl.engine().getSession().getCipherSuite();
    return new Link(id, tcp(remote), tcp(channel.localAddress()), tls, opened);
  }

  private static @Nullable InetSocketAddress tcp(@Nullable SocketAddress address) {
    return address instanceof InetSocketAddress tcp ? tcp : null;
  }

  /** Turns the event loop's clock into the time of day. */
  private static final class Moment {
    final long nanos = System.nanoTime();
    private final Instant instant = Instant.now();

    Instant of(long earlier) {
      return instant.minusNanos(nanos - earlier);
    }
  }
}
