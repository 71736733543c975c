package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LoadedLibraries;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import dev.carpool.stats.ServerCloseReason;
import io.vertx.core.Future;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Set;
import java.util.function.Supplier;

/**
 * Resets the server connection of a client that has gone, or closes it if no reset would do. Runs
 * on the connection's event loop.
 */
public final class ServerReset {
  /** DISCARD ALL undoes none of these. A backend that has had temp tables has fixed its buffers. */
  private static final int LASTING = Effects.LOAD | Effects.SEED | Effects.TEMP;

  private static final Set<Pin> LASTING_PINS =
      EnumSet.of(
          Pin.TEMP_OBJECTS,
          Pin.LOADED_LIBRARY,
          Pin.RANDOM_SEED,
          Pin.COMPUTED_SETTING,
          Pin.OVERSIZED_STATEMENT,
          Pin.PROBE_FAILED);

  private ServerReset() {}

  /** {@code midMessage}: the server has been sent only part of a message. */
  public static void run(
      ServerConnection server, Session session, StateCapture capture, boolean midMessage) {
    server.holder(null);
    if (!server.replies.isIdle() || server.isBeingCancelled() || midMessage) {
      // A Sync would commit an open batch, and only closing stops a running statement for sure.
      server.discard(ServerCloseReason.ABANDONED);
    } else if (!Collections.disjoint(session.pins, LASTING_PINS)
        || server.defaults().loginTrigger().needsOwnBackend()) {
      server.discard(ServerCloseReason.UNCLEAN);
    } else {
      reset(server, capture)
          .onComplete(
              result -> {
                if (result.succeeded() && result.result() && server.isFree()) {
                  server.statements.wiped();
                  server.state.scrubbed();
                  server.state.plansDiscarded();
                  server.state.sequences.discarded();
                  server.release();
                } else {
                  server.discard(ServerCloseReason.UNCLEAN);
                }
              });
    }
  }

  private static Future<Boolean> reset(ServerConnection server, StateCapture capture) {
    Future<Void> rolledBack =
        server.status() == ServerMessage.NO_TRANSACTION
            ? Future.succeededFuture()
            : new InternalQuery(server).once("ROLLBACK").send();
    return rolledBack
        .compose(done -> capture.resolve(server))
        .onSuccess(left -> capture.noteLasting(server, left))
        .compose(left -> left.has(LASTING) ? Future.succeededFuture(true) : ranLoad(server, left))
        .compose(
            lasting ->
                lasting
                    ? Future.succeededFuture(false)
                    : new InternalQuery(server).once("DISCARD ALL").send().map(true));
  }

  private static Future<Boolean> ranLoad(ServerConnection server, TransactionEffects.Summary left) {
    if (!left.has(Effects.OPAQUE)) {
      return Future.succeededFuture(false);
    }
    InternalQuery query = new InternalQuery(server).shield();
    Supplier<Future<Boolean>> loaded = LoadedLibraries.ask(server, query);
    return query.send().compose(done -> loaded.get());
  }
}
