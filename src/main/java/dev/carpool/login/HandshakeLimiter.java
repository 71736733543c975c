package dev.carpool.login;

import io.netty.channel.EventLoop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.TimeUnit;

/**
 * Lets one TLS handshake begin in each turn of the event loop that owns it. Each costs most of a
 * millisecond, so a thousand in one turn would stall the clients that are logged in.
 */
final class HandshakeLimiter {
  private final EventLoop loop;

  private final Queue<Promise<Void>> waiting = new ArrayDeque<>();

  private boolean taken;

  HandshakeLimiter(EventLoop loop) {
    this.loop = loop;
  }

  Future<Void> next() {
    Promise<Void> turn = Promise.promise();
    waiting.add(turn);
    if (!taken) {
      grant();
    }
    return turn.future();
  }

  private void grant() {
    Promise<Void> turn = waiting.poll();
    taken = turn != null;
    if (turn != null) {
      // Unlike execute, which would run it straight after this one, this lets sockets go first.
      var unused = loop.schedule(this::grant, 1, TimeUnit.MICROSECONDS);
      turn.complete();
    }
  }
}
