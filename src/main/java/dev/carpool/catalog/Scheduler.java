package dev.carpool.catalog;

import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;

/** The way back to the catalog's event loop. Safe on any thread. */
public interface Scheduler {
  /** About a millisecond's lexing, in digits of hex. */
  int SMALL_ANSWER = 32 << 10;

  void after(long millis, Runnable task);

  /** Reads an answer, off the event loop unless it is small. The reader must share no state. */
  default <T> Future<T> read(List<String[]> rows, Supplier<T> reader) {
    long size = 0;
    for (String[] row : rows) {
      for (String value : row) {
        size += value == null ? 0 : value.length();
      }
    }
    if (size <= SMALL_ANSWER) {
      return Future.succeededFuture(reader.get());
    }
    Promise<T> read = Promise.promise();
    var unused =
        CompletableFuture.supplyAsync(reader)
            .whenComplete((value, failure) -> after(0, () -> read.complete(value, failure)));
    return read.future();
  }
}
