package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.connect.ServerConnector;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sharing.NotShared;
import dev.carpool.sharing.SharedRead;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Chooses where the request that opens a transaction goes, and hears how every request ended. One
 * for each pool group, on its event loop.
 */
public final class Router {
  /** How a request reaches PostgreSQL. */
  public enum Route {
    /** In a batch with other clients' reads. */
    SHARED,
    /** On a connection that the client has to itself. */
    DEDICATED
  }

  private final ServerConnector connector;
  private final Sharing sharing;
  private final Supplier<Catalog> catalog;
  private boolean refreshAsked;

  Router(ServerConnector connector, Sharing sharing, Supplier<Catalog> catalog) {
    this.connector = connector;
    this.sharing = sharing;
    this.catalog = catalog;
  }

  /** Reads the request at the head of an unpinned client's inbox, and says which way it goes. */
  public Route choose(Session session, RequestPreview request, SharedRead read) {
    session.rebase(Objects.requireNonNull(connector.defaults()));
    if (session.isSessionMode()) {
      return Route.DEDICATED;
    }
    NotShared obstacle = obstacle(request.read());
    obstacle = obstacle != null ? obstacle : sharing.obstacle(session, read);
    if (obstacle == null) {
      return Route.SHARED;
    }
    connector.stats().count(obstacle.counter);
    return Route.DEDICATED;
  }

  /**
   * Records a request that has had its ReadyForQuery.
   *
   * @param analysis its last statement, if it ran one that was read
   * @param bytes the size of its answer
   */
  public void requestFinished(
      @Nullable Analysis analysis, long nanos, long bytes, RequestOutcome outcome) {
    connector.stats().queryTime.record(nanos);
    if (outcome == RequestOutcome.ALONE && analysis != null) {
      sharing.ranAlone(analysis, nanos, bytes);
    }
  }

  void tick() {
    refreshAsked = false;
    sharing.tick();
  }

  private @Nullable NotShared obstacle(@Nullable Analysis analysis) {
    if (analysis == null) {
      return NotShared.PROTOCOL;
    }
    if (!Effects.isPlainRead(analysis.effects()) || analysis.statements() != 1) {
      return NotShared.NOT_A_READ;
    }
    if (connector.config().maxStreamsPerConnection() == 1) {
      return NotShared.DISABLED;
    }
    Reach reach = catalog.get().reach(analysis);
    if (reach == null) {
      return NotShared.CATALOG;
    }
    // One read is enough to refresh a verdict that still holds, so the others go on sharing.
    if (!refreshAsked && catalog.get().refreshDue(analysis)) {
      refreshAsked = true;
      return NotShared.CATALOG;
    }
    return Effects.isPlainRead(reach.effects()) ? null : NotShared.NOT_A_READ;
  }
}
