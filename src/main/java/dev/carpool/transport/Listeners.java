package dev.carpool.transport;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.HostPort;
import dev.carpool.config.ListenerConfig;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoop;
import io.netty.channel.ServerChannel;
import io.netty.channel.unix.FileDescriptor;
import io.netty.channel.unix.UnixChannel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.internal.VertxInternal;
import java.io.IOException;
import java.net.BindException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.SocketException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The process's listening sockets. They are bound once, and Vert.x's acceptor thread deals clients
 * to the poolers in turn. Safe on any thread.
 */
public final class Listeners {
  private static final Logger LOG = LoggerFactory.getLogger(Listeners.class);

  /** The kernel lowers this to net.core.somaxconn. */
  private static final int BACKLOG = 65_535;

  private record Pooler(EventLoop loop, BiConsumer<Channel, String> handler) {}

  private record Bound(String address, ServerChannel channel) {}

  private final VertxInternal vertx;
  private final InheritedSockets inherited;
  private final List<Bound> sockets = new CopyOnWriteArrayList<>();
  private final List<Path> socketFiles = new CopyOnWriteArrayList<>();
  private final List<Pooler> poolers = new CopyOnWriteArrayList<>();
  private final Map<String, Integer> ports = new ConcurrentHashMap<>();

  /** Owned by the acceptor thread. */
  private int turn;

  /** Whether another process has the sockets too. */
  private volatile boolean shared;

  private Listeners(Vertx vertx, InheritedSockets inherited) {
    this.inherited = inherited;
    this.vertx = (VertxInternal) vertx;
  }

  /**
   * Binds every listener, or none and fails with a {@link ConfigException}. Clients wait in the
   * backlog until {@link #accept}.
   */
  static Future<Listeners> bind(Vertx vertx, Config config, InheritedSockets inherited) {
    Listeners listeners = new Listeners(vertx, inherited);
    return vertx
        .executeBlocking(
            () -> {
              config.listeners().forEach(listeners::bind);
              return listeners;
            })
        .recover(failure -> listeners.close().transform(closed -> Future.failedFuture(failure)));
  }

  /**
   * Gives a pooler its share of new clients. The handler runs on the context's event loop, and is
   * passed a channel with an empty pipeline and the name of its listener.
   */
  public void serve(Context context, BiConsumer<Channel, String> handler) {
    poolers.add(new Pooler(Transports.eventLoop(context), handler));
  }

  /** Starts to accept clients, once the poolers are there. */
  public void accept() {
    sockets.forEach(socket -> socket.channel.config().setAutoRead(true));
  }

  /** The port that the main listener has. */
  public int port() {
    return port(ListenerConfig.MAIN);
  }

  /** The port that a listener has. */
  public int port(String listener) {
    return Objects.requireNonNull(ports.get(listener), listener);
  }

  /** Stops accepting. Clients that are connected stay so. */
  public Future<Void> close() {
    List<Bound> open = List.copyOf(sockets);
    sockets.clear();
    if (shared) {
      socketFiles.clear();
      return Future.join(open.stream().map(socket -> release(socket.channel)).toList()).mapEmpty();
    }
    return Future.join(open.stream().map(s -> Transports.completion(s.channel.close())).toList())
        .compose(closed -> vertx.executeBlocking(this::removeSocketFiles));
  }

  /** Says whether another process has the sockets too, and so needs their files to stay. */
  void shared(boolean isShared) {
    shared = isShared;
  }

  /** Where the open sockets listen. */
  List<String> addresses() {
    return sockets.stream().map(Bound::address).toList();
  }

  /** The open sockets, in the same order. */
  List<FileDescriptor> descriptors() {
    return sockets.stream().map(socket -> ((UnixChannel) socket.channel).fd()).toList();
  }

  /** Netty's own close would remove the file of a Unix socket. */
  private static Future<Void> release(ServerChannel socket) {
    return Transports.completion(socket.deregister())
        .compose(
            unwatched -> {
              try {
                ((UnixChannel) socket).fd().close();
                return Future.succeededFuture();
              } catch (IOException e) {
                return Future.failedFuture(e);
              }
            });
  }

  private void bind(ListenerConfig listener) {
    String where = new HostPort(listener.host(), listener.port()).toString();
    try {
      InetSocketAddress address = new InetSocketAddress(listener.host(), listener.port());
      int port = ((InetSocketAddress) open(listener, address, false).localAddress()).getPort();
      ports.put(listener.name(), port);
      if (listener.unixSocketDir() != null) {
        Path file = Path.of(new HostPort(listener.unixSocketDir().toString(), port).socketFile());
        where = file.toString();
        if (!inherited.has(where)) {
          removeIfStale(file);
        }
        var named = io.vertx.core.net.SocketAddress.domainSocketAddress(where);
        open(listener, vertx.transport().convert(named), true);
        socketFiles.add(file);
        // As with PostgreSQL's socket, the directory's mode decides who may connect.
        Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwxrwxrwx"));
      }
    } catch (IOException e) {
      throw new ConfigException(
          "listener " + listener.name() + " cannot listen on " + where + ": " + e.getMessage(), e);
    }
  }

  private ServerChannel open(ListenerConfig listener, SocketAddress address, boolean unix)
      throws IOException {
    if (address instanceof InetSocketAddress inet && inet.isUnresolved()) {
      throw new BindException("unknown host");
    }
    String name =
        address instanceof InetSocketAddress inet
            ? new HostPort(inet.getAddress().getHostAddress(), inet.getPort()).toString()
            : address.toString();
    boolean inherits = inherited.has(name);
    if (inherits) {
      shared = true;
    }
    ServerChannel socket =
        inherits
            ? inherited.take(name, unix)
            : vertx.transport().serverChannelFactory(unix).newChannel();
    socket.config().setAutoRead(false).setOption(ChannelOption.SO_BACKLOG, BACKLOG);
    if (!unix) {
      socket.config().setOption(ChannelOption.SO_REUSEADDR, true);
    }
    socket.pipeline().addLast(new Acceptor(listener.name()));
    var unused = vertx.acceptorEventLoopGroup().register(socket).syncUninterruptibly();
    sockets.add(new Bound(name, socket));
    Throwable failure = inherits ? null : socket.bind(address).awaitUninterruptibly().cause();
    if (failure != null) {
      throw new IOException(failure.getMessage(), failure);
    }
    return socket;
  }

  private static void removeIfStale(Path file) throws IOException {
    try {
      SocketChannel.open(UnixDomainSocketAddress.of(file)).close();
    } catch (SocketException nobodyListens) {
      Files.deleteIfExists(file);
      return;
    }
    throw new BindException("another process is listening there");
  }

  private @Nullable Void removeSocketFiles() throws IOException {
    for (Path file : socketFiles) {
      Files.deleteIfExists(file);
    }
    socketFiles.clear();
    return null;
  }

  private final class Acceptor extends ChannelInboundHandlerAdapter {
    private final String listener;

    Acceptor(String listener) {
      this.listener = listener;
    }

    @Override
    public void channelRead(ChannelHandlerContext ctx, Object accepted) {
      Channel client = (Channel) accepted;
      turn = (turn + 1) % poolers.size();
      Pooler pooler = poolers.get(turn);
      // A handler is told on the pooler's loop before any byte is read; a listener could be late.
      client.pipeline().addLast(arrival(pooler));
      var unused = pooler.loop().register(client);
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      // Usually the process is out of descriptors, and trying again at once would spin.
      LOG.warn("listener {} cannot accept a client: {}", listener, cause.getMessage());
      ctx.channel().config().setAutoRead(false);
      var unused =
          ctx.executor()
              .schedule(() -> ctx.channel().config().setAutoRead(true), 1, TimeUnit.SECONDS);
    }

    private ChannelInboundHandlerAdapter arrival(Pooler pooler) {
      return new ChannelInboundHandlerAdapter() {
        @Override
        public void channelActive(ChannelHandlerContext ctx) {
          Liveness.CLIENT.apply(ctx.channel());
          ctx.channel().config().setRecvByteBufAllocator(new ReadSizes());
          pooler.handler().accept(ctx.channel(), listener);
          ctx.pipeline().remove(this);
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
          LOG.warn("listener {} dropped a new client", listener, cause);
          var unused = ctx.close();
        }
      };
    }
  }
}
