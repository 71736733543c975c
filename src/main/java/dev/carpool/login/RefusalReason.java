package dev.carpool.login;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;

/** Why a client was not let in, in the few classes that a metric can have. */
public enum RefusalReason {
  HBA,
  CERTIFICATE,
  PASSWORD,
  TOKEN,
  AUTH_QUERY,
  TLS_REQUIRED,
  PROTOCOL,
  LIMIT,
  TIMEOUT,
  UNAVAILABLE,
  OTHER;

  /** Classifies an error that names no reason of its own, such as one from PostgreSQL. */
  static RefusalReason of(PgError error) {
    return switch (error.sqlState()) {
      case SqlState.INVALID_PASSWORD -> PASSWORD;
      case SqlState.PROTOCOL_VIOLATION, SqlState.FEATURE_NOT_SUPPORTED -> PROTOCOL;
      case SqlState.TOO_MANY_CONNECTIONS -> LIMIT;
      case SqlState.QUERY_CANCELED -> TIMEOUT;
      default -> error.sqlState().matches("(08|57P).*") ? UNAVAILABLE : OTHER;
    };
  }
}
