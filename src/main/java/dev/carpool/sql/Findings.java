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
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What the scanners have found in a text and the bodies inside it. Belongs to one thread. */
final class Findings {
  static final int MAX_NAMES = 10_000;
  private static final int MAX_COMMANDS = 10_000;
  private static final int MAX_REPEATED_COMMANDS = 1000;
  private static final int MAX_SETTING_CALLS = 1000;
  private static final int MAX_SEQUENCE_CALLS = 30_000;
  private static final int MAX_SEQUENCE_CALL_BYTES = 1024;
  private static final int MAX_READ_SEQUENCES = 128;
  static final int MAX_SETTING_NAME = 256;

  /** Every transaction starts these afresh, however they were set. */
  private static final Set<String> TRANSACTION_SETTINGS =
      Set.of("transaction_isolation", "transaction_read_only", "transaction_deferrable");

  final boolean utf8;
  final Allowance allowance;
  final SettingUses settings = new SettingUses();
  final Set<SettingCall> settingCalls = new LinkedHashSet<>();
  final Set<String> names = new LinkedHashSet<>();
  final List<Command> commands = new ArrayList<>();
  final List<SequenceCall> sequenceCalls = new ArrayList<>();
  final Set<String> readSequences = new LinkedHashSet<>();
  final List<ProcessCall> processCalls = new ArrayList<>();
  final Set<DatabaseCommand> databaseCommands = new LinkedHashSet<>();
  StatementKind kind = StatementKind.OTHER;
  int flow;
  boolean unread;

  /** Whether a statement has been scanned that does more than change settings. */
  boolean ranCode;

  /** The index of the client's statement that is being scanned. */
  int statement;

  int definingStatements = 1;

  /** Whether every statement of the client's only stores or removes what it names. */
  boolean onlyDefines = true;

  /** The statements executed since the last other command, and the flow at the time. */
  private final Set<String> executed = new HashSet<>();

  private boolean tooManySequenceCalls;
  private boolean readsUnnamedSequence;
  private int effects;
  private @Nullable Findings quoted;

  /** The bytes of nested text that may still be lexed, which keeps the work linear. */
  private long budget;

  Findings(boolean utf8, int length) {
    this(utf8, length, new Allowance(length));
  }

  private Findings(boolean utf8, int length, Allowance allowance) {
    this.allowance = allowance;
    this.utf8 = utf8;
    budget = 8L * length + 65_536;
  }

  void add(int bits) {
    effects |= bits;
  }

  /** Lists a command. In a long script, an EXECUTE that repeats an earlier one is left out. */
  void command(Command command) {
    if (command.kind() != Command.Kind.EXECUTE) {
      executed.clear();
    } else if (commands.size() >= MAX_REPEATED_COMMANDS
        && !executed.add(command.flow() + " " + command.name())) {
      return;
    }
    Allowance.require(commands.size() < MAX_COMMANDS);
    commands.add(command);
  }

  void settingCall(SettingCall call) {
    Allowance.require(settingCalls.size() < MAX_SETTING_CALLS);
    settingCalls.add(call);
  }

  /**
   * Lists a call. Past a bound none is listed, and all are left to PostgreSQL, like a routine's.
   */
  void sequenceCall(SequenceCall call) {
    tooManySequenceCalls |=
        sequenceCalls.size() >= MAX_SEQUENCE_CALLS
            || call.close() - call.open() > MAX_SEQUENCE_CALL_BYTES;
    if (tooManySequenceCalls) {
      sequenceCalls.clear();
    } else {
      sequenceCalls.add(call);
    }
  }

  /** Notes the unqualified name that currval is given, or null if it is no literal. */
  void readsSequence(@Nullable String name) {
    readsUnnamedSequence |= name == null || readSequences.size() >= MAX_READ_SEQUENCES;
    if (readsUnnamedSequence) {
      readSequences.clear();
    } else {
      readSequences.add(name);
    }
  }

  /**
   * Returns a value if its bytes mean the same for every client, and else null. Outside UTF-8 they
   * may be masked, or spell something else in another encoding.
   */
  @Nullable String comparable(String value) {
    return utf8 || Use.isAscii(value) ? value : null;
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
      add(name.equals("transaction_isolation") ? Effects.LOCKS : 0); // It may be serializable.
      return false;
    }
    boolean lasting = (uses & SettingUses.LASTING) != 0;
    add(lasting ? SETS : SETS_LOCAL);
    // No real name has a percent sign: this one is a template for format().
    if (name.contains("%") || !Use.isAscii(name) || name.length() > MAX_SETTING_NAME) {
      computedSetting(!lasting);
    } else if (!name.isEmpty()) {
      settings.add(name, uses);
      if ((uses & SettingUses.FIRST) != 0 && SettingUses.isCustom(name)) {
        definingStatements = statement + 1;
      }
    }
    if (name.equals("session_authorization")) {
      settings.add("role", uses);
    }
    add(lasting && settings.has(SettingUses.ANY, SettingUses.ASSIGNED) ? COMPUTED_SETTING : 0);
    return lasting;
  }

  /**
   * Returns the {@link SettingUses} bits for a change of a setting.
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
      quoted = new Findings(utf8, 0, allowance);
      quoted.budget = budget;
    }
    return quoted;
  }

  /** Returns what is assumed of a text that exceeds its {@link Allowance}. */
  static Analysis unread() {
    Findings found = new Findings(false, 0);
    found.unread = true;
    found.onlyDefines = false;
    found.kind = StatementKind.PLANNABLE;
    found.flow = Flow.COPIES_IN;
    found.add(RUNS_UNSEEN_CODE | Effects.DDL | Effects.CLOCK_LITERAL);
    found.computedSetting(false);
    return found.finish(1, "...");
  }

  Analysis finish(int statements, String shape) {
    Analysis arguments = quoted == null ? null : quoted.finish(0, "");
    if (arguments != null && (effects & OPAQUE) != 0) {
      add(Effects.ofArguments(arguments.effects(), effects));
      settings.addAll(arguments.settings(), 0);
      names.addAll(arguments.names());
    }
    return new Analysis(this, implied(effects), statements, shape, arguments);
  }
}
