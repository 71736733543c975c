package dev.carpool.sql;

import static dev.carpool.sql.Effects.RUNS_UNSEEN_CODE;
import static dev.carpool.sql.Effects.UNKNOWN;
import static dev.carpool.sql.Effects.UNSHAREABLE;

import java.util.BitSet;
import java.util.HashSet;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * Reads a PL/pgSQL body. What is not one of the language's own statements is scanned as SQL, where
 * any verb that is not known counts as {@link Effects#UNKNOWN}. Belongs to one thread.
 */
final class PlpgsqlScanner {
  /** A message at these levels is sent or logged at each run, and a shared read may run twice. */
  private static final Set<String> MESSAGES = Set.of("debug", "log", "info", "notice", "warning");

  /** Errors that come of the data alone, and never of a shared connection's limits. */
  private static final Set<String> DATA_ERRORS =
      Set.of(
          "no_data_found",
          "too_many_rows",
          "data_exception",
          "division_by_zero",
          "invalid_text_representation",
          "invalid_datetime_format",
          "datetime_field_overflow",
          "numeric_value_out_of_range",
          "invalid_parameter_value",
          "undefined_object",
          "raise_exception");

  private final ScanContext context;
  private final Tokens tokens;
  private final Findings found;
  private final StatementScanner statements;

  /** The tokens of RAISE statements, whose strings are prose. */
  private final BitSet messages = new BitSet();

  /** The variables that the body declares or assigns. */
  private final Set<String> built = new HashSet<>();

  /** Those whose value is made with a string of the body's own, and so is not just data. */
  private final Set<String> composed = new HashSet<>();

  /** The depths of the open blocks and CASE statements at which a WHEN starts a handler. */
  private final BitSet handlers = new BitSet();

  private int depth;
  private boolean dynamic;

  PlpgsqlScanner(ScanContext context) {
    this.context = context;
    tokens = context.tokens();
    found = context.found();
    statements = new StatementScanner(context);
  }

  /** Returns the strings that may be run as SQL, by index. */
  int[] scan() {
    boolean declaring = false;
    int i = 0;
    while (i < tokens.count()) {
      if (tokens.is(i, "<<") || tokens.is(i, "#")) {
        i += 3; // A label, or a compiler option.
      } else if (tokens.is(i, "declare") || tokens.is(i, "begin")) {
        declaring = tokens.is(i++, "declare");
        depth += declaring ? 0 : 1;
      } else if (declaring || isAssignment(i)) {
        if (built.size() < Findings.MAX_NAMES) {
          built.add(tokens.word(i));
          if (IntStream.range(i, statements.end(i))
              .anyMatch(at -> tokens.kind(at) == Lexer.STRING)) {
            composed.add(tokens.word(i));
          }
        }
        i = declaring ? declaration(i, statements.end(i)) : expression(i, statements.end(i));
      } else {
        i = statement(i);
      }
    }
    found.add(dynamic ? RUNS_UNSEEN_CODE : 0);
    return IntStream.range(0, dynamic ? tokens.count() : 0)
        .filter(at -> tokens.kind(at) == Lexer.STRING && !messages.get(at))
        .toArray();
  }

  /** Notes the words of a declaration that may be the unqualified name of a type or a table. */
  private int declaration(int from, int to) {
    for (int i = from + 1; i < to && !tokens.is(i, "=") && !tokens.is(i, "default"); i++) {
      if (tokens.is(i, "cursor")) {
        found.add(UNSHAREABLE);
        return query(from, tokens.kind(i + 1) == '(' ? tokens.skip(i + 1) + 1 : i + 2, to);
      }
      boolean hasColumn = tokens.kind(i + 1) == '.' && tokens.is(i + 3, "%", "type");
      boolean bare =
          tokens.kind(i - 1) != '.' && tokens.kind(i + 1) != '.' && !tokens.is(i - 1, "%");
      if (tokens.isName(i) && (hasColumn || bare)) {
        found.name(Use.DECLARED, tokens.name(i));
      }
      if (tokens.isName(i) && hasColumn) {
        String column =
            tokens.isName(i + 2) && Use.isAscii(tokens.name(i + 2)) ? tokens.name(i + 2) : "";
        found.name(Use.FIXED, tokens.name(i) + Use.COLUMN + column);
      } else if (tokens.isName(i)
          && tokens.kind(i + 1) != '.'
          && !tokens.is(i + 1, "%")
          && !tokens.is(i - 1, "%")) {
        found.name(Use.FIXED, tokens.name(i));
      }
    }
    return expression(from, to);
  }

  private boolean isAssignment(int i) {
    int next = tokens.kind(i + 1);
    return (tokens.isName(i) || tokens.kind(i) == Lexer.PARAMETER)
        && (next == ':' || next == '.' || next == '[' || tokens.is(i + 1, "="));
  }

  /** Scans one statement, or the head of a compound one, and returns the index after it. */
  private int statement(int i) {
    return switch (tokens.word(i)) {
      case "else", "loop" -> i + 1;
      case "exception" -> {
        handlers.set(depth);
        yield i + 1;
      }
      case "case" -> {
        depth++;
        yield expression(i, head(i, "then"));
      }
      case "when" -> when(i + 1, head(i, "then"));
      case "if", "elsif", "elseif" -> expression(i + 1, head(i, "then"));
      case "while", "foreach" -> expression(i + 1, head(i, "loop"));
      case "for" -> loop(i + 1, head(i, "loop"));
      default -> simple(i, statements.end(i));
    };
  }

  private int simple(int i, int to) {
    switch (tokens.word(i)) {
      case "end" -> {
        if (!tokens.is(i + 1, "if") && !tokens.is(i + 1, "loop") && depth > 0) {
          handlers.clear(depth--);
        }
        found.add(to - i > 3 ? UNKNOWN : 0);
        return to + 1;
      }
      case "null", "perform", "exit", "continue", "get" -> {}
      case "return" -> {
        if (tokens.is(i + 1, "query") && i + 2 < to) {
          return query(i + 2, i + 2, to);
        }
      }
      case "raise" -> {
        messages.set(i, to);
        found.add(MESSAGES.contains(tokens.word(i + 1)) ? UNSHAREABLE : 0);
      }
      // A cursor lasts until the transaction ends, and a setting turns assertions off.
      case "fetch", "move", "close", "assert" -> found.add(UNSHAREABLE);
      case "open" -> {
        found.add(UNSHAREABLE);
        return query(i + 1, tokens.find(i, to, "for") + 1, to);
      }
      case "commit", "rollback" -> found.add(UNKNOWN);
      default -> {
        return query(i, i, to);
      }
    }
    return expression(i + 1, to);
  }

  /** Returns the index of the word that ends a compound statement's head. */
  private int head(int from, String word) {
    int end = tokens.find(from, tokens.count(), word);
    int i = from;
    while (i < end && tokens.kind(i) != ';') {
      i = tokens.skip(i);
    }
    found.add(i < end || end == tokens.count() ? UNKNOWN : 0);
    return Math.min(i, end);
  }

  private int when(int from, int to) {
    if (!handlers.get(depth)) {
      return expression(from, to);
    }
    for (int i = from; i < to; i++) {
      found.add(tokens.is(i, "or") || DATA_ERRORS.contains(tokens.word(i)) ? 0 : UNSHAREABLE);
    }
    return to + 1;
  }

  /** A FOR runs over a range of integers, a cursor with any arguments, or a statement's rows. */
  private int loop(int from, int to) {
    int source = tokens.find(from, to, "in") + 1;
    if (tokens.isName(source)
        && built.contains(tokens.word(source))
        && (source + 1 == to
            || (tokens.kind(source + 1) == '(' && tokens.skip(source + 1) == to))) {
      found.add(UNSHAREABLE);
      return expression(from, to);
    }
    for (int i = source; i < to && !tokens.is(source, "execute"); i = tokens.skip(i)) {
      if (tokens.startsRange(i)) {
        return expression(from, to);
      }
    }
    return query(from, source, to);
  }

  /** Scans tokens of which those from {@code start} on are a statement of SQL, or an EXECUTE. */
  private int query(int from, int start, int to) {
    expression(from, Math.min(tokens.is(start - 1, "for") ? start - 1 : start, to));
    if (tokens.is(start, "execute")) {
      dynamic = true;
      int text = start + 1;
      boolean variable = tokens.isName(text) && tokens.kind(text + 1) != '(';
      boolean given =
          tokens.kind(text) == Lexer.PARAMETER
              || tokens.is(text + 1, "select")
              || (variable && !composed.contains(tokens.word(text)));
      found.add(given ? Effects.RUNS_DATA : 0);
      expression(text, to);
    } else if (start < to) {
      statements.statement(start, to);
    }
    return to + 1;
  }

  private int expression(int from, int to) {
    if (from < to) {
      ExpressionScanner.query(context, from, to);
    }
    return to + 1;
  }
}
