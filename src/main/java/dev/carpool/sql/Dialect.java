package dev.carpool.sql;

/**
 * The session settings that decide where tokens end.
 *
 * @param standardStrings standard_conforming_strings
 * @param clientEncoding client_encoding, as PostgreSQL spells it in ParameterStatus
 */
public record Dialect(boolean standardStrings, String clientEncoding) {
  /** PostgreSQL's usual settings. */
  public static final Dialect DEFAULT = new Dialect(true, "UTF8");
}
