package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import org.jspecify.annotations.Nullable;

/**
 * One statement that gives one row, and is asked too often to afford an {@link
 * dev.carpool.backend.InternalQuery}'s shield. The caller keeps the deadline. Used once, on the
 * connection's event loop.
 */
final class OneRow implements OwnReply {

  private final Promise<String[]> answer = Promise.promise();
  private String @Nullable [] row;
  private @Nullable PgError error;

  private OneRow() {}

  /** Asks in a transaction of its own. */
  static Future<String[]> ask(ServerConnection server, String sql, String... values) {
    if (!server.isOpen()) {
      return Future.failedFuture(ServerConnection.lost());
    }
    OneRow reply = new OneRow();
    server.statements.runKept(sql, false, reply, null, values);
    server.sync(reply, reply);
    return reply.answer.future();
  }

  /** Asks in the open batch. */
  static Future<String[]> append(ServerConnection server, String sql, String... values) {
    OneRow reply = new OneRow();
    server.statements.runKept(sql, false, reply, reply, values);
    return reply.answer.future();
  }

  @Override
  @SuppressWarnings("NullAway") // Callers know which of their columns can be NULL.
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    if (type == ServerMessage.DATA_ROW) {
      row = Messages.readRow(in, start + Messages.HEADER);
    } else if (type == ServerMessage.ERROR) {
      row = null;
      error = PgError.read(in, start + Messages.HEADER, end);
    }
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (subject != null && row != null && outcome == Outcome.COMPLETED) {
      answer.complete(row);
    } else if (subject != null) {
      answer.fail(error != null ? error : ServerConnection.lost());
    }
  }
}
