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
  private static final String SQL = Lookup.load("declarations.sql");

  /**
   * @param copies for each name that follows the caller's path, the fewest copies of a routine
   * @param paths the routines' own search paths
   */
  private record Found(
      String state, Analysis text, Map<String, Integer> copies, Set<String> paths, boolean whole) {}

  private final LongSupplier clock;
  private final Scheduler scheduler;
  private Found found = new Found("", Analyzer.naming(Set.of()), Map.of(), Set.of(), true);
  private @Nullable Reach reach;
  private boolean unanswered;
  private long takenAt;
  private long restsUntil;

  Declarations(LongSupplier clock, Scheduler scheduler) {
    this.clock = clock;
    this.scheduler = scheduler;
    takenAt = clock.getAsLong() - 1;
    restsUntil = takenAt;
  }

  /** A text that has all the names. */
  public Analysis text() {
    return found.text;
  }

  /** The latest verdict on the names, if there has been one. */
  public @Nullable Reach reach() {
    return reach;
  }

  /** Whether some routines were hidden, or there was no time or room for them. */
  public boolean isPartial() {
    return unanswered || !found.whole || (reach != null && reach.partial());
  }

  void judged(Reach latest) {
    reach = latest;
  }

  /** Tells a walk what its text does not show, if that is {@link #text}. */
  Walk prepare(Walk walk, Analysis text) {
    if (text == found.text) {
      walk.declaredBy(found.copies, found.paths);
    }
    return walk;
  }

  /** Makes the names as new as any routine that this backend has used. */
  Future<Void> refresh(ServerConnection server, SqlRunner runner) {
    long began = clock.getAsLong();
    if (takenAt - server.ddl.routinesChangedAt() >= 0 || began - restsUntil < 0) {
      return Future.succeededFuture();
    }
    Found last = found;
    return runner
        .query(SQL, last.state)
        .compose(
            rows ->
                rows.get(0)[0].equals(last.state)
                    ? Future.succeededFuture(last)
                    : scheduler.read(rows, () -> read(rows)))
        .transform(
            result -> {
              long now = clock.getAsLong();
              if (result.failed()) {
                if (!Lookup.isRefusal(result.cause())
                    && !Resolver.timedOut(result.cause(), now - began)) {
                  return Future.failedFuture(result.cause());
                }
                unanswered = true;
                restsUntil = now + Resolver.REST_NANOS;
              } else if (began - takenAt > 0) {
                unanswered = false;
                takenAt = began;
                found = result.result();
              }
              return Future.succeededFuture();
            });
  }

  private static Found read(List<String[]> rows) {
    boolean utf8 = Lookup.text(rows.get(0)[2]).equals("UTF8");
    Set<String> names = new HashSet<>();
    Map<String, Integer> copies = new HashMap<>();
    Set<String> paths = new HashSet<>();
    boolean whole = true;
    for (String[] row : rows.subList(1, rows.size())) {
      Analysis body = Analyzer.routine("plpgsql", Lookup.text(row[2]), utf8);
      whole &= row[2] != null && !body.isUnread();
      for (String name : body.names()) {
        Use use = Use.withLetter(name.charAt(0));
        if (use == Use.FIXED) {
          names.add(name);
        } else if (use == Use.DECLARED && row[1] == null) {
          names.add(name);
          copies.merge(name, Integer.parseInt(row[0]), Math::min);
        }
      }
      if (row[1] != null) {
        paths.add(Node.valueOf(Lookup.text(row[1])));
      }
    }
    return new Found(rows.get(0)[0], Analyzer.naming(names), copies, paths, whole);
  }
}
