package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The backends that the configuration names, shared by all poolers. Safe on any thread. */
public final class Backends {
  private final Map<List<HostPort>, Backend> byHosts = new ConcurrentHashMap<>();
  private final Map<HostPort, HostHealth> health = new ConcurrentHashMap<>();

  /** What is known about the hosts of a {@code backend} setting. */
  public Backend of(BackendConfig config) {
    return byHosts.computeIfAbsent(config.hosts(), hosts -> new Backend(hosts, this::health));
  }

  /** The health of a host, which may be in several lists. */
  public HostHealth health(HostPort host) {
    return health.computeIfAbsent(host, first -> new HostHealth(host, System::nanoTime));
  }
}
