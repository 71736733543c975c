package dev.carpool.sql;

import static dev.carpool.sql.Effects.ADVANCES_SEQUENCE;
import static dev.carpool.sql.Effects.ANY_SEQUENCE;
import static dev.carpool.sql.Effects.CLOCK_LITERAL;
import static dev.carpool.sql.Effects.DDL;
import static dev.carpool.sql.Effects.OPAQUE;
import static dev.carpool.sql.Effects.READS_SEQUENCE;
import static dev.carpool.sql.Effects.RESETS;
import static dev.carpool.sql.Effects.SETS;
import static dev.carpool.sql.Effects.SETS_LOCAL;
import static dev.carpool.sql.Effects.SETS_PARSE;
import static dev.carpool.sql.Effects.TEMP;
import static dev.carpool.sql.Effects.UNSHAREABLE;
import static dev.carpool.sql.Effects.WRITES;

import java.util.LinkedHashSet;
import java.util.Locale;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Finds the names, calls and write targets in one statement. It does not parse: any word may be a
 * relation or a type, and the catalog says which are. Belongs to one thread.
 */
final class ExpressionScanner {
  /** Syntax that looks like a call, but gives its strings to no routine. */
  private static final Set<String> NOT_CALLS = Set.of("values", "coalesce", "row", "exists");

  private static final Set<String> AFTER_LOCKING = Set.of("of", "nowait", "skip", "loop");
  private static final Set<String> LOSSLESS_CASTS = Set.of("text", "varchar", "regclass");
  private static final Set<String> TRUE_STRINGS = Set.of("t", "true", "on", "yes", "1");
  private static final Set<String> SETTER_WORDS =
      Set.of("pg_catalog", "set_config", "as", "true", "false", "null");
  private static final int MAX_PARAMETER = 65_535;

  private final ScanContext context;
  private final Tokens tokens;
  private final Findings found;

  /** Whether the client runs these tokens now, rather than storing them in a definition. */
  private final boolean direct;

  private final Set<String> targets = new LinkedHashSet<>(0);
  private boolean upsertsOrDefaults;
  private boolean modifies;
  private boolean runsStrings;
  private boolean onlySets;
  private int targetEnd = -1;
  private int callEnd = -1;
  private int statementStart;
  private int statementEnd;
  private @Nullable ProcessScanner processes;

  private ExpressionScanner(ScanContext context, boolean runsNow) {
    this.context = context;
    tokens = context.tokens();
    found = context.found();
    direct = runsNow && context.isClient();
  }

  /** Scans tokens that run now. */
  static void query(ScanContext context, int from, int to) {
    new ExpressionScanner(context, true).scan(from, to);
  }

  /** Scans tokens that may be stored, and may also run before the transaction ends. */
  static void definition(ScanContext context, int from, int to) {
    new ExpressionScanner(context, false).scan(from, to);
  }

  private void scan(int from, int to) {
    statementStart = from;
    statementEnd = to;
    onlySets = direct && onlySets(from, to);
    found.ranCode |= !onlySets;
    for (int i = from; i < to; i++) {
      switch (tokens.kind(i)) {
        case Lexer.WORD -> word(i);
        case Lexer.QUOTED -> name(i, tokens.name(i));
        case Lexer.OPERATOR -> operator(i);
        case Lexer.STRING -> string(i);
        default -> {}
      }
    }
    if (upsertsOrDefaults) {
      for (String target : targets) {
        found.name(Use.INSERT, target);
        found.name(Use.MODIFY, target);
      }
    }
  }

  /** Whether this is a SELECT of calls of set_config, with nothing that could skip one. */
  private boolean onlySets(int from, int to) {
    for (int i = from + 1; i < to; i++) {
      boolean named = tokens.is(i - 1, "as") || tokens.kind(i - 1) == ':';
      if (tokens.isName(i) && !named && !SETTER_WORDS.contains(tokens.word(i))) {
        return false;
      }
    }
    return tokens.startsSelect(from);
  }

  private void word(int i) {
    String word = tokens.name(i);
    boolean qualified = tokens.kind(i - 1) == '.';
    if (!qualified) {
      keyword(i, word);
    }
    if (qualified || !Builtins.RESERVED.contains(word)) {
      name(i, word);
    }
  }

  private void keyword(int i, String word) {
    switch (word) {
      case "into" -> into(i);
      case "update" -> update(i);
      case "delete" -> {
        if (tokens.is(i + 1, "from")) {
          target(i + 2, Use.MODIFY);
        }
      }
      case "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp" ->
          found.flow |= Flow.READS_CLOCK;
      case "default" -> upsertsOrDefaults |= modifies;
      case "for" -> {
        switch (tokens.word(i + 1)) {
          case "update", "share", "no", "key" -> found.add(Effects.LOCKS);
          default -> {}
        }
      }
      // The parser turns these into operators, which it looks up by name.
      case "in" -> operators("=", "<>");
      case "case", "nullif", "distinct", "using", "natural" -> operators("=");
      case "between" -> operators("<", "<=", ">", ">=");
      case "like" -> operators("~~", "!~~");
      case "ilike" -> operators("~~*", "!~~*");
      case "similar" -> operators("~", "!~");
      default -> {}
    }
  }

  private void update(int i) {
    boolean locking =
        (tokens.is(i - 1, "for") || tokens.is(i - 2, "no", "key"))
            && AFTER_LOCKING.contains(tokens.word(i + 1))
            && !tokens.is(i + 2, "set");
    if (tokens.is(i - 1, "do") && tokens.is(i + 1, "set")) {
      upsertsOrDefaults = true;
    } else if (!locking) {
      target(i + 1, Use.MODIFY);
    }
  }

  private void into(int i) {
    boolean creates = context.isClient() || context.level() == ScanContext.Level.SQL_BODY;
    boolean temp = StatementScanner.afterTemp(tokens, i + 1) > i + 1;
    // The word before may be a column that is named insert.
    found.add(creates && temp ? TEMP : 0);
    if (tokens.is(i - 1, "insert")) {
      target(i + 1, Use.INSERT);
    } else if (tokens.is(i - 1, "merge")) {
      target(i + 1, Use.INSERT);
      target(i + 1, Use.MODIFY);
    } else if (creates) {
      found.add(TEMP | WRITES | (temp ? 0 : DDL));
      found.name(Use.EVENT, "");
    }
  }

  private void target(int from, Use use) {
    int i = from;
    if (tokens.is(i, "only")) {
      i += tokens.kind(i + 1) == '(' ? 2 : 1;
    }
    if (!tokens.isName(i) || Builtins.RESERVED.contains(tokens.word(i))) {
      return;
    }
    targetEnd = tokens.lastPart(i);
    String name = tokens.name(targetEnd);
    found.add(WRITES | Builtins.relation(use, name));
    found.name(use, name);
    if (targets.size() < Findings.MAX_NAMES) {
      targets.add(name);
    }
    modifies |= use == Use.MODIFY;
  }

  private void name(int i, String name) {
    found.name(Use.READ, name);
    found.add(Builtins.relation(Use.READ, name));
    if (name.equals("pg_temp") || name.startsWith("pg_temp_")) {
      found.add(TEMP);
    }
    if (i == targetEnd) {
      return;
    }
    if (tokens.kind(i + 1) == '(') {
      found.name(Use.CALL, name);
      call(i, name);
    } else if (tokens.kind(i - 1) == '.') {
      found.name(Use.ATTRIBUTE, name);
      found.add(Builtins.function(name));
    }
  }

  private void call(int i, String name) {
    int close = tokens.skip(i + 1) - 1;
    if (!NOT_CALLS.contains(tokens.word(i)) || tokens.kind(i - 1) == '.') {
      callEnd = Math.max(callEnd, close);
    }
    int first = i + 2;
    switch (name) {
      case "set_config" -> setConfig(first, close, directCall(i, close) >= 0);
      case "current_setting" -> {
        // Clients share a connection only with equal settings, and Carpool sets no custom ones.
        String setting = isLone(first, Lexer.STRING) ? tokens.value(first) : SettingUses.ANY;
        found.add(SettingUses.isCustom(setting) ? 0 : UNSHAREABLE);
        found.readsSetting(setting);
      }
      case "nextval", "setval" -> advance(first);
      case "currval", "lastval" -> sequenceCall(i, name.equals("lastval"), close);
      case "pg_backend_pid" -> processCall(i, ProcessCall.Kind.OWN_ID, close);
      case "pg_cancel_backend" -> processCall(i, ProcessCall.Kind.CANCEL, close);
      case "pg_terminate_backend" -> processCall(i, ProcessCall.Kind.TERMINATE, close);
      default -> {
        int effects = Builtins.function(name);
        runsStrings |= (effects & OPAQUE) != 0;
        found.add(effects | ((effects & OPAQUE) != 0 ? Effects.RUNS_DATA : 0));
      }
    }
  }

  private void setConfig(int name, int close, boolean editable) {
    int value = nextArgument(name, close);
    int flag = nextArgument(value, close);
    boolean local =
        (tokens.is(flag, "true") && flag + 1 == close)
            || (isLone(flag, Lexer.STRING) && TRUE_STRINGS.contains(tokens.value(flag)));
    if (!local && !(tokens.is(flag, "false") && flag + 1 == close)) {
      found.add(SETS_LOCAL);
    }
    // A NULL resets, and any expression may be one. Of a parameter, the Bind tells.
    boolean isNull = tokens.is(value, "null") && isLone(value, Lexer.WORD);
    int valueParameter = parameter(value);
    boolean literal = isLone(value, Lexer.STRING) || isLone(value, Lexer.NUMBER);
    int uses = found.change(local, !isNull, onlySets && (local || tokens.is(flag, "false")));
    String setting =
        isLone(name, Lexer.STRING) ? tokens.value(name).toLowerCase(Locale.ROOT) : null;
    // The relay edits the call so that a NULL gives the client's startup value. It cannot do that
    // for session_authorization, whose reset changes the role too.
    boolean edits =
        editable
            && !literal
            && flag < close
            && (setting != null ? !setting.equals("session_authorization") : parameter(name) >= 0);
    if (!literal && valueParameter < 0) {
      uses |=
          edits
              ? SettingUses.RESET
              : SettingUses.RESET_UNSEEN | (isNull ? SettingUses.RESET_SPELLED : 0);
    }
    boolean lasting = !local;
    if (setting != null) {
      lasting = found.setting(setting, uses);
    } else if (parameter(name) >= 0) {
      found.add(SETS_PARSE | (local ? SETS_LOCAL : SETS));
    } else {
      found.computedSetting(local);
    }
    if (setting != null
        ? edits || valueParameter >= 0 || (direct && setting.equals("role"))
        : parameter(name) >= 0) {
      found.settingCall(
          new SettingCall(
              setting,
              parameter(name),
              isLone(value, Lexer.STRING) ? found.comparable(tokens.value(value)) : null,
              valueParameter,
              uses,
              edits ? tokens.startOffset(value) : -1,
              edits ? tokens.endOffset(flag - 2) : -1));
    }
    found.add(lasting && isNull ? RESETS : 0);
  }

  /** Returns the index of the parameter that a client's whole argument is, or -1. */
  private int parameter(int i) {
    if (!direct || !isLone(i, Lexer.PARAMETER)) {
      return -1;
    }
    String digits = tokens.name(i).substring(1);
    int number = digits.length() <= 9 ? Integer.parseInt(digits) : 0;
    return number <= MAX_PARAMETER ? number - 1 : -1;
  }

  private int nextArgument(int from, int close) {
    return Math.min(tokens.itemEnd(from, close) + 1, close);
  }

  /** Returns whether a whole argument is one token of this kind, perhaps with a harmless cast. */
  private boolean isLone(int i, int kind) {
    int next = i + 1;
    if (tokens.kind(next) == ':' && LOSSLESS_CASTS.contains(tokens.word(next + 2))) {
      next += 3;
    }
    return tokens.kind(i) == kind && (tokens.kind(next) == ',' || tokens.kind(next) == ')');
  }

  private void advance(int argument) {
    String name = sequenceName(argument);
    found.add(ADVANCES_SEQUENCE | (name == null ? ANY_SEQUENCE : 0));
    if (name != null) {
      found.name(Use.SEQUENCE, name);
    }
  }

  /** Returns the last part of the name that an argument spells, if it is a literal. */
  private @Nullable String sequenceName(int argument) {
    if (!isLone(argument, Lexer.STRING)) {
      return null;
    }
    long held = found.allowance.held();
    Tokens path = new Tokens(new Source(tokens.value(argument), true), found);
    found.allowance.releaseTo(held);
    return path.isName(0) && path.lastPart(0) == path.count() - 1
        ? path.name(path.count() - 1)
        : null;
  }

  /** Returns where a client's own call of a built-in starts, with any qualifier, or else -1. */
  private int directCall(int i, int close) {
    int start = tokens.kind(i - 1) == '.' ? i - 2 : i;
    boolean builtIn =
        start == i
            || (tokens.isName(start)
                && tokens.name(start).equals("pg_catalog")
                && tokens.kind(start - 1) != '.');
    return direct && builtIn && tokens.kind(close) == ')' ? start : -1;
  }

  private void processCall(int i, ProcessCall.Kind kind, int close) {
    found.add(Builtins.function(tokens.name(i)));
    int start = directCall(i, close);
    if (start >= 0) {
      if (processes == null) {
        processes = new ProcessScanner(context, statementStart, statementEnd);
      }
      processes.call(kind, start, i + 1, close);
    }
  }

  private void sequenceCall(int i, boolean lastval, int close) {
    found.add(READS_SEQUENCE);
    int start = directCall(i, close);
    // A cursor's calls are made later, at its FETCH.
    if (start >= 0 && lastval == (close == i + 2) && !tokens.is(statementStart - 1, "for")) {
      if (!lastval) {
        found.readsSequence(sequenceName(i + 2));
      }
      found.sequenceCall(
          new SequenceCall(
              lastval,
              tokens.startOffset(start),
              tokens.startOffset(i + 1),
              tokens.startOffset(close)));
    }
  }

  private void string(int i) {
    int bits = tokens.classify(i);
    if ((bits & Literals.CLOCK) != 0 && context.isClient()) {
      found.add(CLOCK_LITERAL);
    }
    if (i < callEnd && (runsStrings || (bits & Literals.COMMAND) != 0)) {
      context
          .strings()
          .fragment(
              context, i, false, runsStrings || context.isFragment() ? found : found.quoted());
    }
  }

  /** The server's lexer ends := before an operator that touches it. */
  private void operator(int i) {
    String name = tokens.name(i);
    operators(name.equals("!=") ? "<>" : name);
    if (tokens.kind(i - 1) == ':' && name.length() > 1) {
      operators(name.substring(1));
    }
  }

  private void operators(String... names) {
    for (String name : names) {
      found.name(Use.OPERATOR, name);
    }
  }
}
