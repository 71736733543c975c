package dev.carpool.stats;

/** Why a client's connection ended, for the log and the metrics. */
@SuppressWarnings("ImmutableEnumChecker")
public enum ClientCloseReason {
  LEFT,
  PROTOCOL_ERROR,
  LIMIT,
  OUT_OF_MEMORY,
  IDLE_TIMEOUT,
  IDLE_TRANSACTION_TIMEOUT,
  TRANSACTION_TIMEOUT,
  QUERY_TIMEOUT,
  SERVER_LOST,
  SERVER_REFUSED,
  LISTENER_LOST,
  UNSUITABLE_SERVER,
  KILLED,
  SHUTDOWN;

  public final Counter counter = Counter.of("client_closes", "Client connections closed.", this);
}
