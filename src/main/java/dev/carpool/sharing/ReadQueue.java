package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.FairQueue;
import dev.carpool.pool.Waiter;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.transport.Loop;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The unsent reads of clients with equal settings, {@link TenantSettings} aside. The queue waits in
 * the pool's queue as one, and fills each connection that it is lent with what has gathered by
 * then, its tenants in turn. Belongs to the pool's event loop.
 */
final class ReadQueue implements Waiter<ServerConnection> {
  /** The estimated work in one batch, which leaves the rest to other backends and their cores. */
  private static final long BATCH_NANOS = TimeUnit.MILLISECONDS.toNanos(2);

  /** A lone read keeps to shared connections this long, rather than switch their settings. */
  private static final long BUSY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

  /** How many reads of one tenant go together, since each change of tenant costs a statement. */
  private static final int RUN = 4;

  /** The role decides the first, and the host the others. No plain read can change them. */
  private static final Set<String> UNSETTABLE =
      Set.of("is_superuser", "in_hot_standby", "server_version", "scram_iterations");

  /** The settings of the shared connections, without any tenant's. */
  final Parameters settings;

  final SessionDefaults defaults;

  private final ReadPool pool;
  private final ServerConnector connector;
  private final Loop loop;
  private final FairQueue<SharedRead> reads = new FairQueue<>(read -> read.client.since());
  private final Runnable dispatch = this::dispatch;
  private final BatchPacer pacer = new BatchPacer();
  private boolean reminded;

  // The last pair that explains() accepted.
  private @Nullable Parameters explained;
  private @Nullable Parameters explainedBy;

  private State state = State.RESTING;
  private long busyUntil;

  private enum State {
    RESTING,
    AWAITING_END_OF_TURN,
    AWAITING_CONNECTION,
    AWAITING_GATE
  }

  ReadQueue(ReadPool pool, Parameters settings, SessionDefaults defaults) {
    this.pool = pool;
    this.connector = pool.connector();
    this.loop = connector.loop();
    this.busyUntil = loop.now();
    this.settings = settings;
    this.defaults = defaults;
  }

  boolean isAwaitingConnection() {
    return state == State.AWAITING_CONNECTION;
  }

  void add(SharedRead read) {
    boolean mixed = reads.hasSeveralTenants();
    reads.add(read, read.client.tenant());
    if (state == State.AWAITING_CONNECTION && !mixed && reads.hasSeveralTenants()) {
      // The newcomer must not wait behind all that the first tenant has in the pool's queue.
      state = State.RESTING;
      connector.pool().withdraw(this);
    }
    schedule();
  }

  void addAgain(SharedRead read) {
    reads.addAgain(read, read.client.tenant());
  }

  void ended(Batch batch) {
    pacer.remove(batch);
    schedule();
  }

  /** Asks for a connection ahead of everyone who came later. */
  void goFirst() {
    if (state == State.AWAITING_GATE) {
      return;
    }
    if (state == State.AWAITING_CONNECTION) {
      connector.pool().withdraw(this);
    }
    state = reads.isEmpty() ? State.RESTING : State.AWAITING_CONNECTION;
    if (!reads.isEmpty()) {
      connector.pool().acquireAgain(this);
    }
  }

  /** Whether a connection's parameters are what these settings give, so that no read set any. */
  boolean explains(Parameters reported, Parameters given) {
    if ((reported != explained || given != explainedBy)
        && !reported.asMap().entrySet().stream()
            .allMatch(parameter -> explains(parameter, given))) {
      return false;
    }
    explained = reported;
    explainedBy = given;
    return true;
  }

  /** A value that is not ASCII passes, since the client's encoding decides its bytes. */
  private boolean explains(Map.Entry<String, String> parameter, Parameters given) {
    String name = parameter.getKey();
    String lower = name.toLowerCase(Locale.ROOT);
    String expected =
        given.get(
            lower,
            defaults.loginTrigger().settings().containsKey(lower)
                ? Objects.requireNonNullElse(defaults.value(lower), "")
                : defaults.reported().get(name, ""));
    return expected.equals(parameter.getValue())
        || UNSETTABLE.contains(name)
        || expected.chars().anyMatch(c -> c > 127);
  }

  /** The settings for a connection that is to take a batch: those that it has, if they will do. */
  Parameters settingsFor(ServerConnection server, SharedRead first) {
    return server.state.settingsToMatch() == settings
        ? server.state.settings()
        : TenantSettings.add(first.settings(), settings, defaults, pool.values());
  }

  boolean withdraw(SharedRead read) {
    boolean found = reads.remove(read);
    if (reads.isEmpty() && state == State.AWAITING_CONNECTION) {
      state = State.RESTING;
      connector.pool().withdraw(this);
    }
    return found;
  }

  /** A batch is checked afterwards, so it can do with a connection that its clients could not. */
  @Override
  public Fit fit(ServerConnection server) {
    Fit own = reads.next().client.fit(server);
    return own != Fit.NONE ? own : overrides(reads.next(), server) ? Fit.FULL : Fit.NONE;
  }

  /**
   * Whether a read has a value for all that a connection was opened with, which it cannot reset.
   */
  private boolean overrides(SharedRead read, ServerConnection server) {
    for (String name : server.state.traits.resetValues().asMap().keySet()) {
      if (read.settings()
          .get(name, settings.get(name, Parameters.UNSET))
          .equals(Parameters.UNSET)) {
        return false;
      }
    }
    return true;
  }

  /** The reads of several tenants wait as a tenant of their own. */
  @Override
  public long tenant() {
    return reads.hasSeveralTenants() ? settings.tenant() : reads.next().client.tenant();
  }

  @Override
  public Object key() {
    return isAlone() ? reads.next().client.key() : settings;
  }

  @Override
  public @Nullable ServerConnection preferred() {
    return isAlone() ? reads.next().client.preferred() : null;
  }

  @Override
  public long since() {
    return reads.oldest().client.since();
  }

  @Override
  public void granted(ServerConnection server) {
    ReadGate gate = pool.gate();
    if (gate != null && !isAdmitted(reads.next(), server)) {
      catchUp(gate, server);
      return;
    }
    state = State.RESTING;
    if (isAlone() && reads.next().client.fit(server) != Fit.NONE) {
      connector.stats().count(NotShared.ALONE.counter);
      reads.removeNext(true).client.granted(server);
    } else if ((!pool.solo() && !reads.next().history().isGood())
        || server.defaults() != defaults) {
      connector.stats().count(NotShared.NO_STANDING.counter);
      reads.removeNext(true).client.granted(server);
    } else {
      sendBatch(server);
    }
    schedule();
  }

  @Override
  public void timedOut() {
    state = State.RESTING;
    long patience = connector.config().queryWaitTimeout().toNanos();
    while (!reads.isEmpty() && loop.now() - since() >= patience) {
      SharedRead oldest = reads.oldest();
      reads.remove(oldest);
      oldest.client.timedOut();
    }
    goFirst();
  }

  @Override
  public void refused(Throwable cause) {
    state = State.RESTING;
    List<SharedRead> all = List.copyOf(reads);
    all.forEach(reads::remove);
    all.forEach(read -> read.client.refused(cause));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ReadQueue queue
        && settings == queue.settings
        && defaults == queue.defaults;
  }

  @Override
  public int hashCode() {
    return settings.hashCode();
  }

  private boolean isAdmitted(SharedRead read, ServerConnection server) {
    ReadGate gate = pool.gate();
    return gate == null || gate.admits(server, read.needs());
  }

  /** Waits for the standby while reads gather. If it is too late for the first, all are refused. */
  private void catchUp(ReadGate standby, ServerConnection server) {
    state = State.AWAITING_GATE;
    standby
        .catchUp(server, reads.next().needs())
        .onComplete(
            done -> {
              state = State.RESTING;
              if (done.succeeded() && !reads.isEmpty() && server.isOpen()) {
                granted(server);
                return;
              }
              if (server.isOpen()) {
                server.release();
              }
              refused(
                  done.failed()
                      ? done.cause()
                      : new IllegalStateException("the connection is closed"));
            });
  }

  private boolean isAlone() {
    return pool.gate() == null && reads.size() == 1 && loop.now() - busyUntil >= 0;
  }

  private void sendBatch(ServerConnection server) {
    int limit =
        pool.solo()
            ? 1
            : Math.min(connector.config().maxStreamsPerConnection(), pacer.batchSize(reads.size()));
    Batch batch = new Batch(pool, this, server, reads.next(), Math.min(limit, reads.size()));
    if (reads.size() > 1) {
      busyUntil = batch.sentAt() + BUSY_NANOS;
    }
    do {
      batch.add(reads.removeNext(batch.size() % RUN == 0));
    } while (batch.size() < limit
        && !reads.isEmpty()
        && fits(reads.next(), batch)
        && overrides(reads.next(), server)
        && isAdmitted(reads.next(), server));
    batch.send();
    pacer.add(batch);
  }

  private static boolean fits(SharedRead read, Batch batch) {
    ShapeHistory history = read.history();
    return history.isGood() && batch.estimate() + history.cost() <= BATCH_NANOS;
  }

  private void schedule() {
    if (state == State.RESTING && !reads.isEmpty()) {
      state = State.AWAITING_END_OF_TURN;
      loop.atEndOfTurn(dispatch);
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
    if (pool.solo()
        || pacer.isOpen(reads.next().history().cost(), connector.roundTrip(), loop.now())) {
      state = State.AWAITING_CONNECTION;
      connector.pool().acquireAgain(this);
    } else if (!reminded) {
      reminded = true;
      loop.after(BatchPacer.REMINDER_MILLIS, this::remind);
    }
  }

  private void remind() {
    reminded = false;
    schedule();
  }
}
