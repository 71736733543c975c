package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Slots;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The backends that the configuration names, shared by all poolers. Safe on any thread. */
public final class Backends {
  private final Slots slots = new Slots(System::nanoTime);
  private final Map<List<HostPort>, Backend> byHosts = new ConcurrentHashMap<>();
  private final Map<HostPort, HostHealth> health = new ConcurrentHashMap<>();

  /** What is known about the hosts of a {@code backend} setting. */
  public Backend of(BackendConfig config) {
    return byHosts.computeIfAbsent(
        config.hosts(), hosts -> new Backend(hosts, this::health, slots));
  }

  /** The health of a host, which may be in several lists. */
  public HostHealth health(HostPort host) {
    return health.computeIfAbsent(host, first -> new HostHealth(host, System::nanoTime));
  }

  /** The caps that count the connections of a pool, with the limits of these settings. */
  public List<ConnectionCap> caps(PoolConfig pool) {
    return slots.caps(pool, of(pool.backend()).cap());
  }
}
