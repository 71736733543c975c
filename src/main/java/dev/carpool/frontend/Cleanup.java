package dev.carpool.frontend;

import dev.carpool.backend.Exchange;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Counter;
import dev.carpool.pool.Pool;
import dev.carpool.session.Pin;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import java.util.Collections;
import java.util.EnumSet;
import java.util.Set;

/** Deals with the server connection of a client that has gone: reset it if possible, else close. */
final class Cleanup {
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

  private Cleanup() {}

  static void run(Link link, Settlement settlement) {
    ServerConnection server = link.server();
    Pool<ServerConnection> pool = link.service.pool();
    server.tenant(null);
    if (!server.replies.isIdle() || server.isBeingCancelled() || link.requests.isMidMessage()) {
      // A Sync would commit an open batch, and only closing stops a running statement for sure.
      pool.close(server, Counter.SERVER_CLOSED_ABANDONED);
    } else if (!Collections.disjoint(link.session.pins, LASTING_PINS)) {
      pool.close(server, Counter.SERVER_CLOSED_UNCLEAN);
    } else {
      reset(server, settlement)
          .onComplete(
              result -> {
                if (result.succeeded() && result.result() && server.isFree()) {
                  server.statements.wiped();
                  server.residue.discarded();
                  pool.release(server);
                } else {
                  pool.close(server, Counter.SERVER_CLOSED_UNCLEAN);
                }
              });
    }
  }

  private static Future<Boolean> reset(ServerConnection server, Settlement settlement) {
    Future<Void> rolledBack =
        server.status() == 'I'
            ? Future.succeededFuture()
            : new Exchange(server).once("ROLLBACK").send();
    return rolledBack
        .compose(done -> settlement.resolve())
        .compose(
            left ->
                left.has(LASTING)
                    ? Future.succeededFuture(false)
                    : new Exchange(server).once("DISCARD ALL").send().map(true));
  }
}
