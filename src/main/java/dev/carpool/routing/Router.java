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
import dev.carpool.sql.StatementKind;
import dev.carpool.standby.StandbyRouter;
import java.util.Objects;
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
    /** On a standby, or else on a connection of its own. */
    STANDBY,
    /** On a connection that the client has to itself. */
    DEDICATED,
    /** It is answered at once, and takes effect with the client's next statement. */
    DEFERRED
  }

  public final CertainStatements certain;
  public final StandbyRouter standbys;

  private final ServerConnector connector;
  private final Sharing sharing;
  private final Catalog catalog;
  private final StatementTable statements;

  Router(ServerConnector connector, Sharing sharing, Catalog catalog, StatementTable statements) {
    this.statements = statements;
    standbys = new StandbyRouter(connector, sharing, catalog);
    this.connector = connector;
    this.sharing = sharing;
    this.catalog = catalog;
    certain = new CertainStatements(catalog);
  }

  /** Reads the request at the head of an unpinned client's inbox, and says which way it goes. */
  public Route choose(Session session, RequestPreview request, SharedRead read) {
    session.rebase(Objects.requireNonNull(connector.defaults()));
    if (session.isSessionMode() || session.premises.areOverdue()) {
      return Route.DEDICATED;
    }
    Analysis analysis = request.read();
    Analysis begin =
        analysis == null && !session.isInTransaction() ? request.readLeadingBegin() : null;
    Analysis first = begin == null ? analysis : begin;
    if (first != null && certain.includes(request, first, session)) {
      connector
          .stats()
          .count(NotShared.TRANSACTION.counter, first.kind() == StatementKind.BEGIN ? 1 : 0);
      return Route.DEFERRED;
    }
    if (begin != null) {
      request.clear();
    }
    if (standbys.isOn() && standbys.takes(analysis, session)) {
      return Route.STANDBY;
    }
    if (session.isInTransaction()) {
      return Route.DEDICATED;
    }
    NotShared obstacle = obstacle(analysis, session);
    obstacle = obstacle != null ? obstacle : sharing.obstacle(session, read);
    if (analysis != null) {
      statements.of(analysis).routed(obstacle);
    }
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
    sharing.tick();
  }

  private @Nullable NotShared obstacle(@Nullable Analysis analysis, Session session) {
    if (analysis == null) {
      return NotShared.PROTOCOL;
    }
    NotShared shown = NotShared.of(analysis);
    if (shown != null) {
      return shown;
    }
    if (connector.config().maxStreamsPerConnection() == 1) {
      return NotShared.DISABLED;
    }
    Reach reach = sharing.plainReach(analysis, session);
    if (reach == null) {
      return catalog.lastKnown(analysis) == null ? NotShared.CATALOG : NotShared.FUNCTION;
    }
    return Sharing.hasSettingsFor(reach, session) ? null : NotShared.SESSION;
  }
}
