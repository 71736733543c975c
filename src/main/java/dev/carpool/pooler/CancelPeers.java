package dev.carpool.pooler;

import static java.nio.charset.StandardCharsets.US_ASCII;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.config.Target;
import dev.carpool.connect.ServerLogin;
import dev.carpool.transport.Dialer;
import io.micrometer.core.instrument.Counter;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Passes a cancel request whose key is unknown here to the replicas in {@code cancel_peers}.
 * Belongs to one pooler's event loop.
 *
 * <p>A forwarded request is a CancelRequest with a mark after its key. A marked request is never
 * forwarded, so there is one hop at most, even when the peers include this replica.
 */
final class CancelPeers {
  private static final Logger LOG = LoggerFactory.getLogger(CancelPeers.class);

  private static final byte[] MARK = "carpool-forwarded".getBytes(US_ASCII);
  private static final Duration TIMEOUT = Duration.ofSeconds(2);

  /** How a peer is dialled. TLS would let a stranger's packet cost each peer a handshake. */
  private static final BackendConfig PLAIN =
      new BackendConfig(
          List.of(), Target.ANY, Duration.ZERO, BackendTls.NONE, TIMEOUT, Settings.AUTO);

  /** Anyone may send a cancel request, so what it can cause is rationed. */
  private static final int CONNECTIONS_PER_SECOND = 200;

  /** The process id and the longest secret of protocol 3.2. */
  private static final int MAX_KEY = 4 + 256;

  private final Dialer dialer;
  private final ServerLogin sender;
  private final Counter sent;
  private final Counter failed;
  private final Counter dropped;
  private int allowance = CONNECTIONS_PER_SECOND;

  CancelPeers(Context context, ServerLogin sender, MeterRegistry registry) {
    dialer = new Dialer(context);
    this.sender = sender;
    sent = counter(registry, "sent");
    failed = counter(registry, "failed");
    dropped = counter(registry, "dropped");
    context.owner().setPeriodic(1000, timer -> allowance = CONNECTIONS_PER_SECOND);
  }

  private static Counter counter(MeterRegistry registry, String result) {
    return Counter.builder("carpool.cancel.forwards")
        .description("Attempts to pass a cancel request to one of cancel_peers.")
        .tag("result", result)
        .register(registry);
  }

  /**
   * Gives a key to {@code local}, and to the peers if that does not know it.
   *
   * @return completes once all have acted, so that the cancel cannot strike a later statement
   */
  Future<Void> cancel(byte[] key, List<HostPort> peers, Function<byte[], Future<Boolean>> local) {
    int end = key.length - MARK.length;
    if (end > 0 && Arrays.equals(key, end, key.length, MARK, 0, MARK.length)) {
      return local.apply(Arrays.copyOf(key, end)).mapEmpty();
    }
    return local
        .apply(key)
        .compose(
            known ->
                known || key.length > MAX_KEY ? Future.succeededFuture() : forward(key, peers));
  }

  private Future<Void> forward(byte[] key, List<HostPort> peers) {
    byte[] marked = Arrays.copyOf(key, key.length + MARK.length);
    System.arraycopy(MARK, 0, marked, key.length, MARK.length);
    return Future.join(peers.stream().map(peer -> toName(peer, marked)).toList())
        .<Void>mapEmpty()
        .otherwiseEmpty();
  }

  private Future<?> toName(HostPort peer, byte[] key) {
    if (!spend()) {
      return Future.succeededFuture();
    }
    return dialer
        .resolve(peer)
        .onFailure(failure -> failed(peer, failure))
        .compose(
            addresses -> {
              List<Future<Void>> sends = new ArrayList<>();
              for (InetSocketAddress address : addresses) {
                // The look-up has paid for the first.
                if (sends.isEmpty() || spend()) {
                  sends.add(
                      toAddress(
                          new HostPort(address.getAddress().getHostAddress(), peer.port()), key));
                }
              }
              return Future.join(sends);
            });
  }

  private Future<Void> toAddress(HostPort address, byte[] key) {
    return sender
        .cancel(address, PLAIN, key)
        .onComplete(done -> sent.increment(), failure -> failed(address, failure));
  }

  private boolean spend() {
    if (allowance == 0) {
      dropped.increment();
      return false;
    }
    allowance--;
    return true;
  }

  private void failed(HostPort peer, Throwable cause) {
    failed.increment();
    LOG.debug("cannot forward a cancel request to {}: {}", peer, cause.getMessage());
  }
}
