package dev.carpool.sql;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What the text of one Query or Parse names and may do. Texts that differ only in literals that do
 * not matter share one instance. Belongs to the thread of the analyzer that made it.
 */
public final class Analysis {
  private final int effects;
  private final int flow;
  private final SettingUses settings;
  private final List<SettingCall> settingCalls;
  private final List<String> names;
  private final int statements;
  private final int definingStatements;
  private final boolean onlyDefines;
  private final StatementKind kind;
  private final String shape;
  private final List<Command> commands;
  private final List<SequenceCall> sequenceCalls;
  private final List<ProcessCall> processCalls;
  private final List<DatabaseCommand> databaseCommands;
  private final @Nullable Analysis quoted;
  private final List<String> readSequences;
  private final boolean unread;
  private int weight;
  private Map<Integer, Analysis> bodies = Map.of();
  private @Nullable Object reach;
  private @Nullable Object history;
  private @Nullable Object tally;

  /** For how many more runs it counts as one that a transaction ends after. */
  private int endings = 1;

  Analysis(Findings found, int effects, int statements, String shape, @Nullable Analysis quoted) {
    this.effects = effects;
    this.statements = statements;
    this.shape = shape;
    this.quoted = quoted;
    kind = found.kind;
    definingStatements = found.definingStatements;
    onlyDefines = found.onlyDefines;
    unread = found.unread;
    readSequences = List.copyOf(found.readSequences);
    flow = found.flow;
    settings = found.settings.orNone();
    settingCalls = List.copyOf(found.settingCalls);
    names = List.copyOf(found.names);
    commands = List.copyOf(found.commands);
    sequenceCalls = List.copyOf(found.sequenceCalls);
    processCalls = List.copyOf(found.processCalls);
    databaseCommands = List.copyOf(found.databaseCommands);
    int items =
        names.size()
            + settings.size()
            + settingCalls.size()
            + commands.size()
            + sequenceCalls.size() / 2
            + readSequences.size()
            + databaseCommands.size();
    int calls = processCalls.stream().mapToInt(ProcessCall::weight).sum();
    weight = 400 + calls + shape.length() + 96 * items + (quoted == null ? 0 : quoted.weight);
  }

  /** Returns the {@link Effects} that show in the text itself. */
  public int effects() {
    return effects;
  }

  /** Returns whether the text was too intricate to read, so that it may do anything. */
  public boolean isUnread() {
    return unread;
  }

  /** Returns the analysis of a PREPARE's body, if it was made along with this one. */
  public @Nullable Analysis body(Command prepare) {
    return bodies.get(prepare.index());
  }

  /** Keeps the analysis of a PREPARE's body. Call it only before this is handed on. */
  void keepBody(Command prepare, Analysis body) {
    bodies = bodies.isEmpty() ? new HashMap<>() : bodies;
    bodies.put(prepare.index(), body);
    weight += body.weight;
  }

  /** Returns the unqualified names that its calls of currval read; none unless all are known. */
  public List<String> readSequences() {
    return readSequences;
  }

  /** Returns its {@link Flow} bits. */
  public int flow() {
    return flow;
  }

  public SettingUses settings() {
    return settings;
  }

  /** Returns the calls of set_config that only a Bind completes. */
  public List<SettingCall> settingCalls() {
    return settingCalls;
  }

  /**
   * Returns the identifiers and operators that the catalog must look up, each with its {@link Use}.
   */
  public List<String> names() {
    return names;
  }

  /** Returns whether {@link #names} is full, so that it may lack some. */
  public boolean hasMoreNames() {
    return names.size() >= Findings.MAX_NAMES;
  }

  /** Returns the number of non-empty statements. */
  public int statements() {
    return statements;
  }

  public StatementKind kind() {
    return kind;
  }

  /** Returns the start of the text without its literals and comments, fit for a log. */
  public String shape() {
    return shape;
  }

  /** Returns the statements that the relay must act on, in order. */
  public List<Command> commands() {
    return commands;
  }

  /** Returns the calls of currval and lastval, in order. */
  public List<SequenceCall> sequenceCalls() {
    return sequenceCalls;
  }

  /** Returns the calls that give or take a process ID, in order. */
  public List<ProcessCall> processCalls() {
    return processCalls;
  }

  /** Returns the statements that need a database to themselves. */
  public List<DatabaseCommand> databaseCommands() {
    return databaseCommands;
  }

  /** Returns what the string arguments of its calls would do if a routine ran them as SQL. */
  public @Nullable Analysis quoted() {
    return quoted;
  }

  /** Returns roughly how many bytes this retains. */
  public int weight() {
    return weight;
  }

  /** Returns what the catalog keeps here. */
  public @Nullable Object reach() {
    return reach;
  }

  /** Keeps the catalog's verdict. */
  public void reach(@Nullable Object reach) {
    this.reach = reach;
  }

  /** Returns what sharing keeps here. */
  public @Nullable Object history() {
    return history;
  }

  /** Keeps sharing's record of this shape. */
  public void history(@Nullable Object history) {
    this.history = history;
  }

  /** Returns what the statement table keeps here. */
  public @Nullable Object tally() {
    return tally;
  }

  /** Keeps this shape's row of the statement table. */
  public void tally(Object tally) {
    this.tally = tally;
  }

  /** Returns whether it is one BEGIN or START TRANSACTION, and nothing else. */
  public boolean isBegin() {
    return kind == StatementKind.BEGIN && statements == 1;
  }

  /** Returns whether it is one COMMIT or ROLLBACK, and starts no other transaction. */
  public boolean endsTransaction() {
    return (kind == StatementKind.COMMIT || kind == StatementKind.ROLLBACK) && statements == 1;
  }

  /**
   * Returns how many statements must complete for each custom setting that is set first to exist.
   */
  public int definingStatements() {
    return definingStatements;
  }

  /** Whether a client's text calls none of the routines that it names, but for event triggers. */
  public boolean onlyDefines() {
    return onlyDefines;
  }

  /** Records which statement came next in a transaction. */
  public void followedBy(Analysis next) {
    endings = next.endsTransaction() ? 8 : Math.max(0, endings - 1);
  }

  /** Returns whether a transaction has lately ended right after it. */
  public boolean oftenComesLast() {
    return endings > 0;
  }
}
