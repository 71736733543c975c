package dev.carpool.pooler;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.SocketInfo;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.backend.ServerConnection;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.pool.Waiter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.sharing.Batch;
import dev.carpool.sharing.ReadQueue;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Stats;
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
  private final Map<PoolGroup, PoolSnapshot> previous = new WeakHashMap<>();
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
        pooler.groups().stream()
            .filter(Inspector::hasAdmitted)
            .map(group -> pool(group, now))
            .toList(),
        logins);
  }

  private static boolean hasAdmitted(PoolGroup group) {
    return group.stats().get(PoolGroup.CLIENTS_ADMITTED) > 0;
  }

  private PoolSnapshot pool(PoolGroup group, long now) {
    Stats stats = group.stats();
    StateCounts counts = new StateCounts();
    long held = stats.holdTime.sum();
    long waited = stats.waitTime.sum();
    Set<ClientConnection> queue = queue(group);
    for (ClientConnection client : queue) {
      waited += now - client.since();
      counts.waited(now - client.since());
    }
    // Counted from the queue and the servers, so that idle clients cost nothing.
    counts.count(ClientStatus.WAITING, queue.size());
    int busy = queue.size();
    int maxConnections = 0;
    for (ServerConnection server : group.pool().entries()) {
      ClientConnection holder = ClientConnection.holding(server);
      if (holder != null && holder.phase() != ClientConnection.Phase.CLOSED) {
        counts.count(state(holder, queue), 1);
        busy++;
      } else if (server.holder() instanceof Batch batch) {
        counts.count(ClientStatus.ACTIVE, batch.unanswered());
        busy += batch.unanswered();
      }
      maxConnections = server.maxConnections();
      counts.count(state(server), 1);
      held += server.isIdle() || server.isClosing() ? 0 : now - server.changedAt();
    }
    counts.count(ClientStatus.IDLE, Math.max(0, group.clients().size() - busy));
    counts.count(ServerStatus.OPENING, group.pool().opening());

    PoolSnapshot last = previous.get(group);
    Stats copy = last == null || stats.changedSince(last.stats()) ? stats.copy() : last.stats();
    PoolSnapshot next =
        new PoolSnapshot(
            last == null ? ++pools : last.id(),
            group.config(),
            counts,
            copy,
            held,
            waited,
            maxConnections);
    previous.put(group, next);
    return next;
  }

  List<ClientSnapshot> clients() {
    return pooler.groups().stream()
        .flatMap(group -> describe(group, group.clients().stream()))
        .toList();
  }

  List<ClientSnapshot> contenders() {
    return pooler.groups().stream().flatMap(this::contenders).toList();
  }

  /** The clients that hold one of the pool's connections, or wait for one. */
  Stream<ClientSnapshot> contenders(PoolGroup group) {
    Stream<ClientConnection> holders =
        group.pool().entries().stream()
            .flatMap(server -> Stream.ofNullable(ClientConnection.holding(server)));
    return describe(group, Stream.concat(holders, queue(group).stream()));
  }

  List<ServerSnapshot> servers() {
    Moment now = new Moment();
    return pooler.groups().stream()
        .flatMap(
            group ->
                group.pool().entries().stream().map(server -> describe(key(group), server, now)))
        .toList();
  }

  private Stream<ClientSnapshot> describe(PoolGroup group, Stream<ClientConnection> clients) {
    Moment now = new Moment();
    PoolKey pool = key(group);
    Set<ClientConnection> queue = queue(group);
    return clients.map(client -> describe(pool, client, state(client, queue), now));
  }

  private ClientSnapshot describe(
      PoolKey pool, ClientConnection client, ClientStatus state, Moment now) {
    ServerConnection server = client.server();
    Analysis statement = client.statement();
    long since =
        server != null
            ? server.changedAt()
            : state == ClientStatus.WAITING ? client.since() : now.nanos;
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
    ClientConnection holder = ClientConnection.holding(server);
    long id =
        SERVER_IDS + ((long) server.pid() << 16) + SocketInfo.port(tcp(channel.localAddress()));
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

  private static Set<ClientConnection> queue(PoolGroup group) {
    Set<ClientConnection> queue = new HashSet<>();
    for (Waiter<ServerConnection> waiter : group.pool().waiters()) {
      Collection<?> parties = waiter instanceof ReadQueue reads ? reads.riders() : List.of(waiter);
      for (Object party : parties) {
        Optional.ofNullable(ClientConnection.waitingAs(party)).ifPresent(queue::add);
      }
    }
    return queue;
  }

  private static ClientStatus state(ClientConnection client, Set<ClientConnection> queue) {
    return switch (client.phase()) {
      case IDLE, CLOSED -> client.server() == null ? ClientStatus.IDLE : ClientStatus.PINNED;
      case QUEUED -> ClientStatus.WAITING;
      case SHARING -> queue.contains(client) ? ClientStatus.WAITING : ClientStatus.ACTIVE;
      case LINKED -> client.isRunning() ? ClientStatus.ACTIVE : ClientStatus.IDLE_IN_TRANSACTION;
      case SETTLING -> ClientStatus.ACTIVE;
    };
  }

  private static ServerStatus state(ServerConnection server) {
    if (server.isIdle()) {
      return ServerStatus.IDLE;
    } else if (server.holder() instanceof Batch) {
      return ServerStatus.SHARED;
    }
    ClientConnection holder = ClientConnection.holding(server);
    return holder != null && holder.phase() != ClientConnection.Phase.SETTLING
        ? ServerStatus.ACTIVE
        : ServerStatus.CLEANING;
  }

  private long id(ClientConnection client) {
    return client.id() * pooler.config().poolers() + index;
  }

  private static PoolKey key(PoolGroup group) {
    return new PoolKey(group.config().database(), group.config().user());
  }

  private static SocketInfo link(
      long id, @Nullable SocketAddress remote, Channel channel, Instant opened) {
    SslHandler ssl = channel.pipeline().get(SslHandler.class);
    String tls =
        ssl == null
            ? ""
            : ssl.engine().getSession().getProtocol()
                + "/"
                + ssl.engine().getSession().getCipherSuite();
    return new SocketInfo(id, tcp(remote), tcp(channel.localAddress()), tls, opened);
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
