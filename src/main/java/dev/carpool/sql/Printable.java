package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

/** Makes names fit for a report. Safe on any thread. */
public final class Printable {
  private Printable() {}

  /** Returns a name that has one char for each of its bytes in UTF-8. */
  public static String of(String name) {
    StringBuilder out = new StringBuilder();
    append(name.getBytes(ISO_8859_1), 0, name.length(), true, out);
    return out.toString();
  }

  /** What cannot be decoded, and what would steer a terminal, becomes an underscore. */
  static void append(byte[] text, int from, int length, boolean utf8, StringBuilder out) {
    String decoded = new String(text, from, length, utf8 ? UTF_8 : US_ASCII);
    for (int at = 0; at < decoded.length(); at++) {
      char c = decoded.charAt(at);
      // The two ranges end lines, or change the direction of the text that follows.
      boolean hidden =
          Character.isISOControl(c)
              || c == 0xfffd
              || (c >= 0x2028 && c <= 0x202e)
              || (c >= 0x2066 && c <= 0x2069);
      out.append(hidden ? '_' : c);
    }
  }
}
