package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.connect.ServerConnector;
import dev.carpool.connect.StartupCheck;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.session.StatementCache;

/** A pool's caches, as the memory budget sees them. Belongs to the pool's event loop. */
record PoolCaches(
    StatementCache statements,
    StatementTable counts,
    Catalog catalog,
    StartupCheck startups,
    ServerConnector connector)
    implements MemoryBudget.Cache {
  @Override
  public long cachedBytes() {
    return statements.cachedBytes()
        + counts.bytes()
        + catalog.cachedBytes()
        + startups.cachedBytes()
        + connector.pool().entries().stream()
            .mapToLong(server -> server.statements.bytes())
            .max()
            .orElse(0);
  }

  @Override
  public void shrink() {
    statements.shrinkTo((int) (statements.cachedBytes() / 2));
    counts.shrink();
    startups.forget();
    catalog.shrinkTo(catalog.cachedBytes() / 2);
    connector.pool().entries().forEach(server -> server.statements.shrink());
  }

  void clear() {
    statements.shrinkTo(0);
    counts.clear();
    catalog.shrinkTo(0);
    startups.forget();
  }
}
