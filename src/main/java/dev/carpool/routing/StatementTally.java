package dev.carpool.routing;

import dev.carpool.session.Pin;
import dev.carpool.sharing.NotShared;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.StatementCounts;
import org.jspecify.annotations.Nullable;

/** One shape's row of a pool's statement table. Belongs to the pool's event loop. */
public final class StatementTally {
  /** The row, its key and its place in the table. */
  private static final int BYTES = 300;

  /** A larger analysis is not kept for the sake of an explanation. */
  private static final int MAX_TEXT_BYTES = 64 * 1024;

  public final String shape;

  /** Tells apart long texts that begin alike, by what they name. */
  public final int variant;

  /** The latest text of this shape. */
  @Nullable Analysis text;

  /** Why the latest call did not go to a read queue, if it did not. */
  @Nullable NotShared obstacle;

  @Nullable Pin pin;
  boolean early;
  boolean dropped;
  long scrubs;
  long probes;
  long pins;

  /** The part of its load that no longer counts toward its place in the table. */
  long faded;

  private long calls;
  private long errors;
  private long nanos;
  private long maxNanos;
  private long heldNanos;
  private long shared;

  StatementTally(String shape, int variant) {
    this.variant = variant;
    this.shape = shape;
  }

  /** Records why a call does not share, or null if it may. */
  public void routed(@Nullable NotShared reason) {
    obstacle = reason;
  }

  /** Records a call, which was {@code early} if Carpool answered it with no server. */
  public void ran(long time, RequestOutcome outcome, boolean early) {
    this.early = early;
    calls++;
    nanos += time;
    maxNanos = Math.max(maxNanos, time);
    errors += outcome == RequestOutcome.FAILED ? 1 : 0;
    shared += outcome == RequestOutcome.SHARED ? 1 : 0;
  }

  public void held(long time) {
    heldNanos += time;
  }

  public StatementCounts counts() {
    return new StatementCounts(
        calls, errors, nanos, maxNanos, heldNanos, shared, scrubs, probes, pins);
  }

  public boolean hasRun() {
    return calls > 0;
  }

  /** As {@link StatementCounts#load}. */
  public long load() {
    return Math.max(nanos, heldNanos);
  }

  void keep(Analysis latest) {
    text = latest.weight() > MAX_TEXT_BYTES ? text : latest;
  }

  int bytes() {
    return BYTES + 2 * shape.length() + (text == null ? 0 : text.weight());
  }
}
