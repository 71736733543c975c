package dev.carpool.sharing;

import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.connect.ServerConnector;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview.Source;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Reads from several clients under one Sync on one borrowed connection. Belongs to the pool's event
 * loop.
 */
public final class Batch implements LeaseHolder, BatchPacer.Flight {
  public static final Counter SENT =
      Counter.of("shared_batches", "Batches sent to shared connections.");
  public static final Counter REPEATED_READS =
      Counter.of("repeated_reads", "Reads that were run again, unseen by their client.");

  /** PostgreSQL plans a statement for its parameters this often before it may stop doing so. */
  private static final int CUSTOM_PLANS = 5;

  /** What each read may add to a batch's time on a busy machine, without being suspected. */
  private static final long ALLOWANCE_NANOS = 1_000_000;

  private static final long EVACUATE_NANOS = TimeUnit.MILLISECONDS.toNanos(400);

  final SharedColumns columns = new SharedColumns();

  private final ServerConnector connector;
  private final ReadPool pool;
  private final Stats stats;
  private final ReadQueue queue;
  private final ServerConnection server;

  /** A seat is emptied when its read is answered, because the client may then reuse the read. */
  private final List<@Nullable SharedRead> seats;

  private final List<Analysis> shapes;

  private final TenantSettings tenants;
  private final BatchVerdicts verdicts;
  private final long sentAt;

  /** The work that its reads' histories predict, in nanoseconds. */
  private long estimate;

  /** The measured time for each read. */
  private long share;

  // The unnamed statement that the next read may borrow, and how many more reads may.
  private @Nullable PreparedStatement unnamed;
  private int bindsLeft;

  /** What must follow a batch on a standby before it is answered. */
  private @Nullable Supplier<Future<Void>> proof;

  private boolean hadNotice;
  private int succeeded;
  private boolean ended;

  Batch(ReadPool pool, ReadQueue queue, ServerConnection server, SharedRead first, int expected) {
    this.pool = pool;
    this.connector = pool.connector();
    this.stats = connector.stats();
    this.sentAt = connector.loop().now();
    this.queue = queue;
    this.server = server;
    this.seats = new ArrayList<>(expected);
    this.shapes = new ArrayList<>(expected);
    server.holder(this);
    Restore.forSharedReads(server, queue.settingsFor(server, first), first.session(), stats);
    server.state.sharedUnder(queue.settings);
    tenants = new TenantSettings(server, queue.defaults);
    verdicts = new BatchVerdicts(pool.catalog(), server, tenants);
  }

  /** How many reads were sent. */
  @Override
  public int size() {
    return seats.size();
  }

  @Override
  public boolean isShared() {
    return true;
  }

  long estimate() {
    return estimate;
  }

  @Override
  public long sentAt() {
    return sentAt;
  }

  void add(SharedRead read) {
    Analysis shape = read.analysis();
    estimate += ShapeHistory.of(shape).cost();
    if (shapes.isEmpty() || shapes.get(shapes.size() - 1) != shape) {
      shapes.add(shape);
    }
    stats.waitTime.record(sentAt - read.client.since());
    if (tenants.changesPathFor(read.settings())) {
      verdicts.leavePath();
      unnamed = null;
      columns.forget();
    }
    tenants.switchTo(read.settings(), read.preparation);
    verdicts.add(read);
    read.send(server, this, connector.config().maxPreparedStatements(), stats);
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

  /** Records a notice. If a Parse raised it, the reads that borrow that Parse would miss it. */
  void noticed() {
    hadNotice = true;
  }

  void readSucceeded() {
    succeeded++;
  }

  boolean hadNotice() {
    return hadNotice;
  }

  void send() {
    verdicts.leavePath();
    server.ddl.expire();
    if (!verdicts.isEmpty()) {
      tenants.end();
      server.checkForDdl();
    }
    ReadGate gate = pool.gate();
    proof = gate == null ? null : gate.follow(server);
    server.sync(Reply.SWALLOW, null);
    if (!pool.solo()) {
      stats.count(SENT);
      stats.batchSize.record(seats.size());
    }
  }

  /** No read is answered until it is certain that its verdict held when it ran. */
  @Override
  public void progressed() {
    SharedRead only = soloRead();
    if (only != null && only.isTooLarge()) {
      giveUp();
    }
    if (ended || !server.replies.isIdle()) {
      return;
    }
    ended = true;
    measure();
    if (proof == null) {
      judge();
      return;
    }
    // The verdicts come second, since the primary's catalog may not yet show what the standby ran.
    proof
        .get()
        .onComplete(
            shown -> {
              if (!server.isOpen()) {
                return;
              }
              if (shown.succeeded()) {
                judge();
              } else {
                // Nothing says what the reads have left on the connection.
                giveUp();
              }
            });
  }

  private void judge() {
    if (verdicts.hold()) {
      finish();
      return;
    }
    verdicts
        .resolve()
        .onComplete(
            plain -> {
              if (server.isOpen() && plain.succeeded() && plain.result()) {
                finish();
              } else if (server.isOpen()) {
                // Whatever the reads left, such as a lock, must be gone before they run again.
                server.discard(ServerCloseReason.UNCLEAN);
                var unused = server.channel().closeFuture().addListener(closed -> dismiss(true));
              }
            });
  }

  private void blameStandby() {
    ReadGate gate = pool.gate();
    if (gate != null) {
      gate.failed();
    }
  }

  /** Closes the connection, which stops what it runs. The reads are repeated alone. */
  void giveUp() {
    ended = true;
    server.discard(ServerCloseReason.ABANDONED);
    dismiss(true);
  }

  boolean isSolo() {
    return pool.solo();
  }

  private @Nullable SharedRead soloRead() {
    return pool.solo() ? seats.get(0) : null;
  }

  MemoryBudget memory() {
    return connector.loop().memory;
  }

  private void measure() {
    long nanos = connector.loop().now() - sentAt;
    connector.answeredIn(nanos);
    share = nanos / seats.size();
    long work = nanos - connector.roundTrip();
    SharedRead only = soloRead();
    if (only != null) {
      if (isComplete()) {
        only.history().ranAlone(work, only.replyBytes(), pool.newShapes());
      }
      return;
    }
    for (int i = 0; isComplete() && i < shapes.size(); i++) {
      ShapeHistory history = ShapeHistory.of(shapes.get(i));
      history.ranShared((double) work / estimate);
      if (work > 2 * ShapeHistory.SLOW_NANOS + size() * ALLOWANCE_NANOS) {
        history.doubt();
      }
    }
  }

  private boolean isComplete() {
    return succeeded == seats.size();
  }

  private void finish() {
    for (int seat = 0; seat < seats.size(); seat++) {
      SharedRead read = seats.get(seat);
      if (read != null && read.hasSucceeded()) {
        seats.set(seat, null);
        stats.count(Stats.SHARED_READS, pool.solo() ? 0 : 1);
        pool.repeats().answered();
        read.answer(share);
      }
    }
    dismiss(false);
    if (server.isFree() && queue.explains(server.reported(), server.state.settings())) {
      server.release();
    } else {
      // The server's settings have been reloaded, or a read did what its verdict ruled out.
      pool.catalog().changed();
      server.discard(ServerCloseReason.UNCLEAN);
    }
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    blameStandby();
    dismiss(true);
  }

  /** Gives up on a batch that is taking too long, though none of its reads has timed out. */
  @Override
  public void tick(long now) {
    if (!pool.solo() && now - sentAt > EVACUATE_NANOS + 2 * connector.roundTrip()) {
      shapes.forEach(shape -> ShapeHistory.of(shape).lose(now));
      blameStandby();
      giveUp();
    }
  }

  /** Finds another way for each unanswered read. */
  private void dismiss(boolean allAlone) {
    queue.ended(this);
    boolean skipped = false;
    // Backwards, because each goes to the front of a queue.
    for (int seat = seats.size() - 1; seat >= 0; seat--) {
      SharedRead read = seats.set(seat, null);
      if (read == null) {
        continue;
      }
      if (read.isSpoiled() && !pool.solo()) {
        read.history().lose(connector.loop().now());
        pool.repeats().repeated();
      }
      if (!read.leaveUnanswered()) {
        continue;
      }
      if (allAlone || read.isSpoiled()) {
        stats.count(REPEATED_READS);
        read.client.runAlone();
      } else {
        queue.addAgain(read);
        skipped = true;
      }
    }
    if (skipped) {
      queue.goFirst();
    }
  }
}
