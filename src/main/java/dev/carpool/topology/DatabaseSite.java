package dev.carpool.topology;

import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;

/**
 * One database on one server.
 *
 * @param database the name that PostgreSQL knows
 */
public record DatabaseSite(HostPort address, String database) {
  /** Whether a pool's connections may lead here. */
  public boolean isServedBy(PoolConfig pool) {
    return pool.backendDatabase().equals(database) && pool.backend().hosts().contains(address);
  }
}
