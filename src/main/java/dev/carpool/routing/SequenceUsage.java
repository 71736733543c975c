package dev.carpool.routing;

import dev.carpool.backend.SequenceReading;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerSequences;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.session.Sequences;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * What one pool has seen of its clients' use of sequences, and so how it reads their values after a
 * transaction. Belongs to the pool's event loop.
 */
public final class SequenceUsage {
  private static final int MAX_FAILURES = 4096;
  private static final long RETRY_NANOS = TimeUnit.MINUTES.toNanos(10);

  /** Until a client reads a value, a pool may use one {@link Form#BLOCK} in this time. */
  private static final long BLOCK_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  /** How many of those it may save up. */
  private static final int BLOCKS_IN_HAND = 100;

  /** A way to read the values, by {@link dev.carpool.backend.SequenceReading}. */
  public enum Form {
    SELECT,
    BLOCK,
    LASTVAL_ALONE,
    NONE
  }

  private record Attempt(Form form, Set<Long> sequences) {}

  /** When each last failed. Ids may be given explicitly, or a name stand for many tables. */
  private final Map<Attempt, Long> failures = new HashMap<>();

  private boolean read;
  private boolean readByRoutines;
  private long blocksOwedNanos;
  private long lastBlockAt;
  private long lastFailureAt;

  /** Whether a transaction that this statement opens should have fresh facts about it first. */
  static boolean needsFacts(
      Analysis statement, Session session, ServerConnection server, Catalog catalog) {
    ServerSequences held = server.state.sequences;
    boolean strangers = held.hasStrangersFor(session) && !held.mustDiscardFor(session);
    if ((!strangers && statement.sequenceCalls().isEmpty())
        || statement.names().isEmpty()
        || Sequences.onlyReads(statement)) {
      return false;
    }
    Reach reach = catalog.reach(statement, catalog.factsSince(server));
    if (reach == null || (strangers && server.ddl.checkedAt() - catalog.settledSince() < 0)) {
      return true;
    }
    if (statement.sequenceCalls().isEmpty()) {
      return false;
    }
    Set<Long> lacking = held.lacking(session, statement);
    Sequences.dropAdvanced(lacking, reach.effects(), reach.sequences());
    return !lacking.isEmpty();
  }

  /** Records that a client has read a value, so that they are always fetched, at any cost. */
  public void noteRead() {
    read = true;
  }

  /** Records that a transaction lost its own values just before a routine that may read them. */
  public void noteReadByRoutine() {
    readByRoutines = true;
  }

  /** Whether strangers' values may stay on a connection, for the sake of its cached numbers. */
  public boolean keepsCaches() {
    return !readByRoutines;
  }

  /**
   * Chooses how to read after a transaction that may have advanced these sequences.
   *
   * @param others it may have advanced others too
   */
  public Form choose(Set<Long> sequences, boolean others, long now) {
    boolean selectable =
        sequences.size() <= SequenceReading.MAX_SELECTED && works(Form.SELECT, sequences, now);
    if (selectable && !others) {
      return Form.SELECT;
    } else if (read || affordsBlock(now)) {
      return Form.BLOCK;
    } else if (selectable) {
      return Form.SELECT;
    }
    return works(Form.LASTVAL_ALONE, sequences, now) ? Form.LASTVAL_ALONE : Form.NONE;
  }

  /** Rests a form that has failed, since each failure is a line in the server's log. */
  public void noteFailure(Form form, Set<Long> sequences, long now) {
    if (failures.size() >= MAX_FAILURES) {
      failures.values().removeIf(at -> now - at > RETRY_NANOS);
    }
    if (failures.size() < MAX_FAILURES) {
      failures.put(new Attempt(form, sequences), now);
    }
    lastFailureAt = now;
  }

  int failures() {
    return failures.size();
  }

  /** While there is no room to remember a failure, none is risked. */
  private boolean works(Form form, Set<Long> sequences, long now) {
    if (failures.isEmpty()) {
      return true;
    }
    Long failedAt = failures.get(new Attempt(form, sequences));
    if (failures.size() >= MAX_FAILURES) {
      failedAt = lastFailureAt;
    }
    return failedAt == null || now - failedAt > RETRY_NANOS;
  }

  private boolean affordsBlock(long now) {
    long owed = blocksOwedNanos == 0 ? 0 : Math.max(0, blocksOwedNanos - (now - lastBlockAt));
    if (owed >= BLOCKS_IN_HAND * BLOCK_NANOS) {
      return false;
    }
    blocksOwedNanos = owed + BLOCK_NANOS;
    lastBlockAt = now;
    return true;
  }
}
