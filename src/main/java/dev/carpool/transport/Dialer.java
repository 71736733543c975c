package dev.carpool.transport;

import dev.carpool.config.HostPort;
import io.netty.bootstrap.Bootstrap;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.EventLoop;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.internal.VertxInternal;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.SocketTimeoutException;
import java.nio.channels.ClosedChannelException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Opens connections with empty pipelines. Owned by one event loop, as are its channels. */
public final class Dialer {
  private final VertxInternal vertx;
  private final EventLoop loop;
  private final Bootstrap tcp;
  private final Bootstrap unix;

  public Dialer(Context context) {
    vertx = (VertxInternal) context.owner();
    loop = Transports.eventLoop(context);
    tcp = bootstrap(false);
    unix = bootstrap(true);
  }

  private Bootstrap bootstrap(boolean domainSocket) {
    return new Bootstrap()
        .group(loop)
        .channelFactory(vertx.transport().channelFactory(domainSocket))
        .disableResolver()
        .handler(
            new ChannelInitializer<>() {
              @Override
              protected void initChannel(Channel channel) {
                Liveness.SERVER.apply(channel);
                channel.config().setRecvByteBufAllocator(new ReadSizes());
                channel.pipeline().addLast(new UntilConnected());
              }
            });
  }

  /** Every address that the name has just now. */
  public Future<List<InetSocketAddress>> resolve(HostPort address) {
    var lookup = vertx.nameResolver().resolveAll(loop, address.host());
    return Transports.completion(lookup)
        .map(
            done ->
                lookup.getNow().stream()
                    .map(found -> new InetSocketAddress(found.getAddress(), address.port()))
                    .toList());
  }

  /** Tries each of the name's addresses in turn, as libpq does, all within the timeout. */
  public Future<Channel> connect(HostPort address, Duration timeout) {
    Promise<Channel> result = Promise.promise();
    long deadline = System.nanoTime() + timeout.toNanos();
    Runnable expire = () -> result.tryFail(new SocketTimeoutException("the attempt timed out"));
    var timer = loop.schedule(expire, timeout.toNanos(), TimeUnit.NANOSECONDS);
    if (address.isSocket()) {
      var file = io.vertx.core.net.SocketAddress.domainSocketAddress(address.socketFile());
      attempt(List.of(vertx.transport().convert(file)), deadline, result);
    } else {
      resolve(address).onComplete(found -> attempt(found, deadline, result), result::tryFail);
    }
    return result.future().andThen(done -> timer.cancel(false));
  }

  private void attempt(List<? extends SocketAddress> left, long deadline, Promise<Channel> result) {
    if (result.future().isComplete()) {
      return;
    }
    if (loop.isShuttingDown()) {
      // It may have closed its channels already, and would leave this one open.
      result.fail(new ClosedChannelException());
      return;
    }
    ChannelFuture connecting =
        (left.get(0) instanceof InetSocketAddress ? tcp : unix).connect(left.get(0));
    // An address that swallows packets gets only its share of the time.
    long share = (deadline - System.nanoTime()) / left.size();
    Runnable giveUp = () -> connecting.cancel(false);
    var timer = loop.schedule(giveUp, share, TimeUnit.NANOSECONDS);
    Transports.completion(connecting)
        .onComplete(
            done -> {
              timer.cancel(false);
              if (done.succeeded() && result.tryComplete(connecting.channel())) {
                return;
              }
              if (connecting.channel().isRegistered()) {
                var unused = connecting.channel().close();
              }
              if (done.failed() && left.size() > 1) {
                attempt(left.subList(1, left.size()), deadline, result);
              } else if (done.failed() && !connecting.isCancelled()) {
                result.tryFail(done.cause());
              }
            });
  }

  /** Epoll may read a socket that was refused, and the connect's future has reported that. */
  private static final class UntilConnected extends ChannelInboundHandlerAdapter {
    @Override
    public void channelActive(ChannelHandlerContext ctx) {
      ctx.pipeline().remove(this);
      ctx.fireChannelActive();
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
      var unused = ctx.close();
    }
  }
}
