package dev.carpool.sql;

/**
 * The session settings that decide where tokens end.
 *
 * @param standardStrings standard_conforming_strings
 * @param clientEncoding client_encoding, as PostgreSQL spells it in ParameterStatus
 */
public record Dialect(boolean standardStrings, String clientEncoding) {
  public boolean isUtf8() {
    return clientEncoding.equals("UTF8");
  }
}
