package dev.carpool.transport;

import io.netty.channel.Channel;
import io.netty.channel.ChannelConfig;
import io.netty.channel.ChannelOption;
import io.netty.channel.epoll.EpollChannelOption;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioChannelOption;
import io.netty.channel.uring.IoUringChannelOption;
import io.netty.channel.uring.IoUringSocketChannel;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;
import jdk.net.ExtendedSocketOptions;

/**
 * Sets up a TCP socket so that a peer which has vanished is noticed: by keepalives while nothing is
 * in flight, and by the count of retransmissions while something is.
 *
 * <p>TCP_USER_TIMEOUT would do the second job, but Linux also applies it to a live peer that is not
 * reading, such as a COPY that waits for a lock or a client that pages through a result.
 */
enum Liveness {
  CLIENT(60, 10, 30),
  SERVER(10, 5, 5);

  private static final int KEEPALIVE_PROBES = 3;

  /** On a local network, the seventh in a row goes out after about 25 seconds of silence. */
  private static final int MAX_RETRANSMITS = 7;

  private final int idleSeconds;
  private final int probeSeconds;
  private final int checkSeconds;

  Liveness(int idleSeconds, int probeSeconds, int checkSeconds) {
    this.idleSeconds = idleSeconds;
    this.probeSeconds = probeSeconds;
    this.checkSeconds = checkSeconds;
  }

  /** Call on the channel's event loop. */
  void apply(Channel channel) {
    if (!(channel instanceof SocketChannel)) {
      return;
    }
    ChannelConfig config = channel.config();
    config.setOption(ChannelOption.TCP_NODELAY, true);
    config.setOption(ChannelOption.SO_KEEPALIVE, true);
    if (channel instanceof EpollSocketChannel epoll) {
      config.setOption(EpollChannelOption.TCP_KEEPIDLE, idleSeconds);
      config.setOption(EpollChannelOption.TCP_KEEPINTVL, probeSeconds);
      config.setOption(EpollChannelOption.TCP_KEEPCNT, KEEPALIVE_PROBES);
      watch(channel, () -> epoll.tcpInfo().retransmits());
    } else if (channel instanceof IoUringSocketChannel uring) {
      config.setOption(IoUringChannelOption.TCP_KEEPIDLE, idleSeconds);
      config.setOption(IoUringChannelOption.TCP_KEEPINTVL, probeSeconds);
      config.setOption(IoUringChannelOption.TCP_KEEPCNT, KEEPALIVE_PROBES);
      watch(channel, () -> uring.tcpInfo().retransmits());
    } else {
      config.setOption(NioChannelOption.of(ExtendedSocketOptions.TCP_KEEPIDLE), idleSeconds);
      config.setOption(NioChannelOption.of(ExtendedSocketOptions.TCP_KEEPINTERVAL), probeSeconds);
      config.setOption(NioChannelOption.of(ExtendedSocketOptions.TCP_KEEPCOUNT), KEEPALIVE_PROBES);
    }
  }

  private void watch(Channel channel, IntSupplier retransmits) {
    Runnable check =
        () -> {
          if (retransmits.getAsInt() >= MAX_RETRANSMITS) {
            var unused = channel.close();
          }
        };
    Future<?> timer =
        channel
            .eventLoop()
            .scheduleWithFixedDelay(check, checkSeconds, checkSeconds, TimeUnit.SECONDS);
    var unused = channel.closeFuture().addListener(closed -> timer.cancel(false));
  }
}
