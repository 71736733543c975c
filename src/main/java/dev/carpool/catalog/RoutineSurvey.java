package dev.carpool.catalog;

import dev.carpool.backend.ServerConnection;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.SettingUses;
import io.vertx.core.Future;
import java.util.List;
import java.util.function.LongSupplier;

/**
 * Which settings the routines of one database read or reset. A transaction can call any of them, so
 * this is needed before its statements are known. Belongs to one event loop.
 */
public final class RoutineSurvey {
  private static final String SQL = Lookup.load("survey.sql");

  private final LongSupplier clock;
  private final Scheduler scheduler;
  private SettingUses uses = SettingUses.NONE;
  private String state = "";
  private long takenAt;
  private long restsUntil;

  RoutineSurvey(LongSupplier clock, Scheduler scheduler) {
    this.clock = clock;
    this.scheduler = scheduler;
    takenAt = clock.getAsLong() - 1;
    restsUntil = takenAt;
  }

  public SettingUses uses() {
    return uses;
  }

  /** Whether it is as new as any routine that this backend has used, or has just timed out. */
  public boolean isCurrentFor(ServerConnection server) {
    return takenAt - server.ddl.routinesChangedAt() >= 0 || clock.getAsLong() - restsUntil < 0;
  }

  /** A server that refuses the question is not asked again until its routines change. */
  Future<Void> take(SqlRunner runner) {
    long began = clock.getAsLong();
    String known = state;
    return runner
        .query(SQL, known)
        .compose(
            rows ->
                rows.get(0)[0].equals(known)
                    ? Future.<Void>succeededFuture()
                    : scheduler
                        .read(rows, () -> read(rows))
                        .onSuccess(found -> keep(rows.get(0)[0], found, began))
                        .<Void>mapEmpty())
        .transform(
            result -> {
              long now = clock.getAsLong();
              if (result.succeeded() || Lookup.isRefusal(result.cause())) {
                takenAt = began - takenAt > 0 ? began : takenAt;
              } else if (Resolver.timedOut(result.cause(), now - began)) {
                restsUntil = now + Resolver.REST_NANOS;
              } else {
                return Future.failedFuture(result.cause());
              }
              return Future.succeededFuture();
            });
  }

  /** A later survey may have overtaken this one. */
  private void keep(String newState, SettingUses found, long began) {
    if (began - takenAt > 0) {
      state = newState;
      uses = found;
    }
  }

  private static SettingUses read(List<String[]> rows) {
    boolean utf8 = Lookup.text(rows.get(0)[2]).equals("UTF8");
    SettingUses found = new SettingUses();
    Node.Builder policies = new Node.Builder();
    for (String[] row : rows.subList(1, rows.size())) {
      if (row[0] == null) {
        found.addAll(Analyzer.routine(row[1], Lookup.text(row[2]), utf8).settings(), 0);
      } else if (row[2] != null) {
        StoredCalls.add(policies, "current_setting", row[2]);
      }
    }
    found.addAll(policies.reach().settings(), 0);
    return found;
  }
}
