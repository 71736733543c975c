package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Purpose;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Finds out whether a name that has stopped giving an address still leads to the same data: to the
 * same server, or from one standby to another. It logs in through the name, and looks there for the
 * backends of the old address, which may all be busy. Used once, on the pool's event loop.
 */
final class NameCheck {
  /** Until the answer, writes may be going to a server that has been replaced. */
  private static final Duration LIMIT = Duration.ofSeconds(2);

  private static final long CLOCK_STEP = TimeUnit.MILLISECONDS.toNanos(50);

  /** Two servers may well use one process ID, but not from the same moment. */
  private static final String BACKENDS =
      """
      SELECT pid, (1e9 * extract(epoch FROM clock_timestamp() - backend_start))::int8
      FROM pg_stat_get_activity(NULL) WHERE backend_start IS NOT NULL AND pid = ANY ($1::text::int4[])
      """;

  private final Loop loop;
  private final SocketAddress address;
  private final Map<Integer, HostConnection> byPid = new HashMap<>();
  private final Promise<@Nullable SocketAddress> result = Promise.promise();
  private boolean standby = true;

  /** Takes the connections to the old address. */
  NameCheck(Loop loop, List<HostConnection> old) {
    this.loop = loop;
    this.address = old.get(0).address();
    for (HostConnection open : old) {
      ServerConnection server = open.server();
      if (server != null) {
        byPid.put(server.pid(), open);
        standby &= isStandby(server);
      }
    }
  }

  /**
   * Yields the address that the name led to, or null unless that is known to have the same data.
   */
  Future<@Nullable SocketAddress> run(ConnectionCap cap, Supplier<Future<ServerConnection>> logIn) {
    loop.after(LIMIT.toMillis(), () -> end(null));
    SlotClaim slot = new SlotClaim(loop, List.of(cap), Purpose.ERRAND, null, () -> {});
    slot.await(LIMIT)
        .compose(held -> logIn.get())
        .onComplete(
            server -> {
              var unused = server.channel().closeFuture().addListener(closed -> slot.release());
              compare(server);
              result.future().onComplete(done -> server.close());
            },
            failure -> {
              slot.release();
              end(null);
            });
    return result.future();
  }

  private void compare(ServerConnection server) {
    SocketAddress reached = server.channel().remoteAddress();
    if (address.equals(reached) || (standby && isStandby(server))) {
      end(reached);
      return;
    }
    long asked = loop.now();
    InternalQuery query = new InternalQuery(server).shield();
    String pids = byPid.keySet().toString().replace('[', '{').replace(']', '}');
    List<String[]> rows = query.query(BACKENDS, pids);
    query
        .send()
        .onComplete(
            done -> end(rows.stream().anyMatch(row -> isOurs(row, asked)) ? reached : null),
            failure -> end(null));
  }

  private boolean isOurs(String[] backend, long asked) {
    HostConnection open = byPid.get(Integer.valueOf(backend[0]));
    long age = Long.parseLong(backend[1]);
    long slack = CLOCK_STEP + age / 1000;
    return open != null
        && age >= asked - open.since() - slack
        && age <= loop.now() - open.began() + slack;
  }

  /** Connections that have closed meanwhile could not be found, which says nothing. */
  private void end(@Nullable SocketAddress equal) {
    boolean witnessed = byPid.values().stream().anyMatch(open -> open.channel().isActive());
    result.tryComplete(equal == null && !witnessed ? address : equal);
  }

  private static boolean isStandby(ServerConnection server) {
    return "on".equals(server.reported().get("in_hot_standby"));
  }
}
