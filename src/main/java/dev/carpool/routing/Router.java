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
import dev.carpool.sql.StatementKind;
import java.util.HashSet;
import java.util.Objects;
import java.util.Set;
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
    DEDICATED,
    /** A BEGIN, which is answered at once and sent with the transaction's first statement. */
    DEFERRED
  }

  private static final int MAX_BEGINS = 64;

  private final ServerConnector connector;
  private final Sharing sharing;
  private final Catalog catalog;
  private final Set<String> acceptedBegins = new HashSet<>();

  Router(ServerConnector connector, Sharing sharing, Catalog catalog) {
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
    Analysis analysis = request.read();
    if (session.isInTransaction()) {
      return Route.DEDICATED;
    }
    NotShared obstacle = obstacle(analysis, session);
    obstacle = obstacle != null ? obstacle : sharing.obstacle(session, read);
    if (obstacle == null) {
      return Route.SHARED;
    }
    connector.stats().count(obstacle.counter);
    boolean accepted =
        analysis != null && isBegin(analysis) && acceptedBegins.contains(analysis.shape());
    return accepted && request.hasNoParameters() ? Route.DEFERRED : Route.DEDICATED;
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
      if (isBegin(analysis) && acceptedBegins.size() < MAX_BEGINS) {
        acceptedBegins.add(analysis.shape());
      }
    }
  }

  /** A connection has been lost or has refused a restore, so the server may be another by now. */
  public void distrustBegins() {
    acceptedBegins.clear();
  }

  /** Such a text has only keywords, so its shape is all of it, if that is not cut short. */
  private static boolean isBegin(Analysis analysis) {
    return analysis.kind() == StatementKind.BEGIN
        && analysis.statements() == 1
        && !analysis.shape().endsWith("...");
  }

  void tick() {
    sharing.tick();
  }

  private @Nullable NotShared obstacle(@Nullable Analysis analysis, Session session) {
    if (analysis == null) {
      return NotShared.PROTOCOL;
    }
    if (!Effects.isPlainRead(analysis.effects()) || analysis.statements() != 1) {
      return NotShared.NOT_A_READ;
    }
    if (connector.config().maxStreamsPerConnection() == 1) {
      return NotShared.DISABLED;
    }
    Reach reach = catalog.lastKnown(analysis);
    if (reach == null) {
      return NotShared.CATALOG;
    }
    if (!Effects.isPlainRead(reach.effects())) {
      reach = catalog.paths.lastKnown(analysis, session.settings());
    }
    if (reach == null) {
      return NotShared.NOT_A_READ;
    }
    return reach.readsOnlyDefined(session.settings(), session.defaults())
        ? null
        : NotShared.SESSION;
  }
}
