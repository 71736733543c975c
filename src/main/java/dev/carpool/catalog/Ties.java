package dev.carpool.catalog;

import dev.carpool.sql.Use;
import java.util.Set;

/** What ties a read's result to the server that runs it, as bits. Safe on any thread. */
public final class Ties {
  /** It describes the server, or reads what the WAL does not keep exact, such as a sequence. */
  public static final int SERVER = 1 << 30;

  /** It reads the server's clock, or its transaction's. */
  public static final int CLOCK = 1 << 29;

  static final int ALL = SERVER | CLOCK;

  private static final Set<String> PORTABLE =
      Set.of("pg_typeof", "pg_size_pretty", "pg_size_bytes", "pg_has_role");
  private static final Set<String> CLOCKS =
      Set.of("now", "transaction_timestamp", "clock_timestamp", "timeofday", "age", "uuidv7");

  private Ties() {}

  static int ofCall(String function) {
    if (function.startsWith("pg_") || function.equals("version")) {
      return PORTABLE.contains(function) ? 0 : SERVER;
    }
    return CLOCKS.contains(function) ? CLOCK : 0;
  }

  /** For an item of {@link dev.carpool.sql.Analysis#names}. Replay does not keep command IDs. */
  static int ofName(String name) {
    if (name.equals("rcmin") || name.equals("rcmax")) {
      return SERVER;
    }
    return Use.in(name) == Use.CALL ? ofCall(name.substring(1)) : 0;
  }
}
