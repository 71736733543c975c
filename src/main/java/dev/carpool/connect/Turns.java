package dev.carpool.connect;

import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.function.Supplier;

/**
 * Runs logins of Carpool's own a few at a time, in order. The limits on pools and on logins in
 * progress bound the queue. Belongs to one event loop.
 */
final class Turns {
  private final Loop loop;
  private final int atOnce;
  private final long turnMillis;
  private final Queue<Runnable> waiting = new ArrayDeque<>();
  private int running;
  private boolean advancing;

  /** A login that takes longer than {@code turnMillis} lets the next begin; zero is no limit. */
  Turns(Loop loop, int atOnce, long turnMillis) {
    this.loop = loop;
    this.atOnce = atOnce;
    this.turnMillis = turnMillis;
  }

  /** Whether a login that nobody waits for would keep no other waiting. */
  boolean isQuiet() {
    return 2 * running < atOnce;
  }

  <T> Future<T> run(Supplier<Future<T>> login) {
    Promise<T> result = Promise.promise();
    waiting.add(() -> start(login, result));
    advance();
    return result.future();
  }

  private <T> void start(Supplier<Future<T>> login, Promise<T> result) {
    Promise<Void> turn = Promise.promise();
    turn.future()
        .onComplete(
            over -> {
              running--;
              advance();
            });
    if (turnMillis > 0) {
      loop.after(turnMillis, turn::tryComplete);
    }
    Future.succeededFuture()
        .compose(now -> login.get())
        .onComplete(
            outcome -> {
              result.handle(outcome);
              turn.tryComplete();
            });
  }

  /** A loop, because thousands of turns may each end at once. */
  private void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    while (running < atOnce && !waiting.isEmpty()) {
      running++;
      waiting.remove().run();
    }
    advancing = false;
  }
}
