package dev.carpool.frontend;

import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.frontend.ClientConnection.Phase;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.Pipeline;
import dev.carpool.relay.Relay;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sharing.Batch;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.tracking.ServerReset;
import dev.carpool.tracking.StateCapture;
import io.netty.buffer.ByteBuf;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * A client's use of a server connection of its own, from the restore to the connection's return or
 * loss. Belongs to the client's event loop.
 */
final class ServerLease implements LeaseHolder {
  /**
   * How long the statement of a client that has gone may run on, to finish and save its backend.
   */
  private static final int GRACE_MILLIS = 500;

  /** Long enough for a request to have started, so that a cancel finds it. */
  private static final int CANCEL_DELAY_MILLIS = 10;

  /** A read that ran longer than this before it was terminated was probably meant to be. */
  private static final long REPLAY_NANOS = TimeUnit.SECONDS.toNanos(1);

  final ClientConnection client;
  private final Pipeline link;
  private final PoolGroup service;
  private final Session session;
  private final RequestReader requests;
  private final ResponseWriter responses;
  private final Relay relay;
  private final StateCapture settlement;
  private @Nullable ServerConnection server;
  private long firstReplyAt;
  private boolean inGrace;

  /** A listener's ReadyForQuery waits for its channels and notifications. */
  private boolean readyHeld;

  ServerLease(ClientConnection client, Pipeline link) {
    this.client = client;
    this.link = link;
    this.service = link.service;
    this.session = link.session;
    this.requests = link.requests;
    this.responses = link.responses;
    this.relay = new Relay(link, this::serverReady);
    this.settlement = new StateCapture(link, client);
  }

  @Nullable ServerConnection server() {
    return server;
  }

  @Nullable ServerConnection preferred() {
    ServerConnection last = link.lastServer();
    return last != null && last.state.belongsTo(client.id(), settlement.sequences()) ? last : null;
  }

  boolean awaitsFlushedReplies() {
    return relay.awaitsFlushedReplies();
  }

  /** The session's unnamed statement has changed with no server connection of its own. */
  void unnamedDisplaced() {
    relay.unnamedDisplaced();
  }

  void deliverNotifications() {
    Subscription subscription = settlement.subscription();
    if (subscription != null) {
      subscription.deliverWaiting();
    }
  }

  /** Starts a transaction on a connection that has just been lent, or that is pinned. */
  void begin(ServerConnection to, long now) {
    server = to;
    to.holder(this);
    client.enter(Phase.LINKED);
    session.rebase(to.defaults());
    service.pin(session, Pin.SESSION_MODE, client.sessionMode);
    responses.requestStarts(now);
    requests.inbox.mark();
    firstReplyAt = responses.out.position();
    relay.join(to, to == link.lastServer() && to.state.client == client.id());
    Subscription subscription = settlement.subscription();
    Set<String> channels = subscription == null ? Set.of() : subscription.transactionBegins();
    Restore.send(
        to, client.id(), session.settings(), settlement.sequences(), channels, service.stats);
    if (client.dispatch.isCancelWanted()) {
      service.loop().after(CANCEL_DELAY_MILLIS, this::cancelIfStillWanted);
    }
    if (!client.channel().isActive()) {
      startGrace();
    }
  }

  /** Relays a message or ends the transaction; false if neither can be done now. */
  boolean step() {
    ServerConnection linked = link.server();
    boolean hasMessage = (linked.out.isWritable() || linked.replies.isIdle()) && requests.next();
    if (hasMessage && requests.type() == 'X') {
      leaveOnceAnswered();
    } else if (hasMessage && !readyHeld && !isOver(linked) && relay.relay(client.activeAt())) {
      return true;
    }
    if (client.phase() != Phase.LINKED || requests.isMidMessage()) {
      return false;
    }
    if (linked.replies.inDoubt() && linked.replies.isEmpty() && !linked.replies.isSkipping()) {
      linked.fence();
    }
    if (!isOver(linked)) {
      return false;
    }
    endTransaction(linked);
    return true;
  }

  /** The client has said goodbye or gone. An open batch or transaction will never be finished. */
  void leaveOnceAnswered() {
    if (!responses.owesReady() && !link.server().isFree()) {
      client.close(ClientCloseReason.LEFT, null);
    } else if (!client.channel().isActive() && !inGrace) {
      startGrace();
    }
  }

  /** Gives up all that a closed client had. */
  void end() {
    Subscription subscription = settlement.subscription();
    if (subscription != null) {
      subscription.close();
    }
    if (server != null) {
      server = null;
      ServerReset.run(link, settlement);
    }
  }

  @Override
  public void progressed() {
    if (responses.isFlowing()) {
      client.active();
    }
    client.advance();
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
    boolean torn = link.server().isMidMessage();
    boolean finished = client.phase() == Phase.SETTLING || responses.isBetweenTransactions();
    server = null;
    if (client.phase() == Phase.CLOSED) {
      end();
    } else if (finished && !torn && settlement.forget()) {
      becomeIdle();
      client.advance();
    } else if (!finished && canReplay(error, ranNothing) && responses.out.rewind(firstReplyAt)) {
      service.stats.count(
          error.isFatal() ? Batch.REPEATED_READS : ClientConnection.FAILED_RESTORES);
      requests.rewind();
      link.footprint.clear();
      client.dispatch.runAlone();
    } else {
      PgError reason =
          error.isFatal()
              ? error
              : error
                  .asFatal()
                  .with('M', "cannot restore the session's settings: " + error.message());
      client.enter(Phase.IDLE);
      client.close(ClientCloseReason.SERVER_LOST, torn ? null : reason);
    }
  }

  private boolean isOver(ServerConnection linked) {
    return link.batchesSent() > 0 && linked.isFree() && !link.wasHelped();
  }

  private boolean canReplay(PgError error, boolean ranNothing) {
    boolean meant =
        !error.sqlState().equals(SqlState.CONNECTION_FAILURE)
            && System.nanoTime() - responses.requestAt() > REPLAY_NANOS;
    return requests.inbox.isMarked()
        && session.pins.isEmpty()
        && (ranNothing || (!meant && link.footprint.isRepeatable(service.catalog())))
        && client.dispatch.mayReplay(link.server(), error);
  }

  private void serverReady() {
    ServerConnection linked = link.server();
    requests.inbox.unmark();
    if (link.footprint.shows(Effects.DDL) && linked.status() == 'I') {
      service.catalogChanged();
    }
    Analysis alone = client.dispatch.statement();
    if (alone != null && !responses.hasFailed()) {
      long nanos = System.nanoTime() - responses.requestAt();
      service.sharing.ranAlone(alone, nanos, responses.out.position() - firstReplyAt);
    }
    responses.report(linked.reported());
    boolean listens = settlement.subscription() != null || link.footprint.shows(Effects.LISTEN);
    readyHeld = listens && !client.sessionMode && linked.status() == 'I' && linked.replies.isIdle();
    if (!readyHeld) {
      client.ready(linked.status());
      if (linked.replies.isIdle()) {
        responses.closeRequests();
      }
    }
  }

  private void endTransaction(ServerConnection linked) {
    requests.inbox.unmark();
    if (client.sessionMode) {
      link.footprint.forgetDdl();
      becomeIdle();
    } else if (settlement.settleAtOnce()) {
      becomeIdle();
    } else {
      client.enter(Phase.SETTLING);
      linked.pauseReading(false);
      settlement.settle().onComplete(result -> settled(linked, result.cause()));
    }
  }

  private void settled(ServerConnection linked, @Nullable Throwable failure) {
    if (client.phase() == Phase.CLOSED) {
      end();
    } else if (linked.isOpen() && linked == server && failure != null) {
      client.enter(Phase.IDLE);
      client.cannotListen(PgError.from(failure).asFatal());
    } else if (linked.isOpen() && linked == server) {
      becomeIdle();
      client.advance();
    }
  }

  private void becomeIdle() {
    client.enter(Phase.IDLE);
    if (readyHeld) {
      readyHeld = false;
      client.ready((byte) 'I');
    }
    deliverNotifications();
    responses.closeRequests();
    ServerConnection held = server;
    if (held != null && session.pins.isEmpty()) {
      server = null;
      held.holder(null);
      service.pool().release(held);
    }
  }

  private void cancelIfStillWanted() {
    if (client.dispatch.isCancelWanted()) {
      var unused = client.cancel();
    }
  }

  /** A write that was followed by a Terminate is meant to happen, however long it takes. */
  private void startGrace() {
    inGrace = true;
    service
        .loop()
        .after(
            GRACE_MILLIS,
            () -> {
              boolean handedIn =
                  requests.endsWithTerminate() && link.footprint.shows(Effects.WRITES);
              if (client.phase() == Phase.LINKED && !handedIn) {
                client.close(ClientCloseReason.LEFT, null);
              }
            });
  }
}
