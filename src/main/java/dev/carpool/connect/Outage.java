package dev.carpool.connect;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * How long connecting has been failing. Logins wait through a restart or a failover, but fail at
 * once when the server has stayed down. Belongs to one event loop.
 */
public final class Outage {
  private static final long LONGEST_HOLD = TimeUnit.SECONDS.toNanos(30);

  /** Logins take turns, and each would otherwise spend its own timeout on a silent host. */
  private static final long VERDICT_STANDS = TimeUnit.MILLISECONDS.toNanos(100);

  private @Nullable PgError failure;
  private long since;
  private long failedAt;
  private boolean hopeless;

  /** Records a temporary failure, and says whether a login should wait and try again. */
  public boolean isWorthWaiting(PgError error, long now, Duration queryWaitTimeout) {
    if (failure == null || now - failedAt > LONGEST_HOLD) {
      since = now;
    }
    failure = error;
    failedAt = now;
    long patience = queryWaitTimeout.isZero() ? LONGEST_HOLD : queryWaitTimeout.toNanos();
    hopeless = now - since >= Math.min(LONGEST_HOLD, patience);
    return !hopeless;
  }

  public void ended() {
    failure = null;
  }

  /** The error to give without trying, if a try has just failed and the outage is a long one. */
  @Nullable PgError verdict(long now) {
    return hopeless && now - failedAt < VERDICT_STANDS ? failure : null;
  }

  /** Connection faults, lack of resources, and a server that is starting or stopping. */
  static boolean isTemporary(PgError error) {
    String state = error.sqlState();
    return state.equals(SqlState.UNABLE_TO_CONNECT)
        || state.equals(SqlState.CONNECTION_FAILURE)
        || state.startsWith("53")
        || state.startsWith("57");
  }

  /**
   * Whether the login is at fault and not the server. A failed password command is temporary too.
   */
  static boolean isRefusal(PgError error) {
    return !isTemporary(error) || error.sqlState().equals(PasswordRun.FAILED);
  }
}
