package dev.carpool.topology;

import dev.carpool.config.HostPort;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Whether one host takes connections, by what logins and checks have found. A failed login may be
 * one pool's own fault, so it only calls for a check. This informs operators, and routes nothing.
 * Safe on any thread.
 */
public final class HostHealth {
  private static final Logger LOG = LoggerFactory.getLogger(HostHealth.class);

  /** The least time between checks that a failure calls for. */
  private static final long SOON = TimeUnit.SECONDS.toNanos(1);

  /**
   * What is known at one moment.
   *
   * @param up null until the host has been tried
   * @param standby what the latest login was told, if there was one
   */
  public record Findings(
      @Nullable Boolean up,
      Instant since,
      @Nullable Boolean standby,
      @Nullable PgError lastError,
      @Nullable Instant lastErrorAt) {}

  public final HostReads reads = new HostReads();

  private final HostPort host;
  private final LongSupplier clock;
  private @Nullable Boolean up;
  private Instant since = Instant.now();
  private @Nullable Boolean standby;
  private @Nullable PgError lastError;
  private @Nullable Instant lastErrorAt;

  /** A login's failure that no check has followed yet. */
  private @Nullable PgError doubt;

  private long judgedAt;
  private boolean checking;

  HostHealth(HostPort host, LongSupplier clock) {
    this.host = host;
    this.clock = clock;
  }

  public synchronized Findings findings() {
    return new Findings(up, since, standby, lastError, lastErrorAt);
  }

  /** Records a login, with its {@code in_hot_standby} if the server reports that. */
  public synchronized void loggedIn(@Nullable String inHotStandby) {
    standby = inHotStandby == null ? standby : Boolean.valueOf(inHotStandby.equals("on"));
    judge(null);
  }

  /** Records a login's failure, if that says anything about the host. */
  public synchronized void loginFailed(PgError error) {
    String state = error.sqlState();
    if (state.startsWith("08") || state.equals(SqlState.CANNOT_CONNECT_NOW)) {
      doubt = error;
      note(error);
    } else if (state.startsWith("53")) {
      note(error);
    }
  }

  /** Whether the latest news is bad, so that a check should make sure of more than an answer. */
  public synchronized boolean isSuspect() {
    return doubt != null || Boolean.FALSE.equals(up);
  }

  /**
   * Whether a check is due, in which case the caller makes it and calls {@link #checked}. With an
   * interval of zero there are none, and logins alone decide.
   */
  public synchronized boolean beginCheck(Duration interval) {
    if (interval.isZero() && doubt != null) {
      judge(doubt);
    }
    if (interval.isZero() || checking) {
      return false;
    }
    // A connection that is refused costs the host nothing, and is in no log.
    boolean absent = lastError != null && lastError.sqlState().equals(SqlState.UNABLE_TO_CONNECT);
    boolean urgent = doubt != null || (absent && isSuspect());
    long wait = urgent ? Math.min(SOON, interval.toNanos()) : interval.toNanos();
    checking = up == null || clock.getAsLong() - judgedAt >= wait;
    return checking;
  }

  /** Ends a check, which found the host up unless there is an error. */
  public synchronized void checked(@Nullable PgError error) {
    checking = false;
    if (error != null) {
      note(error);
    }
    judge(error);
  }

  private void note(PgError error) {
    lastError = error;
    lastErrorAt = Instant.now();
  }

  private void judge(@Nullable PgError error) {
    boolean answers = error == null;
    doubt = null;
    judgedAt = clock.getAsLong();
    if (up == null || up != answers) {
      Instant now = Instant.now();
      if (error != null) {
        LOG.warn("{} is down: {}", host, error.message());
      } else if (up != null) {
        LOG.info("{} is up again after {} s", host, Duration.between(since, now).toSeconds());
      }
      up = answers;
      since = now;
    }
  }
}
