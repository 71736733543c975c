package dev.carpool.stats;

/** Why a pooled server connection ended. */
@SuppressWarnings("ImmutableEnumChecker")
public enum ServerCloseReason {
  IDLE_TIMEOUT,
  LIFETIME,
  RETIRED,
  SURPLUS,
  YIELDED,
  ABANDONED,
  UNCLEAN,
  UNSUITABLE,
  FAILOVER,
  LOST;

  public final Counter counter = Counter.of("server_closes", "Server connections closed.", this);
}
