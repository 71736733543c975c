package dev.carpool.sql;

import java.util.Set;

/**
 * Writes a text's first tokens as printable text, with a question mark for each value: a literal,
 * what sticks to one, and a name that is given to a setting or an option. Belongs to one thread.
 */
final class Shape {
  private static final int MAX_LENGTH = 1024;

  /** The statements in which a name after an equals sign is a column. */
  private static final Set<String> QUERIES =
      Set.of(
          "", "select", "with", "values", "table", "insert", "update", "delete", "merge", "explain",
          "declare", "prepare");

  /** The forms of SET that have only keywords and names of objects. */
  private static final Set<String> VALUELESS =
      Set.of("transaction", "characteristics", "constraints");

  private final Tokens tokens;
  private final StringBuilder out = new StringBuilder();

  // The statement at hand.
  private String verb = "";
  private boolean hasSetClause;
  private boolean hasCopyTarget;
  private int valuesFrom;
  private int optionsEnd;
  private boolean inSetList;

  private Shape(Tokens tokens) {
    this.tokens = tokens;
  }

  static String of(Tokens tokens) {
    return new Shape(tokens).write();
  }

  private String write() {
    boolean hidden = false;
    for (int i = 0; i < tokens.count() && out.length() <= MAX_LENGTH; i++) {
      int kind = tokens.kind(i);
      int before = tokens.kind(i - 1);
      follow(i);
      if (hidden
          && tokens.touches(i)
          && (kind == Lexer.WORD || kind == Lexer.NUMBER || kind == '.')) {
        continue;
      }
      boolean tight = "([.:".indexOf(before) >= 0 || ")],;.:".indexOf(kind) >= 0;
      if (i > 0
          && !tight
          && (!tokens.touches(i) || before == Lexer.OPERATOR || kind == Lexer.OPERATOR)) {
        out.append(' ');
      }
      hidden =
          kind == Lexer.STRING
              || kind == Lexer.NUMBER
              || kind == Lexer.OTHER
              || (tokens.isName(i) && isValue(i));
      if (hidden) {
        out.append('?');
      } else {
        tokens.print(i, out, MAX_LENGTH + 1);
      }
    }
    if (out.length() > MAX_LENGTH) {
      int end = MAX_LENGTH - 3;
      out.setLength(Character.isLowSurrogate(out.charAt(end)) ? end - 1 : end);
      out.append("...");
    }
    return out.toString();
  }

  /** Keeps track of where in its statement a token is. */
  private void follow(int i) {
    if (i == 0 || tokens.kind(i - 1) == ';') {
      verb = tokens.word(i);
      hasSetClause = false;
      hasCopyTarget = false;
      inSetList = false;
      optionsEnd = 0;
      valuesFrom = verb.equals("set") ? afterSetting(i + 1) : Integer.MAX_VALUE;
    }
    // A list of values goes on past a comma, unless another assignment follows that.
    if (tokens.isName(i) && tokens.kind(i - 1) == ',') {
      inSetList &= !tokens.is(tokens.lastPart(i) + 1, "=");
    } else if (tokens.isName(i) && !tokens.touches(i)) {
      inSetList = false;
    }
    inSetList |= hasSetClause && isAssigned(i);
    hasSetClause |= tokens.is(i, "set");
    hasCopyTarget |=
        verb.equals("copy")
            && (tokens.is(i, "stdin") || tokens.is(i, "stdout") || tokens.kind(i) == Lexer.STRING);
    if (tokens.kind(i) == '('
        && (hasCopyTarget || tokens.is(i - 1, "with") || tokens.is(i - 1, "options"))) {
      optionsEnd = Math.max(optionsEnd, tokens.skip(i));
    }
  }

  /** Returns where the values of the SET statement that continues here begin. */
  private int afterSetting(int from) {
    boolean scoped =
        (tokens.is(from, "session") || tokens.is(from, "local"))
            && tokens.isName(from + 1)
            && !tokens.is(from + 1, "to");
    int name = scoped ? from + 1 : from;
    name += tokens.is(name, "time", "zone") || tokens.is(name, "session", "authorization") ? 1 : 0;
    int next = tokens.lastPart(name) + 1;
    if (tokens.is(next, "to") || tokens.is(next, "=")) {
      return next + 1;
    }
    return next == name + 1 && VALUELESS.contains(tokens.word(name)) ? Integer.MAX_VALUE : next;
  }

  private boolean isValue(int i) {
    if (QUERIES.contains(verb)) {
      return false;
    }
    if (i < optionsEnd) {
      return tokens.kind(i - 1) != '(' && tokens.kind(i - 1) != ',';
    }
    return i >= valuesFrom || isAssigned(i) || inSetList;
  }

  private boolean isAssigned(int i) {
    return tokens.is(i - 1, "=")
        || (hasSetClause && (tokens.is(i - 1, "to") || tokens.is(i - 2, "time", "zone")));
  }
}
