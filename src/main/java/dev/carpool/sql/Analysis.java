package dev.carpool.sql;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What the text of one Query or Parse names and may do. Texts that differ only in literals that do
 * not matter share one instance. Belongs to the thread of the analyzer that made it.
 */
public final class Analysis {
  private final int effects;
  private final List<String> settings;
  private final int[] settingParameters;
  private final List<String> names;
  private final int statements;
  private final String shape;
  private final List<Command> commands;
  private final List<SequenceCall> sequenceCalls;
  private @Nullable Object reach;
  private @Nullable Object standing;

  Analysis(int effects, String shape) {
    this.effects = effects;
    this.shape = shape;
    settings = List.of();
    settingParameters = new int[0];
    names = List.of();
    statements = 1;
    commands = List.of();
    sequenceCalls = List.of();
  }

  /** Returns the {@link Effects} that show in the text itself. */
  public int effects() {
    return effects;
  }

  /** Returns the settings that the text may leave changed, in lower case. */
  public List<String> settings() {
    return settings;
  }

  /** Returns the zero-based parameters that name a session-level setting. Do not modify it. */
  public int[] settingParameters() {
    return settingParameters;
  }

  /** Returns the identifiers and operators that the catalog must look up. */
  public List<String> names() {
    return names;
  }

  /** Returns the number of non-empty statements. */
  public int statements() {
    return statements;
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

  /** Returns what the catalog keeps here. */
  public @Nullable Object reach() {
    return reach;
  }

  /** Keeps the catalog's verdict. */
  public void reach(@Nullable Object reach) {
    this.reach = reach;
  }

  /** Returns what sharing keeps here. */
  public @Nullable Object standing() {
    return standing;
  }

  /** Keeps sharing's record of this shape. */
  public void standing(@Nullable Object standing) {
    this.standing = standing;
  }
}
