package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Pool;
import dev.carpool.relay.Pipeline;
import dev.carpool.session.Pin;
import dev.carpool.sql.Effects;
import dev.carpool.stats.ServerCloseReason;
import io.vertx.core.Future;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Set;

/** Deals with the server connection of a client that has gone: reset it if possible, else close. */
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

  public static void run(Pipeline link, StateCapture settlement) {
    ServerConnection server = link.server();
    Pool<ServerConnection> pool = link.service.pool();
    server.holder(null);
    if (!server.replies.isIdle() || server.isBeingCancelled() || link.requests.isMidMessage()) {
      // A Sync would commit an open batch, and only closing stops a running statement for sure.
      pool.close(server, ServerCloseReason.ABANDONED);
    } else if (!Collections.disjoint(link.session.pins, LASTING_PINS)) {
      pool.close(server, ServerCloseReason.UNCLEAN);
    } else {
      reset(server, settlement)
          .onComplete(
              result -> {
                if (result.succeeded() && result.result() && server.isFree()) {
                  server.statements.wiped();
                  server.state.discarded();
                  pool.release(server);
                } else {
                  pool.close(server, ServerCloseReason.UNCLEAN);
                }
              });
    }
  }

  private static Future<Boolean> reset(ServerConnection server, StateCapture settlement) {
    Future<Void> rolledBack =
        server.status() == 'I'
            ? Future.succeededFuture()
            : new InternalQuery(server).once("ROLLBACK").send();
    return rolledBack
        .compose(done -> settlement.resolve())
        .compose(
            left ->
                left.has(LASTING)
                    ? Future.succeededFuture(false)
                    : new InternalQuery(server).once("DISCARD ALL").send().map(true));
  }
}
