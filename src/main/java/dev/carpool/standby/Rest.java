package dev.carpool.standby;

import dev.carpool.protocol.PgError;
import dev.carpool.transport.Loop;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** For how long a server that has failed is left alone, and why. Belongs to one event loop. */
final class Rest {
  private static final Logger LOG = LoggerFactory.getLogger(Rest.class);
  private static final long FIRST = TimeUnit.MILLISECONDS.toNanos(5);
  private static final long LAST = TimeUnit.SECONDS.toNanos(1);

  /** For what will not mend soon, and may be a line in the server's log each time. */
  private static final long LONG = TimeUnit.SECONDS.toNanos(10);

  private final Loop loop;
  private long pause;
  private long until;
  private String logged = "";
  private OnPrimary reason = OnPrimary.NO_STANDBY;

  Rest(Loop loop) {
    this.loop = loop;
    until = loop.now();
  }

  /** Whether an error says that a question may not be asked, or has no answer on this server. */
  static boolean lasts(PgError error) {
    return error.sqlState().matches("(0A|28|3D|42).*");
  }

  boolean isOver() {
    return loop.now() - until >= 0;
  }

  OnPrimary reason() {
    return reason;
  }

  /** Each failure in a row doubles the time. */
  void failed(OnPrimary why) {
    if (isOver()) {
      reason = why;
      pause = Math.min(LAST, Math.max(FIRST, 2 * pause));
      until = loop.now() + pause;
    }
  }

  /** Starts a long rest, and logs the cause if that is new. */
  void ruledOut(OnPrimary why, String cause) {
    reason = why;
    until = loop.now() + LONG;
    if (!cause.equals(logged)) {
      logged = cause;
      LOG.warn("standby_reads: {}", cause);
    }
  }

  void succeeded() {
    pause = 0;
    logged = "";
  }
}
