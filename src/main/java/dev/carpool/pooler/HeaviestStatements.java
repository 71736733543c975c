package dev.carpool.pooler;

import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.PoolConfig;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.StatementTally;
import dev.carpool.routing.Treatment;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;

/** Reads the heaviest rows of a pooler's statement tables into snapshots, on its event loop. */
final class HeaviestStatements {
  private record Found(PoolGroup group, StatementTally row) {}

  private HeaviestStatements() {}

  static List<StatementSnapshot> of(Collection<PoolGroup> groups, int limit) {
    var heaviest = new PriorityQueue<Found>(Comparator.comparingLong(found -> found.row.load()));
    for (PoolGroup group : groups) {
      for (StatementTally row : group.statements.rows()) {
        if (row.hasRun()
            && (heaviest.size() < limit || row.load() > heaviest.element().row.load())) {
          heaviest.add(new Found(group, row));
          if (heaviest.size() > limit) {
            heaviest.remove();
          }
        }
      }
    }
    return heaviest.stream().map(HeaviestStatements::describe).toList();
  }

  private static StatementSnapshot describe(Found found) {
    PoolConfig pool = found.group.config();
    StatementTally row = found.row;
    Treatment treatment = Treatment.of(row, found.group.catalog, pool.poolMode());
    return new StatementSnapshot(
        PoolKey.of(pool),
        row.shape,
        row.variant,
        row.counts(),
        treatment.handling(),
        treatment.why());
  }
}
