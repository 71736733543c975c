package dev.carpool.sharing;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.StatementKind;
import dev.carpool.stats.Counter;
import org.jspecify.annotations.Nullable;

/** Why a request was not sent in a shared batch. */
@SuppressWarnings("ImmutableEnumChecker")
public enum NotShared {
  ALONE,
  TRANSACTION,
  MULTIPLE_STATEMENTS,
  UTILITY,
  WRITE,
  LOCKS,
  FUNCTION,
  PROTOCOL,
  SESSION,
  CATALOG,
  NO_STANDING,
  REPEAT_BUDGET,
  DISABLED;

  public final Counter counter =
      Counter.of("not_shared", "Transactions that took a server connection of their own.", this);

  /** What a text shows by itself that keeps it from sharing, or null if it looks a plain read. */
  public static @Nullable NotShared of(Analysis text) {
    int effects = text.effects();
    if (Effects.isPlainRead(effects) && text.statements() == 1) {
      return null;
    }
    if (text.kind() == StatementKind.BEGIN || text.endsTransaction()) {
      return TRANSACTION;
    }
    if (text.statements() > 1) {
      return MULTIPLE_STATEMENTS;
    }
    if (text.kind() != StatementKind.PLANNABLE) {
      return UTILITY;
    }
    if ((effects & (Effects.WRITES | Effects.DDL)) != 0) {
      return WRITE;
    }
    return (effects & Effects.LOCKS) != 0 ? LOCKS : FUNCTION;
  }
}
