package dev.carpool.login;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;

/** A refused login of which the operator is told more than the client. */
final class Refusal extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final RefusalReason reason;
  private final PgError error;

  Refusal(RefusalReason reason, PgError error) {
    this(reason, error, "");
  }

  /** The exception's message, which is for the log, is the error's followed by the detail. */
  Refusal(RefusalReason reason, PgError error, String detail) {
    super(error.message() + (detail.isEmpty() ? "" : ": " + detail), null, false, false);
    this.reason = reason;
    this.error = error;
  }

  /**
   * The one answer for a wrong password, an unknown user and anything that would tell them apart.
   */
  static Refusal wrongPassword(RefusalReason reason, String user, String detail) {
    return new Refusal(
        reason,
        PgError.fatal(
            SqlState.INVALID_PASSWORD, "password authentication failed for user \"" + user + "\""),
        detail);
  }

  RefusalReason reason() {
    return reason;
  }

  PgError error() {
    return error;
  }
}
