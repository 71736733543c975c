package dev.carpool.sharing;

import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview.Source;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Reads from several clients under one Sync on one borrowed connection. One event loop. */
public final class Batch implements LeaseHolder {
  public static final Counter SENT =
      Counter.of("shared_batches", "Batches sent to shared connections.");
  public static final Counter REPEATED_READS =
      Counter.of("repeated_reads", "Reads that were run again, unseen by their client.");

  /** PostgreSQL plans a statement for its parameters this often before it may stop doing so. */
  private static final int CUSTOM_PLANS = 5;

  /** What each read may add to a batch's time on a busy machine, without being suspected. */
  private static final long ALLOWANCE_NANOS = 1_000_000;

  private final Sharing sharing;
  private final ReadQueue group;
  private final ServerConnection server;

  /** A seat is emptied when its read is answered, because the client may then reuse the read. */
  private final List<@Nullable SharedRead> seats;

  private final List<ShapeHistory> shapes;
  private final long sentAt = System.nanoTime();
  private long estimate;
  private @Nullable PreparedStatement unnamed;
  private int bindsLeft;
  private boolean hadNotice;

  Batch(Sharing sharing, ReadQueue group, ServerConnection server, int expected) {
    this.sharing = sharing;
    this.group = group;
    this.server = server;
    this.seats = new ArrayList<>(expected);
    this.shapes = new ArrayList<>(expected);
    server.holder(this);
    Restore.send(server, 0, group.settings, Restore.ANY_SEQUENCES, List.of(), sharing.stats);
  }

  /** How many reads were sent. */
  public int size() {
    return seats.size();
  }

  /** How many clients await their answers. */
  public int unanswered() {
    return (int) seats.stream().filter(Objects::nonNull).count();
  }

  long estimate() {
    return estimate;
  }

  long sentAt() {
    return sentAt;
  }

  void add(SharedRead read) {
    ShapeHistory history = read.history();
    estimate += history.cost();
    if (shapes.isEmpty() || shapes.get(shapes.size() - 1) != history) {
      shapes.add(history);
    }
    sharing.stats.waitTime.record(sentAt - read.client.since());
    read.send(server, this, seats.size(), sharing.statementLimit(), sharing.stats);
    seats.add(read);
  }

  /**
   * Whether a read may bind the unnamed statement that the read before it parsed. Within one
   * transaction the clock stands still and the tables are locked, so a new Parse would mean the
   * same.
   */
  boolean lendsParse(Source source, @Nullable PreparedStatement statement) {
    if (source == Source.NAMED) {
      return false;
    }
    boolean lends = source == Source.PARSE && statement == unnamed && bindsLeft > 0;
    unnamed = source == Source.PARSE ? statement : null;
    bindsLeft = (lends ? bindsLeft : CUSTOM_PLANS) - 1;
    return lends;
  }

  /** A Parse may have raised the notice, which those who borrowed that Parse would then miss. */
  void noticed() {
    hadNotice = true;
  }

  boolean hadNotice() {
    return hadNotice;
  }

  void send() {
    server.sync(Reply.SWALLOW, null);
    sharing.stats.count(SENT);
    sharing.stats.batchSize.record(seats.size());
  }

  void answered(int seat) {
    seats.set(seat, null);
    sharing.answered();
  }

  @Override
  public void progressed() {
    if (!server.replies.isIdle()) {
      return;
    }
    long now = System.nanoTime();
    long work = sharing.lessRoundTrip(now - sentAt);
    boolean complete = dismiss(now, false);
    for (int i = 0; complete && i < shapes.size(); i++) {
      shapes.get(i).ranShared((double) work / estimate);
      if (work > 2 * ShapeHistory.SLOW_NANOS + size() * ALLOWANCE_NANOS) {
        shapes.get(i).doubt();
      }
    }
    server.holder(null);
    if (server.isFree() && group.explains(server.reported())) {
      sharing.pool().release(server);
    } else {
      sharing.distrustCatalog();
      sharing.pool().close(server, ServerCloseReason.UNCLEAN);
    }
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    dismiss(System.nanoTime(), true);
  }

  /** Gives up on a batch that is taking too long, though none of its reads has timed out. */
  void evacuate(long now) {
    shapes.forEach(shape -> shape.lose(now));
    sharing.pool().close(server, ServerCloseReason.ABANDONED);
    dismiss(now, true);
  }

  /** Finds another way for each unanswered read, and returns whether there were none. */
  private boolean dismiss(long now, boolean allAlone) {
    sharing.ended(this);
    group.ended(this);
    boolean complete = true;
    boolean skipped = false;
    // Backwards, because each goes to the front of a queue.
    for (int seat = seats.size() - 1; seat >= 0; seat--) {
      SharedRead read = seats.set(seat, null);
      if (read == null) {
        continue;
      }
      complete = false;
      if (read.isSpoiled()) {
        read.history().lose(now);
      }
      if (!read.leaveUnanswered()) {
        continue;
      }
      if (allAlone || read.isSpoiled()) {
        sharing.repeated(read.isSpoiled());
        read.client.runAlone();
      } else {
        group.addAgain(read);
        skipped = true;
      }
    }
    if (skipped) {
      group.goFirst();
    }
    return complete;
  }
}
