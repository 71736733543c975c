package dev.carpool.backend;

import static dev.carpool.session.Sequences.LASTVAL;

import dev.carpool.session.Sequences;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;

/**
 * Whose values currval and lastval would give on one backend, and which. Belongs to its event loop.
 *
 * <p>Only DISCARD SEQUENCES removes them, and it also throws away the unused numbers of a sequence
 * with CACHE above 1. A backend that has such numbers is therefore lent with <em>strangers'</em>
 * values in it: those of other clients, or older ones of the same client.
 */
public final class ServerSequences {
  private static final int MAX_LISTED = 1024;

  /** The values that the backend may have, named as in {@link Sequences}; null if not read. */
  private final Map<Long, @Nullable Long> values = new HashMap<>();

  /** The client that last used a sequence here, or zero, and its count of such uses by then. */
  private long user;

  private long use;

  /** Some of the values are not that client's. */
  private boolean mixed;

  /** The backend may have values that are not listed. */
  private boolean unlisted;

  private boolean cached;
  private @Nullable SequenceReading current;

  /** Whether the backend has this client's latest values. */
  boolean areOf(Session session) {
    return user == session.id() && use == session.sequences.uses();
  }

  /** Whether PostgreSQL could give this client a value that is not its own latest. */
  public boolean hasStrangersFor(Session session) {
    return user != 0 && (mixed || !areOf(session));
  }

  /** Whether DISCARD SEQUENCES must run before this client's transaction. */
  public boolean mustDiscardFor(Session session) {
    return hasStrangersFor(session) && (!cached || unlisted || session.isSessionMode());
  }

  public void discarded() {
    values.clear();
    user = 0;
    mixed = false;
    unlisted = false;
    cached = false;
  }

  public Set<Long> listed() {
    return Collections.unmodifiableSet(values.keySet());
  }

  /** The client's kept values that a text's calls may want, and that PostgreSQL would not give. */
  public Set<Long> lacking(Session session, Analysis analysis) {
    Set<Long> lacking = new HashSet<>(session.sequences.kept());
    if (!hasStrangersFor(session)) {
      lacking.removeAll(values.keySet());
    }
    lacking.removeIf(
        sequence ->
            analysis.sequenceCalls().stream()
                .noneMatch(call -> call.lastval() == (sequence == LASTVAL)));
    return lacking;
  }

  /** Records that a client's statement is about to be sent, which outdates every reading. */
  public void noteStatement() {
    current = null;
  }

  /** Records a reading that is being sent. */
  public void noteReading(SequenceReading reading) {
    current = reading;
  }

  /** Whether a reading was of this backend and has succeeded, and no statement has followed it. */
  public boolean isCurrent(@Nullable SequenceReading reading) {
    return reading != null && reading == current && !reading.hasFailed();
  }

  /** Records that the backend may have unused numbers that are worth keeping. */
  public void noteCached() {
    cached = true;
  }

  /**
   * Brings the client's kept values, and what is known here, up to date with what it has run.
   *
   * @param reading what the backend said afterwards, if it was asked
   * @param advanced the sequences that the statements may have advanced
   * @param others they may have advanced any other too
   */
  public void record(
      Session session, @Nullable SequenceReading reading, Set<Long> advanced, boolean others) {
    Sequences own = session.sequences;
    boolean strangers = hasStrangersFor(session);
    List<Long> asked = reading == null ? List.of() : reading.asked();
    if (others) {
      List.copyOf(own.kept()).stream().filter(kept -> !asked.contains(kept)).forEach(own::forget);
      values.replaceAll((sequence, value) -> asked.contains(sequence) ? value : null);
    }
    for (long sequence : advanced) {
      if (!asked.contains(sequence)) {
        lose(own, sequence);
      }
    }
    if (reading == null) {
      lose(own, LASTVAL);
    } else {
      take(
          own,
          reading,
          strangers,
          sequence ->
              others || (sequence == LASTVAL ? !advanced.isEmpty() : advanced.contains(sequence)));
    }
    unlisted |= others || values.size() > MAX_LISTED;
    if (values.size() > MAX_LISTED && !strangers) {
      values.clear();
    }
    mixed =
        strangers && !values.entrySet().stream().allMatch(e -> own.has(e.getKey(), e.getValue()));
    if (unlisted || !values.isEmpty()) {
      own.used();
      user = session.id();
      use = own.uses();
    }
  }

  /**
   * Among strangers' values, the client's own are those that have changed. One that has not may
   * still be its own, since a sequence can restart, so it is neither taken nor overruled.
   */
  private void take(
      Sequences own, SequenceReading reading, boolean strangers, LongPredicate mayHaveMoved) {
    // Only a DISCARD SEQUENCES of the client's takes a value away.
    if (reading.asked().stream().anyMatch(s -> reading.isUndefined(s) && values.get(s) != null)) {
      own.forget();
    }
    // Two sequences often stand at the same number, so lastval can move without changing.
    boolean lastvalMoved = false;
    for (long sequence : reading.asked()) {
      Long value = reading.value(sequence);
      if (reading.isUndefined(sequence)) {
        values.remove(sequence);
      } else if (value == null) {
        lose(own, sequence);
      } else {
        boolean listed = values.containsKey(sequence);
        Long before = values.put(sequence, value);
        boolean changed = !listed || (before != null && !before.equals(value));
        if (!strangers || changed || (sequence == LASTVAL && lastvalMoved)) {
          own.keep(sequence, value);
          lastvalMoved |= value.equals(reading.value(LASTVAL));
        } else if ((before == null || mayHaveMoved.test(sequence)) && !own.has(sequence, value)) {
          own.forget(sequence);
        }
      }
    }
  }

  private void lose(Sequences own, long sequence) {
    own.forget(sequence);
    values.put(sequence, null);
  }

  int size() {
    return values.size();
  }
}
