package dev.carpool.sql;

/** What a text's first statement is. */
public enum StatementKind {
  BEGIN,
  /** Ends the transaction and starts no other, as does {@link #ROLLBACK}. */
  COMMIT,
  ROLLBACK,
  /** PostgreSQL analyses it at Parse. It does the other kinds only when they run. */
  PLANNABLE,
  OTHER
}
