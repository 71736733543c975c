package dev.carpool.sql;

import static dev.carpool.sql.Effects.COMPUTED_SETTING;
import static dev.carpool.sql.Effects.OPAQUE;
import static dev.carpool.sql.Effects.PARSE_SETTINGS;
import static dev.carpool.sql.Effects.RUNS_UNSEEN_CODE;
import static dev.carpool.sql.Effects.SEED;
import static dev.carpool.sql.Effects.SETS;
import static dev.carpool.sql.Effects.SETS_LOCAL;
import static dev.carpool.sql.Effects.SETS_PARSE;
import static dev.carpool.sql.Effects.implied;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What the scanners have found in a text and the bodies inside it. Belongs to one thread. */
final class Findings {
  private static final int MAX_NAMES = 10_000;
  private static final int MAX_SETTING_NAME = 256;

  /** Every transaction starts these afresh, however they were set. */
  private static final Set<String> TRANSACTION_SETTINGS =
      Set.of("transaction_isolation", "transaction_read_only", "transaction_deferrable");

  final boolean utf8;
  final SettingUses settings = new SettingUses();
  final Set<SettingCall> settingCalls = new LinkedHashSet<>();
  final Set<String> names = new LinkedHashSet<>();
  final List<Command> commands = new ArrayList<>();
  final List<SequenceCall> sequenceCalls = new ArrayList<>();
  final List<ProcessCall> processCalls = new ArrayList<>();
  final Set<DatabaseCommand> databaseCommands = new LinkedHashSet<>();
  StatementKind kind = StatementKind.OTHER;
  int flow;

  /** Whether a statement has been scanned that does more than change settings. */
  boolean ranCode;

  private int effects;
  private @Nullable Findings quoted;

  /** The bytes of nested text that may still be lexed, which keeps the work linear. */
  private long budget;

  Findings(boolean utf8, int length) {
    this.utf8 = utf8;
    budget = 8L * length + 65_536;
  }

  void add(int bits) {
    effects |= bits;
  }

  boolean has(int bits) {
    return (effects & bits) != 0;
  }

  void name(Use use, String name) {
    if (names.size() < MAX_NAMES) {
      names.add(use.of(name, utf8));
    } else {
      add(RUNS_UNSEEN_CODE);
    }
  }

  /**
   * Notes that a setting is changed, and returns whether the change can outlive the transaction.
   */
  boolean setting(String spelling, int uses) {
    String name = spelling.toLowerCase(Locale.ROOT);
    add(PARSE_SETTINGS.contains(name) ? SETS_PARSE : 0);
    if (name.equals("seed") || TRANSACTION_SETTINGS.contains(name)) {
      add(name.equals("seed") ? SEED : SETS_LOCAL);
      return false;
    }
    boolean lasting = (uses & SettingUses.LASTING) != 0;
    add(lasting ? SETS : SETS_LOCAL);
    // No real name has a percent sign: this one is a template for format().
    if (name.contains("%") || !Use.isAscii(name) || name.length() > MAX_SETTING_NAME) {
      computedSetting(!lasting);
    } else if (!name.isEmpty()) {
      settings.add(name, uses);
    }
    if (name.equals("session_authorization")) {
      settings.add("role", uses);
    }
    add(lasting && settings.has(SettingUses.ANY, SettingUses.ASSIGNED) ? COMPUTED_SETTING : 0);
    return lasting;
  }

  /**
   * The bits for a change of a setting.
   *
   * @param certain the change happens whenever the statement succeeds
   */
  int change(boolean local, boolean assigns, boolean certain) {
    int lasting =
        local ? 0 : SettingUses.LASTING | (assigns ? SettingUses.ASSIGNED : SettingUses.RESET);
    return SettingUses.CHANGED
        | lasting
        | (!certain ? SettingUses.MAYBE : ranCode ? 0 : SettingUses.FIRST);
  }

  /** Notes that a setting is read. Only a custom one can be missing, and so needs its name kept. */
  void readsSetting(String spelling) {
    if (spelling.equals(SettingUses.ANY)
        || !Use.isAscii(spelling)
        || spelling.length() > MAX_SETTING_NAME) {
      settings.add(SettingUses.ANY, SettingUses.READ);
    } else if (SettingUses.isCustom(spelling)) {
      settings.add(spelling.toLowerCase(Locale.ROOT), SettingUses.READ);
    }
  }

  /** Notes that a setting with an unknown name is changed. */
  void computedSetting(boolean local) {
    add(SETS_PARSE | (local ? SETS_LOCAL : SETS | COMPUTED_SETTING));
    settings.add(SettingUses.ANY, SettingUses.CHANGED | SettingUses.MAYBE);
  }

  /** Returns whether a nested text of this length may be lexed. */
  boolean spend(int length) {
    budget -= length;
    return budget >= 0;
  }

  /** Returns the findings that count only if a routine runs its string arguments as SQL. */
  Findings quoted() {
    if (quoted == null) {
      quoted = new Findings(utf8, 0);
      quoted.budget = budget;
    }
    return quoted;
  }

  Analysis finish(int statements, String shape) {
    Analysis arguments = quoted == null ? null : quoted.finish(0, "");
    if (arguments != null && has(OPAQUE)) {
      add(Effects.ofArguments(arguments.effects(), effects));
      settings.addAll(arguments.settings(), 0);
      names.addAll(arguments.names());
    }
    return new Analysis(this, implied(effects), statements, shape, arguments);
  }
}
