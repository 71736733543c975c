package dev.carpool.relay;

import dev.carpool.backend.EarlyEnd;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Reach;
import dev.carpool.routing.PoolGroup;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A client's last {@link EarlyEnd}. A statement of its on another connection waits for that, if it
 * could see the locks or the snapshot that are still held. Belongs to the client's event loop.
 */
public final class EarlierEnd {
  /** The answer may be stuck behind a stranger's slow statement, long after the end has run. */
  private static final long PATIENCE_MILLIS = 50;

  private static final int SETS = Effects.SETS | Effects.SETS_LOCAL;

  private final PoolGroup group;
  private final Runnable onProgress;
  private final Runnable onDone = this::done;
  private final List<EarlyEnd> ends = new ArrayList<>(0);
  private boolean awaited;

  /** This client has had to wait, so its ends are to be answered by themselves. */
  private boolean flushes;

  private int waits;

  /** {@code onProgress} hears that a statement need wait no more. */
  public EarlierEnd(PoolGroup group, Runnable onProgress) {
    this.group = group;
    this.onProgress = onProgress;
  }

  public void send(ServerConnection server, String command) {
    ends.add(server.endEarly(command, flushes, onDone));
  }

  public boolean isAwaited() {
    return awaited;
  }

  /** Whether a statement must wait. The analysis is null for code that was not read. */
  boolean holds(@Nullable Analysis analysis, ServerConnection server) {
    if (ends.isEmpty()
        || (ends.size() == 1 && server.endsWith(ends.get(0)))
        || (analysis != null && !canTell(analysis))) {
      return false;
    }
    if (!awaited) {
      awaited = true;
      flushes = true;
      int wait = ++waits;
      group.loop.after(
          PATIENCE_MILLIS + 2 * TimeUnit.NANOSECONDS.toMillis(group.connector.roundTrip()),
          () -> {
            if (awaited && wait == waits) {
              ends.clear();
              done();
            }
          });
    }
    return true;
  }

  private void done() {
    ends.removeIf(EarlyEnd::isDone);
    if (awaited) {
      awaited = false;
      group.loop.atEndOfTurn(onProgress);
    }
  }

  private boolean canTell(Analysis analysis) {
    Reach reach = group.catalog.lastKnown(analysis);
    if (reach == null
        || analysis.statements() != 1
        || (reach.effects() & (Effects.UNKNOWN | Effects.LOCKS)) != 0) {
      return true;
    }
    int effects = reach.effects();
    return switch (analysis.kind()) {
      case BEGIN, COMMIT, ROLLBACK -> false;
      case PLANNABLE -> !Effects.isPlainRead(effects) && (effects & (SETS | Effects.WRITES)) == 0;
      case OTHER -> (effects & SETS) == 0;
    };
  }
}
