package dev.carpool.sql;

import static dev.carpool.sql.Effects.RESETS;
import static dev.carpool.sql.Effects.RESETS_ALL;
import static dev.carpool.sql.Effects.SETS;
import static dev.carpool.sql.Effects.SETS_LOCAL;
import static dev.carpool.sql.Effects.SETS_PARSE;
import static dev.carpool.sql.Effects.UNKNOWN;

import dev.carpool.sql.Command.Kind;
import java.util.Locale;
import java.util.StringJoiner;
import java.util.function.BiConsumer;

/** Reads one SET, RESET or SHOW statement, in any of its forms. Belongs to one thread. */
final class SetScanner {
  private final ScanContext context;
  private final Tokens tokens;
  private final Findings found;
  private final int to;
  private final BiConsumer<Kind, String> commands;
  private boolean local;

  SetScanner(ScanContext context, int to, BiConsumer<Kind, String> commands) {
    this.context = context;
    this.to = to;
    this.commands = commands;
    tokens = context.tokens();
    found = context.found();
  }

  /** Reads what follows SET. */
  void set(int from) {
    int i = from;
    boolean sessionForm =
        tokens.is(i, "session", "authorization") || tokens.is(i, "session", "characteristics");
    if (!isAssigned(i)
        && tokens.kind(i + 1) != '.'
        && (tokens.is(i, "local")
            || (tokens.is(i, "session") && (!sessionForm || isAssigned(i + 1))))) {
      local = tokens.is(i++, "local");
    }
    if (isAssigned(i)) {
      int value = tokens.lastPart(i) + 2;
      if (tokens.is(i, "role") && value == i + 2 && !tokens.is(value, "default")) {
        role(value);
      }
      change(dottedName(i), tokens.is(value, "default"));
    } else if (tokens.is(i, "time", "zone")) {
      change("timezone", tokens.is(i + 2, "local") || tokens.is(i + 2, "default"));
    } else if (tokens.is(i, "session", "authorization")) {
      change("session_authorization", tokens.is(i + 2, "default"));
    } else if (tokens.is(i, "session", "characteristics")) {
      characteristic(i, "isolation", "default_transaction_isolation");
      characteristic(i, "only", "default_transaction_read_only");
      characteristic(i, "write", "default_transaction_read_only");
      characteristic(i, "deferrable", "default_transaction_deferrable");
    } else {
      switch (tokens.word(i)) {
        case "role" -> {
          role(i + 1);
          change("role", false);
        }
        case "schema" -> change("search_path", false);
        case "xml" -> change("xmloption", false);
        case "names" ->
            change(
                "client_encoding",
                tokens.is(i + 1, "default") || (i + 1 == to && !context.isFragment()));
        case "transaction" ->
            found.add(SETS_LOCAL | (tokens.find(i, to, "serializable") < to ? Effects.LOCKS : 0));
        case "constraints" -> {}
        default -> unreadable(i);
      }
    }
  }

  /** Reads what follows RESET. */
  void reset(int i) {
    if (tokens.is(i, "all")) {
      found.add(SETS | SETS_PARSE | RESETS | RESETS_ALL);
      found.settings.add(
          SettingUses.ANY,
          SettingUses.LASTING
              | SettingUses.RESET
              | (context.isClient()
                  ? 0
                  : SettingUses.RESET_UNSEEN | SettingUses.RESET_SPELLED | SettingUses.MAYBE));
      commands.accept(Kind.RESET_ALL, "");
    } else if (tokens.is(i, "time", "zone")) {
      change("timezone", true);
    } else if (tokens.is(i, "session", "authorization")) {
      change("session_authorization", true);
    } else if (tokens.is(i, "transaction", "isolation")) {
      change("transaction_isolation", true);
    } else if (tokens.isName(i) && tokens.lastPart(i) + 1 == to) {
      change(dottedName(i), true);
    } else {
      unreadable(i);
    }
  }

  /** Reads what follows SHOW. */
  void show(int i) {
    found.ranCode = true;
    if (tokens.isName(i)) {
      found.readsSetting(dottedName(i));
    }
  }

  private void role(int i) {
    if (context.isClient() && i + 1 == to && (tokens.isName(i) || tokens.kind(i) == Lexer.STRING)) {
      String role = tokens.isName(i) ? tokens.name(i) : tokens.value(i);
      found.settingCall(
          new SettingCall(
              "role", -1, found.comparable(role), -1, found.change(local, true, true), -1, -1));
    }
  }

  private boolean isAssigned(int i) {
    int next = tokens.lastPart(i) + 1;
    return tokens.isName(i)
        && (tokens.is(next, "=")
            || tokens.is(next, "to")
            || tokens.is(next, "from", "current")
            // In format('SET x =%L', v) the operator takes in the percent sign.
            || tokens.is(next, "=%"));
  }

  private String dottedName(int first) {
    StringJoiner name = new StringJoiner(".");
    int last = tokens.lastPart(first);
    for (int i = first; i <= last && name.length() <= Findings.MAX_SETTING_NAME; i += 2) {
      name.add(tokens.name(i));
    }
    String spelling = name.toString();
    return Use.isAscii(spelling) ? spelling.toLowerCase(Locale.ROOT) : spelling;
  }

  private void characteristic(int from, String word, String setting) {
    if (context.isFragment() || tokens.find(from, to, word) < to) {
      change(setting, false);
    }
  }

  private void change(String name, boolean toDefault) {
    int unseen =
        toDefault && !context.isClient() ? SettingUses.RESET_UNSEEN | SettingUses.RESET_SPELLED : 0;
    boolean lasting =
        found.setting(name, found.change(local, !toDefault, context.isClient()) | unseen);
    if (toDefault && (lasting || local)) {
      found.add(lasting ? RESETS : 0);
      commands.accept(local ? Kind.RESET_LOCAL : Kind.RESET, name);
    }
  }

  /** A syntax error, unless the name is cut short where dynamic SQL will complete it. */
  private void unreadable(int from) {
    int i = tokens.isName(from) ? tokens.lastPart(from) + 1 : from;
    i += tokens.kind(i) == '.' ? 1 : 0;
    boolean cutShort = i >= tokens.count() || tokens.is(i, "%") || tokens.kind(i) == Lexer.OTHER;
    // At the very start of an appended string, SET more likely continues an UPDATE.
    boolean continues = context.level() == ScanContext.Level.APPENDED_FRAGMENT && from == 1;
    boolean ends = context.level() == ScanContext.Level.WHOLE_FRAGMENT && i >= tokens.count();
    if (context.isFragment() && cutShort && !continues && !ends) {
      found.computedSetting(local);
    } else if (!context.isFragment()) {
      found.add(UNKNOWN);
    }
  }
}
