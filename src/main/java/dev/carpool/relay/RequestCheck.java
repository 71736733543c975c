package dev.carpool.relay;

import dev.carpool.backend.HelperQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.session.RequestPreview;
import dev.carpool.sql.Analysis;
import dev.carpool.tracking.StateCapture;
import dev.carpool.tracking.StateCapture.Place;
import io.netty.buffer.ByteBuf;
import org.jspecify.annotations.Nullable;

/**
 * Puts the check for DDL into the batch of the request that it covers, so that the server answers
 * both in one write. Belongs to the client's event loop.
 */
final class RequestCheck {
  private final Pipeline pipeline;
  private final StateCapture capture;
  private final Catalog catalog;
  private final Reply asQuery;

  RequestCheck(Pipeline pipeline, StateCapture capture, Catalog catalog) {
    this.pipeline = pipeline;
    this.capture = capture;
    this.catalog = catalog;
    asQuery = new AsQuery(pipeline.toClient());
  }

  /**
   * May add the check ahead of a Sync.
   *
   * @param last what the unnamed portal has just been told to run
   * @param limited that Execute had a row limit
   */
  void beforeSync(Analysis last, boolean limited) {
    Place place = capture.placeBehind(last, pipeline.server());
    if (!limited || place != Place.INSIDE_BLOCK) {
      send(place);
    }
  }

  /**
   * May send a Query as extended messages with the check behind them, and returns whether it did.
   * The caller then adds the Sync.
   */
  boolean insteadOfQuery(Analysis analysis, RequestPreview query) {
    ServerConnection server = pipeline.server();
    Place place = capture.placeBehind(analysis, server);
    // A lone Query is answered sooner as it is, which counts if another follows at once.
    boolean pays = place == Place.INSIDE_BLOCK || (place == Place.INSIDE && server.ddl.hasRested());
    if (place != Place.BEHIND
        && (!pays || !catalog.isPlainRead(analysis) || query.mayHaveParameters())) {
      return false;
    }
    query.writeAsExtended(server.out.buffer());
    server.replies.expect(ClientMessage.PARSE, asQuery, null);
    server.replies.expect(ClientMessage.BIND, asQuery, null);
    server.replies.expect(ClientMessage.DESCRIBE, asQuery, null);
    server.replies.expect(ClientMessage.EXECUTE, asQuery, null);
    send(place);
    if (place == Place.INSIDE_BLOCK) {
      server.statements.closePortal(UnnamedStatement.NAME);
    }
    return true;
  }

  private void send(Place place) {
    ServerConnection server = pipeline.server();
    if (place == Place.BEHIND) {
      capture.follow(server);
    } else if (place != Place.NOWHERE) {
      HelperQuery.checkForDdlAgain(server, pipeline.helper());
    }
    if (place == Place.INSIDE_BLOCK) {
      // The read has no rows left. This makes it again what pg_stat_activity shows.
      Messages.execute(server.out.buffer(), UnnamedStatement.NAME);
      server.replies.expect(ClientMessage.EXECUTE, pipeline.helper(), null);
    }
  }

  /** Leaves out the replies that a Query does not get. */
  private record AsQuery(Reply client) implements Reply {
    @Override
    public @Nullable Sink sink(byte type) {
      return isExtra(type) ? null : client.sink(type);
    }

    @Override
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      if (!isExtra(type)) {
        client.read(type, in, start, end, subject);
      }
    }

    private static boolean isExtra(byte type) {
      return type == ServerMessage.PARSE_COMPLETE
          || type == ServerMessage.BIND_COMPLETE
          || type == ServerMessage.NO_DATA;
    }
  }
}
