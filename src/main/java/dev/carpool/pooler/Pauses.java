package dev.carpool.pooler;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.util.HashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The databases that are paused. Immutable.
 *
 * @param all whether every database is, named or not
 */
record Pauses(boolean all, Set<String> databases) {
  static final Pauses NONE = new Pauses(false, Set.of());

  /** Whether this database is paused; null asks about all of them. */
  boolean covers(@Nullable String database) {
    return all || (database != null && databases.contains(database));
  }

  Pauses with(@Nullable String database) {
    if (database == null || all) {
      return new Pauses(true, Set.of());
    }
    Set<String> more = new HashSet<>(databases);
    more.add(database);
    return new Pauses(false, Set.copyOf(more));
  }

  Pauses without(@Nullable String database) {
    if (database == null) {
      return NONE;
    }
    if (all) {
      throw PgError.error(SqlState.NOT_IN_PREREQUISITE_STATE, "all databases are paused")
          .withHint("Use RESUME without a name.");
    }
    Set<String> fewer = new HashSet<>(databases);
    fewer.remove(database);
    return new Pauses(false, Set.copyOf(fewer));
  }
}
