package dev.carpool.protocol;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.ByteBuf;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Reads and writes protocol messages. The caller releases every buffer.
 *
 * <p>Strings here are <em>wire strings</em>: one char for each byte, so that text in any client
 * encoding survives.
 */
public final class Messages {
  /** The type byte and the length. */
  public static final int HEADER = 5;

  private Messages() {}

  /** Starts a message and returns what {@link #end} needs. */
  public static int begin(ByteBuf out, int type) {
    out.writeByte(type).writeInt(0);
    return out.writerIndex() - 4;
  }

  /** Fills in the length of the message that {@link #begin} started. */
  public static void end(ByteBuf out, int start) {
    out.setInt(start, out.writerIndex() - start);
  }

  /** A message with no body, such as Sync or ParseComplete. */
  public static void empty(ByteBuf out, int type) {
    out.writeByte(type).writeInt(4);
  }

  /** A message whose body is one string, such as Query or CommandComplete. */
  public static void text(ByteBuf out, int type, String body) {
    int start = begin(out, type);
    end(string(out, body), start);
  }

  public static ByteBuf string(ByteBuf out, String wire) {
    out.writeCharSequence(wire, ISO_8859_1);
    return out.writeByte(0);
  }

  /** The index of the terminator of the string at {@code at}. */
  public static int stringEnd(ByteBuf in, int at, int limit) {
    int end = at < limit ? in.indexOf(at, limit, (byte) 0) : -1;
    if (end < 0) {
      throw PgError.violation("invalid string in message");
    }
    return end;
  }

  public static String readString(ByteBuf in, int at, int limit) {
    return in.toString(at, stringEnd(in, at, limit) - at, ISO_8859_1);
  }

  public static void readyForQuery(ByteBuf out, int status) {
    out.writeByte(ServerMessage.READY_FOR_QUERY).writeInt(5).writeByte(status);
  }

  public static void parameterStatus(ByteBuf out, String name, String value) {
    int start = begin(out, ServerMessage.PARAMETER_STATUS);
    end(string(string(out, name), value), start);
  }

  /** What follows AuthenticationOk: the parameters, the cancel key and the first ReadyForQuery. */
  public static ByteBuf greeting(ByteBuf out, Map<String, String> parameters, byte[] cancelKey) {
    parameters.forEach((name, value) -> parameterStatus(out, name, value));
    int start = begin(out, 'K');
    end(out.writeBytes(cancelKey), start);
    readyForQuery(out, ServerMessage.NO_TRANSACTION);
    return out;
  }

  /** The wire form of no parameter types. */
  public static byte[] noTypes() {
    return new byte[2];
  }

  /** A Parse; {@code types} is the wire form of the parameter types, with their count. */
  public static void parse(ByteBuf out, byte[] name, byte[] sql, byte[] types) {
    int start = begin(out, ClientMessage.PARSE);
    out.writeBytes(name).writeByte(0).writeBytes(sql).writeByte(0).writeBytes(types);
    end(out, start);
  }

  /** A Bind with text results, and parameters that are all text or all binary. */
  public static void bind(
      ByteBuf out, byte[] portal, byte[] statement, boolean binary, String... values) {
    int start = begin(out, ClientMessage.BIND);
    out.writeBytes(portal).writeByte(0).writeBytes(statement).writeByte(0);
    out.writeShort(1).writeShort(binary ? 1 : 0).writeShort(values.length);
    for (String value : values) {
      out.writeInt(value.length()).writeCharSequence(value, ISO_8859_1);
    }
    end(out.writeShort(0), start);
  }

  /** Where a parameter's length is, in a Bind whose formats start at {@code at}; -1 if nowhere. */
  public static int findParameter(ByteBuf in, int at, long end, int index) {
    long next = at + 2 > end ? end + 1 : at + 4L + 2L * in.getUnsignedShort(at);
    if (index < 0 || next > end || index >= in.getUnsignedShort((int) next - 2)) {
      return -1;
    }
    for (int i = 0; i < index && next + 4 <= end; i++) {
      next += 4L + Math.max(0, in.getInt((int) next));
    }
    return next + 4 <= end ? (int) next : -1;
  }

  /** That parameter's value; null if it is NULL, or not wholly there. */
  public static @Nullable String parameter(ByteBuf in, int at, long end, int index) {
    int found = findParameter(in, at, end, index);
    int length = found < 0 ? -1 : in.getInt(found);
    return length < 0 || found + 4L + length > end
        ? null
        : in.toString(found + 4, length, ISO_8859_1);
  }

  /** Gives as much of each of its values as lies within the first so many bytes. */
  public static void forEachParameter(
      ByteBuf in, int at, int end, int bytes, Consumer<String> value) {
    long limit = Math.min(end, (long) at + bytes);
    long next = findParameter(in, at, limit, 0);
    for (int left = next < 0 ? 0 : in.getUnsignedShort((int) next - 2);
        left > 0 && next + 4 <= limit;
        left--) {
      int length = Math.max(0, in.getInt((int) next));
      value.accept(
          in.toString((int) next + 4, (int) Math.min(length, limit - next - 4), ISO_8859_1));
      next += 4L + length;
    }
  }

  /** An Execute with no row limit. */
  public static void execute(ByteBuf out, byte[] portal) {
    out.writeByte(ClientMessage.EXECUTE)
        .writeInt(9 + portal.length)
        .writeBytes(portal)
        .writeByte(0)
        .writeInt(0);
  }

  /** A Describe ('D') or Close ('C') of a statement ('S') or portal ('P'). */
  public static void target(ByteBuf out, int type, char kind, byte[] name) {
    out.writeByte(type).writeInt(6 + name.length).writeByte(kind).writeBytes(name).writeByte(0);
  }

  /** Copies a whole ErrorResponse or NoticeResponse, with one field edited. */
  public static void editField(
      ByteBuf in, int start, int end, char code, UnaryOperator<String> edit, ByteBuf out) {
    int length = begin(out, (char) in.getByte(start));
    for (int at = start + HEADER; in.getByte(at) != 0; ) {
      String value = readString(in, at + 1, end);
      string(out.writeByte(in.getByte(at)), in.getByte(at) == code ? edit.apply(value) : value);
      at += value.length() + 2;
    }
    end(out.writeByte(0), length);
  }

  /** The columns of the DataRow whose body starts at {@code at}. */
  public static @Nullable String[] readRow(ByteBuf in, int at) {
    @Nullable String[] row = new String[in.getUnsignedShort(at)];
    int next = at + 2;
    for (int i = 0; i < row.length; i++) {
      int length = in.getInt(next);
      row[i] = length < 0 ? null : in.toString(next + 4, length, ISO_8859_1);
      next += 4 + Math.max(length, 0);
    }
    return row;
  }

  public static String wire(byte[] bytes) {
    return new String(bytes, ISO_8859_1);
  }

  public static byte[] bytes(String wire) {
    return wire.getBytes(ISO_8859_1);
  }
}
