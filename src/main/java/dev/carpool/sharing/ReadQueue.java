package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Waiter;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The unsent reads of clients with equal settings. The group waits in the pool's queue as one, and
 * fills each connection that it is lent with what has gathered by then. One event loop.
 */
public final class ReadQueue implements Waiter<ServerConnection> {
  /** The estimated work in one batch, which leaves the rest to other backends and their cores. */
  private static final long BATCH_NANOS = TimeUnit.MILLISECONDS.toNanos(2);

  /** A lone read keeps to shared connections this long, rather than switch their settings. */
  private static final long BUSY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  /** The settings of the shared connections. */
  final Parameters settings;

  private final SessionDefaults defaults;
  private final Sharing sharing;
  private final ArrayDeque<SharedRead> reads = new ArrayDeque<>();
  private final Runnable dispatch = this::dispatch;
  private final BatchPacer window = new BatchPacer();
  private boolean reminded;
  private @Nullable Parameters explained;
  private State state = State.RESTING;
  private long busyUntil = System.nanoTime();

  private enum State {
    RESTING,
    AWAITING_END_OF_TURN,
    AWAITING_CONNECTION
  }

  ReadQueue(Sharing sharing, Parameters settings, SessionDefaults defaults) {
    this.sharing = sharing;
    this.settings = settings;
    this.defaults = defaults;
  }

  /** The clients that are waiting. */
  public Collection<ReadClient> riders() {
    return Collections.unmodifiableList(reads.stream().map(read -> read.client).toList());
  }

  void add(SharedRead read) {
    reads.addLast(read);
    schedule();
  }

  void addAgain(SharedRead read) {
    reads.addFirst(read);
  }

  void ended(Batch batch) {
    window.remove(batch);
    schedule();
  }

  /** Asks for a connection ahead of everyone who came later. */
  void goFirst() {
    if (state == State.AWAITING_CONNECTION) {
      sharing.pool().withdraw(this);
    }
    state = reads.isEmpty() ? State.RESTING : State.AWAITING_CONNECTION;
    if (!reads.isEmpty()) {
      sharing.pool().acquireAgain(this);
    }
  }

  /** Whether a connection's parameters are what these settings give, so that no read set any. */
  boolean explains(Parameters reported) {
    if (reported != explained && reported.asMap().entrySet().stream().allMatch(this::explains)) {
      explained = reported;
    }
    return reported == explained;
  }

  /** The role decides is_superuser, and the client's encoding the bytes of other than ASCII. */
  private boolean explains(Map.Entry<String, String> parameter) {
    String name = parameter.getKey();
    String expected =
        settings.get(name.toLowerCase(Locale.ROOT), defaults.reported().get(name, ""));
    return expected.equals(parameter.getValue())
        || name.equals("is_superuser")
        || expected.chars().anyMatch(c -> c > 127);
  }

  boolean withdraw(SharedRead read) {
    boolean found = reads.remove(read);
    if (reads.isEmpty() && state == State.AWAITING_CONNECTION) {
      state = State.RESTING;
      sharing.pool().withdraw(this);
    }
    return found;
  }

  @Override
  public Object key() {
    return isAlone() ? reads.getFirst().session.settings() : settings;
  }

  @Override
  public @Nullable ServerConnection preferred() {
    return isAlone() ? reads.getFirst().client.preferred() : null;
  }

  @Override
  public long since() {
    return reads.getFirst().client.since();
  }

  @Override
  public void granted(ServerConnection server) {
    state = State.RESTING;
    if (isAlone()) {
      sharing.stats.count(NotShared.ALONE.counter);
      reads.removeFirst().client.granted(server);
    } else if (!reads.getFirst().history().isGood() || server.defaults() != defaults) {
      sharing.stats.count(NotShared.NO_STANDING.counter);
      reads.removeFirst().client.granted(server);
    } else {
      sendBatch(server);
    }
    schedule();
  }

  @Override
  public void timedOut() {
    state = State.RESTING;
    long patience = sharing.config().queryWaitTimeout().toNanos();
    while (!reads.isEmpty() && System.nanoTime() - since() >= patience) {
      reads.removeFirst().client.timedOut();
    }
    goFirst();
  }

  @Override
  public void refused(Throwable cause) {
    state = State.RESTING;
    List<SharedRead> all = List.copyOf(reads);
    reads.clear();
    all.forEach(read -> read.client.refused(cause));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ReadQueue group
        && settings == group.settings
        && defaults == group.defaults;
  }

  @Override
  public int hashCode() {
    return settings.hashCode();
  }

  private boolean isAlone() {
    return reads.size() == 1 && System.nanoTime() - busyUntil >= 0;
  }

  private void sendBatch(ServerConnection server) {
    int limit =
        Math.min(sharing.config().maxStreamsPerConnection(), window.batchSize(reads.size()));
    Batch batch = new Batch(sharing, this, server, Math.min(limit, reads.size()));
    if (reads.size() > 1) {
      busyUntil = batch.sentAt() + BUSY_NANOS;
    }
    do {
      batch.add(reads.removeFirst());
    } while (batch.size() < limit && !reads.isEmpty() && fits(reads.getFirst(), batch));
    batch.send();
    window.add(batch);
    sharing.began(batch);
  }

  private static boolean fits(SharedRead read, Batch batch) {
    ShapeHistory history = read.history();
    return history.isGood() && batch.estimate() + history.cost() <= BATCH_NANOS;
  }

  private void schedule() {
    if (state == State.RESTING && !reads.isEmpty()) {
      state = State.AWAITING_END_OF_TURN;
      sharing.loop.atEndOfTurn(dispatch);
    }
  }

  private void dispatch() {
    if (state != State.AWAITING_END_OF_TURN) {
      return;
    }
    state = State.RESTING;
    if (reads.isEmpty()) {
      return;
    }
    if (window.isOpen(reads.getFirst().history().cost(), sharing.roundTrip(), System.nanoTime())) {
      state = State.AWAITING_CONNECTION;
      sharing.pool().acquireAgain(this);
    } else if (!reminded) {
      reminded = true;
      sharing.loop.after(BatchPacer.REMINDER_MILLIS, this::remind);
    }
  }

  private void remind() {
    reminded = false;
    schedule();
  }
}
