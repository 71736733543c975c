package dev.carpool.admin.snapshot;

/** The ways to stop, by PgBouncer's names. Both end at {@code shutdown_timeout}. */
public enum Shutdown {
  /** Connected clients are served until they leave. */
  WAIT_FOR_CLIENTS,

  /** Each client is disconnected once it is between transactions. */
  WAIT_FOR_SERVERS
}
