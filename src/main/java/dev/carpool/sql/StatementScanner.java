package dev.carpool.sql;

import static dev.carpool.sql.Effects.ADVANCES_SEQUENCE;
import static dev.carpool.sql.Effects.ADVISORY;
import static dev.carpool.sql.Effects.ANY_SEQUENCE;
import static dev.carpool.sql.Effects.CURSOR;
import static dev.carpool.sql.Effects.DDL;
import static dev.carpool.sql.Effects.LISTEN;
import static dev.carpool.sql.Effects.LOAD;
import static dev.carpool.sql.Effects.NOTIFY;
import static dev.carpool.sql.Effects.OPAQUE;
import static dev.carpool.sql.Effects.PREPARES;
import static dev.carpool.sql.Effects.READS_PREPARED;
import static dev.carpool.sql.Effects.RESETS;
import static dev.carpool.sql.Effects.RESETS_ALL;
import static dev.carpool.sql.Effects.RUNS_UNSEEN_CODE;
import static dev.carpool.sql.Effects.SETS_PARSE;
import static dev.carpool.sql.Effects.TEMP;
import static dev.carpool.sql.Effects.UNKNOWN;
import static dev.carpool.sql.Effects.UNSHAREABLE;
import static dev.carpool.sql.Effects.WRITES;

import dev.carpool.sql.Command.Kind;
import java.util.Locale;
import java.util.Set;

/** Splits a text into statements and classifies each by its first words. Belongs to one thread. */
final class StatementScanner {
  /** What may come before a setting that counts as first. It reads none, and seldom fails. */
  private static final Set<String> PRELUDES =
      Set.of("begin", "start", "commit", "end", "set", "reset");

  /** Objects whose code does not run when they are created. */
  private static final Set<String> STORED =
      Set.of("function", "procedure", "trigger", "view", "policy");

  private final ScanContext context;
  private final Tokens tokens;
  private final Findings found;

  // The statement at hand.
  private int index;
  private int first;
  private int to;

  StatementScanner(ScanContext context) {
    this.context = context;
    tokens = context.tokens();
    found = context.found();
  }

  /** Scans every statement, and returns how many are not empty. */
  int script() {
    int i = 0;
    while (i < tokens.count()) {
      int end = end(i);
      if (end > i) {
        statement(i, end);
        index++;
      }
      i = end + 1;
    }
    return index;
  }

  /**
   * Returns the index of the semicolon that ends the statement starting here. In a BEGIN ATOMIC
   * body, the END that closes it is the only one that can start a statement.
   */
  int end(int from) {
    int bodies = 0;
    int start = from;
    boolean routine = isRoutine(from);
    int i = from;
    while (i < tokens.count() && (bodies > 0 || tokens.kind(i) != ';')) {
      if (tokens.kind(i) == ';' || (routine && tokens.is(i - 1, "begin", "atomic"))) {
        bodies += tokens.kind(i) == ';' ? 0 : 1;
        start = i + 1;
        routine = isRoutine(start);
      } else if (bodies > 0 && i == start && tokens.is(i, "end")) {
        bodies--;
      }
      i = tokens.skip(i);
    }
    return i;
  }

  private boolean isRoutine(int i) {
    int object = afterCreate(i);
    return tokens.is(i, "create")
        && (tokens.is(object, "function") || tokens.is(object, "procedure"));
  }

  /** Returns the index after CREATE [OR REPLACE]. */
  private int afterCreate(int verb) {
    return tokens.is(verb + 1, "or", "replace") ? verb + 3 : verb + 1;
  }

  /** Returns the index after [LOCAL | GLOBAL] TEMP, or the same index if that is not there. */
  static int afterTemp(Tokens tokens, int from) {
    int i = tokens.is(from, "local") || tokens.is(from, "global") ? from + 1 : from;
    boolean temp = tokens.is(i, "temp") || tokens.is(i, "temporary");
    return temp && tokens.isName(i + 1) && !tokens.is(i + 1, "from") ? i + 1 : from;
  }

  /** Scans the tokens of one statement, without its semicolon. */
  void statement(int from, int end) {
    first = from;
    to = end;
    int i = tokens.is(from, "explain") ? afterExplain(from + 1) : from;
    String verb = tokens.kind(i) == '(' ? "select" : tokens.word(i);
    found.statement = context.isClient() ? index : found.statement;
    if (context.isClient() && i == from) {
      found.kind = index == 0 ? kind(verb, i) : found.kind;
      found.flow = Flow.then(found.flow, flow(verb, i));
    }
    found.ranCode |= i != from;
    found.onlyDefines &= !context.isClient() || onlyDefines(verb, i);
    switch (verb) {
      case "select", "with", "values", "table", "insert", "update", "delete", "merge" ->
          ExpressionScanner.query(context, i, to);
      default -> {
        found.add(UNSHAREABLE);
        utility(verb, i);
        found.ranCode |= !PRELUDES.contains(verb);
        if (tokens.is(i + 1, "database")) {
          new DatabaseScanner(context, to).scan(verb, i + 2);
        }
      }
    }
  }

  private boolean onlyDefines(String verb, int i) {
    return switch (verb) {
      case "drop", "grant", "revoke", "comment" -> true;
      case "create" -> STORED.contains(tokens.word(afterCreate(i)));
      case "alter" -> tokens.is(i + 1, "function") || tokens.is(i + 1, "procedure");
      default -> PRELUDES.contains(verb);
    };
  }

  private StatementKind kind(String verb, int i) {
    boolean bare = i + (tokens.is(i + 1, "work") || tokens.is(i + 1, "transaction") ? 2 : 1) == to;
    return switch (verb) {
      case "begin", "start" -> StatementKind.BEGIN;
      case "commit", "end" -> bare ? StatementKind.COMMIT : StatementKind.OTHER;
      case "rollback", "abort" -> bare ? StatementKind.ROLLBACK : StatementKind.OTHER;
      case "select", "with", "values", "table", "insert", "update", "delete", "merge", "prepare" ->
          StatementKind.PLANNABLE;
      default -> StatementKind.OTHER;
    };
  }

  private int flow(String verb, int i) {
    boolean ends = kind(verb, i) != StatementKind.OTHER;
    return switch (verb) {
      case "begin", "start" -> Flow.OPENS | isolation(i);
      case "set", "reset" -> isolation(i);
      case "commit", "end" -> Flow.COMMITS | (ends ? Flow.CLOSES : Flow.OPENS);
      case "rollback", "abort" ->
          Flow.ROLLS_BACK
              | (ends ? Flow.CLOSES : Flow.OPENS)
              | (tokens.is(i + 1, "to") || tokens.is(i + 2, "to") ? 0 : Flow.ABORTS);
      case "prepare" -> tokens.is(i + 1, "transaction") ? Flow.COMMITS : 0;
      case "copy" -> Flow.COPIES_IN;
      default -> 0;
    };
  }

  private int isolation(int from) {
    int bits = 0;
    for (int i = from; i < to; i++) {
      switch (tokens.isName(i) ? tokens.name(i).toLowerCase(Locale.ROOT) : "") {
        case "serializable", "transaction_isolation" ->
            bits |= Flow.SERIALIZES | Flow.KEEPS_SNAPSHOT;
        case "repeatable" -> bits |= Flow.KEEPS_SNAPSHOT;
        default -> {}
      }
    }
    return bits;
  }

  private int afterExplain(int from) {
    found.add(UNSHAREABLE);
    int i = from;
    if (tokens.kind(i) == '(' && tokens.isName(i + 1)) {
      return switch (tokens.word(i + 1)) {
        case "select", "with", "values", "table" -> i;
        default -> tokens.skip(i);
      };
    }
    while (tokens.is(i, "analyze") || tokens.is(i, "analyse") || tokens.is(i, "verbose")) {
      i++;
    }
    return i;
  }

  private void utility(String verb, int i) {
    switch (verb) {
      case "begin", "start", "end", "abort", "savepoint", "release" -> {}
      case "rollback" -> found.add(tokens.is(i + 1, "prepared") ? Effects.LOCKS : 0);
      case "lock", "checkpoint" -> found.add(Effects.LOCKS);
      // What a cursor runs was counted when it was declared.
      case "fetch", "move" -> {}
      case "commit" -> found.add(tokens.is(i + 1, "prepared") ? DDL : 0);
      case "set" -> new SetScanner(context, to, this::command).set(i + 1);
      case "show" -> new SetScanner(context, to, this::command).show(i + 1);
      case "reset" -> new SetScanner(context, to, this::command).reset(i + 1);
      case "discard" -> discard(tokens.word(i + 1));
      case "listen", "unlisten" -> found.add(LISTEN);
      case "notify" -> found.add(NOTIFY);
      case "load" -> {
        boolean file = tokens.kind(i + 1) == Lexer.STRING || tokens.is(i + 1, "%");
        boolean appended = i + 1 == tokens.count() && context.level() == ScanContext.Level.FRAGMENT;
        found.add(file || appended ? LOAD : 0);
      }
      case "prepare" -> prepare(i + 1);
      case "deallocate" -> deallocate(tokens.is(i + 1, "prepare") && i + 2 < to ? i + 2 : i + 1);
      case "execute" -> {
        execute(i + 1);
        found.ranCode = true;
        ExpressionScanner.query(context, i + 2, to);
      }
      case "declare" -> {
        int query = tokens.find(i, to, "for");
        found.add(tokens.is(query - 2, "with", "hold") ? CURSOR : 0);
        ExpressionScanner.query(context, query + 1, to);
      }
      case "close" -> found.add(context.level() == ScanContext.Level.PLPGSQL_BODY ? 0 : CURSOR);
      case "copy" -> copy(tokens.is(i + 1, "binary") ? i + 2 : i + 1);
      case "call" -> {
        found.add(UNKNOWN);
        ExpressionScanner.query(context, i + 1, to);
      }
      case "do" -> {
        found.add(UNKNOWN);
        found.ranCode = true;
        body(i + 1, "plpgsql", false);
      }
      case "truncate" -> {
        // CASCADE fires the triggers of tables that the text does not name.
        found.add(WRITES | (tokens.is(to - 1, "cascade") ? OPAQUE : 0));
        rebuild(i + 1);
      }
      case "vacuum", "analyze", "analyse", "cluster", "reindex", "refresh" -> {
        found.add(UNKNOWN | WRITES);
        found.name(Use.EVENT, "");
        rebuild(i + 1);
      }
      case "create" -> create(i);
      // The catalog is asked afterwards, when what ran earlier in the transaction may be gone.
      case "alter" -> {
        define(DDL | TEMP | OPAQUE);
        ExpressionScanner.definition(context, i + 1, to);
      }
      case "drop" -> define(TEMP | (tokens.is(i + 1, "table") ? UNKNOWN : DDL | OPAQUE));
      case "grant", "revoke", "reassign", "import", "security" -> define(DDL);
      case "comment" -> define(UNKNOWN);
      default -> {
        found.add(context.isFragment() ? 0 : UNKNOWN);
        ExpressionScanner.definition(context, i, to);
      }
    }
  }

  private void discard(String what) {
    switch (what) {
      case "all" -> {
        found.add(SETS_PARSE | RESETS | RESETS_ALL | TEMP | CURSOR | ADVISORY | LISTEN);
        found.add(ADVANCES_SEQUENCE | ANY_SEQUENCE);
        found.setting("session_authorization", found.change(false, false, context.isClient()));
        found.settings.add(SettingUses.ANY, SettingUses.LASTING | SettingUses.RESET);
        command(Kind.DISCARD_ALL, "");
      }
      case "temp", "temporary" -> found.add(TEMP);
      case "sequences" -> found.add(ADVANCES_SEQUENCE | ANY_SEQUENCE);
      default -> {}
    }
  }

  private void prepare(int name) {
    int as = tokens.kind(name + 1) == '(' ? tokens.skip(name + 1) : name + 1;
    if (context.isClient()) {
      found.add(tokens.kind(name + 1) == Lexer.STRING ? Effects.LOCKS : 0); // PREPARE TRANSACTION
      if (tokens.isName(name) && tokens.is(as, "as") && as + 1 < to) {
        command(Kind.PREPARE, name, tokens.startOffset(as + 1));
      }
    } else if (tokens.find(name, to, "as") < to) {
      found.add(PREPARES);
      ExpressionScanner.definition(context, name + 1, to);
    }
  }

  private void deallocate(int name) {
    if (!context.isClient()) {
      found.add(PREPARES);
    } else if (tokens.is(name, "all") && name + 1 == to) {
      command(Kind.DEALLOCATE_ALL, "");
    } else if (tokens.isName(name) && name + 1 == to) {
      command(Kind.DEALLOCATE, name, -1);
    }
  }

  private void execute(int name) {
    if (!context.isClient()) {
      boolean prose = tokens.isName(name) && tokens.isName(name + 1);
      found.add(context.isFragment() && prose ? 0 : RUNS_UNSEEN_CODE | READS_PREPARED);
    } else if (tokens.isName(name)) {
      command(Kind.EXECUTE, name, -1);
    }
  }

  private void copy(int table) {
    if (tokens.isName(table) && tokens.find(table, to, "from") < tokens.find(table, to, "to")) {
      found.add(WRITES);
      found.name(Use.INSERT, tokens.name(tokens.lastPart(table)));
    }
    ExpressionScanner.query(context, table, to);
  }

  private void rebuild(int from) {
    for (int i = from; i < to; i++) {
      if (tokens.isName(i)) {
        found.name(Use.READ, tokens.name(i));
        found.name(Use.MODIFY, tokens.name(i));
      }
    }
  }

  private void create(int verb) {
    boolean replaces = afterCreate(verb) > verb + 1;
    int object = afterTemp(tokens, afterCreate(verb));
    boolean tempTable =
        tokens.is(object, "table") && (object > verb + 1 || tokens.is(object + 1, "pg_temp"));
    // Any object is temporary if pg_temp leads the search path, and a view if what it reads is.
    define(TEMP | UNKNOWN | (tempTable || isPlainIndex(object) ? 0 : DDL));
    if (replaces || tokens.is(object, "extension")) {
      found.add(OPAQUE);
    }
    int as = tokens.find(object, to, "as");
    if (isRoutine(verb)) {
      body(object + 1, "sql", true);
    } else if (tokens.is(as + 1, "execute") && as < to) {
      execute(as + 2);
    }
    ExpressionScanner.definition(context, object, to);
  }

  /** An index on bare columns changes nothing that a name reaches. */
  private boolean isPlainIndex(int object) {
    int groups = 0;
    for (int i = object; i < to; i++) {
      groups += tokens.kind(i) == '(' || tokens.is(i, "where") ? 1 : 0;
    }
    return groups == 1 && (tokens.is(object, "index") || tokens.is(object, "unique", "index"));
  }

  private void define(int effects) {
    found.add(effects | WRITES);
    found.name(Use.EVENT, "");
  }

  /** Scans a routine's body now, since it can run and be gone before the catalog is asked. */
  private void body(int from, String defaultLanguage, boolean afterAs) {
    String language = defaultLanguage;
    int body = -1;
    for (int i = from; i < to; i = tokens.skip(i)) {
      boolean string = tokens.kind(i) == Lexer.STRING;
      if (tokens.is(i - 1, "language") && (string || tokens.isName(i))) {
        language = string ? tokens.value(i) : tokens.name(i);
      } else if (string && (!afterAs || tokens.is(i - 1, "as"))) {
        body = i;
      }
    }
    if (body >= 0) {
      context.strings().routine(found, language, tokens.value(body), context.depth() + 1);
    }
  }

  private void command(Kind kind, String name) {
    command(kind, name, -1);
  }

  private void command(Kind kind, int name, int bodyStart) {
    command(kind, tokens.name(name), bodyStart);
  }

  private void command(Kind kind, String name, int bodyStart) {
    if (context.isClient()) {
      int start = tokens.startOffset(first);
      int end = tokens.endOffset(to - 1);
      found.command(new Command(kind, name, index, start, end, bodyStart, found.flow));
    }
  }
}
