package dev.carpool.catalog;

import io.vertx.core.Future;
import java.util.List;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A question about all the code of one database, and its latest answer. The first row stands for
 * the state of that code, and if that is the one given as $1, the rest is left out. Belongs to one
 * event loop.
 */
final class CodeQuestion<T> {
  private record Answer<T>(String state, T value) {}

  private final String sql;
  private final Function<List<String[]>, T> reader;
  private final LongSupplier clock;
  private final Scheduler scheduler;
  private Answer<T> known;
  private @Nullable Throwable failure;
  private long takenAt;
  private long restsUntil;

  /** The reader may run on any thread. */
  CodeQuestion(
      String sql,
      T none,
      Function<List<String[]>, T> reader,
      LongSupplier clock,
      Scheduler scheduler) {
    this.sql = sql;
    this.reader = reader;
    this.clock = clock;
    this.scheduler = scheduler;
    known = new Answer<>("", none);
    takenAt = clock.getAsLong() - 1;
    restsUntil = takenAt;
  }

  T answer() {
    return known.value;
  }

  /** The refusal or time-out for which the answer is older than was asked for, if any. */
  @Nullable Throwable failure() {
    return failure;
  }

  /** Whether it has been answered or refused since this time, or has just failed. */
  boolean isSettled(long since) {
    return takenAt - since >= 0 || clock.getAsLong() - restsUntil < 0;
  }

  /** Asks unless it {@link #isSettled}. A {@link #failure} does not fail the future. */
  Future<Void> refresh(long since, SqlRunner runner, String... more) {
    if (isSettled(since)) {
      return Future.succeededFuture();
    }
    long began = clock.getAsLong();
    Answer<T> last = known;
    return runner
        .query(sql, Stream.concat(Stream.of(last.state), Stream.of(more)).toArray(String[]::new))
        .compose(
            rows ->
                rows.get(0)[0].equals(last.state)
                    ? Future.succeededFuture(last)
                    : scheduler.read(rows, () -> new Answer<>(rows.get(0)[0], reader.apply(rows))))
        .transform(
            result -> {
              long now = clock.getAsLong();
              if (result.failed() && CatalogSql.timedOut(result.cause(), now - began)) {
                failure = result.cause();
                restsUntil = now + CatalogSql.REST_NANOS;
              } else if (result.failed() && !CatalogSql.isRefusal(result.cause())) {
                return Future.failedFuture(result.cause());
              } else if (began - takenAt > 0) {
                // A later question may have overtaken this one.
                takenAt = began;
                failure = result.cause();
                known = result.succeeded() ? result.result() : known;
                restsUntil = result.succeeded() ? now : now + CatalogSql.REST_NANOS;
              }
              return Future.succeededFuture();
            });
  }
}
