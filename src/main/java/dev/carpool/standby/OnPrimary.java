package dev.carpool.standby;

import dev.carpool.stats.Counter;
import io.vertx.core.Future;
import io.vertx.core.VertxException;

/** Why a read ran on the primary, though {@code standby_reads} is on. */
@SuppressWarnings("ImmutableEnumChecker")
public enum OnPrimary {
  NOT_INERT,
  SERVER_BOUND,
  SESSION,
  TRANSACTION,
  TOO_LARGE,
  NO_POSITION,
  NO_STANDBY,
  LATE,
  BUSY,
  REPEATED;

  public final Counter counter =
      Counter.of("primary_reads", "Reads that ran on the primary despite standby_reads.", this);

  private final Throwable cause = VertxException.noStackTrace(name());

  <T> Future<T> failure() {
    return Future.failedFuture(cause);
  }

  /** The reason whose {@link #failure} this is, or else the one given. */
  static OnPrimary of(Throwable cause, OnPrimary otherwise) {
    for (OnPrimary reason : values()) {
      if (reason.cause.equals(cause)) {
        return reason;
      }
    }
    return otherwise;
  }
}
