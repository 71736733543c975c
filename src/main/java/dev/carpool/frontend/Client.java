package dev.carpool.frontend;

import dev.carpool.backend.Outbox;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Tenant;
import dev.carpool.config.PoolMode;
import dev.carpool.frontend.login.Login;
import dev.carpool.notify.Subscription;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Waiter;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Baseline;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sharing.Read;
import dev.carpool.sharing.Rider;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * The lifecycle of a client that has logged in: when it needs a server connection, and when it
 * gives one back. Every event ends in {@link #advance}. Belongs to its pooler's event loop.
 */
public final class Client
    implements Tenant, Waiter<ServerConnection>, Rider, Subscription.Listener {
  /**
   * How long the statement of a client that has gone may run on, to finish and save its backend.
   */
  private static final int GRACE_MILLIS = 500;

  private static final int MAX_REPLAYS = 2;
  private static final int MAX_REPLAY_BYTES = 256 * 1024;

  /** A read that ran longer than this before it was terminated was probably meant to be. */
  private static final long REPLAY_NANOS = TimeUnit.SECONDS.toNanos(1);

  private static final PgError CANCELED =
      PgError.error(SqlState.QUERY_CANCELED, "canceling statement due to user request");

  /** Where a client is in the cycle of one transaction. */
  public enum Phase {
    /** Between transactions. It has a server connection only if it is pinned. */
    IDLE,
    /** Its read waits for, or is in, a shared batch. */
    SHARING,
    /** It waits for a server connection of its own. */
    QUEUED,
    /** Its messages go to a server connection. */
    LINKED,
    /** Carpool is finding out what its transaction left. */
    SETTLING,
    CLOSED
  }

  private final long id;
  private final Service service;
  private final Login login;
  private final Channel channel;
  private final Session session;
  private final boolean sessionMode;
  private final Requests requests = new Requests();
  private final Responses responses;
  private final Link link;
  private final Relay relay;
  private final Settlement settlement;
  private final Read read;
  private final long connectedAt = System.nanoTime();

  private Phase phase = Phase.IDLE;
  private @Nullable ServerConnection server;
  private final Attempt attempt = new Attempt();
  private long activeAt = connectedAt;
  private long countedBytes;
  private boolean advancing;

  /** A request has failed without a server, and the rest of its batch is being dropped. */
  private boolean discarding;

  /** A listener's ReadyForQuery waits for its channels and notifications. */
  private boolean readyHeld;

  Client(Service service, Login login, Session session, Channel channel) {
    this.id = service.nextId();
    this.service = service;
    this.login = login;
    this.session = session;
    this.channel = channel;
    this.sessionMode = service.config().poolMode() == PoolMode.SESSION;
    this.responses = new Responses(new Outbox(channel, service.loop()), session, service.stats);
    this.link = new Link(service, session, requests, responses);
    this.relay = new Relay(link, this::serverReady);
    this.settlement = new Settlement(link, this);
    this.read = new Read(this, session, requests.inbox, responses.out);
  }

  public long id() {
    return id;
  }

  public Login login() {
    return login;
  }

  public Channel channel() {
    return channel;
  }

  public Session session() {
    return session;
  }

  public Phase phase() {
    return phase;
  }

  public @Nullable ServerConnection server() {
    return server;
  }

  /** The statement that it sent last. */
  public @Nullable Analysis statement() {
    return phase == Phase.SHARING || phase == Phase.QUEUED ? read.analysis() : link.running();
  }

  public long connectedAt() {
    return connectedAt;
  }

  /** When it last sent or was sent anything. */
  public long activeAt() {
    return activeAt;
  }

  /** Whether a server is working on one of its requests. */
  public boolean isRunning() {
    return phase == Phase.LINKED && (responses.owesReady() || relay.awaitsFlushedReplies());
  }

  Responses responses() {
    return responses;
  }

  /** Takes bytes from the client, and releases them. */
  void received(ByteBuf bytes) {
    if (phase == Phase.CLOSED) {
      bytes.release();
      return;
    }
    activeAt = System.nanoTime();
    service.stats.count(Counter.BYTES_RECEIVED, bytes.readableBytes());
    requests.inbox.add(bytes);
    advance();
  }

  /** Does all that can be done now, then stops reading from whichever side is ahead. */
  void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    try {
      while (phase == Phase.IDLE ? stepIdle() : phase == Phase.LINKED && stepLinked()) {
        // Each step consumes a message or changes the phase.
      }
    } catch (PgError violation) {
      close(Counter.CLIENT_CLOSED_PROTOCOL_ERROR, violation);
    } finally {
      advancing = false;
    }
    if (phase == Phase.CLOSED) {
      return;
    }
    if (requests.inbox.keptBytes() > MAX_REPLAY_BYTES) {
      requests.inbox.unmark();
    }
    requests.inbox.tidy();
    if (channel.config().isAutoRead() != requests.wantsMore()) {
      channel.config().setAutoRead(requests.wantsMore());
    }
    if (server != null) {
      server.pauseReading(phase != Phase.SETTLING && !responses.out.isWritable());
    }
    service.stats.count(Counter.BYTES_SENT, Math.max(0, responses.out.position() - countedBytes));
    countedBytes = Math.max(countedBytes, responses.out.position());
  }

  private boolean stepIdle() {
    if (service.isDraining()) {
      close(Counter.CLIENT_CLOSED_SHUTDOWN, Service.SHUTTING_DOWN);
      return false;
    }
    if (!channel.isActive() && !requests.endsWithTerminate()) {
      close(Counter.CLIENT_CLOSED_LEFT, null);
      return false;
    }
    if (!responses.out.isWritable() || !requests.next()) {
      return false;
    }
    byte type = requests.type();
    if (type == 'X') {
      close(Counter.CLIENT_CLOSED_LEFT, null);
    } else if (discarding && type == 'S') {
      discarding = false;
      requests.drop();
      ready((byte) 'I');
    } else if (discarding || type == 'd' || type == 'c' || type == 'f' || type == 'H') {
      requests.drop();
    } else {
      beginRequest();
    }
    return true;
  }

  private void beginRequest() {
    long now = System.nanoTime();
    responses.requestContinues(now);
    attempt.begin(now);
    if (attempt.cancelWanted && !requests.hasSecondRequest()) {
      failRequest(CANCELED);
    } else if (server != null) {
      link(server, now);
    } else {
      rebase(service.baseline());
      phase = !sessionMode && service.sharing.offer(read) ? Phase.SHARING : Phase.QUEUED;
      attempt.statement = read.analysis();
      if (phase == Phase.QUEUED) {
        service.pool().acquire(this);
      }
    }
  }

  private boolean stepLinked() {
    ServerConnection linked = link.server();
    boolean hasMessage = (linked.out.isWritable() || linked.replies.isIdle()) && requests.next();
    if (hasMessage && requests.type() == 'X') {
      leaveOnceAnswered();
    } else if (hasMessage && !readyHeld && !endsHere(linked) && relay.relay(activeAt)) {
      return true;
    }
    if (phase != Phase.LINKED || requests.isMidMessage()) {
      return false;
    }
    if (linked.replies.inDoubt() && linked.replies.isEmpty() && !linked.replies.isSkipping()) {
      linked.fence();
    }
    if (!linked.isFree() || link.batchesSent() == 0) {
      return false;
    }
    endTransaction(linked);
    return true;
  }

  /** A request that is read only after the transaction before it has ended starts afresh. */
  private boolean endsHere(ServerConnection linked) {
    return link.batchesSent() > 0 && linked.isFree() && !link.wasHelped();
  }

  private void link(ServerConnection to, long now) {
    boolean returning = to == link.lastServer() && to.residue.client == id;
    phase = Phase.LINKED;
    responses.requestStarts(now);
    requests.inbox.mark();
    attempt.outPosition = responses.out.position();
    relay.join(to, returning);
    Subscription subscription = settlement.subscription();
    Collection<String> channels = subscription == null ? List.of() : subscription.channels();
    if (subscription != null) {
      subscription.transactionBegins();
    }
    Restore.send(to, id, session.settings(), settlement.sequences(), channels, service.stats);
    if (attempt.cancelWanted) {
      service.loop().after(10, this::repeatCancel);
    }
    if (!channel.isActive()) {
      startGrace();
    }
  }

  private void serverReady() {
    ServerConnection linked = link.server();
    requests.inbox.unmark();
    if (link.footprint.shows(Effects.DDL) && linked.status() == 'I') {
      service.catalogChanged();
    }
    if (attempt.statement != null && !responses.hasFailed()) {
      service.sharing.ranAlone(
          attempt.statement,
          System.nanoTime() - responses.requestAt(),
          responses.out.position() - attempt.outPosition);
    }
    responses.report(linked.reported());
    boolean listens = settlement.subscription() != null || link.footprint.shows(Effects.LISTEN);
    if (listens && !sessionMode && linked.status() == 'I' && linked.replies.isIdle()) {
      readyHeld = true;
    } else {
      ready(linked.status());
    }
  }

  private void ready(byte status) {
    Subscription subscription = settlement.subscription();
    if (subscription != null && status == 'I') {
      subscription.deliverWaiting();
    }
    readyHeld = false;
    attempt.end();
    activeAt = System.nanoTime();
    responses.ready(status, activeAt);
  }

  private void endTransaction(ServerConnection linked) {
    requests.inbox.unmark();
    if (sessionMode) {
      link.footprint.forgetDdl();
      becomeIdle();
    } else if (settlement.settleAtOnce()) {
      becomeIdle();
    } else {
      phase = Phase.SETTLING;
      linked.pauseReading(false);
      settlement.settle().onComplete(result -> settled(linked, result.cause()));
    }
  }

  private void settled(ServerConnection linked, @Nullable Throwable failure) {
    if (!linked.isOpen()) {
      return;
    }
    if (phase == Phase.CLOSED) {
      letGo();
    } else if (failure != null) {
      phase = Phase.IDLE;
      cannotListen(PgError.from(failure).asFatal());
    } else {
      becomeIdle();
      advance();
    }
  }

  private void becomeIdle() {
    phase = Phase.IDLE;
    Subscription subscription = settlement.subscription();
    if (readyHeld) {
      ready((byte) 'I');
    } else if (subscription != null) {
      subscription.deliverWaiting();
    }
    responses.closeRequests();
    ServerConnection held = server;
    if (held != null && session.pins.isEmpty()) {
      server = null;
      held.tenant(null);
      service.pool().release(held);
    }
  }

  private void rebase(Baseline baseline) {
    if (baseline != session.baseline()) {
      session.rebase(baseline);
    }
  }

  /** Fails the request at the head of the inbox, which has reached no server. */
  private void failRequest(PgError error) {
    phase = Phase.IDLE;
    responses.error(error);
    requests.next();
    byte type = requests.type();
    if (type == 'Q' || type == 'P') {
      session.unnamed(null);
      relay.unnamedDisplaced();
    }
    discarding = type != 'Q' && type != 'F';
    if (!discarding) {
      requests.drop();
      ready((byte) 'I');
    }
    advance();
  }

  // The pool and shared batches

  @Override
  public Object key() {
    return session.settings();
  }

  @Override
  public @Nullable ServerConnection preferred() {
    ServerConnection last = link.lastServer();
    return last != null && last.residue.belongsTo(id, settlement.sequences()) ? last : null;
  }

  @Override
  public long since() {
    return attempt.since;
  }

  @Override
  public void granted(ServerConnection connection) {
    long now = System.nanoTime();
    service.stats.waitTime.record(now - attempt.since);
    server = connection;
    connection.tenant(this);
    rebase(connection.baseline());
    service.pin(session, Pin.SESSION_MODE, sessionMode);
    link(connection, now);
    advance();
  }

  /**
   * If the failed request were a BEGIN, what was sent behind it would run outside a transaction.
   */
  @Override
  public void timedOut() {
    service.stats.count(Counter.ERROR_WAIT_TIMEOUT);
    phase = Phase.IDLE;
    if (requests.hasSecondRequest()) {
      close(Counter.CLIENT_CLOSED_LIMIT, service.waitTimeout().asFatal());
    } else {
      failRequest(service.waitTimeout());
    }
  }

  @Override
  public void refused(Throwable cause) {
    phase = Phase.IDLE;
    close(Counter.CLIENT_CLOSED_SERVER_REFUSED, PgError.from(cause).asFatal());
  }

  @Override
  public void answered() {
    phase = Phase.IDLE;
    relay.unnamedDisplaced();
    ready((byte) 'I');
    advance();
  }

  @Override
  public void rideAlone() {
    if (attempt.cancelWanted && !requests.hasSecondRequest()) {
      failRequest(CANCELED);
    } else {
      phase = Phase.QUEUED;
      service.pool().acquireAgain(this);
    }
  }

  // The server connection

  @Override
  public void progressed() {
    activeAt = phase == Phase.LINKED ? System.nanoTime() : activeAt;
    advance();
  }

  @Override
  public void unprompted(byte type, ByteBuf in, int start, int end) {
    Subscription subscription = settlement.subscription();
    if (type == 'A' && subscription != null) {
      subscription.fromPooledConnection(in, start, end);
    } else {
      responses.out.forward(in, start, end);
    }
  }

  @Override
  public void extraReady() {
    responses.ready(link.server().status(), System.nanoTime());
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    ServerConnection was = link.server();
    server = null;
    if (phase == Phase.CLOSED) {
      return;
    }
    boolean finished = phase == Phase.SETTLING || responses.isBetweenTransactions();
    if (finished && !was.isMidMessage() && settlement.forget()) {
      becomeIdle();
      advance();
    } else if (!finished
        && canReplay(error, ranNothing)
        && responses.out.rewind(attempt.outPosition)) {
      service.stats.count(ranNothing ? Counter.ERROR_RESTORE_FAILED : Counter.REPEATED_READS);
      attempt.replays++;
      requests.rewind();
      link.footprint.clear();
      rideAlone();
    } else {
      PgError reason =
          error.isFatal()
              ? error
              : error
                  .asFatal()
                  .with('M', "cannot restore the session's settings: " + error.message());
      close(Counter.CLIENT_CLOSED_SERVER_LOST, was.isMidMessage() ? null : reason);
    }
  }

  private boolean canReplay(PgError error, boolean ranNothing) {
    boolean meant =
        !error.sqlState().equals(SqlState.CONNECTION_FAILURE)
            && System.nanoTime() - responses.requestAt() > REPLAY_NANOS;
    return requests.inbox.isMarked()
        && session.pins.isEmpty()
        && attempt.replays < MAX_REPLAYS
        && (ranNothing || (!meant && link.footprint.isRepeatable(service.catalog())));
  }

  // Notifications

  @Override
  public boolean isBetweenTransactions() {
    return phase == Phase.IDLE && !discarding;
  }

  @Override
  public void cannotListen(PgError reason) {
    close(Counter.CLIENT_CLOSED_LISTENER_LOST, reason);
  }

  // Cancelling and leaving

  Future<Void> cancelRequested() {
    service.stats.count(Counter.CANCELS);
    return cancel();
  }

  /** Cancels the client's request, wherever it is. An idle client hears nothing. */
  Future<Void> cancel() {
    if (phase == Phase.LINKED && server != null) {
      attempt.cancelWanted = !server.replies.isEmpty();
      return attempt.cancelWanted ? server.cancel() : Future.succeededFuture();
    }
    attempt.cancelWanted = requests.inbox.available() > 0 && !discarding;
    if (!requests.hasSecondRequest() && withdraw()) {
      failRequest(CANCELED);
    }
    return Future.succeededFuture();
  }

  private void repeatCancel() {
    if (attempt.cancelWanted) {
      var unused = cancel();
    }
  }

  /** Leaves the queue, if the client is in one. */
  private boolean withdraw() {
    if (phase == Phase.QUEUED) {
      service.pool().withdraw(this);
      return true;
    }
    return phase == Phase.SHARING && read.withdraw();
  }

  /** What a client sent before its Terminate is run, as PostgreSQL would run it. */
  void disconnected() {
    if (phase == Phase.LINKED) {
      leaveOnceAnswered();
    } else if (!requests.endsWithTerminate()) {
      close(Counter.CLIENT_CLOSED_LEFT, null);
    }
    advance();
  }

  private void leaveOnceAnswered() {
    if (!responses.owesReady() && !link.server().isFree()) {
      close(Counter.CLIENT_CLOSED_LEFT, null);
    } else if (!channel.isActive() && !attempt.inGrace) {
      startGrace();
    }
  }

  private void startGrace() {
    attempt.inGrace = true;
    service
        .loop()
        .after(
            GRACE_MILLIS,
            () -> {
              if (phase == Phase.LINKED) {
                close(Counter.CLIENT_CLOSED_LEFT, null);
              }
            });
  }

  /** Disconnects the client, with a FATAL error if there is one to give. */
  public void close(Counter reason, @Nullable PgError error) {
    if (phase == Phase.CLOSED) {
      return;
    }
    Phase was = phase;
    if (!withdraw() && was == Phase.SHARING) {
      read.abandon();
    }
    phase = Phase.CLOSED;
    if (error != null && (server == null || !server.isMidMessage())) {
      responses.error(error);
    }
    responses.out.flush();
    responses.closeRequests();
    var unused = channel.close();
    service.closed(this, reason, error);
    if (was != Phase.SETTLING) {
      letGo();
    }
  }

  private void letGo() {
    Subscription subscription = settlement.subscription();
    if (subscription != null) {
      subscription.close();
    }
    if (server != null) {
      server = null;
      Cleanup.run(link, settlement);
    }
    requests.inbox.clear();
  }

  /** One request's passage from the client to an answer, over any number of connections. */
  private static final class Attempt {
    long since;
    long outPosition;
    int replays;
    boolean cancelWanted;
    boolean inGrace;

    /** Set if the request is one complete statement. */
    @Nullable Analysis statement;

    void begin(long now) {
      since = now;
      replays = 0;
    }

    void end() {
      cancelWanted = false;
      statement = null;
    }
  }
}
