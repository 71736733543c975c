package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SequenceCall;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A client's latest values of currval and lastval. PostgreSQL offers no way to give them to another
 * session, so they are written into the statements that ask. Belongs to one event loop.
 */
public final class Sequences {
  /** A value of currval goes by its sequence's OID, and that of lastval by this. */
  public static final long LASTVAL = 0;

  /** The functions with which a statement asks for the values. */
  public static final Set<String> READERS = Set.of("currval", "lastval", "pg_get_serial_sequence");

  /** All of them may have to be asked for after one transaction. */
  private static final int MAX_KEPT = 128;

  // What the edits may add to a text. Calls beyond that are left to PostgreSQL.
  private static final int GROWTH = 10;
  private static final int MIN_ADDED_BYTES = 1 << 20;
  private static final long MAX_ADDED_BYTES =
      Math.min(8 << 20, Runtime.getRuntime().maxMemory() / 20);

  private static final String TAIL = " END AS pg_catalog.int8)";

  /** An argument that may be evaluated twice: it calls nothing but pg_get_serial_sequence. */
  private static final Pattern STABLE =
      Pattern.compile(
          "(?is)\\s*(?:(?:pg_catalog\\.)?pg_get_serial_sequence\\s*\\(|cast\\s*\\()?[^(]*");

  private final Map<Long, Long> values = new LinkedHashMap<>(0);
  private long uses;

  /** Counts the client's transactions that used a sequence. */
  public long uses() {
    return uses;
  }

  int size() {
    return values.size();
  }

  public void used() {
    uses++;
  }

  public void forget() {
    values.clear();
  }

  public void forget(long sequence) {
    values.remove(sequence);
  }

  /** Keeps a value. Past the bound, the one that changed longest ago is forgotten. */
  public void keep(long sequence, long value) {
    if (!has(sequence, value)) {
      values.remove(sequence);
      values.put(sequence, value);
    }
    if (values.size() > MAX_KEPT) {
      values.remove(values.keySet().iterator().next());
    }
  }

  public boolean has(long sequence, @Nullable Long value) {
    return value != null && value.equals(values.get(sequence));
  }

  /** The sequences that have a kept value. */
  public Set<Long> kept() {
    return Collections.unmodifiableSet(values.keySet());
  }

  /**
   * Adds the edits that answer a text's calls from the kept values of these sequences. A sequence
   * that has been dropped, or may no longer be read, still gives an error.
   *
   * @param strangers the backend's own lastval may be another's
   */
  public void answer(Analysis analysis, Set<Long> usable, boolean strangers, Rewrite rewrite) {
    StringBuilder cases = new StringBuilder();
    values.forEach(
        (sequence, value) -> {
          if (sequence != LASTVAL && usable.contains(sequence)) {
            cases.append(" WHEN ").append(sequence).append(" THEN ").append(int8(value));
          }
        });
    Long last = usable.contains(LASTVAL) ? values.get(LASTVAL) : null;
    boolean onlyReads = onlyReads(analysis);
    Map<String, String> heads = new HashMap<>();
    long room = Math.min(MAX_ADDED_BYTES, MIN_ADDED_BYTES + (long) GROWTH * rewrite.text().length);
    for (SequenceCall call : analysis.sequenceCalls()) {
      String argument =
          new String(rewrite.text(), call.open() + 1, call.close() - call.open() - 1, ISO_8859_1);
      String head =
          heads.computeIfAbsent(
              call.lastval() ? "" : "(" + argument + ")",
              key -> {
                if (call.lastval()) {
                  return last == null ? "" : head(lastvalTest(last, strangers));
                }
                boolean answers =
                    !cases.isEmpty() && (onlyReads || STABLE.matcher(argument).matches());
                return answers ? head(currvalTest(key) + cases) : "";
              });
      room -= head.length() + TAIL.length();
      if (room < 0) {
        return;
      }
      if (!head.isEmpty()) {
        rewrite.replace(call.start(), call.start(), head);
        rewrite.replace(call.close() + 1, call.close() + 1, TAIL);
      }
    }
  }

  /** A CASE takes its column name from its ELSE, and a CAST may stand wherever a function may. */
  private static String head(String test) {
    return "CAST(CASE " + test + " ELSE ";
  }

  private static String currvalTest(String argument) {
    String oid = argument + "::pg_catalog.regclass::pg_catalog.oid";
    return "CASE WHEN " + readable(oid) + " THEN " + oid + "::pg_catalog.int8 END";
  }

  /** Whether a text runs nothing but its calls of currval and lastval, whatever DDL there is. */
  public static boolean onlyReads(Analysis analysis) {
    return (analysis.effects() & ~(Effects.READS_SEQUENCE | Effects.UNSHAREABLE)) == 0
        && analysis.commands().isEmpty()
        && analysis.names().stream().allMatch(name -> READERS.contains(name.substring(1)));
  }

  /** Whether routines with these effects may run DISCARD SEQUENCES, which leaves no trace. */
  public static boolean mayDiscard(int effects) {
    return (effects & Effects.ANY_SEQUENCE) != 0
        && (effects & (Effects.UNKNOWN | Effects.RUNS_ROUTINE)) != 0;
  }

  /** Takes out of a set the values that code with these effects and sequences may change. */
  public static void dropAdvanced(Set<Long> from, int effects, Collection<Long> sequences) {
    if ((effects & Effects.ANY_SEQUENCE) != 0) {
      from.clear();
    } else if ((effects & Effects.ADVANCES_SEQUENCE) != 0) {
      from.remove(LASTVAL);
      from.removeAll(sequences);
    }
  }

  /** PostgreSQL does not say which sequence lastval is of, but usually only one has that value. */
  private String lastvalTest(long last, boolean strangers) {
    List<Long> sources =
        values.keySet().stream().filter(s -> s != LASTVAL && has(s, last)).toList();
    if (sources.size() != 1) {
      return "WHEN true THEN " + int8(last);
    }
    String oid = "'" + sources.get(0) + "'::pg_catalog.oid";
    String refusal = strangers ? " WHEN true THEN pg_catalog.currval(" + oid + ")" : "";
    return "WHEN " + readable(oid) + " THEN " + int8(last) + refusal;
  }

  private static String readable(String oid) {
    return "pg_catalog.has_sequence_privilege(" + oid + ", 'SELECT,USAGE')";
  }

  private static String int8(long value) {
    return "'" + value + "'::pg_catalog.int8";
  }
}
