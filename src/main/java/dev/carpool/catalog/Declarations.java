package dev.carpool.catalog;

import dev.carpool.backend.ServerConnection;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Use;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The names by which any routine of one database declares variables. Code that was not read may
 * have compiled them all. Belongs to one event loop.
 */
public final class Declarations {
  private static final String SQL = CatalogSql.load("declarations.sql");

  /**
   * @param copies for each name that follows the caller's path, the fewest copies of a routine
   * @param paths the routines' own search paths
   */
  private record Found(Analysis text, Map<String, Integer> copies, Set<String> paths) {}

  private final CodeQuestion<Found> question;

  /** Stands in for an answer that timed out. */
  private final Found late = everything(Set.of());

  /**
   * Stands in for an answer that was refused. On such a server every statement counts as unread, so
   * taking routines to fix every type would fail them all.
   */
  private final Found hidden =
      new Found(Analyzer.naming(Set.of(Lookup.EVERY_LAYOUT)), Map.of(), Set.of());

  private @Nullable Reach reach;

  Declarations(LongSupplier clock, Scheduler scheduler) {
    question =
        new CodeQuestion<>(
            SQL,
            new Found(Analyzer.naming(Set.of()), Map.of(), Set.of()),
            Declarations::read,
            clock,
            scheduler);
  }

  /** A text that has all the names. */
  public Analysis text() {
    return found().text;
  }

  /** The latest verdict on the names, if there has been one. */
  public @Nullable Reach reach() {
    return reach;
  }

  void judged(Reach latest) {
    reach = latest;
  }

  /** Tells a walk what its text does not show, if that is {@link #text}. */
  Walk prepare(Walk walk, Analysis text) {
    Found found = found();
    if (text == found.text) {
      walk.declaredBy(found.copies, found.paths);
    }
    return walk;
  }

  /** Makes the names as new as any routine that this backend has used. */
  Future<Void> refresh(ServerConnection server, SqlRunner runner) {
    return question.refresh(server.ddl.routinesChangedAt(), runner);
  }

  private Found found() {
    Throwable failure = question.failure();
    return failure == null ? question.answer() : CatalogSql.isRefusal(failure) ? hidden : late;
  }

  /** If there is no time or room for the routines, they are taken to declare by every type. */
  private static Found everything(Set<String> paths) {
    return new Found(
        Analyzer.naming(Set.of(Lookup.EVERY_LAYOUT, Lookup.EVERY_TYPE)),
        Map.of(Lookup.EVERY_LAYOUT, 1),
        paths);
  }

  private static Found read(List<String[]> rows) {
    boolean utf8 = CatalogSql.isUtf8(rows.get(0)[2]);
    Set<String> names = new HashSet<>();
    Map<String, Integer> copies = new HashMap<>();
    Set<String> paths = new HashSet<>();
    boolean whole = true;
    for (String[] row : rows.subList(1, rows.size())) {
      Analysis body = Analyzer.routine("plpgsql", CatalogSql.text(row[2]), utf8);
      whole &= row[2] != null && !body.isUnread();
      for (String name : body.names()) {
        Use use = Use.in(name);
        if (use == Use.FIXED) {
          names.add(name);
        } else if (use == Use.DECLARED && row[1] == null) {
          names.add(name);
          copies.merge(name, Integer.parseInt(row[0]), Math::min);
        }
      }
      if (row[1] != null) {
        paths.add(Node.valueOf(CatalogSql.text(row[1])));
      }
    }
    Analysis text = Analyzer.naming(names);
    return whole && !text.hasMoreNames() ? new Found(text, copies, paths) : everything(paths);
  }
}
