package dev.carpool.transport;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.unix.DomainSocketReadMode;
import io.netty.channel.unix.FileDescriptor;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Passes the listening sockets themselves from a running Carpool to its successor, so that they
 * never close and no client in their backlog is lost. The successor claims them, is sent copies,
 * and once it serves says that it has replaced the other. If it fails before that, nothing has
 * changed.
 *
 * <p>The successor's steps block the thread that starts it. The other side runs on the context of
 * the {@link Siblings}.
 */
public final class Takeover {
  private static final Logger LOG = LoggerFactory.getLogger(Takeover.class);
  private static final String CLAIM = "claim";
  private static final String SEND = "send";
  private static final String REPLACED = "replaced";
  private static final int SEND_SECONDS = 5;

  private final Siblings siblings;
  private final InheritedSockets inherited = new InheritedSockets();
  private @Nullable SiblingLink predecessor;
  private @Nullable SiblingLink successor;

  public Takeover(Siblings siblings) {
    this.siblings = siblings;
  }

  /** Gets the sockets of whoever serves the port, and tells whether anybody does. */
  public boolean claim() {
    try {
      for (SiblingLink link : siblings.links()) {
        JsonArray addresses = addressesOf(link);
        if (!addresses.isEmpty()) {
          predecessor = link;
          receive(link, addresses);
          return true;
        }
      }
      return false;
    } catch (IOException e) {
      throw new ConfigException("cannot take over from the running Carpool: " + e.getMessage(), e);
    }
  }

  /** Binds the listeners that have no inherited socket. */
  public Listeners bind(Vertx vertx, Config config) {
    try (inherited) {
      Listeners listeners = Listeners.bind(vertx, config, inherited).await();
      if (predecessor != null && !inherited.isUsed()) {
        throw new ConfigException(
            "cannot take over from the running Carpool: it listens on none of these addresses");
      }
      return listeners;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /**
   * Tells the predecessor, if there is one, to drain, and offers the sockets to a successor.
   *
   * @param onReplaced runs once this process accepts no more clients
   */
  public void complete(Listeners listeners, Supplier<Future<?>> onReplaced) {
    if (predecessor != null) {
      siblings
          .ask(predecessor, REPLACED, JsonObject.of())
          .onSuccess(done -> LOG.info("took over from the running Carpool, which now drains"))
          .onFailure(e -> LOG.warn("the old Carpool did not confirm: {}", e.getMessage()))
          .otherwiseEmpty()
          .await();
      listeners.shared(false);
    }
    siblings.handle(SEND, (link, nothing) -> send(listeners, link));
    siblings.handle(
        REPLACED,
        (link, nothing) ->
            listeners.close().compose(closed -> onReplaced.get()).map(JsonObject.of()));
    siblings.handle(CLAIM, (link, nothing) -> offer(listeners, link));
  }

  /** One that drains has no sockets, and neither has one that has exited meanwhile. */
  private JsonArray addressesOf(SiblingLink link) throws IOException {
    Future<JsonObject> offer = siblings.ask(link, CLAIM, JsonObject.of());
    offer.otherwiseEmpty().await();
    if (offer.failed() && link.channel.isActive()) {
      throw new IOException(offer.cause().getMessage());
    }
    return offer.failed() ? new JsonArray() : offer.result().getJsonArray("addresses");
  }

  /** A channel reads either bytes or descriptors, so these come on a connection of their own. */
  private void receive(SiblingLink from, JsonArray addresses) throws IOException {
    SiblingLink carrier = siblings.dial(from.channel.remoteAddress());
    if (carrier == null) {
      throw new IOException("it has exited");
    }
    BlockingQueue<FileDescriptor> received = new LinkedBlockingQueue<>();
    carrier.channel.config().setReadMode(DomainSocketReadMode.FILE_DESCRIPTORS);
    carrier
        .channel
        .pipeline()
        .addFirst(
            new ChannelInboundHandlerAdapter() {
              @Override
              public void channelRead(ChannelHandlerContext context, Object descriptor) {
                received.add((FileDescriptor) descriptor);
              }
            });
    carrier.tell(SEND);
    try {
      for (Object address : addresses) {
        FileDescriptor descriptor = received.poll(SEND_SECONDS, TimeUnit.SECONDS);
        if (descriptor == null) {
          throw new IOException("it did not send its sockets");
        }
        inherited.add((String) address, descriptor);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IOException("interrupted", e);
    } finally {
      var unused = carrier.channel.close();
    }
  }

  private Future<JsonObject> offer(Listeners listeners, SiblingLink link) {
    List<String> addresses = listeners.addresses();
    if (!addresses.isEmpty()) {
      if (successor != null) {
        return Future.failedFuture("another process is taking over");
      }
      successor = link;
      listeners.shared(true);
      var unused = link.channel.closeFuture().addListener(closed -> withdraw(listeners));
    }
    return Future.succeededFuture(JsonObject.of("addresses", new JsonArray(addresses)));
  }

  private void withdraw(Listeners listeners) {
    successor = null;
    if (!listeners.addresses().isEmpty()) {
      LOG.warn("a process began to take over and has exited; this one goes on");
      listeners.shared(false);
    }
  }

  private Future<JsonObject> send(Listeners listeners, SiblingLink carrier) {
    for (FileDescriptor descriptor : listeners.descriptors()) {
      var unused = carrier.channel.writeAndFlush(descriptor);
    }
    return Future.succeededFuture(JsonObject.of());
  }
}
