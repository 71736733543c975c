package dev.carpool.sql;

import static dev.carpool.sql.Effects.LOAD;
import static dev.carpool.sql.Effects.RUNS_UNSEEN_CODE;

import dev.carpool.sql.ScanContext.Level;
import java.util.BitSet;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** Scans the code inside strings: routine bodies and dynamic SQL. Belongs to one thread. */
final class BodyScanner {
  private static final int MAX_DEPTH = 8;

  /** The variables in which PL/Python, PL/Perl and PL/Tcl keep data for the whole session. */
  private static final Pattern GLOBALS = Pattern.compile("\\b(GD|SD|_SHARED)\\b");

  private static final Set<String> JOINERS = Set.of("format", "concat");
  private static final Pattern HAS_SET_CLAUSE = Pattern.compile("(?i)\\b(update|alter|merge)\\b");

  private final ScanContext context;
  private final Tokens tokens;
  private final StatementScanner statements;

  /** The tokens of RAISE statements, whose strings are prose. */
  private final BitSet messages = new BitSet();

  /** The variables that the body declares or assigns. */
  private final Set<String> built = new HashSet<>();

  private boolean dynamic;

  private BodyScanner(ScanContext context) {
    this.context = context;
    tokens = context.tokens();
    statements = new StatementScanner(context);
  }

  static void routine(Findings found, String language, String body, int depth) {
    switch (language) {
      case "sql", "plpgsql" -> {
        Level level = language.equals("sql") ? Level.SQL_BODY : Level.PLPGSQL_BODY;
        scan(found, body, level, depth, true);
        // A body is lexed when it runs, under whatever standard_conforming_strings is then.
        if (body.contains("\\")) {
          scan(found, body, level, depth, false);
        }
      }
      case "c", "internal" -> found.add(RUNS_UNSEEN_CODE);
      default -> foreign(found, body, depth);
    }
  }

  /**
   * Scans the string at this index as SQL that may be run.
   *
   * @param updates other strings hold an UPDATE or ALTER, of which a SET is probably a clause
   */
  static void fragment(ScanContext context, int i, boolean updates, Findings into) {
    Tokens tokens = context.tokens();
    boolean joined = tokens.kind(i - 1) == '(' && JOINERS.contains(tokens.word(i - 2));
    int before = joined ? i - 3 : i - 1;
    boolean inBody = context.level() == Level.PLPGSQL_BODY;
    boolean listed = inBody && (tokens.kind(before) == ',' || tokens.kind(before) == '[');
    Level level;
    if (tokens.is(before, "||")
        || ((listed || updates)
            && !tokens.is(before, "execute")
            && startsWithSet(tokens.value(i)))) {
      level = Level.APPENDED_FRAGMENT;
    } else {
      boolean continued = tokens.is(i + 1, "||") || (joined && !tokens.is(i - 2, "format"));
      boolean variable = inBody && tokens.value(i).matches("(?s).*[ .\"]");
      level = continued || variable ? Level.FRAGMENT : Level.WHOLE_FRAGMENT;
    }
    fragment(into, tokens.value(i), level, context.depth() + 1);
  }

  /** Scans a parameter's value as SQL that a routine may run. */
  static void argument(Findings found, String value) {
    fragment(found, value, Level.WHOLE_FRAGMENT, 1);
  }

  private static boolean startsWithSet(String text) {
    return text.stripLeading().regionMatches(true, 0, "set", 0, 3);
  }

  private static void fragment(Findings found, String text, Level level, int depth) {
    // A lone word such as 'load' or 'set' is a value.
    if (!text.chars().allMatch(c -> Lexer.continuesWord((byte) c))) {
      scan(found, text, level, depth, true);
    }
  }

  /** The language's quoting is unknown, so whatever lies between two like quotes may be SQL. */
  private static void foreign(Findings found, String body, int depth) {
    found.add(RUNS_UNSEEN_CODE | (GLOBALS.matcher(body).find() ? LOAD : 0));
    String unescaped = body.replace("\\'", "'");
    for (char quote : new char[] {'"', '\'', '`'}) {
      int start = unescaped.indexOf(quote);
      for (int end = unescaped.indexOf(quote, start + 1);
          end > 0;
          end = unescaped.indexOf(quote, start + 1)) {
        fragment(found, unescaped.substring(start + 1, end), Level.FRAGMENT, depth + 1);
        start = end;
      }
    }
    scan(found, unescaped, Level.APPENDED_FRAGMENT, depth + 1, true);
  }

  private static void scan(Findings found, String text, Level level, int depth, boolean standard) {
    if (depth > MAX_DEPTH || !found.spend(text.length())) {
      found.add(RUNS_UNSEEN_CODE);
      return;
    }
    long held = found.allowance.held();
    found.allowance.hold(2L * text.length());
    ScanContext context =
        new ScanContext(new Tokens(new Source(text, standard), found), found, level, depth);
    if (level == Level.PLPGSQL_BODY) {
      new BodyScanner(context).plpgsql();
    } else {
      new StatementScanner(context).script();
    }
    found.allowance.releaseTo(held);
  }

  private void plpgsql() {
    boolean declaring = false;
    int i = 0;
    while (i < tokens.count()) {
      if (tokens.is(i, "<<") || tokens.is(i, "#")) {
        i += 3; // A label, or a compiler option.
      } else if (tokens.is(i, "declare") || tokens.is(i, "begin")) {
        declaring = tokens.is(i++, "declare");
      } else if (declaring || isAssignment(i)) {
        if (built.size() < Findings.MAX_NAMES) {
          built.add(tokens.word(i));
        }
        declare(i + 1, declaring ? statements.end(i) : i);
        i = expression(i, statements.end(i));
      } else {
        i = statement(i);
      }
    }
    if (dynamic) {
      context.found().add(RUNS_UNSEEN_CODE);
      int[] strings =
          IntStream.range(0, tokens.count())
              .filter(at -> tokens.kind(at) == Lexer.STRING && !messages.get(at))
              .toArray();
      boolean updates =
          IntStream.of(strings).anyMatch(at -> HAS_SET_CLAUSE.matcher(tokens.value(at)).find());
      IntStream.of(strings).forEach(at -> fragment(context, at, updates, context.found()));
    }
  }

  /** Notes the words of a declaration that may be the unqualified name of a type or a table. */
  private void declare(int from, int to) {
    for (int i = from;
        i < to && !tokens.is(i, "=") && !tokens.is(i, "default") && !tokens.is(i, "cursor");
        i++) {
      boolean hasColumn = tokens.kind(i + 1) == '.' && tokens.is(i + 3, "%", "type");
      boolean bare =
          tokens.kind(i - 1) != '.' && tokens.kind(i + 1) != '.' && !tokens.is(i - 1, "%");
      if (tokens.isName(i) && (hasColumn || bare)) {
        context.found().name(Use.DECLARED, tokens.name(i));
      }
    }
  }

  private boolean isAssignment(int i) {
    int next = tokens.kind(i + 1);
    return tokens.isName(i) && (next == ':' || next == '.' || next == '[' || tokens.is(i + 1, "="));
  }

  /** Scans one statement, or the head of a compound one, and returns the index after it. */
  private int statement(int i) {
    String verb = tokens.word(i);
    switch (verb) {
      case "else", "loop", "exception" -> {
        return i + 1;
      }
      case "if", "elsif", "elseif", "case", "when" -> {
        return expression(i + 1, tokens.find(i, tokens.count(), "then"));
      }
      case "while", "for", "foreach" -> {
        return runnable(i, tokens.find(i, tokens.count(), "loop"));
      }
      case "execute", "return", "open", "fetch", "move" -> {
        return runnable(i, statements.end(i));
      }
      default -> {
        int end = statements.end(i);
        if (verb.equals("raise")) {
          messages.set(i, end);
        }
        if (end > i) {
          statements.statement(i, end);
        }
        return end + 1;
      }
    }
  }

  private int runnable(int from, int to) {
    int text = tokens.find(from, to, "execute") + 1;
    if (text <= to) {
      dynamic = true;
      boolean variable = tokens.isName(text) && tokens.kind(text + 1) != '(';
      boolean given =
          tokens.kind(text) == Lexer.PARAMETER || (variable && !built.contains(tokens.word(text)));
      context.found().add(given ? Effects.RUNS_DATA : 0);
    }
    return expression(from + 1, to);
  }

  private int expression(int from, int to) {
    ExpressionScanner.query(context, from, to);
    return to + 1;
  }
}
