package dev.carpool.frontend.login;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;

/** A refused login of which the log is told more than the client. */
final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final PgError error;
  private final String reason;

  Refusal(PgError error, String reason) {
    super(error.message(), null, false, false);
    this.error = error;
    this.reason = reason;
  }

  /**
   * The one answer for a wrong password, an unknown user and anything that would tell them apart.
   */
  static Refusal wrongPassword(String user, String reason) {
    return new Refusal(
        PgError.fatal(
            SqlState.INVALID_PASSWORD, "password authentication failed for user \"" + user + "\""),
        reason);
  }

  /** What the log is told. */
  String reason() {
    return error.message() + ": " + reason;
  }

  PgError error() {
    return error;
  }
}
