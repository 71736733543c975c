package dev.carpool.catalog;

import dev.carpool.backend.ServerConnection;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.SettingUses;
import io.vertx.core.Future;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Which settings the routines and stored expressions of one database read or reset. A transaction
 * can run any of them, so this is needed before its statements are known. Belongs to one event
 * loop.
 */
public final class RoutineSurvey {
  private static final String SQL = CatalogSql.load("survey.sql");
  private static final String LISTED = CatalogSql.load("listed.sql");

  /** Listing takes at most one part in this many of one connection's time, but for a burst. */
  private static final int SHARE = 20;

  private static final long BURST_NANOS = TimeUnit.SECONDS.toNanos(20);

  private record Found(SettingUses uses, boolean whole) {}

  private final CodeQuestion<Found> question;

  /** Stands in where the catalogs are hidden. It cannot tell cheaply that nothing has changed. */
  private final CodeQuestion<Found> listed;

  private final LongSupplier clock;
  private long listAt;

  RoutineSurvey(LongSupplier clock, Scheduler scheduler) {
    question =
        new CodeQuestion<>(
            SQL, new Found(SettingUses.NONE, true), RoutineSurvey::read, clock, scheduler);
    listed = new CodeQuestion<>(LISTED, question.answer(), RoutineSurvey::read, clock, scheduler);
    this.clock = clock;
    listAt = clock.getAsLong() - BURST_NANOS;
  }

  public SettingUses uses() {
    return (isRefused() ? listed : question).answer().uses;
  }

  /** The same, but code that was hidden, or had no time or room, may read and reset anything. */
  SettingUses atWorst() {
    SettingUses worst = new SettingUses();
    worst.addAll(uses(), 0);
    if (!question.answer().whole || question.failure() != null) {
      worst.add(SettingUses.ANY, SettingUses.READ | SettingUses.RESET_UNSEEN);
    }
    return worst;
  }

  /** Whether it is as new as any routine that this backend has used, or has just failed. */
  public boolean isCurrentFor(ServerConnection server) {
    return question.isSettled(server.ddl.routinesChangedAt());
  }

  Future<Void> refresh(long since, SqlRunner runner) {
    return question
        .refresh(since, runner)
        .compose(done -> isRefused() ? list(since, runner) : Future.succeededFuture());
  }

  private boolean isRefused() {
    Throwable failure = question.failure();
    return failure != null && CatalogSql.isRefusal(failure);
  }

  private Future<Void> list(long since, SqlRunner runner) {
    long began = clock.getAsLong();
    if (began - listAt < 0) {
      return Future.succeededFuture();
    }
    return listed
        .refresh(since, runner)
        .andThen(
            done ->
                listAt =
                    Math.max(listAt, began - BURST_NANOS) + SHARE * (clock.getAsLong() - began));
  }

  private static Found read(List<String[]> rows) {
    boolean utf8 = CatalogSql.isUtf8(rows.get(0)[2]);
    SettingUses found = new SettingUses();
    Node.Builder stored = new Node.Builder();
    boolean whole = true;
    for (String[] row : rows.subList(1, rows.size())) {
      if (row[2] == null) {
        whole = false;
      } else if (row[0] == null) {
        found.addAll(Analyzer.routine(row[1], CatalogSql.text(row[2]), utf8).settings(), 0);
      } else {
        StoredCalls.add(stored, row[0], CatalogSql.text(row[2]));
      }
    }
    found.addAll(stored.reach().settings(), 0);
    return new Found(found, whole);
  }
}
