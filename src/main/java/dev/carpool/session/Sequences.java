package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.sql.SequenceCall;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A client's latest values of currval and lastval. PostgreSQL offers no way to give them to another
 * session, so they are written into the statements that ask. Belongs to one event loop.
 */
public final class Sequences {
  private static final int MAX_KEPT = 1000;

  /** An argument that may be evaluated twice: it calls nothing but pg_get_serial_sequence. */
  private static final Pattern STABLE =
      Pattern.compile(
          "(?is)\\s*(?:(?:pg_catalog\\.)?pg_get_serial_sequence\\s*\\(|cast\\s*\\()?[^(]*");

  private final Map<Long, Long> current = new HashMap<>(0);
  private @Nullable Long last;
  private long uses;

  /** Counts the client's transactions that used a sequence. */
  public long uses() {
    return uses;
  }

  int size() {
    return current.size();
  }

  public void used() {
    uses++;
  }

  public void forget() {
    last = null;
    current.clear();
  }

  /** Forgets one value, named as for {@link #keep}. */
  public void forget(long sequence) {
    current.remove(sequence);
    last = sequence == 0 ? null : last;
  }

  /** Keeps a sequence's currval by its OID, or for zero, lastval. */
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
      // A CASE takes its column name from its ELSE, and a CAST may stand wherever a function may.
      String argument =
          new String(rewrite.text(), call.open() + 1, call.close() - call.open() - 1, ISO_8859_1);
      String test;
      if (call.lastval() && last != null && advanced.isEmpty()) {
        test = "WHEN true THEN " + int8(last);
      } else if (!call.lastval() && !cases.isEmpty() && STABLE.matcher(argument).matches()) {
        test = "(" + argument + ")::pg_catalog.regclass::pg_catalog.oid::pg_catalog.int8" + cases;
      } else {
        continue;
      }
      rewrite.replace(call.start(), call.start(), "CAST(CASE " + test + " ELSE ");
      rewrite.replace(call.close() + 1, call.close() + 1, " END AS pg_catalog.int8)");
    }
  }

  private static String int8(long value) {
    return "'" + value + "'::pg_catalog.int8";
  }
}
