package dev.carpool.frontend;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.EarlierEnd;
import dev.carpool.relay.Relay;
import dev.carpool.relay.ReplayPoint;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Pin;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.ServerReset;
import dev.carpool.tracking.StateCapture;
import dev.carpool.tracking.TransactionEffects;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A client's use of a server connection of its own, from the restore to the connection's return or
 * loss. Belongs to the client's event loop.
 */
final class ServerLease implements LeaseHolder {
  /** A read that ran longer than this before it was terminated was probably meant to be. */
  private static final long REPLAY_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** Hears what happens on the connection, until {@link #end}. */
  interface Listener extends Subscription.Listener {
    /** The server has sent something, or takes more. */
    void onServerProgress();

    /** The client is owed a ReadyForQuery. */
    void onRequestEnd(byte status, @Nullable Analysis statement);

    /** What the transaction left has been carried or pinned. */
    void onSettled();

    /** The transaction may have seen what a backend of its own would not have shown. */
    void onBreach(PgError reason);

    void onServerLost(ServerConnection lost, PgError error, boolean ranNothing);
  }

  private final Listener listener;
  private final PoolGroup group;
  private final Session session;
  private final RequestPreview preview;
  private final RequestReader requests;
  private final ResponseWriter responses;
  private final TransactionEffects effects;
  private final ReplayPoint replayPoint;
  private final EarlierEnd earlierEnd;
  private final Relay relay;
  private final StateCapture capture;
  private @Nullable ServerConnection server;

  /** The connection that the client used last, which may be someone else's by now. */
  private @Nullable ServerConnection last;

  /** The connection on which {@link #settle} is at work. */
  private @Nullable ServerConnection settling;

  /** A listener's ReadyForQuery waits for its channels and notifications. */
  private boolean readyHeld;

  /** The request whose follow-up questions {@link #tick} is timing, by its start. */
  private long followedRequest;

  private long followingSince;

  /** The connection suits only the first request, so the next must wait to be routed. */
  private boolean oneRequest;

  private boolean ended;

  ServerLease(
      Listener listener,
      PoolGroup group,
      Session session,
      RequestPreview preview,
      RequestReader requests,
      ResponseWriter responses) {
    this.listener = listener;
    this.group = group;
    this.session = session;
    this.preview = preview;
    this.requests = requests;
    this.responses = responses;
    effects = new TransactionEffects(session, group);
    replayPoint = new ReplayPoint(requests, responses.out);

    capture =
        new StateCapture(
            group,
            session,
            effects,
            () -> group.listenConnection(session).subscribe(session, listener, responses.out));
    earlierEnd = new EarlierEnd(group, listener::onServerProgress);
    relay =
        new Relay(
            requests,
            responses,
            preview,
            session,
            group,
            effects,
            capture,
            replayPoint,
            earlierEnd,
            this::serverReady,
            listener::onServerProgress);
  }

  @Nullable ServerConnection server() {
    return server;
  }

  @Nullable ServerConnection preferred() {
    return last != null && last.state.belongsTo(session) ? last : null;
  }

  @Nullable Analysis running() {
    return relay.running();
  }

  /** Roughly what it retains of the client's statements. */
  long bytes() {
    Analysis running = relay.running();
    return effects.bytes() + (running == null ? 0 : running.weight());
  }

  /** Whether the server is working on something that the client waits for. */
  boolean isRunning() {
    return responses.owesReady() || relay.awaitsFlushedReplies();
  }

  /** Whether stopping all that a departed client has sent would lose nothing. */
  Future<Boolean> isDispensable() {
    return effects.isDispensable();
  }

  /** Whether the server has something to finish that needs no more from the client. */
  boolean isFinishing() {
    ServerConnection linked = linked();
    if (requests.hasMore()) {
      return true;
    }
    boolean unsynced =
        !responses.owesReady() && !linked.replies.isEmpty() && !requests.isMidMessage();
    if (unsynced) {
      // A COMMIT takes effect at its Execute, with or without a Sync.
      linked.askForReplies();
    }
    return (responses.owesReady() || unsynced || capture.isFollowing() || linked.isFree())
        && !linked.replies.awaitsCopyData();
  }

  /** The session's unnamed statement has changed with no server connection of its own. */
  void unnamedDisplaced() {
    relay.unnamedDisplaced();
  }

  /** The notifications that it keeps stored, which are charged where they are stored. */
  long unreadBytes() {
    Subscription subscription = capture.subscription();
    return subscription == null ? 0 : subscription.unreadBytes();
  }

  void deliverNotifications() {
    Subscription subscription = capture.subscription();
    if (subscription != null) {
      subscription.deliverWaiting();
    }
  }

  /**
   * Starts a transaction on a connection that has just been lent, or that is pinned.
   *
   * @param oneRequest the connection suits only the request at the head of the inbox
   */
  void begin(ServerConnection to, boolean oneRequest) {
    this.oneRequest = oneRequest;
    server = to;
    to.holder(this);
    session.rebase(to.defaults());
    group.pin(session, Pin.SESSION_MODE, session.isSessionMode());
    if (responses.hasOpenRequest()) {
      replayPoint.set();
    }
    relay.join(to, to == last && to.state.lastServed(session));
    last = to;
    Subscription subscription = capture.subscription();
    boolean listens = true;
    if (subscription != null) {
      subscription.transactionBegins();
      listens =
          to.state.hasChannelsOf(session)
              || !capture.ignoresChannels(preview.analysis())
              || requests.hasSecondRequest();
      this.oneRequest |= !listens;
    }
    Restore.forClient(to, session, listens, group.stats);
    effects.begin();
    DeferredBegin begin = session.deferredBegin();
    if (begin != null) {
      effects.noteBegin(begin);
      if (session.isInFailedTransaction() || !responses.hasOpenRequest()) {
        relay.confirmBegin(session.isInFailedTransaction());
      }
    }
  }

  /** Whether the client has sent another message, and the server has room for it. */
  boolean hasMessage() {
    return (linked().out.isWritable() || linked().replies.isIdle()) && requests.next();
  }

  /**
   * Sends that message's request off, and settles the transaction, if it ends one that only read.
   * The caller must then answer it. The request has been previewed either way.
   */
  boolean endEarly() {
    ServerConnection linked = linked();
    if (responses.hasOpenRequest()
        || !session.isInTransaction()
        || session.isSessionMode()
        || !linked.replies.isIdle()) {
      return false;
    }
    Analysis statement = relay.preview();
    if (statement == null || !statement.endsTransaction()) {
      return false;
    }
    effects.noteNext(statement);
    if (!preview.isBare()
        || linked.status() != ServerMessage.IN_TRANSACTION
        || linked.isBeingCancelled()
        || !capture.settleEarly(linked)) {
      return false;
    }
    replayPoint.drop();
    earlierEnd.send(linked, EarlyAnswers.endOf(statement));
    return true;
  }

  boolean awaitsEarlierEnd() {
    return earlierEnd.isAwaited();
  }

  /** Relays that message; false if it must wait, or belongs to the next transaction. */
  boolean relay(long now) {
    int batches = relay.batchesSent();
    // Until the connection is free, it is not known whether the last transaction is over.
    boolean mayBeOver =
        (capture.isFollowing() && !responses.hasOpenRequest())
            || (oneRequest
                && batches > 0
                && (responses.hasOpenRequest() || !session.isInTransaction()));
    if (readyHeld
        || mayBeOver
        || (session.isStatementMode()
            && StatementMode.holdsBack(requests.type(), responses, linked()))
        || relay.isOver()
        || !relay.relay(now)) {
      return false;
    }
    if (relay.batchesSent() > batches && relay.endedCleanly() && requests.isDrained()) {
      capture.followRequest(linked());
    }
    return true;
  }

  /** Fails a request that waits only for its text to be analyzed; false if there is none. */
  boolean cancelAnalysis(PgError error) {
    return relay.cancelAnalysis(error);
  }

  /** Whether the transaction has ended. If that is in doubt, it sends what will tell. */
  boolean checkOver() {
    if (requests.isMidMessage()) {
      return false;
    }
    ReplyQueue replies = linked().replies;
    if (replies.inDoubt() && replies.isEmpty() && !replies.isSkipping()) {
      linked().fence();
    }
    return relay.isOver();
  }

  /** Settles a transaction that needs no message, and returns false for any other. */
  boolean settleAtOnce() {
    replayPoint.drop();
    return capture.settleAtOnce(linked());
  }

  void settle() {
    ServerConnection linked = linked();
    settling = linked;
    linked.pauseReading(false);
    capture.settle(linked).onComplete(result -> settled(linked, result.cause()));
  }

  /** Ends a transaction that has been settled. The connection goes back unless it is pinned. */
  void finish() {
    if (!session.premises.areOverdue()) {
      session.premises.clear();
    }
    relay.leave();
    if (readyHeld) {
      readyHeld = false;
      listener.onRequestEnd(ServerMessage.NO_TRANSACTION, relay.running());
    }
    deliverNotifications();
    responses.closeRequests();
    ServerConnection held = server;
    if (held != null && session.pins.isEmpty()) {
      server = null;
      held.release();
    }
  }

  /** Stops reading from the server while the client is behind, and gives back memory. */
  void applyBackPressure() {
    replayPoint.dropIfTooLarge();
    Subscription subscription = capture.subscription();
    if (subscription != null) {
      subscription.resume();
    }
    if (server != null) {
      server.pauseReading(settling == null && !responses.out.isWritable());
    }
  }

  /** Whether a transaction that had ended can do without the examination of its lost connection. */
  boolean forget(ServerConnection lost) {
    return capture.forget(lost);
  }

  /** Forgets a transaction of which only a BEGIN was sent, on a connection that has been lost. */
  void forgetBegin() {
    effects.clear();
  }

  /** Whether a transaction whose connection was lost can start again without harm. */
  boolean isRepeatable(PgError error, boolean ranNothing) {
    boolean meant =
        !error.sqlState().equals(SqlState.CONNECTION_FAILURE)
            && group.loop.now() - responses.requestAt() > REPLAY_NANOS;
    return replayPoint.isSet()
        && session.pins.isEmpty()
        && (ranNothing || (!meant && effects.isRepeatable()));
  }

  /** Goes back to the start of such a transaction, unless the client has seen some of it. */
  boolean rewind() {
    boolean rewound = replayPoint.rewind();
    if (rewound) {
      effects.clear();
    }
    return rewound;
  }

  /** Gives up all that a closed client had, once the connection is no longer being examined. */
  void end() {
    ended = true;
    relay.leave();
    if (settling != null) {
      return;
    }
    Subscription subscription = capture.subscription();
    if (subscription != null) {
      subscription.close();
    }
    ServerConnection held = server;
    server = null;
    if (held != null) {
      ServerReset.run(held, session, capture, requests.isMidMessage());
    }
  }

  @Override
  public Set<Pin> pins() {
    return session.pins;
  }

  /**
   * Gives up a connection that is slow to answer the questions that follow a request. They are
   * timed from the request's answer, while the client reads.
   */
  @Override
  public void tick(long now) {
    boolean waits = capture.isFollowing() && !responses.owesReady() && responses.out.isWritable();
    if (!waits || followedRequest != responses.requestAt()) {
      followedRequest = responses.requestAt();
      followingSince = now;
    } else if (now - followingSince > InternalQuery.DEADLINE_NANOS) {
      linked().giveUp();
    }
  }

  @Override
  public void progressed() {
    listener.onServerProgress();
  }

  @Override
  public void unprompted(byte type, ByteBuf in, int start, int end) {
    if (type == ServerMessage.NOTIFICATION) {
      group.notifiers.nameSender(linked(), session.processId(), in, start);
    }
    Subscription subscription = capture.subscription();
    if (type == ServerMessage.NOTIFICATION && subscription != null) {
      subscription.fromPooledConnection(in, start, end);
    } else {
      responses.out.forward(in, start, end);
    }
  }

  @Override
  public void extraReady() {
    responses.ready(linked().status(), null, group.loop.now());
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    server = null;
    settling = null;
    relay.leave();
    group.router.certain.distrust();
    if (ended) {
      end();
    } else {
      listener.onServerLost(linked(), error, ranNothing);
    }
  }

  private ServerConnection linked() {
    return Objects.requireNonNull(last);
  }

  private void serverReady(@Nullable Analysis statement) {
    ServerConnection linked = linked();
    boolean over = linked.status() == ServerMessage.NO_TRANSACTION;
    replayPoint.drop();
    oneRequest &= over;
    session.deferredBegin(null);
    session.unseen.requestEnded(responses.hasFailed(), responses.completions());
    if (responses.hasFailed()) {
      effects.noteFailure();
    } else {
      effects.noteSuccess(statement);
    }
    if (over && effects.shows(Effects.DDL)) {
      group.catalog.changed();
    }
    responses.report(relay.reported());
    boolean listens = capture.subscription() != null || effects.shows(Effects.LISTEN);
    boolean isLast =
        linked.replies.isIdle() || (capture.isFollowing() && responses.hasOneOpenRequest());
    readyHeld =
        (listens || session.premises.holdsAnswer()) && !session.isSessionMode() && over && isLast;
    if (!readyHeld) {
      listener.onRequestEnd(linked.status(), statement);
      if (linked.replies.isIdle()) {
        responses.closeRequests();
      }
    }
  }

  private void settled(ServerConnection linked, @Nullable Throwable failure) {
    settling = settling == linked ? null : settling;
    if (ended) {
      end();
    } else if (linked.isOpen() && failure != null) {
      listener.cannotListen(PgError.from(failure).asFatal());
    } else if (linked.isOpen()) {
      PgError breach = session.premises.breach();
      if (breach == null) {
        listener.onSettled();
      } else {
        listener.onBreach(breach);
      }
    }
  }
}
