package dev.carpool.session;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.io.ByteArrayOutputStream;
import org.jspecify.annotations.Nullable;

/** Collects the answer to one Describe of a statement, and passes it on to another reply. */
public final class Description implements Reply {
  private final Reply next;
  private byte[] types = Messages.noTypes();
  private byte[] columns = new byte[0];

  public Description(Reply next) {
    this.next = next;
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return next.sink(type);
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    next.ended(outcome, subject);
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    next.read(type, in, start, end, subject);
    int body = start + Messages.HEADER;
    if (type == ServerMessage.PARAMETER_DESCRIPTION) {
      types = ByteBufUtil.getBytes(in, body, end - body);
    } else if (type == ServerMessage.ROW_DESCRIPTION) {
      columns = comparableColumns(in, body + 2, end);
    }
  }

  public PreparedStatement applyTo(PreparedStatement statement) {
    return statement.described(types, columns);
  }

  /** Whether the statement still has the result columns that its client was promised. */
  public boolean confirms(PreparedStatement statement) {
    return statement.hasColumns(columns);
  }

  /** Names, types and modifiers: what PostgreSQL compares when it plans a statement again. */
  private static byte[] comparableColumns(ByteBuf in, int first, int end) {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    out.write(0);
    int at = first;
    while (at < end) {
      int fields = Messages.stringEnd(in, at, end) + 1;
      out.writeBytes(ByteBufUtil.getBytes(in, at, fields - at));
      out.writeBytes(ByteBufUtil.getBytes(in, fields + 6, 10));
      at = fields + 18;
    }
    return out.toByteArray();
  }
}
