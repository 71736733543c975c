package dev.carpool.frontend.login;

import dev.carpool.backend.ServerLogin;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.protocol.StartupPacket.Startup;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * Finds the protocol version that a client's own server would agree to. The answer is due before
 * authentication, so a server that nobody has logged in to yet is asked. Owned by one event loop.
 */
final class Versions {
  /** Carpool speaks 3.0 and 3.2. */
  private static final int NEWEST = 2;

  private static final long KEEP_NANOS = TimeUnit.SECONDS.toNanos(10);

  private record Probe(Future<Integer> answer, long time) {}

  private final Gate gate;
  private final ServerLogin servers;
  private final Map<BackendConfig, Probe> probes = new HashMap<>();

  Versions(Context context, Gate gate) {
    this.gate = gate;
    servers = new ServerLogin(context);
  }

  Future<Integer> agree(Startup startup, Config config) {
    if (startup.minorVersion() == 0) {
      return Future.succeededFuture(0);
    }
    int known = gate.newestMinorVersion(startup.database());
    return (known >= 0
            ? Future.succeededFuture(known)
            : probe(config.pool(startup.database(), startup.user())))
        .map(server -> Math.min(startup.minorVersion(), Math.min(server, NEWEST)));
  }

  private Future<Integer> probe(PoolConfig pool) {
    long now = System.nanoTime();
    probes.values().removeIf(probe -> now - probe.time() > KEEP_NANOS);
    BackendConfig backend = pool.backend();
    return probes
        .computeIfAbsent(
            backend,
            unused -> {
              HostPort host = backend.hosts().get(0);
              // With no server to imitate, Carpool answers for itself.
              return new Probe(
                  servers
                      .newestMinorVersion(host, backend, pool.backendDatabase(), pool.user())
                      .otherwise(-1)
                      .map(minor -> minor < 0 ? NEWEST : minor),
                  now);
            })
        .answer();
  }
}
