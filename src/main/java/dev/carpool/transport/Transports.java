package dev.carpool.transport;

import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.config.TransportKind;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFutureListener;
import io.netty.channel.EventLoop;
import io.netty.channel.socket.DuplexChannel;
import io.netty.handler.ssl.SslHandler;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.Vertx;
import io.vertx.core.VertxBuilder;
import io.vertx.core.VertxOptions;
import io.vertx.core.dns.AddressResolverOptions;
import io.vertx.core.file.FileSystemOptions;
import io.vertx.core.internal.ContextInternal;
import io.vertx.core.transport.Transport;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Makes the Vert.x instance, and joins Vert.x to Netty. */
public final class Transports {
  /** The kernel shows a reader's progress only in steps of up to a megabyte. */
  private static final int STALL_SECONDS = 60;

  private static final Logger LOG = LoggerFactory.getLogger(Transports.class);

  /** A failover by DNS is followed this soon, whatever the record's own time to live. */
  private static final int DNS_SECONDS = 2;

  private Transports() {}

  /** Sets up Vert.x for Carpool, on top of the caller's options. */
  public static VertxBuilder builder(Config config, VertxOptions options) {
    options
        .setEventLoopPoolSize(config.poolers() + 1)
        .setFileSystemOptions(
            new FileSystemOptions()
                .setClassPathResolvingEnabled(false)
                .setFileCachingEnabled(false))
        .setAddressResolverOptions(
            new AddressResolverOptions()
                .setCacheMaxTimeToLive(DNS_SECONDS)
                .setHostsRefreshPeriod(DNS_SECONDS)
                .setHostsRefreshPeriodUnit(TimeUnit.SECONDS));
    return Vertx.builder().with(options).withTransport(choose(config.get(Settings.TRANSPORT)));
  }

  /** The Netty event loop on which a verticle runs. */
  public static EventLoop eventLoop(Context context) {
    return ((ContextInternal) context).nettyEventLoop();
  }

  /** Starts work on a context, from any thread. */
  public static <T> Future<T> on(Context context, Supplier<Future<T>> work) {
    Promise<T> outcome = Promise.promise();
    context.runOnContext(
        turn -> Future.succeededFuture().compose(nothing -> work.get()).onComplete(outcome));
    return outcome.future();
  }

  /** A Netty future as a Vert.x one, which completes on the same thread. */
  public static Future<Void> completion(io.netty.util.concurrent.Future<?> netty) {
    Promise<Void> promise = Promise.promise();
    var unused = netty.addListener(done -> promise.complete(null, done.cause()));
    return promise.future();
  }

  /** Tells the peer that nothing more is coming, and goes on reading. */
  public static void endOutput(Channel channel) {
    SslHandler tls = channel.pipeline().get(SslHandler.class);
    // Without close_notify, the peer takes the end of the stream for an attack and logs an error.
    var unused = tls != null ? tls.closeOutbound() : ((DuplexChannel) channel).shutdownOutput();
  }

  /**
   * Sends a last buffer, which it releases, and closes the socket once the peer has read what is
   * left, or has stalled.
   */
  public static void closeAfter(Channel channel, ByteBuf last) {
    if (!channel.writeAndFlush(last).addListener(ChannelFutureListener.CLOSE).isDone()) {
      closeIfStalled(channel);
    }
  }

  private static void closeIfStalled(Channel channel) {
    long left = channel.bytesBeforeWritable();
    Runnable check =
        () -> {
          if (channel.bytesBeforeWritable() < left) {
            closeIfStalled(channel);
          } else {
            var unused = channel.close();
          }
        };
    var timer = channel.eventLoop().schedule(check, STALL_SECONDS, TimeUnit.SECONDS);
    var unused = channel.closeFuture().addListener(closed -> timer.cancel(false));
  }

  private static Transport choose(TransportKind kind) {
    if (kind == TransportKind.IO_URING) {
      if (available(Transport.IO_URING)) {
        return Transport.IO_URING;
      }
      // Left to itself, Vert.x would drop all the way to NIO.
      LOG.warn("transport io_uring is not available here; trying epoll");
    }
    return kind != TransportKind.NIO && available(Transport.EPOLL)
        ? Transport.EPOLL
        : Transport.NIO;
  }

  private static boolean available(@Nullable Transport transport) {
    return transport != null && transport.available();
  }
}
