package dev.carpool.catalog;

import dev.carpool.catalog.NodeCache.Entry;
import dev.carpool.sql.Use;
import io.vertx.core.Future;
import java.util.List;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads the names of all plain tables, a page at a time, in a pool that keeps asking for new names.
 * A name on a page costs a small part of a look-up of its own. Belongs to one event loop.
 */
final class TableSweep {
  private static final String SQL = CatalogSql.load("tables.sql").replace("#", Lookup.DOUBT);

  /** How many look-ups with no DDL between them earn the first page, and each further one. */
  private static final int FIRST_PAGE = 200;

  private static final int NEXT_PAGE = 4;

  private final NodeCache cache;
  private final LongSupplier clock;
  private long beganAt;
  private int owed = FIRST_PAGE;
  private boolean reading;

  /** The last name that was read, in hex, or null after the last page. */
  private @Nullable String cursor = "";

  TableSweep(NodeCache cache, LongSupplier clock) {
    this.cache = cache;
    this.clock = clock;
    beganAt = clock.getAsLong();
  }

  /** Counts a look-up that needed facts from this time, and may read a page. Never fails. */
  Future<Void> lookedUp(long since, SqlRunner runner) {
    if (since - beganAt > 0) {
      beganAt = clock.getAsLong();
      owed = FIRST_PAGE;
      cursor = "";
    }
    if (cursor == null || reading || --owed > 0) {
      return Future.succeededFuture();
    }
    long asked = clock.getAsLong();
    reading = true;
    owed = NEXT_PAGE;
    return runner
        .query(SQL, cursor)
        .transform(
            result -> {
              reading = false;
              List<String[]> rows = result.succeeded() ? result.result() : List.of();
              rows.forEach(row -> keep(CatalogSql.text(row[0]), row[1].equals("t"), asked));
              if (asked - beganAt >= 0) {
                cursor = rows.isEmpty() ? null : rows.get(rows.size() - 1)[0];
              }
              return Future.succeededFuture();
            });
  }

  private void keep(String table, boolean doubtful, long asked) {
    if (!doubtful && Use.isAscii(table)) {
      cache.put(new Entry(Use.READ.of(table, true), Node.NOTHING, asked));
    }
  }
}
