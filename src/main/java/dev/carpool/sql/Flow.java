package dev.carpool.sql;

/** What a client's text does to its transaction and to the protocol, as bits. */
public final class Flow {
  /** If it succeeds, a transaction block may be open after it. */
  public static final int OPENS = 1;

  /** If it succeeds, none is. */
  public static final int CLOSES = 1 << 1;

  /** Some statement commits or prepares a transaction. */
  public static final int COMMITS = 1 << 2;

  /** Some statement rolls back a transaction, or part of one. */
  public static final int ROLLS_BACK = 1 << 3;

  /** The server may wait for the client's data. */
  public static final int COPIES_IN = 1 << 4;

  /** Some statement may make its transaction serializable. */
  public static final int SERIALIZES = 1 << 5;

  /** Some statement may make its transaction keep the first snapshot that it takes. */
  public static final int KEEPS_SNAPSHOT = 1 << 6;

  /** Some statement has a keyword such as CURRENT_TIMESTAMP. */
  public static final int READS_CLOCK = 1 << 7;

  /** Some statement rolls back a whole transaction, and not just to a savepoint. */
  public static final int ABORTS = 1 << 8;

  private Flow() {}

  /** The bits of one text followed by another. */
  public static int then(int earlier, int later) {
    return ((later & (OPENS | CLOSES)) == 0 ? earlier : earlier & ~(OPENS | CLOSES)) | later;
  }
}
