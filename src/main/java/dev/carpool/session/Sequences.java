package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.sql.SequenceCall;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A client's latest values of currval and lastval. PostgreSQL offers no way to give them to another
 * session, so they are written into the statements that ask. Belongs to one event loop.
 */
public final class Sequences {
  private static final int MAX_KEPT = 1000;

  private final Map<Long, Long> current = new HashMap<>(0);
  private @Nullable Long last;

  public void forget() {
    last = null;
    current.clear();
  }

  /** Keeps a sequence's currval by its OID, or with an OID of zero, lastval. */
  public void keep(long sequence, long value) {
    if (sequence == 0) {
      last = value;
    } else if (current.size() < MAX_KEPT || current.containsKey(sequence)) {
      current.put(sequence, value);
    }
  }

  /**
   * Adds the edits that answer the calls from kept values.
   *
   * @param advanced the sequences that may have moved since the values were kept
   */
  public void answer(List<SequenceCall> calls, Collection<Long> advanced, Rewrite rewrite) {
    StringBuilder cases = new StringBuilder();
    current.forEach(
        (sequence, value) -> {
          if (!advanced.contains(sequence)) {
            cases.append(" WHEN ").append(sequence).append(" THEN ").append(int8(value));
          }
        });
    for (SequenceCall call : calls) {
      // A scalar subquery takes the name of its column, so the result's name does not change.
      if (call.lastval() && last != null && advanced.isEmpty()) {
        rewrite.replace(call.start(), call.close() + 1, "(SELECT " + int8(last) + " AS lastval)");
      } else if (!call.lastval() && !cases.isEmpty() && !isInFrom(rewrite.text(), call)) {
        rewrite.replace(
            call.start(),
            call.open() + 1,
            "(SELECT CASE s::pg_catalog.oid::pg_catalog.int8"
                + cases
                + " ELSE pg_catalog.currval(s) END AS currval FROM (SELECT (");
        rewrite.replace(call.close(), call.close() + 1, ")::pg_catalog.regclass AS s) AS s)");
      }
    }
  }

  /** In FROM, a subquery needs an alias where a function does not. */
  private static boolean isInFrom(byte[] text, SequenceCall call) {
    int from = Math.max(0, call.start() - 16);
    return new String(text, from, call.start() - from, ISO_8859_1).matches("(?is).*\\bfrom\\s*");
  }

  private static String int8(long value) {
    return "'" + value + "'::pg_catalog.int8";
  }
}
