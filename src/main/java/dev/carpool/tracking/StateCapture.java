package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.SqlRunner;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.relay.Pipeline;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Description;
import dev.carpool.session.Pin;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Counter;
import io.vertx.core.Future;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What happens between the end of a client's transaction and the return of its server connection:
 * whatever the transaction left is carried or pinned. Belongs to the client's event loop.
 */
public final class StateCapture {
  public static final Counter PROBES =
      Counter.of(
          "probes", "Times that a server connection was asked what state a transaction left.");
  public static final Counter CATALOG_LOOKUPS =
      Counter.of("catalog_lookups", "Times that the catalog was asked what names reach.");

  private static final Logger LOG = LoggerFactory.getLogger(StateCapture.class);

  private final Pipeline link;
  private final PoolGroup service;
  private final Session session;
  private final TransactionEffects footprint;
  private final Subscription.Listener listener;
  private @Nullable Subscription subscription;

  /** See {@link dev.carpool.backend.ServerSessionState#sequences}. */
  private long sequences;

  public StateCapture(Pipeline link, Subscription.Listener listener) {
    this.link = link;
    this.service = link.service;
    this.session = link.session;
    this.footprint = link.footprint;
    this.listener = listener;
  }

  public @Nullable Subscription subscription() {
    return subscription;
  }

  public long sequences() {
    return sequences;
  }

  /** Settles a transaction that needs no message, and returns false for any other. */
  public boolean settleAtOnce() {
    int effects = footprint.knownEffects(service);
    if (effects == Sharing.UNRESOLVED
        || (effects & ~TransactionEffects.STATELESS) != 0
        || ((effects & Effects.ADVANCES_SEQUENCE) != 0 && service.areSequencesRead())
        || !session.pins.isEmpty()
        || !footprint.prepared().isEmpty()
        || subscription != null) {
      return false;
    }
    conclude(effects);
    return true;
  }

  /** Fails only if the connection is lost, or the client's notifications cannot be served. */
  public Future<Void> settle() {
    describePrepared();
    return examine()
        .recover(failure -> canRetry(failure) ? examine() : Future.failedFuture(failure))
        .transform(
            result -> {
              service.pin(session, Pin.PROBE_FAILED, result.failed() && link.server().isOpen());
              if (result.succeeded()) {
                return result.result();
              }
              LOG.info(
                  "cannot read a session's state: {}", PgError.from(result.cause()).sqlState());
              return Future.succeededFuture();
            });
  }

  /** Asks the catalog about the footprint, on the client's own free connection. */
  Future<TransactionEffects.Summary> resolve() {
    ServerConnection server = link.server();
    SqlRunner runner =
        (sql, parameters) -> {
          service.stats.count(CATALOG_LOOKUPS);
          InternalQuery query = new InternalQuery(server).shield();
          List<String[]> rows = query.query(sql, parameters);
          return query.send().map(rows);
        };
    if (footprint.shows(Effects.DDL)) {
      service.catalogChanged();
    }
    return service.catalog().resolve(footprint.analyses(), runner).map(footprint::summarize);
  }

  /** Whether the client can go on though its connection was lost before it was examined. */
  public boolean forget() {
    TransactionEffects.Summary left = footprint.lastKnown(service.catalog());
    if (left == null || left.has(~TransactionEffects.STATELESS) || !session.pins.isEmpty()) {
      return false;
    }
    if (left.has(Effects.ADVANCES_SEQUENCE)) {
      session.sequences.forget();
    }
    conclude(left.effects());
    return true;
  }

  /** The outer future is the probe's; the inner one is the handover of the client's channels. */
  private Future<Future<Void>> examine() {
    return resolve()
        .compose(
            left -> {
              service.pin(session, Pin.LOADED_LIBRARY, left, Effects.LOAD);
              service.pin(session, Pin.RANDOM_SEED, left, Effects.SEED);
              service.pin(session, Pin.COMPUTED_SETTING, left, Effects.COMPUTED_SETTING);
              if (left.has(Effects.DDL) && !footprint.shows(Effects.DDL)) {
                service.catalogChanged();
              }
              SessionProbe probe = new SessionProbe(link, left);
              return probe
                  .run(subscription != null)
                  .map(
                      probed -> {
                        conclude(left.effects());
                        return listen(probe.channels(), left);
                      });
            });
  }

  /** A routine may have deallocated Carpool's own statements, or a short timeout have struck. */
  private boolean canRetry(Throwable failure) {
    if (PgError.from(failure).sqlState().equals(SqlState.INVALID_STATEMENT_NAME)) {
      link.server().statements.wiped();
      footprint.note(Effects.PREPARES);
    }
    return link.server().isOpen();
  }

  private void conclude(int effects) {
    ServerConnection server = link.server();
    server.state.suspect |= (effects & (Effects.UNKNOWN | Effects.OPAQUE)) != 0;
    server.state.hadTemp |=
        (effects & Effects.TEMP) != 0 || session.pins.contains(Pin.TEMP_OBJECTS);
    if ((effects & Effects.ADVANCES_SEQUENCE) != 0) {
      sequences = service.nextId();
      server.state.sequences = sequences;
    }
    if (service.config().maxPreparedStatements() == 0 && !session.statements.isEmpty()) {
      service.pin(session, Pin.PREPARED_STATEMENT, true);
    }
    footprint.clear();
  }

  private Future<Void> listen(@Nullable Set<String> channels, TransactionEffects.Summary left) {
    Subscription current = subscription;
    if (channels == null || (current == null && channels.isEmpty())) {
      return Future.succeededFuture();
    }
    if (current == null) {
      current = service.listenConnection(session).subscribe(listener, link.responses.out);
    }
    subscription = channels.isEmpty() ? null : current;
    var listenConnection = current.listenConnection();
    Future<Void> moved = listenConnection.takeOver(current, channels, link.server());
    return left.has(Effects.NOTIFY | Effects.OPAQUE)
        ? moved.compose(done -> listenConnection.catchUp())
        : moved;
  }

  /** Learns the result columns of what PREPARE made. One that no longer parses stays as it is. */
  private void describePrepared() {
    ServerConnection server = link.server();
    for (String name : footprint.prepared()) {
      PreparedStatement statement = session.statements.get(name);
      if (statement != null && server.statements.exposed.get(name) == statement) {
        Description description = new Description(Reply.SWALLOW);
        Runnable record =
            () -> {
              PreparedStatement described = description.applyTo(statement);
              session.statements.set(name, described);
              server.statements.exposed.set(name, described);
            };
        server.target('D', Messages.bytes(name), description.onSuccess(record), null);
        server.sync(Reply.SWALLOW, null);
      }
    }
  }
}
