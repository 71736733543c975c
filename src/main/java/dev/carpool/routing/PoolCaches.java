package dev.carpool.routing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.connect.StartupCheck;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.session.StatementCache;
import java.util.List;
import java.util.function.Supplier;

/** A pool's caches, as the memory budget sees them. Belongs to the pool's event loop. */
record PoolCaches(
    StatementCache statements,
    StatementTable counts,
    Catalog catalog,
    StartupCheck startups,
    Supplier<List<ServerConnection>> servers)
    implements MemoryBudget.Cache {
  @Override
  public long cachedBytes() {
    return statements.cachedBytes()
        + counts.bytes()
        + catalog.cachedBytes()
        + startups.cachedBytes()
        + servers.get().stream().mapToLong(server -> server.statements.bytes()).max().orElse(0);
  }

  @Override
  public void shrink() {
    statements.shrinkTo((int) (statements.cachedBytes() / 2));
    counts.shrink();
    startups.forget();
    catalog.shrinkTo(catalog.cachedBytes() / 2);
    servers.get().forEach(server -> server.statements.shrink());
  }

  void clear() {
    statements.shrinkTo(0);
    counts.clear();
    catalog.shrinkTo(0);
    startups.forget();
  }
}
