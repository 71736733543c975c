package dev.carpool.catalog;

import dev.carpool.backend.ServerConnection;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.SettingUses;
import io.vertx.core.Future;
import java.util.List;

/**
 * Which settings the routines of one database read or reset. A transaction can call any of them, so
 * this is needed before its statements are known. Belongs to one event loop.
 */
public final class RoutineSurvey {
  private static final String SQL = Lookup.load("survey.sql");

  private SettingUses uses = SettingUses.NONE;
  private String state = "";
  private long takenAt;

  RoutineSurvey(long now) {
    takenAt = now - 1;
  }

  public SettingUses uses() {
    return uses;
  }

  /** Whether it is as new as any routine that this backend has used. */
  public boolean isCurrentFor(ServerConnection server) {
    return takenAt - server.ddl.routinesChangedAt() >= 0;
  }

  /** A server that refuses the question is not asked again until its routines change. */
  Future<Void> take(SqlRunner runner, long now) {
    return runner
        .query(SQL, state)
        .onSuccess(this::read)
        .<Void>mapEmpty()
        .recover(
            failure ->
                Lookup.isRefusal(failure) ? Future.succeededFuture() : Future.failedFuture(failure))
        .onSuccess(done -> takenAt = now);
  }

  private void read(List<String[]> rows) {
    if (!rows.get(0)[0].equals(state)) {
      state = rows.get(0)[0];
      boolean utf8 = Lookup.text(rows.get(0)[2]).equals("UTF8");
      SettingUses found = new SettingUses();
      for (String[] row : rows.subList(1, rows.size())) {
        found.addAll(Analyzer.routine(row[1], Lookup.text(row[2]), utf8).settings(), 0);
      }
      uses = found;
    }
  }
}
