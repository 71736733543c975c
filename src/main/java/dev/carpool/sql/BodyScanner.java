package dev.carpool.sql;

import static dev.carpool.sql.Effects.LOAD;
import static dev.carpool.sql.Effects.RUNS_UNSEEN_CODE;

import dev.carpool.sql.ScanContext.Level;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** Scans the code inside strings: routine bodies and dynamic SQL. Has no state. */
final class BodyScanner implements ScanContext.Strings {
  static final BodyScanner INSTANCE = new BodyScanner();

  private static final int MAX_DEPTH = 8;

  /** The variables in which PL/Python, PL/Perl and PL/Tcl keep data for the whole session. */
  private static final Pattern GLOBALS = Pattern.compile("\\b(GD|SD|_SHARED)\\b");

  private static final Set<String> JOINERS = Set.of("format", "concat");
  private static final Pattern HAS_SET_CLAUSE = Pattern.compile("(?i)\\b(update|alter|merge)\\b");

  private BodyScanner() {}

  @Override
  public void routine(Findings found, String language, String body, int depth) {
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

  @Override
  public void fragment(ScanContext context, int i, boolean updates, Findings into) {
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
        new ScanContext(
            new Tokens(new Source(text, standard), found), found, level, depth, INSTANCE);
    if (level == Level.PLPGSQL_BODY) {
      dynamic(context, new PlpgsqlScanner(context).scan());
    } else {
      new StatementScanner(context).script();
    }
    found.allowance.releaseTo(held);
  }

  /** Scans the strings from which a body may build what it executes. */
  private static void dynamic(ScanContext context, int[] strings) {
    boolean updates =
        IntStream.of(strings)
            .anyMatch(at -> HAS_SET_CLAUSE.matcher(context.tokens().value(at)).find());
    IntStream.of(strings).forEach(at -> INSTANCE.fragment(context, at, updates, context.found()));
  }
}
