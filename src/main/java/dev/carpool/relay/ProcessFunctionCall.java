package dev.carpool.relay;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.session.LoginIds;
import io.netty.buffer.ByteBuf;
import java.nio.ByteBuffer;
import java.util.StringJoiner;
import org.jspecify.annotations.Nullable;

/**
 * A FunctionCall that gives or takes a login ID. It is run as a SELECT, which can be edited, and as
 * a {@link Reply} this turns that one's answer back. Belongs to the client's event loop.
 *
 * @param binary the format that the result is wanted in
 */
record ProcessFunctionCall(String sql, boolean binary, ResponseWriter responses) implements Reply {
  private static final int BACKEND_PID = 2026;
  private static final int TERMINATE_BACKEND = 2096;
  private static final int CANCEL_BACKEND = 2171;

  /** Reads the present message; null if it is any other call. */
  static @Nullable ProcessFunctionCall of(int oid, RequestReader requests, ResponseWriter to) {
    if (oid != BACKEND_PID && oid != TERMINATE_BACKEND && oid != CANCEL_BACKEND) {
      return null;
    }
    ByteBuf in = requests.in();
    int end = requests.end();
    StringJoiner arguments = new StringJoiner(", ", "(", ")");
    // After the OID, the arguments are laid out as a Bind's parameters are.
    for (int i = 0; Messages.findParameter(in, requests.body() + 4, end, i) >= 0; i++) {
      String value = Messages.parameter(in, requests.body() + 4, end, i);
      long number = value == null ? -1 : ProcessCalls.number(value, isBinary(requests, i));
      if (number < 0 || i > 1 || (i == 0 && !LoginIds.isLoginId(number))) {
        return null;
      }
      arguments.add(String.valueOf(number));
    }
    String name =
        oid == BACKEND_PID
            ? "backend_pid"
            : oid == CANCEL_BACKEND ? "cancel_backend" : "terminate_backend";
    return new ProcessFunctionCall(
        "SELECT pg_catalog.pg_" + name + arguments, in.getShort(end - 2) == 1, to);
  }

  private static boolean isBinary(RequestReader requests, int argument) {
    int formats = requests.in().getUnsignedShort(requests.body() + 4);
    return formats > 0
        && requests.in().getShort(requests.body() + 6 + 2 * Math.min(argument, formats - 1)) == 1;
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return isReport(type) ? responses.sink(type) : null;
  }

  @Override
  public boolean readsRows() {
    return true;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    if (isReport(type)) {
      responses.read(type, in, start, end, null);
    } else if (type == ServerMessage.DATA_ROW) {
      String text = String.valueOf(Messages.readRow(in, start + Messages.HEADER)[0]);
      byte[] value = binary ? toBinary(text) : Messages.bytes(text);
      ByteBuf out = responses.out.buffer();
      int length = Messages.begin(out, 'V');
      Messages.end(out.writeInt(value.length).writeBytes(value), length);
    }
  }

  private static byte[] toBinary(String text) {
    return switch (text) {
      case "t" -> new byte[] {1};
      case "f" -> new byte[] {0};
      default -> ByteBuffer.allocate(Integer.BYTES).putInt(Integer.parseInt(text)).array();
    };
  }

  private static boolean isReport(byte type) {
    return type == ServerMessage.ERROR || type == ServerMessage.NOTICE;
  }
}
