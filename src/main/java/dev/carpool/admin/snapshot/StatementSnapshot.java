package dev.carpool.admin.snapshot;

import dev.carpool.stats.Handling;
import dev.carpool.stats.StatementCounts;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * One shape of statement of one database and user, since it entered the table.
 *
 * @param statement its text, which has no literals
 * @param variant tells apart long statements whose texts begin alike
 * @param why the reason for its handling, with the routine or setting at fault
 */
public record StatementSnapshot(
    PoolKey pool,
    String statement,
    int variant,
    StatementCounts counts,
    Handling handling,
    String why) {

  private static final Comparator<StatementSnapshot> HEAVIEST_FIRST =
      Comparator.comparingLong(snapshot -> -snapshot.counts.load());

  /** Sums the rows that several poolers have for one shape, and gives the heaviest. */
  public static List<StatementSnapshot> merge(List<StatementSnapshot> all, int limit) {
    Map<List<?>, StatementSnapshot> shapes = new HashMap<>();
    all.forEach(
        row ->
            shapes.merge(
                List.of(row.pool, row.statement, row.variant), row, StatementSnapshot::plus));
    return shapes.values().stream().sorted(HEAVIEST_FIRST).limit(limit).toList();
  }

  private StatementSnapshot plus(StatementSnapshot other) {
    StatementSnapshot worse = handling.compareTo(other.handling) >= 0 ? this : other;
    return new StatementSnapshot(
        pool, statement, variant, counts.plus(other.counts), worse.handling, worse.why);
  }
}
