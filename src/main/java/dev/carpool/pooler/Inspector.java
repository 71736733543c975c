package dev.carpool.pooler;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.SocketInfo;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.frontend.ClientState;
import dev.carpool.frontend.PoolClients;
import dev.carpool.routing.PoolGroup;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Stats;
import io.netty.channel.Channel;
import io.netty.handler.ssl.SslHandler;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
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

  PoolerSnapshot snapshot(LoginSnapshot logins) {
    long now = System.nanoTime();
    // A pool that nobody has got into is only a name that a stranger sent.
    return new PoolerSnapshot(
        now,
        pooler.groups().stream()
            .filter(Inspector::hasAdmitted)
            .map(group -> pool(group, now))
            .toList(),
        logins,
        pooler.memory().use());
  }

  private static boolean hasAdmitted(PoolGroup group) {
    return group.stats.get(PoolGroup.CLIENTS_ADMITTED) > 0;
  }

  private PoolSnapshot pool(PoolGroup group, long now) {
    Stats stats = group.stats;
    StateCounts counts = new StateCounts();
    long held = stats.holdTime.sum();
    long waited = stats.waitTime.sum();
    PoolClients clients = pooler.clientsOf(group);
    List<ClientConnection> busy = clients.busy();
    for (ClientConnection client : busy) {
      counts.count(status(client), 1);
      if (client.isAwaitingConnection()) {
        waited += now - client.since();
        counts.waited(now - client.since());
      } else if (client.server() != null) {
        counts.holds(status(client), now - client.activeAt());
      }
    }
    counts.count(ClientStatus.IDLE, clients.all().size() - busy.size());
    Map<ServerConnection, ClientConnection> holders = holders(group);
    for (ServerConnection server : group.pool().entries()) {
      ServerStatus status = status(server, holders.get(server));
      counts.count(status, 1);
      if (status == ServerStatus.SHARED) {
        counts.holds(ClientStatus.ACTIVE, now - server.changedAt());
      }
      held += server.isIdle() || server.isClosing() ? 0 : now - server.changedAt();
    }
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
            group.connector.maxConnections(),
            group.pool().waiters().isEmpty() ? null : group.pool().heldBy());
    previous.put(group, next);
    return next;
  }

  List<ClientSnapshot> clients() {
    return pooler.groups().stream()
        .flatMap(group -> describe(group, pooler.clientsOf(group).all().stream()))
        .toList();
  }

  List<ClientSnapshot> contenders() {
    return pooler.groups().stream().flatMap(this::contenders).toList();
  }

  /** The clients that hold one of the pool's connections, or wait for one. */
  Stream<ClientSnapshot> contenders(PoolGroup group) {
    Stream<ClientConnection> busy = pooler.clientsOf(group).busy().stream();
    return describe(
        group, busy.filter(client -> client.server() != null || client.isAwaitingConnection()));
  }

  List<ServerSnapshot> servers() {
    Moment now = new Moment();
    List<ServerSnapshot> servers = new ArrayList<>();
    for (PoolGroup group : pooler.groups()) {
      PoolKey pool = PoolKey.of(group.config());
      Map<ServerConnection, ClientConnection> holders = holders(group);
      group
          .servers()
          .forEach(server -> servers.add(describe(pool, server, holders.get(server), now)));
      group
          .connector
          .unpooled()
          .forEach((server, openedAt) -> servers.add(describeOwn(pool, server, now.of(openedAt))));
    }
    return servers;
  }

  private Stream<ClientSnapshot> describe(PoolGroup group, Stream<ClientConnection> clients) {
    Moment now = new Moment();
    PoolKey pool = PoolKey.of(group.config());
    return clients.map(client -> describe(pool, client, now));
  }

  private ClientSnapshot describe(PoolKey pool, ClientConnection client, Moment now) {
    ClientStatus state = status(client);
    ServerConnection server = client.server();
    Analysis statement = client.statement();
    long since =
        server != null
            ? server.changedAt()
            : state == ClientStatus.WAITING ? client.since() : now.nanos;
    return new ClientSnapshot(
        index,
        pool,
        socket(id(client), client.login.address(), client.channel, now.of(client.connectedAt)),
        client.session.reported().get("application_name", ""),
        state,
        now.nanos - since,
        now.of(client.activeAt()),
        statement == null ? "" : statement.shape(),
        client.session.pins.stream()
            .map(pin -> pin.name().toLowerCase(Locale.ROOT))
            .collect(Collectors.joining(",")),
        client.session.statements.size(),
        server == null ? null : describe(pool, server, client, now));
  }

  private ServerSnapshot describe(
      PoolKey pool, ServerConnection server, @Nullable ClientConnection holder, Moment now) {
    return new ServerSnapshot(
        pool,
        socket(server, now.of(server.openedAt())),
        status(server, holder),
        server.pid(),
        server.isRetired(),
        now.of(server.changedAt()),
        server.reported().get("application_name", ""),
        server.statements.size(),
        holder == null ? 0 : id(holder));
  }

  /**
   * Describes a connection outside the pool. It is Carpool's own if its application_name says so,
   * and otherwise about to join the pool.
   */
  private static ServerSnapshot describeOwn(PoolKey pool, ServerConnection server, Instant opened) {
    String application = server.reported().get("application_name", "");
    return new ServerSnapshot(
        pool,
        socket(server, opened),
        application.startsWith("carpool:") ? ServerStatus.ACTIVE : ServerStatus.OPENING,
        server.pid(),
        false,
        opened,
        application,
        server.statements.size(),
        0);
  }

  private Map<ServerConnection, ClientConnection> holders(PoolGroup group) {
    return pooler.clientsOf(group).busy().stream()
        .filter(client -> client.server() != null)
        .collect(Collectors.toMap(ClientConnection::server, client -> client));
  }

  private static ClientStatus status(ClientConnection client) {
    if (client.isAwaitingConnection()) {
      return ClientStatus.WAITING;
    } else if (client.state().isWaiting()
        || client.state() == ClientState.SETTLING
        || client.isRunning()) {
      return ClientStatus.ACTIVE;
    } else if (client.isInTransaction()) {
      return ClientStatus.IDLE_IN_TRANSACTION;
    }
    return client.server() == null ? ClientStatus.IDLE : ClientStatus.PINNED;
  }

  private static ServerStatus status(ServerConnection server, @Nullable ClientConnection client) {
    LeaseHolder holder = server.holder();
    if (server.isIdle()) {
      return ServerStatus.IDLE;
    } else if (holder != null && holder.isShared()) {
      return ServerStatus.SHARED;
    }
    return client != null && client.state() != ClientState.SETTLING
        ? ServerStatus.ACTIVE
        : ServerStatus.CLEANING;
  }

  private long id(ClientConnection client) {
    return client.session.id() * pooler.config().poolers() + index;
  }

  private static SocketInfo socket(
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

  private static SocketInfo socket(ServerConnection server, Instant opened) {
    Channel channel = server.channel();
    long id =
        SERVER_IDS + ((long) server.pid() << 16) + SocketInfo.port(tcp(channel.localAddress()));
    return socket(id, channel.remoteAddress(), channel, opened);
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
