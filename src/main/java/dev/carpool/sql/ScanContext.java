package dev.carpool.sql;

/**
 * One text being scanned: the client's own, or a string inside it.
 *
 * @param depth how many strings the text is nested in
 */
record ScanContext(Tokens tokens, Findings found, Level level, int depth, Strings strings) {
  /** Scans the code inside a text's strings. */
  interface Strings {
    void routine(Findings found, String language, String body, int depth);

    /**
     * Scans the string at this index as SQL that may be run.
     *
     * @param updates other strings hold an UPDATE or ALTER, of which a SET is probably a clause
     */
    void fragment(ScanContext context, int i, boolean updates, Findings into);
  }

  /** Where a text comes from. */
  enum Level {
    CLIENT,
    SQL_BODY,
    PLPGSQL_BODY,
    /** A string that may be run as SQL, or be the start of what is run. */
    FRAGMENT,
    /** Such a string to which nothing is appended. */
    WHOLE_FRAGMENT,
    /** Such a string that is appended to another, so that it may start in mid-statement. */
    APPENDED_FRAGMENT
  }

  boolean isClient() {
    return level == Level.CLIENT;
  }

  boolean isFragment() {
    return level == Level.FRAGMENT
        || level == Level.WHOLE_FRAGMENT
        || level == Level.APPENDED_FRAGMENT;
  }
}
