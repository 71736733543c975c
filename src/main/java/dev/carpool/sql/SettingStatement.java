package dev.carpool.sql;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A statement that only gives settings constant values: one SET, or a SELECT of calls of
 * set_config. Immutable.
 *
 * @param isCall it is such a SELECT, which takes a snapshot and returns the values
 * @param dependsOnTypes a parameter's declared type can choose a user's function of that name
 */
public record SettingStatement(
    boolean isCall, List<Assignment> assignments, int parameters, boolean dependsOnTypes) {
  /**
   * One value, in ASCII.
   *
   * @param name in lower case
   * @param value as set_config would be given it
   * @param column the name of the call's result; null for SET
   */
  public record Assignment(String name, String value, boolean local, @Nullable String column) {}

  /** Whether a text with this analysis may be one. */
  public static boolean mayBe(Analysis analysis) {
    int sets = Effects.SETS | Effects.SETS_LOCAL;
    return (analysis.effects() & sets) != 0
        && (analysis.effects() & ~(sets | Effects.SETS_PARSE | Effects.UNSHAREABLE)) == 0
        && analysis.statements() == 1;
  }

  /** Returns null unless PostgreSQL is sure to read the text as one, with all these parameters. */
  public static @Nullable SettingStatement read(byte[] sql, List<String> parameters) {
    return new SettingStatementParser(sql, parameters).parse();
  }

  /** The same, before it is bound: each parameter stands for the empty string. */
  public static @Nullable SettingStatement readUnbound(byte[] sql) {
    return new SettingStatementParser(sql, null).parse();
  }
}
