package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Router.Route;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.ReadClient;
import dev.carpool.sharing.SharedRead;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.transport.Outbox;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The wait of the request that opens a client's transaction, for a shared batch or for a server
 * connection. The request stays in the inbox meanwhile. Belongs to the client's event loop.
 */
final class PendingRequest implements ReadClient {
  private static final String TEMP_BUFFERS = "temp_buffers";

  /** Hears how each wait ends, once. */
  interface Listener {
    void onGranted(ServerConnection server);

    /** A shared batch has put the replies, all but ReadyForQuery, in the client's outbox. */
    void onAnswered();

    /** The request needs another connection, of its own. */
    void onRunAlone();

    void onWaitTimeout();

    void onRefused(PgError error);
  }

  private final Listener listener;
  private final PoolGroup group;
  private final Session session;
  private final RequestPreview preview;
  private final ServerLease lease;
  private final SharedRead read;
  private @Nullable Route waitingFor;
  private long since;

  PendingRequest(
      Listener listener,
      PoolGroup group,
      Session session,
      RequestPreview preview,
      ServerLease lease,
      Outbox out) {
    this.listener = listener;
    this.group = group;
    this.session = session;
    this.preview = preview;
    this.lease = lease;
    this.read = new SharedRead(this, preview, out);
  }

  Route route(long arrivedAt) {
    since = arrivedAt;
    return group.router.choose(session, preview, read);
  }

  /** Starts to wait, which may end before this returns. */
  void await(Route route) {
    waitingFor = route;
    if (route == Route.SHARED) {
      read.enqueue();
    } else {
      group.pool().acquire(this);
    }
  }

  /** Waits for a connection once more, ahead of those who came later. */
  void awaitAgain() {
    waitingFor = Route.DEDICATED;
    group.pool().acquireAgain(this);
  }

  boolean isAwaitingConnection() {
    return waitingFor == Route.DEDICATED
        || (waitingFor == Route.SHARED && read.isAwaitingConnection());
  }

  /** Ends the wait with no callback, unless the request has been sent in a batch. */
  boolean withdraw() {
    if (waitingFor == Route.DEDICATED) {
      group.pool().withdraw(this);
    } else if (waitingFor == null || !read.withdraw()) {
      return false;
    }
    waitingFor = null;
    return true;
  }

  /** The client has gone. */
  void abandon() {
    if (!withdraw() && waitingFor == Route.SHARED) {
      read.abandon();
    }
  }

  @Override
  public Object key() {
    return session.settings();
  }

  @Override
  public @Nullable ServerConnection preferred() {
    return lease.preferred();
  }

  @Override
  public long since() {
    return since;
  }

  @Override
  public void granted(ServerConnection server) {
    if (server.state.hadTemp() && changesTempBuffers(server)) {
      server.discard(ServerCloseReason.UNCLEAN);
      ended().onRunAlone();
    } else {
      ended().onGranted(server);
    }
  }

  @Override
  public void answered() {
    ended().onAnswered();
  }

  @Override
  public void runAlone() {
    ended().onRunAlone();
  }

  @Override
  public void timedOut() {
    ended().onWaitTimeout();
  }

  @Override
  public void refused(Throwable cause) {
    ended().onRefused(PgError.from(cause).asFatal());
  }

  private Listener ended() {
    waitingFor = null;
    return listener;
  }

  private boolean changesTempBuffers(ServerConnection server) {
    Analysis statement = preview.analysis();
    return (statement != null && statement.settings().contains(TEMP_BUFFERS))
        || !Objects.equals(
            session.settings().get(TEMP_BUFFERS), server.state.settings().get(TEMP_BUFFERS));
  }
}
