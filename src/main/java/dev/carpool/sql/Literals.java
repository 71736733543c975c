package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

/** Reads quoted tokens. Values hold one char a byte, and escapes yield UTF-8. Has no state. */
final class Literals {
  /** Holds now, today, tomorrow or yesterday as a word. */
  static final int CLOCK = 1;

  /** Holds a word that would leave state if the string were run as SQL. */
  static final int COMMAND = 2;

  private static final String[] CLOCK_WORDS = {"now", "today", "tomorrow", "yesterday"};
  private static final String[] COMMAND_WORDS = {
    "set", "reset", "load", "setseed", "listen", "prepare", "create", "alter", "drop"
  };

  private Literals() {}

  /** Returns the {@link #CLOCK} and {@link #COMMAND} bits of a string token. */
  static int classify(byte[] text, int from, int to, boolean escaped, boolean standardStrings) {
    if (escaped) {
      byte[] value = decode(text, from, to, standardStrings).getBytes(ISO_8859_1);
      return classify(value, 0, value.length);
    }
    return classify(text, from, to);
  }

  static int classify(byte[] text, int from, int to) {
    int bits = 0;
    int wordStart = from;
    for (int at = from; at <= to; at++) {
      if (at == to || (char) ((text[at] | 0x20) - 'a') >= 26) {
        if (at - wordStart >= 3 && at - wordStart <= 9) {
          bits |= isAny(text, wordStart, at, CLOCK_WORDS) ? CLOCK : 0;
          bits |= isAny(text, wordStart, at, COMMAND_WORDS) ? COMMAND : 0;
        }
        wordStart = at + 1;
      }
    }
    return bits;
  }

  private static boolean isAny(byte[] text, int from, int to, String[] words) {
    for (String word : words) {
      if (Lexer.matches(text, from, to, word)) {
        return true;
      }
    }
    return false;
  }

  /** Returns the value of a string or a quoted identifier. */
  static String decode(byte[] text, int from, int to, boolean standardStrings) {
    return decode(text, text, from, to, standardStrings);
  }

  /** The same for a masked text: the value has the bytes of the original. */
  static String decode(byte[] text, byte[] original, int from, int to, boolean standardStrings) {
    if (text[from] == '$') {
      int tag = 2;
      while (text[from + tag - 1] != '$') {
        tag++;
      }
      return new String(original, from + tag, Math.max(0, to - from - 2 * tag), ISO_8859_1);
    }
    int prefix = Lexer.lower(text[from]);
    int at = prefix == 'u' ? from + 2 : prefix == '\'' || prefix == '"' ? from : from + 1;
    byte quote = text[at++];
    boolean backslashes = prefix == 'e' || (!standardStrings && (prefix == '\'' || prefix == 'n'));
    StringBuilder body = new StringBuilder(to - from);
    // Unicode escapes are read afterwards, and a second byte starts none.
    StringBuilder masked = prefix == 'u' ? new StringBuilder(to - from) : null;
    while (at < to) {
      byte b = text[at++];
      if (b == quote && (at == to || text[at] != quote)) {
        int resumed = quote == '\'' ? Lexer.continuation(text, at, to) : -1;
        if (resumed < 0) {
          break;
        }
        at = resumed;
      } else if (b == '\\' && backslashes && at < to) {
        at = backslash(text, at, to, body);
      } else {
        body.append((char) (original[at - 1] & 0xff));
        if (masked != null) {
          masked.append((char) (b & 0xff));
        }
        at += b == quote ? 1 : 0;
      }
    }
    return masked != null
        ? unicode(
            masked.toString().getBytes(ISO_8859_1), body, uescape(text, at, to, standardStrings))
        : body.toString();
  }

  /** Appends the escape that follows a backslash and returns where it ends. */
  private static int backslash(byte[] text, int at, int to, StringBuilder out) {
    int c = text[at] & 0xff;
    if (c == 'u' || c == 'U') {
      int end = digitsEnd(text, at + 1, to, c == 'u' ? 4 : 8, 16);
      appendCodePoint(number(text, at + 1, end, 16), out);
      return end;
    }
    int radix = c == 'x' ? 16 : 8;
    int first = c == 'x' ? at + 1 : at;
    int end = digitsEnd(text, first, to, c == 'x' ? 2 : 3, radix);
    if (end > first) {
      out.append((char) (number(text, first, end, radix) & 0xff));
      return end;
    }
    int control = "bfnrtv".indexOf(c);
    out.append(control < 0 ? (char) c : "\b\f\n\r\t\013".charAt(control));
    return at + 1;
  }

  private static int uescape(byte[] text, int from, int to, boolean standardStrings) {
    Lexer lexer = new Lexer();
    lexer.reset(text, from, to, standardStrings);
    for (int kind = lexer.next(); kind != Lexer.END; kind = lexer.next()) {
      if (kind == Lexer.STRING) {
        String escape = decode(text, lexer.start(), lexer.end(), standardStrings);
        return escape.isEmpty() ? '\\' : escape.charAt(0);
      }
    }
    return '\\';
  }

  private static String unicode(byte[] body, CharSequence original, int escape) {
    StringBuilder out = new StringBuilder();
    int at = 0;
    while (at < body.length) {
      int c = body[at++] & 0xff;
      if (c != escape || at == body.length || body[at] == escape) {
        out.append(original.charAt(at - 1));
        at += c == escape ? 1 : 0;
      } else {
        int first = body[at] == '+' ? at + 1 : at;
        at = digitsEnd(body, first, body.length, first > at ? 6 : 4, 16);
        appendCodePoint(number(body, first, at, 16), out);
      }
    }
    return out.toString();
  }

  private static void appendCodePoint(int codePoint, StringBuilder out) {
    if (codePoint >= Character.MIN_SURROGATE && codePoint <= Character.MAX_SURROGATE) {
      // The first half waits as three bytes, which are not valid UTF-8, for the second.
      int last = out.length() - 3;
      if (codePoint < Character.MIN_LOW_SURROGATE || last < 0 || out.charAt(last) != 0xed) {
        out.append((char) 0xed)
            .append((char) (0x80 | ((codePoint >> 6) & 0x3f)))
            .append((char) (0x80 | (codePoint & 0x3f)));
        return;
      }
      int high = ((out.charAt(last + 1) & 0x0f) << 6) | (out.charAt(last + 2) & 0x3f);
      out.setLength(last);
      appendCodePoint(0x10000 + (high << 10) + (codePoint & 0x3ff), out);
    } else if (Character.isValidCodePoint(codePoint)) {
      out.append(new String(Character.toString(codePoint).getBytes(UTF_8), ISO_8859_1));
    }
  }

  private static int digitsEnd(byte[] text, int from, int to, int most, int radix) {
    int at = from;
    while (at < to && at < from + most && Character.digit(text[at], radix) >= 0) {
      at++;
    }
    return at;
  }

  private static int number(byte[] text, int from, int to, int radix) {
    int value = 0;
    for (int at = from; at < to; at++) {
      value = value * radix + Character.digit(text[at], radix);
    }
    return value;
  }
}
