package dev.carpool.admin.snapshot;

import dev.carpool.config.PoolConfig;
import java.util.Comparator;

/** The database and user that name a pool. */
public record PoolKey(String database, String user) implements Comparable<PoolKey> {
  private static final Comparator<PoolKey> ORDER =
      Comparator.comparing(PoolKey::database).thenComparing(PoolKey::user);

  public static PoolKey of(PoolConfig pool) {
    return new PoolKey(pool.database(), pool.user());
  }

  @Override
  public int compareTo(PoolKey other) {
    return ORDER.compare(this, other);
  }

  @Override
  public String toString() {
    return database + "/" + user;
  }
}
