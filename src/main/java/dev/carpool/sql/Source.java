package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.Arrays;
import java.util.Set;

/** A range of bytes to lex, in which every byte that looks like ASCII is ASCII. Never modified. */
final class Source {
  /** The client encodings in which a character's second byte can look like ASCII. */
  private static final Set<String> ASCII_UNSAFE =
      Set.of("SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB");

  final byte[] text;

  /** The same bytes as the client sent them. */
  final byte[] original;

  final int from;
  final int to;
  final boolean standardStrings;

  /** Whether the server, which converts the text before it lexes, may find other tokens. */
  final boolean doubtful;

  Source(byte[] text, int from, int to, boolean standardStrings) {
    this(text, text, from, to, standardStrings, false);
  }

  Source(String text, boolean standardStrings) {
    this(text.getBytes(ISO_8859_1), 0, text.length(), standardStrings);
  }

  private Source(
      byte[] text, byte[] original, int from, int to, boolean standardStrings, boolean doubtful) {
    this.text = text;
    this.original = original;
    this.from = from;
    this.to = to;
    this.standardStrings = standardStrings;
    this.doubtful = doubtful;
  }

  /** Returns whether the text may hold a character whose second byte looks like ASCII. */
  static boolean needsMask(byte[] text, int from, int to, String encoding) {
    if (ASCII_UNSAFE.contains(encoding)) {
      for (int at = from; at < to; at++) {
        if (text[at] < 0) {
          return true;
        }
      }
    }
    return false;
  }

  /** Returns a copy with the high bit set in each second byte. GB18030's quads are two pairs. */
  static Source masked(byte[] bytes, int from, int to, Dialect dialect) {
    byte[] original = Arrays.copyOfRange(bytes, from, to);
    byte[] text = original.clone();
    boolean jis2004 = dialect.clientEncoding().equals("SHIFT_JIS_2004");
    boolean katakana = jis2004 || dialect.clientEncoding().equals("SJIS");
    boolean doubtful = false;
    boolean inTag = false;
    boolean wideTag = false;
    int at = 0;
    while (at < text.length) {
      int lead = text[at++] & 0xff;
      if (lead == '$') {
        // Different bytes can be the same dollar-quote tag, to the server or once masked.
        doubtful |= wideTag;
        inTag = true;
      } else if (!Lexer.continuesWord((byte) lead)) {
        inTag = false;
        wideTag = false;
      } else if (lead >= 0x80) {
        wideTag = inTag;
        if (at < text.length && !(katakana && lead >= 0xa1 && lead <= 0xdf)) {
          // These two convert to the ASCII backslash and tilde.
          doubtful |= jis2004 && lead == 0x81 && (text[at] == 0x5f || text[at] == (byte) 0xb0);
          text[at] = (byte) (text[at] | 0x80);
          at++;
        }
      }
    }
    return new Source(text, original, 0, text.length, dialect.standardStrings(), doubtful);
  }
}
