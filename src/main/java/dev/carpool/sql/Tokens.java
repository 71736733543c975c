package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import java.util.BitSet;

/**
 * The tokens of one text, by index and without comments. An index out of range reads as the end.
 * Belongs to one thread.
 */
final class Tokens {
  /** The bytes to which PostgreSQL truncates an identifier. */
  static final int MAX_NAME = 63;

  private static final int TOKEN_BYTES = 9;

  private final Source source;
  private final boolean utf8;
  private final Allowance allowance;
  private final byte[] kinds;
  private final int[] starts;

  /** Where each token ends; for an opening bracket, the index of its closing one. */
  private final int[] ends;

  private final BitSet escaped = new BitSet();
  private boolean textRead;

  Tokens(Source source, Findings found) {
    this.source = source;
    utf8 = found.utf8;
    allowance = found.allowance;
    Lexer lexer = new Lexer();
    lexer.reset(source.text, source.from, source.to, source.standardStrings);
    int count = 0;
    for (int kind = lexer.next(); kind != Lexer.END; kind = lexer.next()) {
      count += kind == Lexer.COMMENT ? 0 : 1;
    }
    allowance.hold((long) TOKEN_BYTES * count);
    kinds = new byte[count];
    starts = new int[count];
    ends = new int[count];
    lexer.reset(source.text, source.from, source.to, source.standardStrings);
    // Until it is closed, an opening bracket's end links to the bracket around it.
    int open = -1;
    int i = 0;
    for (int kind = lexer.next(); kind != Lexer.END; kind = lexer.next()) {
      if (kind == Lexer.COMMENT) {
        continue;
      }
      kinds[i] = (byte) kind;
      starts[i] = lexer.start();
      ends[i] = lexer.end();
      if (opens(i)) {
        ends[i] = open;
        open = i;
      } else if ((kind == ')' || kind == ']') && open >= 0) {
        open = close(open, i);
      } else if (kind == Lexer.STRING && lexer.escaped()) {
        escaped.set(i);
      }
      i++;
    }
    while (open >= 0) {
      open = close(open, count - 1);
    }
  }

  private int close(int open, int at) {
    int outer = ends[open];
    ends[open] = at;
    return outer;
  }

  private boolean opens(int i) {
    return kind(i) == '(' || kind(i) == '[';
  }

  int count() {
    return kinds.length;
  }

  int kind(int i) {
    allowance.step();
    return i >= 0 && i < kinds.length ? kinds[i] : Lexer.END;
  }

  /** Returns the index after this token, or after the whole group if it opens one. */
  int skip(int i) {
    return opens(i) ? ends[i] + 1 : i + 1;
  }

  boolean isName(int i) {
    return kind(i) == Lexer.WORD || kind(i) == Lexer.QUOTED;
  }

  /** Returns whether the token is this unquoted word or this operator. */
  boolean is(int i, String word) {
    return (kind(i) == Lexer.WORD || kind(i) == Lexer.OPERATOR)
        && Lexer.matches(source.text, starts[i], ends[i], word);
  }

  boolean is(int i, String first, String second) {
    return is(i, first) && is(i + 1, second);
  }

  /**
   * Returns the index of the word in the range, outside brackets and not after a dot, or its end.
   */
  int find(int from, int to, String word) {
    int i = from;
    while (i < to && !(is(i, word) && kind(i - 1) != '.')) {
      i = skip(i);
    }
    return Math.min(i, to);
  }

  /** Returns the index of the comma that ends the list item starting here, or {@code to}. */
  int itemEnd(int from, int to) {
    int i = from;
    while (i < to && kind(i) != ',') {
      i = skip(i);
    }
    return Math.min(i, to);
  }

  /** Returns whether this token is a SELECT with which a statement of the text begins. */
  boolean startsSelect(int i) {
    return is(i, "select") && (i == 0 || kind(i - 1) == ';');
  }

  /** Returns the index of the last part of the dotted name that starts here. */
  int lastPart(int first) {
    int i = first;
    while (kind(i + 1) == '.' && isName(i + 2)) {
      i += 2;
    }
    return i;
  }

  /** Returns an unquoted word in lower case, and an empty string for any other token. */
  String word(int i) {
    return kind(i) == Lexer.WORD ? name(i) : "";
  }

  /** Returns an identifier or operator, folded, unquoted and truncated as PostgreSQL does. */
  String name(int i) {
    String name;
    if (kind(i) == Lexer.QUOTED) {
      name = Literals.decode(source.text, source.original, starts[i], ends[i], true);
    } else {
      byte[] folded = new byte[Math.min(end(i) - starts[i], MAX_NAME + 1)];
      for (int n = 0; n < folded.length; n++) {
        byte b = source.text[starts[i] + n];
        folded[n] = b < 0 ? source.original[starts[i] + n] : (byte) Lexer.lower(b);
      }
      name = new String(folded, ISO_8859_1);
    }
    if (name.length() <= MAX_NAME) {
      return name;
    }
    int length = MAX_NAME;
    while (utf8 && length > 0 && (name.charAt(length) & 0xc0) == 0x80) {
      length--;
    }
    return name.substring(0, length);
  }

  /**
   * Returns a {@link #name}, or a string that stands for one, with the client's own bytes, which a
   * masked text and its normal form lack.
   */
  String exactName(int i) {
    textRead = true;
    return kind(i) == Lexer.STRING
        ? Literals.decode(source.text, source.original, starts[i], ends[i], source.standardStrings)
        : name(i);
  }

  /** Returns the {@link Literals} bits of a string, which normalizing keeps. */
  int classify(int i) {
    return Literals.classify(
        source.text, starts[i], ends[i], escaped.get(i), source.standardStrings);
  }

  /** Returns the value of a string, masked like the text so that it can be lexed in turn. */
  String value(int i) {
    textRead |=
        kind(i - 1) != '('
            || kind(i - 2) != Lexer.WORD
            || !Normalizer.keepsArgument(source.text, starts[i - 2], ends[i - 2]);
    return Literals.decode(source.text, starts[i], ends[i], source.standardStrings);
  }

  /** Returns these tokens as the client sent them, one char a byte. */
  String text(int first, int last) {
    textRead = true;
    return new String(source.original, starts[first], end(last) - starts[first], ISO_8859_1);
  }

  int startOffset(int i) {
    textRead = true;
    return starts[i] - source.from;
  }

  int endOffset(int i) {
    textRead = true;
    return end(i) - source.from;
  }

  /** Returns whether anything was read that normalizing does not keep. */
  boolean textRead() {
    return textRead;
  }

  private int end(int i) {
    return opens(i) ? starts[i] + 1 : ends[i];
  }

  /**
   * Returns whether two dots start here, of which the second may have been taken for a number's.
   */
  boolean startsRange(int i) {
    return kind(i) == '.' && kind(i + 1) != Lexer.END && source.text[starts[i] + 1] == '.';
  }

  /** Returns whether nothing stands between this token and the one before it. */
  boolean touches(int i) {
    return i > 0 && starts[i] == end(i - 1);
  }

  /** Appends the token as printable text, but little more of it than makes this length. */
  void print(int i, StringBuilder out, int length) {
    int bytes = Math.min(end(i) - starts[i], 4 * (length - out.length()));
    Printable.append(source.text, starts[i], Math.max(0, bytes), utf8, out);
  }
}
