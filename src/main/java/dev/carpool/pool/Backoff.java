package dev.carpool.pool;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** The pause between attempts to connect: doubling, with jitter. Belongs to one event loop. */
public final class Backoff {
  private static final long FIRST = TimeUnit.MILLISECONDS.toNanos(20);

  /** Short, so that a server's return is noticed within half a second. */
  private static final long LAST = TimeUnit.MILLISECONDS.toNanos(250);

  private long pause;
  private long until;

  public void failed(long now) {
    pause = Math.min(LAST, Math.max(FIRST, pause * 2));
    until = now + ThreadLocalRandom.current().nextLong(pause / 2, pause);
  }

  void reset() {
    pause = 0;
  }

  boolean isFailing() {
    return pause > 0;
  }

  public boolean isOver(long now) {
    return pause == 0 || now - until >= 0;
  }
}
