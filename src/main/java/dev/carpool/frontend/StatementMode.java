package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.relay.ResponseWriter;

/** What {@code pool_mode: statement} adds to transaction mode. */
final class StatementMode {
  private StatementMode() {}

  /** Takes the place of a ReadyForQuery inside a block. Applications know PgBouncer's message. */
  static PgError refusal() {
    return PgError.violation("transaction blocks not allowed in statement pooling mode");
  }

  /** Whether a message must wait for an earlier request, lest it commit a block that is refused. */
  static boolean holdsBack(byte type, ResponseWriter responses, ServerConnection server) {
    return (type == ClientMessage.QUERY || type == ClientMessage.EXECUTE)
        && responses.owesReady()
        && server.replies.owesReady();
  }
}
