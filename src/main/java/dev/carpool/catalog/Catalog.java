package dev.carpool.catalog;

import dev.carpool.sql.Analysis;
import io.vertx.core.Future;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Says what statements reach. Belongs to one event loop. */
public final class Catalog {
  public Catalog(AtomicLong ddlCounter, LongSupplier nanoClock) {}

  /** Returns what the text reaches, or null if it must be resolved first. */
  public @Nullable Reach reach(Analysis analysis) {
    return new Reach(analysis.effects(), analysis.settings(), List.of());
  }

  /** Returns whether the verdict will soon expire and nobody is refreshing it. */
  public boolean refreshDue(Analysis analysis) {
    return false;
  }

  /** Looks the names up, and gives one verdict for each analysis. */
  public Future<List<Reach>> resolve(List<Analysis> analyses, SqlRunner runner) {
    return Future.succeededFuture(analyses.stream().map(this::reach).toList());
  }
}
