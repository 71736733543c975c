package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.util.Arrays;

/**
 * Rewrites a text as SQL with placeholders for its literals, no comments, and lists of literals and
 * of like rows folded to one item. The result is both the cache key and what gets analyzed, so two
 * texts can share an analysis only if it follows from what they have in common. Belongs to one
 * thread.
 */
final class Normalizer {
  private static final int KEPT_CAPACITY = 64 * 1024;
  private static final int FOLDED_DEPTHS = 4;
  private static final byte[] SPACE = {' '};
  private static final byte[] NUMBER = " 0 ".getBytes(US_ASCII);

  /** Indexed by the class of the string, which each placeholder shares. */
  private static final byte[][] STRINGS = {
    " '' ".getBytes(US_ASCII),
    " 'now' ".getBytes(US_ASCII),
    " 'set' ".getBytes(US_ASCII),
    " 'now set' ".getBytes(US_ASCII)
  };

  private final Lexer lexer = new Lexer();
  private final boolean grows;
  private byte[] buffer;
  private int size;

  /** How far the text has been copied or replaced. */
  private int copied;

  // By depth, in the buffer: the open group, whether it follows "),", and the group before it.
  private final int[] opened = new int[FOLDED_DEPTHS];
  private final boolean[] listed = new boolean[FOLDED_DEPTHS];
  private final int[] rowStart = new int[FOLDED_DEPTHS];
  private final int[] rowEnd = new int[FOLDED_DEPTHS];

  Normalizer() {
    grows = true;
    buffer = new byte[0];
  }

  /**
   * Makes one for a single long text. It folds NULL, TRUE and FALSE too, and throws {@link
   * Allowance.Exceeded} if the result exceeds the capacity.
   */
  Normalizer(int capacity) {
    grows = false;
    buffer = new byte[capacity];
  }

  byte[] buffer() {
    return buffer;
  }

  int size() {
    return size;
  }

  /** Lets go of a buffer that one large text made large. */
  void shrink() {
    if (buffer.length > KEPT_CAPACITY) {
      buffer = new byte[0];
    }
  }

  /** Returns whether a string that opens this function's arguments stays in the result. */
  static boolean keepsArgument(byte[] text, int from, int to) {
    return switch (to - from) {
      case 6 -> Lexer.matches(text, from, to, "setval");
      case 7 -> Lexer.matches(text, from, to, "nextval");
      case 10 -> Lexer.matches(text, from, to, "set_config");
      case 15 -> Lexer.matches(text, from, to, "current_setting");
      default -> false;
    };
  }

  void normalize(byte[] text, int from, int to, boolean standardStrings) {
    lexer.reset(text, from, to, standardStrings);
    size = 0;
    copied = from;
    int previous = Lexer.END;
    int beforePrevious = Lexer.END;
    int literalEnd = 0;
    int depth = 0;
    boolean keeps = false;
    // The positions of set_config's arguments matter, so nothing is folded after its name.
    boolean folding = true;
    for (int kind = lexer.next(); kind != Lexer.END; kind = lexer.next()) {
      int start = lexer.start();
      int end = lexer.end();
      if (!grows && folding && kind == Lexer.WORD && isConstantItem(text, previous, to)) {
        kind = Lexer.NUMBER;
      }
      switch (kind) {
        case Lexer.COMMENT -> {
          replace(text, start, end, SPACE);
          continue;
        }
        case Lexer.WORD -> {
          keeps = keepsArgument(text, start, end);
          folding &= !keeps || !Lexer.matches(text, start, end, "set_config");
        }
        case Lexer.QUOTED ->
            folding &= !lexer.escaped() && !Lexer.matches(text, start, end, "\"set_config\"");
        case Lexer.STRING, Lexer.NUMBER -> {
          boolean string = kind == Lexer.STRING;
          if (string && keeps && previous == '(' && beforePrevious == Lexer.WORD) {
            kind = Lexer.OTHER;
          } else {
            int bits =
                string ? Literals.classify(text, start, end, lexer.escaped(), standardStrings) : 0;
            // What sticks to a literal, like the rest of 0x1F or 1_000, must stay recognizable.
            boolean stuck = end < to && Lexer.continuesWord(text[end]);
            if (folding
                && !stuck
                && bits == 0
                && previous == ','
                && beforePrevious == Lexer.NUMBER) {
              size = literalEnd;
              copied = end;
            } else {
              replace(text, start, end, string ? STRINGS[bits] : NUMBER);
              size -= stuck ? 1 : 0;
              literalEnd = size;
            }
            kind = Lexer.NUMBER;
          }
        }
        case '(' -> {
          if (depth < FOLDED_DEPTHS) {
            opened[depth] = size + start - copied;
            listed[depth] = previous == ',' && beforePrevious == ')';
          }
          depth++;
        }
        case ')' -> {
          if (depth == 0) {
            folding = false;
          } else if (--depth < FOLDED_DEPTHS && folding) {
            closeRow(text, end, depth);
          }
        }
        default -> {}
      }
      beforePrevious = previous;
      previous = kind;
    }
    append(text, copied, to);
    lexer.clear();
  }

  /** Returns whether the word at hand is NULL, TRUE or FALSE, and a whole item of a list. */
  private boolean isConstantItem(byte[] text, int previous, int to) {
    int start = lexer.start();
    int end = lexer.end();
    return (previous == '(' || previous == ',')
        && end < to
        && (text[end] == ',' || text[end] == ')')
        && (Lexer.matches(text, start, end, "null")
            || Lexer.matches(text, start, end, "true")
            || Lexer.matches(text, start, end, "false"));
  }

  private void closeRow(byte[] text, int end, int depth) {
    if (listed[depth]) {
      append(text, copied, end);
      copied = end;
      if (Arrays.equals(buffer, rowStart[depth], rowEnd[depth], buffer, opened[depth], size)) {
        size = rowEnd[depth];
        return;
      }
    }
    rowStart[depth] = opened[depth];
    rowEnd[depth] = size + end - copied;
  }

  private void replace(byte[] text, int start, int end, byte[] placeholder) {
    append(text, copied, start);
    append(placeholder, 0, placeholder.length);
    copied = end;
  }

  private void append(byte[] bytes, int from, int to) {
    int needed = size + to - from;
    if (needed > buffer.length) {
      Allowance.require(grows);
      buffer = Arrays.copyOf(buffer, Math.max(needed, 2 * buffer.length));
    }
    System.arraycopy(bytes, from, buffer, size, to - from);
    size = needed;
  }
}
