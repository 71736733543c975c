package dev.carpool.admin.snapshot;

import java.util.Comparator;

/** The database and user that name a pool. */
public record PoolKey(String database, String user) implements Comparable<PoolKey> {
  private static final Comparator<PoolKey> ORDER =
      Comparator.comparing(PoolKey::database).thenComparing(PoolKey::user);

  @Override
  public int compareTo(PoolKey other) {
    return ORDER.compare(this, other);
  }

  @Override
  public String toString() {
    return database + "/" + user;
  }
}
