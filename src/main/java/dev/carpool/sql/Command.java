package dev.carpool.sql;

/**
 * A top-level statement that the relay must act on. Offsets count bytes from the start of the text.
 *
 * @param name the prepared statement, or the setting in lower case; empty if the kind has none
 * @param index the position among the text's non-empty statements
 * @param start where the statement's first token starts
 * @param end where its last token ends
 * @param bodyStart for PREPARE, where the first token after AS starts; otherwise -1
 * @param flow the {@link Flow} bits of the text up to here
 */
public record Command(
    Kind kind, String name, int index, int start, int end, int bodyStart, int flow) {
  /** What the statement does. */
  public enum Kind {
    PREPARE,
    /** Also under EXPLAIN and CREATE TABLE AS. */
    EXECUTE,
    DEALLOCATE,
    DEALLOCATE_ALL,
    DISCARD_ALL,
    /** Also SET x TO DEFAULT. */
    RESET,
    /** SET LOCAL x TO DEFAULT. */
    RESET_LOCAL,
    RESET_ALL
  }
}
