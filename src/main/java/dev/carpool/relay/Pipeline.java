package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Pin;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A client joined to a server connection: what the parts of the relay have in common, and the
 * barrier behind which the client's next message waits for an outcome that it depends on.
 *
 * <p>A <em>helper</em> is a message of Carpool's own inside a client's batch. Its error stands in
 * for that of the message that it was sent for. Belongs to the client's event loop.
 */
public final class Pipeline {
  public final PoolGroup service;
  public final Session session;
  public final RequestReader requests;
  public final ResponseWriter responses;
  public final TransactionEffects footprint = new TransactionEffects();

  private @Nullable Helper helper;
  private @Nullable ServerConnection server;
  private @Nullable Analysis running;
  private int awaited;
  private int batchesSent;
  private boolean batchOpen;
  private boolean helped;

  /** The batch that changes how text is parsed, until that has been reported; else -1. */
  private int dialectBatch = -1;

  private boolean hadTemp;
  private @Nullable PgError refusal;

  public Pipeline(
      PoolGroup service, Session session, RequestReader requests, ResponseWriter responses) {
    this.service = service;
    this.session = session;
    this.requests = requests;
    this.responses = responses;
  }

  void join(ServerConnection connection) {
    server = connection;
    awaited = 0;
    dialectBatch = -1;
    batchesSent = 0;
    batchOpen = false;
    messageDone();
  }

  public ServerConnection server() {
    return Objects.requireNonNull(server);
  }

  /** The connection that the client used last, which may be someone else's by now. */
  public @Nullable ServerConnection lastServer() {
    return server;
  }

  /** Records a statement that is being sent to run. */
  void run(Analysis analysis) {
    running = analysis;
    footprint.note(analysis);
    if ((analysis.effects() & Effects.SETS_PARSE) != 0) {
      dialectBatch = batchesSent;
    }
  }

  /** A name that is not on record is an error, unless the server has one that was never read. */
  void noteUnknownStatement() {
    if (session.pins.contains(Pin.PREPARED_STATEMENT)
        || footprint.shows(Effects.PREPARES | Effects.OPAQUE)) {
      footprint.note(TransactionEffects.UNREAD);
    }
  }

  /** A statement that was not read may have done anything, for good. */
  void noteOversized() {
    service.pin(session, Pin.OVERSIZED_STATEMENT, true);
    footprint.note(TransactionEffects.UNREAD | Effects.DDL);
  }

  public @Nullable Analysis running() {
    return running;
  }

  /** Sends the client's message on as it is. */
  void forward(Reply reply, @Nullable Object subject) {
    server().replies.expect((char) requests.type(), reply, subject);
    requests.forward(server().out);
  }

  /** The number of Syncs and Queries sent since the client joined. */
  public int batchesSent() {
    return batchesSent;
  }

  boolean isBatchOpen() {
    return batchOpen;
  }

  void batchContinues() {
    batchOpen = true;
  }

  void batchEnds() {
    batchOpen = false;
    batchesSent++;
  }

  /** Whether a Sync of Carpool's own can neither commit nor abort anything of the client's. */
  boolean isUntouched() {
    return !batchOpen && batchesSent == 0;
  }

  /** The reply for the present message's helpers, which swallows all but an error. */
  Reply helper() {
    if (helper == null) {
      helper = new Helper();
    }
    return helper;
  }

  /** Whether the next text must wait to be lexed, for the parameters of an earlier batch. */
  boolean isDialectUndecided() {
    if (dialectBatch != batchesSent && server().replies.isEmpty()) {
      dialectBatch = -1;
    }
    return dialectBatch >= 0 && dialectBatch != batchesSent;
  }

  /** Within a batch nothing is reported, so a backslash may end a string or not. */
  void checkDialect() {
    if (dialectBatch >= 0
        && requests.in().indexOf(requests.body(), requests.end(), (byte) '\\') >= 0) {
      footprint.note(TransactionEffects.UNREAD);
    }
  }

  /**
   * A session's first temporary table makes PostgreSQL parse its statements again, since the table
   * may hide another. That does not happen on a connection that has had one before.
   */
  void noteTemp() {
    if (!hadTemp && server().state.hadTemp) {
      server().statements.closePrivate();
    }
    hadTemp = true;
  }

  boolean isBlocked() {
    return awaited > 0;
  }

  /** A reply that holds back the client's messages until it has ended. */
  Reply blocking(Reply reply) {
    awaited++;
    return reply.then(outcome -> awaited--);
  }

  /** Holds the client's present message until the helpers that were sent for it have ended. */
  void awaitHelpers() {
    helped = true;
    if (requests.type() == 'Q' && !batchOpen) {
      // Left open, the helpers' transaction would be the Query's, with its snapshot taken.
      server().sync(blocking(Reply.SWALLOW), null);
    } else {
      server().target('C', ServerStatements.NO_SUCH_NAME, blocking(Reply.SWALLOW), null);
      server().askForReplies();
    }
  }

  /** Whether the present message has already waited for its helpers. */
  public boolean wasHelped() {
    return helped;
  }

  /** Makes the present message fail, in place of running. */
  void refuse(PgError error) {
    refusal = error;
  }

  /** Whether the present message must not run, because it or a helper has failed. */
  boolean hasFailed() {
    return refusal != null || (helped && helperFailed());
  }

  /** Causes a real error, so that the transaction aborts, and gives the client ours for it. */
  void sendRefusal() {
    PgError error = refusal;
    if (error != null && !helperFailed()) {
      Reply substitute =
          Reply.SWALLOW.then(
              outcome -> {
                if (outcome == Reply.Outcome.FAILED) {
                  responses.error(error);
                }
              });
      server().target('D', ServerStatements.NO_SUCH_NAME, substitute, null);
    }
  }

  void messageDone() {
    helped = false;
    helper = null;
    refusal = null;
  }

  private boolean helperFailed() {
    return helper != null && helper.failed;
  }

  private final class Helper implements Reply {
    private boolean failed;

    @Override
    public @Nullable Sink sink(byte type) {
      return type == 'E' ? responses.sink(type) : null;
    }

    @Override
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      if (type == 'E') {
        responses.read(type, in, start, end, subject);
      }
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      failed |= outcome == Outcome.FAILED;
    }
  }
}
