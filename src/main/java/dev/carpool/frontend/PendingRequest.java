package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.routing.ConnectionNeeds;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.Router.Route;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.ReadClient;
import dev.carpool.sharing.SharedRead;
import dev.carpool.standby.StandbyRead;
import dev.carpool.transport.Outbox;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The wait of the request that opens a client's transaction, for a shared batch or for a server
 * connection. The request stays in the inbox meanwhile. Belongs to the client's event loop.
 */
final class PendingRequest implements ReadClient {

  /** Hears how each wait ends, once. */
  interface Listener {
    void onGranted(ServerConnection server);

    /** A shared batch has put the replies, all but ReadyForQuery, in the client's outbox. */
    void onAnswered();

    /** The request needs another connection, of its own. */
    void onRunAlone();

    void onWaitTimeout();

    void onRefused(PgError error);

    /** The last transaction has turned out to have lost state with its connection. */
    void onBreach(PgError reason);
  }

  private final Listener listener;
  private final PoolGroup group;
  private final Session session;
  private final RequestPreview preview;
  private final ServerLease lease;
  private final SharedRead read;
  private final ConnectionNeeds needs;
  private final Outbox out;
  private @Nullable StandbyRead standby;
  private @Nullable Route waitingFor;

  /** The connection on which the catalog is being asked before the request may start. */
  private @Nullable ServerConnection consulting;

  /** The catalog has been asked for this request, and is not asked again. */
  private boolean consulted;

  private boolean answeredByStandby;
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
    this.out = out;
    this.needs = new ConnectionNeeds(group, session);
    this.read = new SharedRead(this, preview, out);
  }

  Route route(long arrivedAt) {
    since = arrivedAt;
    consulted = false;
    Route route = group.router.choose(session, preview, read);
    if (route != Route.DEFERRED) {
      needs.update(preview);
    }
    return route;
  }

  /** Starts the wait of a BEGIN that no statement has followed. */
  void awaitForBegin(long now) {
    since = now;
    consulted = false;
    preview.clear();
    needs.update(preview);
    await(Route.DEDICATED);
  }

  /** Whether the connection that was granted suits only the request that it was asked for. */
  boolean isForOneRequest() {
    return needs.isForOneRequest();
  }

  /** The part of its batch's time that fell to the read that was answered last. */
  long sharedNanos() {
    return answeredByStandby ? standby().share() : read.share();
  }

  /** Starts to wait, which may end before this returns. */
  void await(Route route) {
    waitingFor = route;
    if (route == Route.SHARED) {
      read.enqueue();
    } else if (route == Route.STANDBY) {
      standby().start();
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
    if (consulting != null) {
      consulting = null;
    } else if (waitingFor == Route.DEDICATED) {
      group.pool().withdraw(this);
    } else if (waitingFor == null
        || !(waitingFor == Route.STANDBY ? standby().withdraw() : read.withdraw())) {
      return false;
    }
    waitingFor = null;
    return true;
  }

  /** The client has gone. */
  void abandon() {
    if (withdraw()) {
      return;
    }
    if (waitingFor == Route.SHARED) {
      read.abandon();
    } else if (waitingFor == Route.STANDBY) {
      standby().abandon();
    }
  }

  /** Whether a standby runs the read on a connection of its own, which may take any time. */
  boolean isRunning() {
    return waitingFor == Route.STANDBY && standby().isRunningAlone();
  }

  /** Ends a try at a standby, so that a cancel can strike the read on a connection of its own. */
  void interrupt() {
    if (waitingFor == Route.STANDBY) {
      standby().interrupt();
    }
  }

  @Override
  public long tenant() {
    return preview.tenant();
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
  public Fit fit(ServerConnection server) {
    return needs.fit(server);
  }

  @Override
  public Map<String, String> startup() {
    return needs.startup();
  }

  @Override
  public void granted(ServerConnection server) {
    if (consulted || !needs.needsFacts(server)) {
      take(server);
      return;
    }
    consulted = true;
    consulting = server;
    needs
        .refreshFacts(server)
        .onComplete(
            done -> {
              if (consulting == server) {
                consulting = null;
                consulted = server.isOpen();
                needs.update(preview);
                take(server);
              } else if (server.isOpen()) {
                server.release();
              }
            });
  }

  private void take(ServerConnection server) {
    PgError breach = server.isOpen() ? needs.breach() : null;
    if (breach == null && server.isOpen() && needs.fit(server) != Fit.NONE) {
      ended().onGranted(server);
      return;
    }
    if (breach == null) {
      ended().onRunAlone();
    } else {
      ended().onBreach(breach);
    }
    if (server.isOpen()) {
      server.release();
    }
  }

  @Override
  public void answered() {
    answeredByStandby = waitingFor == Route.STANDBY;
    ended().onAnswered();
  }

  @Override
  public void runAlone() {
    if (waitingFor == Route.STANDBY) {
      // The try was no wait, however long it ran, and may have brought a verdict.
      since = group.loop.now();
      needs.update(preview);
    }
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

  private StandbyRead standby() {
    if (standby == null) {
      standby = new StandbyRead(group.router.standbys, this, session, preview, out);
    }
    return standby;
  }

  private Listener ended() {
    waitingFor = null;
    return listener;
  }
}
