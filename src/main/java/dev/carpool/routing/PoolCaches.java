package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.connect.ServerConnector;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.session.StatementCache;

/** A pool's caches, as the memory budget sees them. Belongs to the pool's event loop. */
record PoolCaches(StatementCache statements, Catalog catalog, ServerConnector connector)
    implements MemoryBudget.Cache {
  @Override
  public long cachedBytes() {
    return statements.cachedBytes()
        + catalog.cachedBytes()
        + connector.pool().entries().stream()
            .mapToLong(server -> server.statements.bytes())
            .max()
            .orElse(0);
  }

  @Override
  public void shrink() {
    statements.shrinkTo(50);
    catalog.shrinkTo(catalog.cachedBytes() / 2);
    connector.pool().entries().forEach(server -> server.statements.shrink());
  }

  void clear() {
    statements.shrinkTo(0);
    catalog.shrinkTo(0);
  }
}
