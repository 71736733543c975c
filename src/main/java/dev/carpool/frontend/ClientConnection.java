package dev.carpool.frontend;

import static dev.carpool.frontend.ClientState.CLOSED;
import static dev.carpool.frontend.ClientState.DISCARDING;
import static dev.carpool.frontend.ClientState.LINKED;
import static dev.carpool.frontend.ClientState.QUEUED;
import static dev.carpool.frontend.ClientState.READY;
import static dev.carpool.frontend.ClientState.SETTLING;
import static dev.carpool.frontend.ClientState.SHARING;

import dev.carpool.backend.ServerConnection;
import dev.carpool.login.Login;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.RequestOutcome;
import dev.carpool.routing.Router.Route;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.Batch;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The state machine of a client that has logged in. Its socket, its {@link PendingRequest} and its
 * {@link ServerLease} report events, and each event ends in {@link #advance}. Belongs to its
 * pooler's event loop.
 */
public final class ClientConnection
    implements PendingRequest.Listener,
        ServerLease.Listener,
        ClientMemory.Client,
        Deferral.Client,
        Departure.Client {
  public static final Counter CANCELS = Counter.of("cancels", "Cancel requests with a valid key.");
  public static final Counter WAIT_TIMEOUTS = Counter.error("wait_timeout");
  public static final Counter FAILED_RESTORES = Counter.error("restore_failed");

  private static final Logger LOG = LoggerFactory.getLogger(ClientConnection.class);

  /** Whoever keeps the list of clients. */
  interface Owner {
    boolean isDraining();

    /** The client is no longer one that {@link #checkIdle} found idle. */
    void onBusy(ClientConnection client);

    void onClosed(ClientConnection client, ClientCloseReason reason, @Nullable PgError error);
  }

  public final Login login;
  public final Session session;
  public final Channel channel;
  public final long connectedAt;
  final byte[] cancelKey;

  private final Owner owner;
  private final PoolGroup group;
  private final RequestReader requests = new RequestReader();
  private final ResponseWriter responses;
  private final RequestPreview preview;
  private final ServerLease lease;
  private final PendingRequest pending;
  private final Deferral deferral;
  private final Departure departure;
  private final Cancellation cancellation;
  private final Replays replays = new Replays();
  private final ClientMemory memory;
  private final StatementMeter meter;
  private ClientState state = READY;
  private long activeAt;

  /** When a request last ended one transaction and began the next. */
  private long chainedAt;

  private boolean reportedBusy;
  private boolean advancing;

  ClientConnection(
      Owner owner,
      PoolGroup group,
      Login login,
      Session session,
      byte[] cancelKey,
      Channel channel) {
    this.owner = owner;
    this.group = group;
    this.login = login;
    this.session = session;
    this.cancelKey = cancelKey;
    this.channel = channel;
    connectedAt = group.loop.now();
    activeAt = connectedAt;
    chainedAt = connectedAt;
    responses =
        new ResponseWriter(
            Outbox.toClient(channel, group.loop), session, group.stats, group.router);
    preview = new RequestPreview(requests.inbox, session, group.statementCache);
    lease = new ServerLease(this, group, session, preview, requests, responses);
    pending = new PendingRequest(this, group, session, preview, lease, responses.out);
    meter = new StatementMeter(group, session);
    deferral = new Deferral(this, group, session, preview, requests, responses, lease);
    departure = new Departure(this, group.loop, channel, requests, lease);
    cancellation = new Cancellation(this::onCancel, group.loop, requests, responses);
    memory = new ClientMemory(this, group, session, lease, channel, requests, responses.out);
  }

  @Override
  public ClientState state() {
    return state;
  }

  public @Nullable ServerConnection server() {
    return lease.server();
  }

  /** The statement that it sent last. */
  public @Nullable Analysis statement() {
    return state.isWaiting() ? preview.analysis() : lease.running();
  }

  /** When its latest transaction asked for a server. */
  public long since() {
    return pending.since();
  }

  /** When it last sent or was sent anything. */
  public long activeAt() {
    return activeAt;
  }

  /** How long the present transaction has lasted. */
  long transactionAge(long now) {
    return Math.min(now - responses.begunAt(), now - chainedAt);
  }

  /** Whether it is kept waiting by the lack of a server connection. */
  public boolean isAwaitingConnection() {
    return pending.isAwaitingConnection();
  }

  /** Whether a server connection of its own is working on one of its requests. */
  public boolean isRunning() {
    return state == LINKED ? lease.isRunning() : pending.isRunning();
  }

  /** Whether it has begun a transaction, or a batch, that it has not ended. */
  public boolean isInTransaction() {
    return state == LINKED || session.isInTransaction();
  }

  @Override
  public boolean isBetweenTransactions() {
    return state == READY && responses.isBetweenTransactions();
  }

  @Override
  public String clientEncoding() {
    return session.parseContext().dialect().clientEncoding();
  }

  /**
   * Whether it has no transaction and no server connection, and wants none. If so, its next request
   * is reported to {@link Owner#onBusy}.
   */
  boolean checkIdle() {
    reportedBusy =
        state != CLOSED && (state.isWaiting() || server() != null || session.isInTransaction());
    return !reportedBusy;
  }

  ResponseWriter responses() {
    return responses;
  }

  /** Takes bytes from the client, and releases them. */
  void onReceived(ByteBuf bytes) {
    if (state == CLOSED) {
      bytes.release();
      return;
    }
    activeAt = group.loop.now();
    group.stats.count(Stats.BYTES_RECEIVED, bytes.readableBytes());
    requests.inbox.add(bytes);

    advance();
  }

  void onWritable() {
    activeAt = group.loop.now();
    advance();
  }

  /** What a client sent before its Terminate is still run, as PostgreSQL would run it. */
  void onDisconnected() {
    if (state != LINKED && !requests.endsWithTerminate()) {
      onLeft();
    }
    advance();
  }

  /** Cancels the client's request, wherever it is. An idle client hears nothing. */
  Future<Void> onCancel() {
    ServerConnection server = server();
    if (state == DISCARDING) {
      cancellation.clear();
    } else if (state != LINKED || server == null) {
      cancellation.aimAtUnsent();
      if (cancellation.failsRequest() && pending.withdraw()) {
        fail(Cancellation.error());
      } else if (cancellation.isWanted()) {
        pending.interrupt();
      }
    } else if (lease.cancelAnalysis(Cancellation.error())) {
      advance();
    } else {
      return cancellation.strike(lease, server);
    }
    return Future.succeededFuture();
  }

  @Override
  public void onLeft() {
    close(ClientCloseReason.LEFT, null);
  }

  @Override
  public void onLoneBegin() {
    if (transition(QUEUED)) {
      pending.awaitForBegin(group.loop.now());
    }
  }

  @Override
  public void onGranted(ServerConnection server) {
    if (expect(state.isWaiting(), "a server connection")) {
      long now = group.loop.now();
      group.stats.waitTime.record(now - pending.since());
      link(server, now, pending.isForOneRequest());
      advance();
    } else {
      server.release();
    }
  }

  @Override
  public void onAnswered() {
    if (expect(state == SHARING, "a shared answer") && transition(READY)) {
      lease.unnamedDisplaced();
      responses.expect(RequestOutcome.SHARED);
      meter.shared(preview.analysis(), pending.sharedNanos());
      onRequestEnd(
          session.isInTransaction() ? ServerMessage.IN_TRANSACTION : ServerMessage.NO_TRANSACTION,
          preview.analysis());
      deferral.awaitFirstStatement();
      advance();
    }
  }

  @Override
  public void onRunAlone() {
    if (expect(state.isWaiting(), "a repeat")) {
      queueAgain();
    }
  }

  @Override
  public void onWaitTimeout() {
    if (state == QUEUED && deferral.hasOnlyBegun()) {
      // Its first statement will wait in its own right.
      transition(READY);
      advance();
    } else if (expect(state.isWaiting(), "a wait's timeout")) {
      group.stats.count(WAIT_TIMEOUTS);
      group.stats.waitTime.record(group.loop.now() - pending.since());
      if (requests.hasSecondRequest()) {
        close(ClientCloseReason.LIMIT, group.waitTimeout().asFatal());
      } else {
        fail(group.waitTimeout());
      }
    }
  }

  @Override
  public void onRefused(PgError error) {
    close(ClientCloseReason.SERVER_REFUSED, error);
  }

  @Override
  public void onServerProgress() {
    if (responses.isFlowing()) {
      activeAt = group.loop.now();
    }
    advance();
  }

  /** Ends a request, after the notifications that waited for its transaction. */
  @Override
  public void onRequestEnd(byte status, @Nullable Analysis statement) {
    if (status == ServerMessage.NO_TRANSACTION) {
      lease.deliverNotifications();
    } else if (session.isStatementMode()) {
      close(ClientCloseReason.PROTOCOL_ERROR, StatementMode.refusal());
      return;
    }
    cancellation.clear();
    preview.clear();
    activeAt = group.loop.now();
    if (responses.hasOpenRequest()) {
      meter.finished(statement, responses.requestAt(), activeAt, responses.outcome());
    }
    if (statement != null && Timeouts.chains(statement) && !responses.hasFailed()) {
      chainedAt = activeAt;
    }
    responses.ready(status, statement, activeAt);
  }

  @Override
  public void onSettled() {
    if (expect(state == SETTLING, "the end of a probe")) {
      finishTransaction();
      advance();
    }
  }

  /**
   * Goes on if the client has lost nothing with the connection, repeats its request if that is
   * harmless, and otherwise closes it.
   */
  @Override
  public void onServerLost(ServerConnection lost, PgError error, boolean ranNothing) {
    boolean torn = lost.isMidMessage();
    boolean finished = state == SETTLING || responses.isBetweenTransactions();
    if (finished && !torn && lease.forget(lost)) {
      finishTransaction();
      advance();
    } else if (deferral.hasOnlyBegun()
        && (ranNothing || error.sqlState().equals(SqlState.CONNECTION_FAILURE))) {
      lease.forgetBegin();
      finishTransaction();
      advance();
    } else if (!finished
        && lease.isRepeatable(error, ranNothing)
        && replays.take(lost, error, group.loop.now())
        && lease.rewind()) {
      group.stats.count(error.isFatal() ? Batch.REPEATED_READS : FAILED_RESTORES);
      queueAgain();
    } else {
      String restore = "cannot restore the session's settings: " + error.message();
      PgError reason = error.isFatal() ? error : error.asFatal().with('M', restore);
      close(ClientCloseReason.SERVER_LOST, torn ? null : reason);
    }
  }

  @Override
  public void cannotListen(PgError reason) {
    close(ClientCloseReason.LISTENER_LOST, reason);
  }

  @Override
  public void onBreach(PgError reason) {
    close(ClientCloseReason.UNSUITABLE_SERVER, reason);
  }

  @Override
  public void onEvicted(PgError reason) {
    close(ClientCloseReason.OUT_OF_MEMORY, reason);
  }

  @Override
  public void onRoom() {
    advance();
  }

  /** Disconnects the client, with a FATAL error if there is one to give. */
  void close(ClientCloseReason reason, @Nullable PgError error) {
    boolean linked = state == LINKED;
    if (!transition(CLOSED)) {
      return;
    }
    pending.abandon();
    ServerConnection server = server();
    if (error != null && (server == null || !server.isMidMessage())) {
      responses.error(error);
    }
    if (linked && responses.owesReady()) {
      meter.finished(
          lease.running(), responses.requestAt(), group.loop.now(), RequestOutcome.FAILED);
    }
    meter.released(server == null ? activeAt : group.loop.now());
    responses.out.close();
    responses.closeRequests();
    owner.onClosed(this, reason, error);
    lease.end();
    requests.inbox.clear();
    memory.close();
  }

  /** Closes a client that has met a fault of Carpool's own. */
  void abort(Throwable cause) {
    LOG.error("closing client {}", session.id(), cause);
    close(
        ClientCloseReason.PROTOCOL_ERROR,
        PgError.fatal(SqlState.INTERNAL_ERROR, "internal error in Carpool; see its log"));
  }

  /** Does all that can be done now, then stops reading from whichever side is ahead. */
  void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    group.loop.memory.trimCaches();
    try {
      while (state == LINKED
          ? relayNext()
          : (state == READY || state == DISCARDING) && readNext()) {
        // Each step consumes a message or changes the state.
      }
    } catch (PgError violation) {
      close(ClientCloseReason.PROTOCOL_ERROR, violation);
    } finally {
      advancing = false;
    }
    if (state != CLOSED) {
      lease.applyBackPressure();
      responses.countSent();
      memory.update();
    }
  }

  /** Returns false if the client is closed, as it is after a change that is not legal. */
  private boolean transition(ClientState next) {
    if (!expect(state.mayBecome(next), next)) {
      return false;
    }
    state = next;
    return true;
  }

  private boolean expect(boolean possible, Object event) {
    if (!possible && state != CLOSED) {
      abort(new IllegalStateException(event + " cannot follow " + state));
    }
    return possible;
  }

  /** Deals with the next message of a client that is not relaying; false if there is none. */
  private boolean readNext() {
    if (owner.isDraining() && !session.isInTransaction()) {
      close(ClientCloseReason.SHUTDOWN, shuttingDown());
    } else if (!channel.isActive() && !requests.endsWithTerminate()) {
      onLeft();
    } else if (!responses.out.isWritable() || !requests.next()) {
      return false;
    } else if (requests.type() == ClientMessage.TERMINATE) {
      onLeft();
    } else if (state == DISCARDING) {
      discard();
    } else if (ClientMessage.isCopy(requests.type()) || requests.type() == ClientMessage.FLUSH) {
      requests.drop();
    } else if (cancellation.isWanted() || !deferral.answerPreparation(activeAt)) {
      route();
    }
    return true;
  }

  private void route() {
    replays.clear();
    preview.clear();
    responses.requestContinues(activeAt);
    if (!reportedBusy) {
      reportedBusy = true;
      owner.onBusy(this);
    }
    ServerConnection pinned = server();
    if (cancellation.failsRequest()) {
      fail(Cancellation.error());
    } else if (pinned != null) {
      link(pinned, activeAt, false);
    } else {
      Route route = pending.route(activeAt);
      if (route == Route.DEFERRED) {
        deferral.answer(activeAt);
      } else if (transition(route == Route.DEDICATED ? QUEUED : SHARING)) {
        pending.await(route);
        if (cancellation.isWanted()) {
          pending.interrupt();
        }
      }
    }
  }

  private void queueAgain() {
    meter.released(activeAt);
    if (cancellation.failsRequest()) {
      fail(Cancellation.error());
    } else if (transition(QUEUED)) {
      pending.awaitAgain();
    }
  }

  private void link(ServerConnection server, long now, boolean oneRequest) {
    transition(LINKED);
    meter.holds(now);
    if (responses.hasOpenRequest()) {
      responses.requestStarts(now);
    }
    responses.expect(
        preview.analysis() == null || session.isInTransaction()
            ? RequestOutcome.RELAYED
            : RequestOutcome.ALONE);
    lease.begin(server, oneRequest);
    cancellation.retrySoon();
    departure.linked();
  }

  /** Relays a message or ends the transaction; false if neither can be done now. */
  private boolean relayNext() {
    boolean hasMessage = lease.hasMessage();
    if (hasMessage && requests.type() == ClientMessage.TERMINATE) {
      departure.leaveOnceAnswered();
    } else if (hasMessage && lease.endEarly()) {
      responses.requestContinues(activeAt);
      deferral.answer(activeAt);
      finishTransaction();
      return true;
    } else if (hasMessage && lease.relay(activeAt)) {
      return true;
    } else if (!channel.isActive()) {
      departure.leaveOnceAnswered();
    }
    if (state != LINKED || !lease.checkOver()) {
      return false;
    }
    if (lease.settleAtOnce()) {
      finishTransaction();
    } else if (transition(SETTLING)) {
      lease.settle();
    }
    return true;
  }

  private void finishTransaction() {
    if (transition(READY)) {
      ServerConnection held = server();
      lease.finish();
      if (server() == null) {
        // The pool has just stamped the connection with the time.
        meter.released(held == null ? activeAt : held.changedAt());
      }
    }
  }

  /** Fails the request at the head of the inbox, which has reached no server. */
  private void fail(PgError error) {
    if (!transition(DISCARDING)) {
      return;
    }
    responses.error(error);
    requests.next();
    byte type = requests.type();
    if (type == ClientMessage.QUERY
        || (type == ClientMessage.PARSE && requests.in().getByte(requests.body()) == 0)) {
      session.unnamed(null);
      lease.unnamedDisplaced();
    }
    requests.drop();
    if (ClientMessage.endsRequest(type)) {
      endDiscarding();
    }
    advance();
  }

  private void discard() {
    requests.drop();
    if (requests.type() == ClientMessage.SYNC) {
      endDiscarding();
    }
  }

  private void endDiscarding() {
    if (transition(READY)) {
      onRequestEnd(
          session.isInTransaction()
              ? ServerMessage.FAILED_TRANSACTION
              : ServerMessage.NO_TRANSACTION,
          null);
    }
  }

  public static PgError shuttingDown() {
    return PgError.fatal(
        SqlState.ADMIN_SHUTDOWN, "terminating connection because Carpool is stopping");
  }
}
