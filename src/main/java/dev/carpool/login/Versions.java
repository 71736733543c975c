package dev.carpool.login;

import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.connect.ServerLogin;
import dev.carpool.protocol.StartupPacket.Startup;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Finds the protocol version that a client's own server would agree to. The answer is due before
 * authentication, so the server is asked with a startup packet alone. Owned by one event loop.
 */
final class Versions {
  /** Carpool speaks 3.0 and 3.2. */
  private static final int NEWEST = 2;

  private static final long KEEP_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** Any version works, so a login waits only briefly to learn which one to imitate. */
  private static final long PATIENCE_MILLIS = 1000;

  private record Probe(Future<Integer> answer, long time) {}

  private final Context context;
  private final ServerLogin serverLogin;
  private final Map<List<HostPort>, Probe> probes = new HashMap<>();

  Versions(Context context, ServerLogin serverLogin) {
    this.context = context;
    this.serverLogin = serverLogin;
  }

  Future<Integer> agree(Startup startup, Config config) {
    if (startup.minorVersion() == 0) {
      return Future.succeededFuture(0);
    }
    PoolConfig pool = config.pool(startup.database(), startup.user());
    long now = System.nanoTime();
    probes.values().removeIf(probe -> now - probe.time() > KEEP_NANOS);
    return probes
        .computeIfAbsent(pool.backend().hosts(), hosts -> new Probe(ask(pool), now))
        .answer()
        .map(server -> Math.min(startup.minorVersion(), server));
  }

  /** The hosts of a backend have one major version, so the first answer will do. */
  private Future<Integer> ask(PoolConfig pool) {
    Promise<Integer> first = Promise.promise();
    List<Future<Integer>> answers =
        pool.backend().hosts().stream()
            .map(
                host ->
                    serverLogin
                        .newestMinorVersion(
                            host, pool.backend(), pool.backendDatabase(), pool.user())
                        .onSuccess(minor -> first.tryComplete(Math.min(minor, NEWEST))))
            .toList();
    Future.join(answers).onComplete(all -> first.tryComplete(NEWEST));
    context.owner().setTimer(PATIENCE_MILLIS, late -> first.tryComplete(NEWEST));
    return first.future();
  }
}
