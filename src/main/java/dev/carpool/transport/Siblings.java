package dev.carpool.transport;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.Settings;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.IoEventLoop;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerDomainSocketChannel;
import io.netty.channel.unix.DomainSocketAddress;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.json.JsonObject;
import java.io.IOException;
import java.net.SocketAddress;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.BiFunction;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The other Carpool processes of this port: the one that serves it, and those that still drain.
 * Each has a socket in {@code takeover_dir}, and a newcomer links to all. Only processes of one
 * system user count. Safe on any thread; the links belong to one context.
 */
public final class Siblings {
  private static final String HELLO = "hello";

  private final Context context;
  private final @Nullable Path directory;
  private final String prefix;
  private final Set<SiblingLink> links = ConcurrentHashMap.newKeySet();
  private final Map<String, BiFunction<SiblingLink, JsonObject, Future<JsonObject>>> topics =
      new ConcurrentHashMap<>();
  private volatile int uid = -1;

  public Siblings(Context context, Config config) {
    this.context = context;
    directory = config.get(Settings.TAKEOVER_DIR).orElse(null);
    prefix = ".s.CARPOOL." + config.get(Settings.LISTEN_PORT) + ".";
    handle(HELLO, (link, nothing) -> Future.succeededFuture(add(link)).map(JsonObject.of()));
  }

  /** Blocks until it has linked to those that run, and can be found by those to come. */
  public void join() {
    if (directory == null) {
      return;
    }
    if (!((IoEventLoop) Transports.eventLoop(context)).isIoType(EpollIoHandler.class)) {
      throw new ConfigException("takeover_dir needs Linux and the epoll transport");
    }
    try {
      // A new file says who this process is, even if its user has no name.
      Path own = Files.createTempFile(directory, "uid", "");
      uid = owner(own);
      Files.delete(own);
      try (DirectoryStream<Path> sockets = Files.newDirectoryStream(directory, prefix + "*")) {
        for (Path socket : sockets) {
          link(socket);
        }
      }
      listen(
          directory.resolve(prefix + Integer.toHexString(ThreadLocalRandom.current().nextInt())));
    } catch (IOException e) {
      throw new ConfigException("cannot use takeover_dir " + directory + ": " + e, e);
    }
  }

  public boolean isEmpty() {
    return links.isEmpty();
  }

  /** Says how to answer the others, on the links' context. */
  public void answer(String topic, Function<JsonObject, Future<JsonObject>> answerer) {
    handle(topic, (link, question) -> answerer.apply(question));
  }

  /** Gives the answers of those that answered in time, on the links' context. */
  public Future<List<JsonObject>> askAll(String topic, JsonObject question) {
    List<Future<JsonObject>> answers = links().stream().map(l -> ask(l, topic, question)).toList();
    return Future.join(answers)
        .transform(
            over ->
                Future.succeededFuture(
                    answers.stream().filter(Future::succeeded).map(Future::result).toList()));
  }

  List<SiblingLink> links() {
    return List.copyOf(links);
  }

  void handle(String topic, BiFunction<SiblingLink, JsonObject, Future<JsonObject>> answerer) {
    topics.put(topic, answerer);
  }

  Future<JsonObject> ask(SiblingLink link, String topic, JsonObject question) {
    return Transports.on(context, () -> link.ask(topic, question));
  }

  /** Blocks, and opens a connection that does not count as a link; null if nobody listens there. */
  @Nullable SiblingLink dial(SocketAddress address) throws IOException {
    var connected =
        new Bootstrap()
            .group(Transports.eventLoop(context))
            .channel(EpollDomainSocketChannel.class)
            .handler(new Opener())
            .connect(address)
            .awaitUninterruptibly();
    SiblingLink link = connected.channel().pipeline().get(SiblingLink.class);
    if (!connected.isSuccess() || link == null) {
      return null;
    }
    if (!isOwn(link.channel)) {
      var unused = link.channel.close();
      throw new IOException("another user listens on " + address);
    }
    return link;
  }

  private void link(Path socket) throws IOException {
    try {
      if (owner(socket) != uid) {
        return;
      }
    } catch (NoSuchFileException exited) {
      return;
    }
    SiblingLink link = dial(new DomainSocketAddress(socket.toString()));
    if (link == null) {
      Files.deleteIfExists(socket);
    } else {
      add(link);
      link.tell(HELLO);
    }
  }

  private void listen(Path socket) throws IOException {
    Throwable failure =
        new ServerBootstrap()
            .group(Transports.eventLoop(context))
            .channel(EpollServerDomainSocketChannel.class)
            .childHandler(new Opener())
            .bind(new DomainSocketAddress(socket.toString()))
            .awaitUninterruptibly()
            .cause();
    if (failure != null) {
      throw new IOException(failure.getMessage(), failure);
    }
    Files.setPosixFilePermissions(socket, PosixFilePermissions.fromString("rw-------"));
  }

  private SiblingLink add(SiblingLink link) {
    links.add(link);
    var unused = link.channel.closeFuture().addListener(closed -> links.remove(link));
    return link;
  }

  private Future<JsonObject> dispatch(SiblingLink from, String topic, JsonObject question) {
    var answerer = topics.get(topic);
    return answerer == null
        ? Future.failedFuture("it does not know " + topic)
        : Transports.on(context, () -> answerer.apply(from, question));
  }

  private boolean isOwn(EpollDomainSocketChannel channel) throws IOException {
    return channel.peerCredentials().uid() == uid;
  }

  private static int owner(Path file) throws IOException {
    return (Integer) Files.getAttribute(file, "unix:uid", LinkOption.NOFOLLOW_LINKS);
  }

  private final class Opener extends ChannelInitializer<EpollDomainSocketChannel> {
    @Override
    protected void initChannel(EpollDomainSocketChannel channel) throws IOException {
      if (channel.parent() != null && !isOwn(channel)) {
        var unused = channel.close();
      } else {
        SiblingLink.serve(channel, Siblings.this::dispatch);
      }
    }
  }
}
