package dev.carpool.sql;

/**
 * Finds token boundaries where PostgreSQL's scanner does, in linear time and without allocating.
 * Any bytes are accepted: what is left unterminated runs to the end. Belongs to one thread.
 */
final class Lexer {
  static final int END = 0;
  static final int WORD = 1;
  static final int QUOTED = 2;
  static final int STRING = 3;
  static final int NUMBER = 4;
  static final int PARAMETER = 5;
  static final int OPERATOR = 6;
  static final int COMMENT = 7;
  static final int OTHER = 8;
  // The kind of each of ( ) [ ] , ; . : is the character itself.

  private static final int SPACE = 9;
  private static final byte[] NOTHING = {};
  private static final byte[] CLASSES = classes();

  private byte[] text = NOTHING;
  private int limit;
  private boolean standardStrings;
  private int start;
  private int end;
  private boolean escaped;

  /** The end of a run of + and - that is known to be one operator a character. */
  private int signsEnd;

  private static byte[] classes() {
    byte[] classes = new byte[256];
    for (int c = 0; c < classes.length; c++) {
      int kind = OTHER;
      if (c >= 0x80 || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z')) {
        kind = WORD;
      } else if (c >= '0' && c <= '9') {
        kind = NUMBER;
      } else if (c == ' ' || (c >= '\t' && c <= '\r')) {
        kind = SPACE;
      } else if ("~!@#^&|`?+-*/%<>=".indexOf(c) >= 0) {
        kind = OPERATOR;
      } else if ("()[],;.:'\"$".indexOf(c) >= 0) {
        kind = c;
      }
      classes[c] = (byte) kind;
    }
    return classes;
  }

  void reset(byte[] text, int from, int to, boolean standardStrings) {
    this.text = text;
    this.limit = to;
    this.standardStrings = standardStrings;
    start = from;
    end = from;
    signsEnd = from;
  }

  /** Lets go of the text. */
  void clear() {
    text = NOTHING;
  }

  int start() {
    return start;
  }

  int end() {
    return end;
  }

  /** Returns whether the quoted token's letters may differ from its bytes. */
  boolean escaped() {
    return escaped;
  }

  /** Moves to the next token and returns its kind. */
  int next() {
    int kind = scan();
    if ((kind == STRING || kind == QUOTED) && (text[start] | 0x20) == 'u') {
      includeUescape();
    }
    return kind;
  }

  private int scan() {
    int at = end;
    while (at < limit && CLASSES[text[at] & 0xff] == SPACE) {
      at++;
    }
    start = at;
    if (at >= limit) {
      end = at;
      return END;
    }
    int kind = CLASSES[text[at] & 0xff];
    end = at + 1;
    return switch (kind) {
      case WORD -> word(at);
      case NUMBER -> number(at);
      case OPERATOR -> operator(at);
      case '\'' -> string(at, !standardStrings);
      case '"' -> quoted(at);
      case '$' -> dollar(at);
      case '.' -> isDigit(at + 1) ? number(at) : kind;
      default -> kind;
    };
  }

  private int word(int from) {
    int at = from + 1;
    while (at < limit && continuesWord(text[at])) {
      at++;
    }
    end = at;
    if (at == from + 1) {
      int prefix = text[from] | 0x20;
      if (peek(at) == '\'' && (prefix == 'e' || prefix == 'n' || prefix == 'b' || prefix == 'x')) {
        return string(at, prefix == 'e' || (prefix == 'n' && !standardStrings));
      }
      if (prefix == 'u' && peek(at) == '&' && (peek(at + 1) == '\'' || peek(at + 1) == '"')) {
        return peek(at + 1) == '"' ? quoted(at + 1) : string(at + 1, false);
      }
    }
    return WORD;
  }

  /** Letters after the digits start a word, as they do up to PostgreSQL 14. */
  private int number(int from) {
    int at = digits(from);
    if (peek(at) == '.' && peek(at + 1) != '.') {
      at = digits(at + 1);
    }
    if ((peek(at) | 0x20) == 'e') {
      int exponent = peek(at + 1) == '+' || peek(at + 1) == '-' ? at + 2 : at + 1;
      at = isDigit(exponent) ? digits(exponent) : at;
    }
    end = at;
    return NUMBER;
  }

  private int operator(int from) {
    if (from < signsEnd) {
      return OPERATOR;
    }
    if (startsComment(from)) {
      end = text[from] == '-' ? lineEnd(text, from, limit) : blockCommentEnd(from);
      return COMMENT;
    }
    int at = from;
    boolean onlySql = true;
    while (at < limit && CLASSES[text[at] & 0xff] == OPERATOR && !startsComment(at)) {
      onlySql &= "+-*/<>=".indexOf(text[at++]) >= 0;
    }
    if (onlySql) {
      signsEnd = at;
      while (at > from + 1 && (text[at - 1] == '+' || text[at - 1] == '-')) {
        at--;
      }
    }
    end = at;
    return OPERATOR;
  }

  private boolean startsComment(int at) {
    return (text[at] == '-' && peek(at + 1) == '-') || (text[at] == '/' && peek(at + 1) == '*');
  }

  private int blockCommentEnd(int from) {
    int depth = 1;
    int at = from + 2;
    while (at < limit && depth > 0) {
      if (text[at] == '*' && peek(at + 1) == '/') {
        depth--;
        at++;
      } else if (text[at] == '/' && peek(at + 1) == '*') {
        depth++;
        at++;
      }
      at++;
    }
    return at;
  }

  private int string(int quote, boolean backslashes) {
    escaped = false;
    int at = quote + 1;
    while (at < limit) {
      byte b = text[at++];
      if (b == '\\' && backslashes) {
        escaped = true;
        at++;
      } else if (b == '\'') {
        if (peek(at) == '\'') {
          at++;
        } else {
          int resumed = continuation(text, at, limit);
          if (resumed < 0) {
            break;
          }
          escaped = true;
          at = resumed;
        }
      }
    }
    end = Math.min(at, limit);
    return STRING;
  }

  /** Returns where a string that closed before {@code from} resumes on a later line, or -1. */
  static int continuation(byte[] text, int from, int limit) {
    boolean newline = false;
    int at = from;
    while (at < limit) {
      byte b = text[at];
      if (CLASSES[b & 0xff] == SPACE) {
        newline |= b == '\n' || b == '\r';
        at++;
      } else if (b == '-' && at + 1 < limit && text[at + 1] == '-') {
        at = lineEnd(text, at, limit);
      } else {
        return newline && b == '\'' ? at + 1 : -1;
      }
    }
    return -1;
  }

  private int quoted(int quote) {
    escaped = false;
    for (int at = quote + 1; at < limit; at++) {
      if (text[at] == '"' && peek(++at) != '"') {
        end = at;
        return QUOTED;
      }
    }
    // A stray quote swallows the literals after it, which must not be taken for a name and logged.
    end = limit;
    return OTHER;
  }

  private int dollar(int from) {
    if (isDigit(from + 1)) {
      end = digits(from + 1);
      return PARAMETER;
    }
    int at = from + 1;
    while (at < limit && text[at] != '$' && continuesWord(text[at])) {
      at++;
    }
    if (peek(at) != '$') {
      return OTHER;
    }
    escaped = false;
    int tagLength = ++at - from;
    for (; at + tagLength <= limit; at++) {
      int same = 0;
      while (same < tagLength && text[at + same] == text[from + same]) {
        same++;
      }
      if (same == tagLength) {
        end = at + tagLength;
        return STRING;
      }
    }
    end = limit;
    return STRING;
  }

  private void includeUescape() {
    int tokenStart = start;
    int tokenEnd = end;
    if (scanPastComments() == WORD
        && matches(text, start, end, "uescape")
        && scanPastComments() == STRING
        && (text[start] | 0x20) != 'u') {
      tokenEnd = end;
    }
    start = tokenStart;
    end = tokenEnd;
    signsEnd = tokenEnd;
    escaped = true;
  }

  private int scanPastComments() {
    int kind = scan();
    while (kind == COMMENT) {
      kind = scan();
    }
    return kind;
  }

  /** Returns whether the bytes spell this lower-case word, in either case. */
  static boolean matches(byte[] text, int from, int to, String word) {
    if (to - from != word.length()) {
      return false;
    }
    for (int i = 0; i < word.length(); i++) {
      if (lower(text[from + i]) != word.charAt(i)) {
        return false;
      }
    }
    return true;
  }

  static int lower(int c) {
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
  }

  static boolean continuesWord(byte b) {
    int kind = CLASSES[b & 0xff];
    return kind == WORD || kind == NUMBER || kind == '$';
  }

  private static int lineEnd(byte[] text, int from, int limit) {
    int at = from;
    while (at < limit && text[at] != '\n' && text[at] != '\r') {
      at++;
    }
    return at;
  }

  private int digits(int from) {
    int at = from;
    while (isDigit(at)) {
      at++;
    }
    return at;
  }

  private boolean isDigit(int at) {
    return at < limit && text[at] >= '0' && text[at] <= '9';
  }

  private int peek(int at) {
    return at < limit ? text[at] : 0;
  }
}
