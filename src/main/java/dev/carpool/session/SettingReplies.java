package dev.carpool.session;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.sql.SettingStatement;
import dev.carpool.sql.SettingStatement.Assignment;
import io.netty.buffer.ByteBuf;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Objects;

/**
 * Writes what PostgreSQL answers to a {@link SettingStatement}. Has no state. The caller releases
 * the buffers.
 */
public final class SettingReplies {
  private static final int TEXT = 25;
  private static final int VARCHAR = 1043;

  private SettingReplies() {}

  /**
   * Whether a statement's declared types are all strings' or left open, and could make no call mean
   * a user's function, which may be created at any time.
   */
  public static boolean takesText(SettingStatement setting, byte[] types) {
    ByteBuffer declared = ByteBuffer.wrap(types);
    int count = declared.getShort();
    boolean text = count <= setting.parameters() && declared.remaining() == 4 * count;
    while (text && declared.hasRemaining()) {
      int type = declared.getInt();
      text = type == 0 || type == TEXT || (type == VARCHAR && !setting.dependsOnTypes());
    }
    return text;
  }

  /** The ParameterDescription of a statement that {@link #takesText}. */
  public static void parameters(ByteBuf out, SettingStatement setting, byte[] types) {
    ByteBuffer declared = ByteBuffer.wrap(types).position(Short.BYTES);
    int start = Messages.begin(out, ServerMessage.PARAMETER_DESCRIPTION);
    out.writeShort(setting.parameters());
    for (int i = 0; i < setting.parameters(); i++) {
      out.writeInt(declared.hasRemaining() && declared.getInt() == VARCHAR ? VARCHAR : TEXT);
    }
    Messages.end(out, start);
  }

  /** The RowDescription, or NoData. */
  public static void columns(ByteBuf out, SettingStatement setting, boolean binary) {
    if (!setting.isCall()) {
      Messages.empty(out, ServerMessage.NO_DATA);
      return;
    }
    int start = Messages.begin(out, ServerMessage.ROW_DESCRIPTION);
    out.writeShort(setting.assignments().size());
    for (Assignment call : setting.assignments()) {
      Messages.string(out, Objects.requireNonNull(call.column())).writeZero(6).writeInt(TEXT);
      out.writeShort(-1).writeInt(-1).writeShort(binary ? 1 : 0);
    }
    Messages.end(out, start);
  }

  static void row(ByteBuf out, SettingStatement calls) {
    int start = Messages.begin(out, ServerMessage.DATA_ROW);
    out.writeShort(calls.assignments().size());
    for (Assignment call : calls.assignments()) {
      out.writeInt(call.value().length())
          .writeCharSequence(call.value(), StandardCharsets.US_ASCII);
    }
    Messages.end(out, start);
  }
}
