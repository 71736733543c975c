package dev.carpool.sql;

import java.util.Set;

/** What a statement may do, as bits. Zero is one plain read. Safe on any thread. */
public final class Effects {
  /** May leave a session-level setting; the names are listed beside the bits. */
  public static final int SETS = 1;

  /** Changes a setting until the transaction ends. */
  public static final int SETS_LOCAL = 1 << 1;

  /** Sets or resets, for the session or not, one of {@link #PARSE_SETTINGS}. */
  public static final int SETS_PARSE = 1 << 2;

  /** Returns a setting to the server connection's default. Comes with {@link #SETS}. */
  public static final int RESETS = 1 << 3;

  /** RESET ALL or DISCARD ALL. Comes with {@link #RESETS}. */
  public static final int RESETS_ALL = 1 << 4;

  /** May leave a session-level setting whose name cannot be known. */
  public static final int COMPUTED_SETTING = 1 << 5;

  /** Runs code that cannot be read, so it may leave any state. */
  public static final int OPAQUE = 1 << 6;

  /** May create or drop temporary objects. */
  public static final int TEMP = 1 << 7;

  /** May leave a cursor that outlives the transaction. */
  public static final int CURSOR = 1 << 8;

  /** Takes or releases a session-level advisory lock. */
  public static final int ADVISORY = 1 << 9;

  /** Changes or reads the channels that the session listens on. */
  public static final int LISTEN = 1 << 10;

  /** Sends a notification. */
  public static final int NOTIFY = 1 << 11;

  /** Runs PREPARE or DEALLOCATE inside a routine or a DO block. */
  public static final int PREPARES = 1 << 12;

  /** Reads the session's list of prepared statements. */
  public static final int READS_PREPARED = 1 << 13;

  /** Loads a library, or leaves extension state that nothing can probe or scrub. */
  public static final int LOAD = 1 << 14;

  /** Seeds the session's random numbers. */
  public static final int SEED = 1 << 15;

  /** May change what currval and lastval return. */
  public static final int ADVANCES_SEQUENCE = 1 << 16;

  /** Calls currval or lastval. */
  public static final int READS_SEQUENCE = 1 << 17;

  /** May change what a name reaches, or a role's login or defaults. */
  public static final int DDL = 1 << 18;

  /** May change rows. */
  public static final int WRITES = 1 << 19;

  /** Not known to be inert: the connection is scrubbed before it serves another client. */
  public static final int UNKNOWN = 1 << 20;

  /** Anything but one plain read that locks no rows and reads nothing of its session. */
  public static final int UNSHAREABLE = 1 << 21;

  /** Holds a literal such as 'now', which takes its value when the statement is parsed. */
  public static final int CLOCK_LITERAL = 1 << 22;

  /** May advance sequences other than those listed. Comes with {@link #ADVANCES_SEQUENCE}. */
  public static final int ANY_SEQUENCE = 1 << 23;

  /** Executes a text that it was given or has read, rather than one that it builds. */
  public static final int RUNS_DATA = 1 << 24;

  /** May advance a sequence with CACHE above 1, whose unused values the backend keeps. */
  public static final int CACHED_SEQUENCE = 1 << 25;

  /** A routine's plans stay in the backend, with literals read under {@link #PARSE_SETTINGS}. */
  public static final int KEEPS_LITERALS = 1 << 26;

  /** A plan may keep a value that is right for this client alone, such as 'now'. */
  public static final int KEEPS_OWN_VALUES = 1 << 27;

  /** Runs a routine of a user's, whose plans stay in the backend and check schema USAGE once. */
  public static final int RUNS_ROUTINE = 1 << 28;

  /** Its transaction holds more than a read's until it ends: a lock, an ID or a snapshot. */
  public static final int LOCKS = 1 << 29;

  /** A routine's variables keep for good the types that this search path gives their names. */
  public static final int KEEPS_TYPES = 1 << 30;

  /** Fires a trigger or a constraint that can be deferred. See {@link #mayRunAtCommit}. */
  public static final int DEFERS = 1 << 31;

  /** What running SQL or code that cannot be read amounts to. */
  public static final int RUNS_UNSEEN_CODE = OPAQUE | ADVANCES_SEQUENCE | ANY_SEQUENCE;

  /** Stands for all bits where the catalog must first be asked. */
  public static final int UNRESOLVED = -1;

  /** What pins a client for good, since PostgreSQL cannot be asked whether it happened. */
  public static final int UNVERIFIABLE = COMPUTED_SETTING | LOAD | SEED;

  /** What a plain read may have. */
  private static final int PLAIN = CLOCK_LITERAL | RUNS_ROUTINE | KEEPS_LITERALS;

  private static final int READING =
      PLAIN
          | UNSHAREABLE
          | SETS_LOCAL
          | SETS_PARSE
          | READS_PREPARED
          | KEEPS_OWN_VALUES
          | KEEPS_TYPES;

  /** What stays in the session after the transaction. */
  private static final int LASTING =
      SETS | TEMP | CURSOR | ADVISORY | LISTEN | PREPARES | UNVERIFIABLE;

  /** The settings that change how SQL text and its literals are parsed, in lower case. */
  public static final Set<String> PARSE_SETTINGS =
      Set.of(
          "datestyle",
          "timezone",
          "intervalstyle",
          "client_encoding",
          "standard_conforming_strings",
          "backslash_quote",
          "array_nulls",
          "transform_null_equals",
          "lc_monetary",
          "xmloption",
          "timezone_abbreviations");

  private Effects() {}

  /** Whether a statement with these effects may run in a shared batch. */
  public static boolean isPlainRead(int effects) {
    return (effects & ~PLAIN) == 0;
  }

  /**
   * Whether COMMIT and ROLLBACK would be alike to it, and release only a read's locks. The caller
   * must judge the isolation level of the BEGIN or the session, and what PREPARE and EXECUTE name.
   */
  public static boolean onlyReads(int effects) {
    return (effects & ~READING) == 0;
  }

  /** Whether its transaction's COMMIT may run triggers, checks or the rest of a held cursor. */
  public static boolean mayRunAtCommit(int effects) {
    return (effects & (DEFERS | CURSOR | UNKNOWN | OPAQUE)) != 0;
  }

  /**
   * Returns which effects of string arguments count, given those of the code that gets them. Words
   * in a string are no reason to pin a client, unless the code executes what it is given.
   */
  public static int ofArguments(int arguments, int code) {
    return arguments & ~CLOCK_LITERAL & ~((code & RUNS_DATA) == 0 ? UNVERIFIABLE : 0);
  }

  /** Whether it may be an ALTER or a DROP, which can outdate the types of routines' variables. */
  public static boolean mayChangeTypes(int effects) {
    return (effects & (DDL | OPAQUE)) == (DDL | OPAQUE);
  }

  /** Returns the bits with those that they imply. */
  public static int implied(int effects) {
    boolean routineLeaves = (effects & RUNS_ROUTINE) != 0 && (effects & LASTING) != 0;
    int unknown = routineLeaves || (effects & (OPAQUE | DDL)) != 0 ? UNKNOWN : 0;
    return effects | unknown | (isPlainRead(effects) ? 0 : UNSHAREABLE);
  }
}
