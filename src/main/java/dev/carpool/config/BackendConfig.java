package dev.carpool.config;

import java.time.Duration;
import java.util.List;

/**
 * Where a pool's server connections go. A connection opened under an equal record is still right.
 *
 * @param maxLag how far behind a standby may be; zero is no limit
 * @param maxServerConnections the cap over all pools and poolers, or {@link Settings#AUTO}
 */
public record BackendConfig(
    List<HostPort> hosts,
    Target target,
    Duration maxLag,
    BackendTls tls,
    Duration connectTimeout,
    int maxServerConnections) {
  public BackendConfig {
    hosts = List.copyOf(hosts);
  }

  public BackendConfig with(Target other) {
    return new BackendConfig(hosts, other, maxLag, tls, connectTimeout, maxServerConnections);
  }

  /** One host in whatever role, which has a cap of its own and is not probed. */
  BackendConfig only(HostPort host) {
    return new BackendConfig(
        List.of(host), Target.ANY, maxLag, tls, connectTimeout, maxServerConnections);
  }
}
