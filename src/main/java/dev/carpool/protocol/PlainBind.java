package dev.carpool.protocol;

import io.netty.buffer.ByteBuf;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A well-formed Bind whose parameters are all ASCII, and so mean the same as text in any format and
 * encoding. Immutable.
 */
public record PlainBind(List<String> parameters, boolean binaryResults) {
  /**
   * Returns null for any other. The caller releases the buffer.
   *
   * @param at where the Bind's formats start
   */
  public static @Nullable PlainBind read(ByteBuf in, int at, int end) {
    int count = afterFormats(in, at, end);
    if (count < 0 || end - count < 2) {
      return null;
    }
    List<String> parameters = new ArrayList<>();
    int next = count + 2;
    for (int left = in.getUnsignedShort(count); left > 0; left--) {
      int length = end - next < 4 ? -1 : in.getInt(next);
      if (length < 0
          || length > end - next - 4
          || in.forEachByte(next + 4, length, b -> b > 0) >= 0) {
        return null;
      }
      parameters.add(in.toString(next + 4, length, StandardCharsets.US_ASCII));
      next += 4 + length;
    }
    int formats = in.getUnsignedShort(at);
    boolean fits =
        (formats <= 1 || formats == parameters.size())
            && afterFormats(in, next, end) == end
            && end - next <= 4;
    return fits ? new PlainBind(parameters, end - next == 4 && in.getShort(next + 2) == 1) : null;
  }

  /** The format that any Bind asks for all its result columns in; -1 if it lists several. */
  public static int resultFormat(ByteBuf in, int at, int end) {
    int count = afterFormats(in, at, end);
    if (count < 0 || end - count < 2) {
      return -1;
    }
    long next = count + 2L;
    for (int left = in.getUnsignedShort(count); left > 0 && next + 4 <= end; left--) {
      next += 4L + Math.max(0, in.getInt((int) next));
    }
    if (next + 4 < end || next > end || afterFormats(in, (int) next, end) != end) {
      return -1;
    }
    return in.getShort(end - 2);
  }

  /** The end of a list of valid formats, or -1. */
  private static int afterFormats(ByteBuf in, int at, int end) {
    int after = end - at < 2 ? end + 1 : at + 2 + 2 * in.getUnsignedShort(at);
    for (int i = at + 2; i < after && after <= end; i += 2) {
      if (in.getUnsignedShort(i) > 1) {
        return -1;
      }
    }
    return after <= end ? after : -1;
  }
}
