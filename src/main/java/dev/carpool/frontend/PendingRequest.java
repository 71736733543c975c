package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.frontend.ClientConnection.Phase;
import dev.carpool.pool.Waiter;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.Pipeline;
import dev.carpool.relay.RequestReader;
import dev.carpool.routing.PoolGroup;
import dev.carpool.sharing.ReadClient;
import dev.carpool.sharing.SharedRead;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * Finds a way for the request that opens a client's transaction: a seat in a shared batch, a server
 * connection, or an error. The request stays in the inbox meanwhile. Belongs to the client's loop.
 */
final class PendingRequest implements Waiter<ServerConnection>, ReadClient {
  private static final int MAX_REPLAYS = 2;

  final ClientConnection client;
  private final Pipeline link;
  private final PoolGroup service;
  private final RequestReader requests;
  private final SharedRead read;
  private long since;
  private int replays;
  private long replayedAt;
  private boolean cancelWanted;
  private @Nullable Analysis statement;

  /** A request has failed without a server, and the rest of its batch is being dropped. */
  private boolean discarding;

  PendingRequest(ClientConnection client, Pipeline link) {
    this.client = client;
    this.link = link;
    this.service = link.service;
    this.requests = link.requests;
    this.read = new SharedRead(this, link.session, requests.inbox, link.responses.out);
  }

  /** The unanswered opening request's statement, if that request is one complete statement. */
  @Nullable Analysis statement() {
    return statement;
  }

  /** Deals with an idle client's next message; false if there is none to deal with. */
  boolean step() {
    if (service.isDraining()) {
      client.close(ClientCloseReason.SHUTDOWN, PoolGroup.shuttingDown());
    } else if (!client.channel().isActive() && !requests.endsWithTerminate()) {
      client.close(ClientCloseReason.LEFT, null);
    } else if (!link.responses.out.isWritable() || !requests.next()) {
      return false;
    } else if (requests.type() == 'X') {
      client.close(ClientCloseReason.LEFT, null);
    } else if (discarding && requests.type() == 'S') {
      discarding = false;
      requests.drop();
      client.ready((byte) 'I');
    } else if (discarding || "dcfH".indexOf(requests.type()) >= 0) {
      requests.drop();
    } else {
      begin();
    }
    return true;
  }

  void requestEnded() {
    cancelWanted = false;
    statement = null;
  }

  void wantCancel() {
    cancelWanted = true;
  }

  boolean isCancelWanted() {
    return cancelWanted;
  }

  /** Cancels a request that has no server connection of its own yet. */
  void cancel() {
    cancelWanted = requests.inbox.available() > 0 && !discarding;
    if (canFailForCancel() && withdraw()) {
      fail(canceled());
    }
  }

  /** The client is closing. */
  void abandon() {
    if (!withdraw() && client.phase() == Phase.SHARING) {
      read.abandon();
    }
  }

  /**
   * Counts one more try on another connection, and says whether that is allowed. A restart ends all
   * connections at once, so meeting another that was already dead uses up no try.
   */
  boolean mayReplay(ServerConnection lost, PgError error) {
    String state = error.sqlState();
    boolean wholesale =
        state.equals(SqlState.CONNECTION_FAILURE)
            || state.equals(SqlState.ADMIN_SHUTDOWN)
            || state.equals(SqlState.CRASH_SHUTDOWN);
    if (replays > 0 && wholesale && lost.openedAt() - replayedAt < 0) {
      return true;
    }
    replayedAt = System.nanoTime();
    return replays++ < MAX_REPLAYS;
  }

  @Override
  public Object key() {
    return link.session.settings();
  }

  @Override
  public @Nullable ServerConnection preferred() {
    return client.tenancy.preferred();
  }

  @Override
  public long since() {
    return since;
  }

  @Override
  public void granted(ServerConnection server) {
    if (server.state.hadTemp && changesTempBuffers(server)) {
      service.pool().close(server, ServerCloseReason.UNCLEAN);
      runAlone();
      return;
    }
    long now = System.nanoTime();
    service.stats.waitTime.record(now - since);
    client.tenancy.begin(server, now);
    client.advance();
  }

  @Override
  public void timedOut() {
    service.stats.count(ClientConnection.WAIT_TIMEOUTS);
    client.enter(Phase.IDLE);
    if (requests.hasSecondRequest()) {
      client.close(ClientCloseReason.LIMIT, service.waitTimeout().asFatal());
    } else {
      fail(service.waitTimeout());
    }
  }

  @Override
  public void refused(Throwable cause) {
    client.enter(Phase.IDLE);
    client.close(ClientCloseReason.SERVER_REFUSED, PgError.from(cause).asFatal());
  }

  @Override
  public void answered() {
    client.enter(Phase.IDLE);
    client.tenancy.unnamedDisplaced();
    client.ready((byte) 'I');
    client.advance();
  }

  @Override
  public void runAlone() {
    if (canFailForCancel()) {
      fail(canceled());
    } else {
      client.enter(Phase.QUEUED);
      service.pool().acquireAgain(this);
    }
  }

  private void begin() {
    since = client.activeAt();
    replays = 0;
    link.responses.requestContinues(since);
    ServerConnection pinned = client.server();
    if (canFailForCancel()) {
      fail(canceled());
    } else if (pinned != null) {
      client.tenancy.begin(pinned, since);
    } else {
      link.session.rebase(service.defaults());
      boolean shares = !client.sessionMode && service.sharing.offer(read);
      statement = read.analysis();
      client.enter(shares ? Phase.SHARING : Phase.QUEUED);
      if (!shares) {
        service.pool().acquire(this);
      }
    }
  }

  /** If a failed request were a BEGIN, what was sent behind it would run outside a transaction. */
  private boolean canFailForCancel() {
    return cancelWanted && !requests.hasSecondRequest();
  }

  private boolean changesTempBuffers(ServerConnection server) {
    String name = "temp_buffers";
    return (statement != null && statement.settings().contains(name))
        || !Objects.equals(link.session.settings().get(name), server.state.settings.get(name));
  }

  /** Leaves the queue, if the client is in one. */
  private boolean withdraw() {
    if (client.phase() == Phase.QUEUED) {
      service.pool().withdraw(this);
      return true;
    }
    return client.phase() == Phase.SHARING && read.withdraw();
  }

  /** Fails the request at the head of the inbox, which has reached no server. */
  private void fail(PgError error) {
    client.enter(Phase.IDLE);
    link.responses.error(error);
    requests.next();
    byte type = requests.type();
    if (type == 'Q' || (type == 'P' && requests.in().getByte(requests.body()) == 0)) {
      link.session.unnamed(null);
      client.tenancy.unnamedDisplaced();
    }
    discarding = type != 'Q' && type != 'F';
    if (!discarding) {
      requests.drop();
      client.ready((byte) 'I');
    }
    client.advance();
  }

  private static PgError canceled() {
    return PgError.error(SqlState.QUERY_CANCELED, "canceling statement due to user request");
  }
}
