package dev.carpool.relay;

import static dev.carpool.protocol.ClientMessage.BIND;
import static dev.carpool.protocol.ClientMessage.CLOSE;
import static dev.carpool.protocol.ClientMessage.COPY_DATA;
import static dev.carpool.protocol.ClientMessage.DESCRIBE;
import static dev.carpool.protocol.ClientMessage.EXECUTE;
import static dev.carpool.protocol.ClientMessage.FLUSH;
import static dev.carpool.protocol.ClientMessage.FUNCTION_CALL;
import static dev.carpool.protocol.ClientMessage.PARSE;
import static dev.carpool.protocol.ClientMessage.QUERY;
import static dev.carpool.protocol.ClientMessage.SYNC;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Parameters;
import dev.carpool.session.Pin;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.session.StatementCache;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.StateCapture;
import dev.carpool.tracking.TransactionEffects;
import io.netty.buffer.ByteBufUtil;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Passes a client's messages to its server connection, one at a time, and queues the reply that
 * each is owed. Belongs to the client's event loop.
 */
public final class Relay {
  /** A server with this many replies to give fills its buffer, and sends them unasked. */
  private static final int MAX_UNANSWERED = 65_536;

  private final RequestReader requests;
  private final ResponseWriter responses;
  private final RequestPreview preview;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;
  private final Pipeline pipeline;
  private final DialectHold dialect = new DialectHold();
  private final UnnamedStatement unnamed;
  private final NamedStatements named;
  private final SqlNamedStatements sqlNames;
  private final CommandTracker commands;
  private final Statements statements;
  private final ExtendedRelay extended;
  private final FunctionCallRelay functionCalls;
  private final LongText longText;
  private final RequestCheck check;
  private final Reply syncEnd;
  private final Reply queryEnd;
  private final Reply extendedQueryEnd;
  private int previewedBatch;
  private boolean flushed;
  private boolean cleanEnd;
  private byte lastType;

  /**
   * {@code onReady} gets the request's statement at each ReadyForQuery that the client is owed.
   * {@code onAnalyzed} hears that a long text need wait no more.
   */
  public Relay(
      RequestReader requests,
      ResponseWriter responses,
      RequestPreview preview,
      Session session,
      PoolGroup group,
      TransactionEffects effects,
      StateCapture capture,
      ReplayPoint replayPoint,
      EarlierEnd earlierEnd,
      Consumer<@Nullable Analysis> onReady,
      Runnable onAnalyzed) {
    this.requests = requests;
    this.responses = responses;
    this.preview = preview;
    this.session = session;
    this.group = group;
    this.effects = effects;
    pipeline = new Pipeline(requests, responses);
    longText = new LongText(requests, group.loop, onAnalyzed);
    Reparse reparse = new Reparse(pipeline, session, effects);
    unnamed = new UnnamedStatement(pipeline, session, reparse, group.stats);
    named = new NamedStatements(pipeline, session, group, reparse, replayPoint, preview);
    sqlNames = new SqlNamedStatements(pipeline, session, reparse, group.stats);
    commands = new CommandTracker(pipeline, session, group, effects, replayPoint);
    statements =
        new Statements(
            pipeline, requests, responses, session, group, effects, sqlNames, earlierEnd);
    check = new RequestCheck(pipeline, capture, group.catalog);
    extended =
        new ExtendedRelay(
            pipeline,
            requests,
            session,
            group,
            effects,
            unnamed,
            named,
            sqlNames,
            commands,
            statements);
    syncEnd = new RequestEnd(responses, onReady);
    functionCalls =
        new FunctionCallRelay(
            pipeline, requests, responses, session, group, effects, statements, syncEnd);
    queryEnd = syncEnd.then(outcome -> unnamed.ended(outcome, null));
    extendedQueryEnd =
        syncEnd.then(
            outcome -> {
              unnamed.ended(outcome, null);
              unnamed.displaced();
            });
  }

  /** {@code returning}: nobody has used the connection since this client did. */
  public void join(ServerConnection server, boolean returning) {
    pipeline.join(server);
    previewedBatch = 0;
    dialect.clear();
    extended.transactionBegins();
    statements.transactionBegins();
    if (!returning) {
      unnamed.displaced();
      server.statements.keepExposedOnly(session.statements);
    }
  }

  /** Previews the next request of a transaction whose earlier ones have been answered. */
  public @Nullable Analysis preview() {
    previewedBatch = pipeline.batchesSent();
    return preview.read();
  }

  /** The transaction is over, or its connection or its client is gone. */
  public void leave() {
    longText.forget();
  }

  /** Fails a message that waits for its analysis with nothing running before it; else false. */
  public boolean cancelAnalysis(PgError error) {
    boolean waits = longText.isAwaited() && !pipeline.owesEarlierRequest() && !pipeline.batchRuns();
    if (waits) {
      longText.forget();
      pipeline.refuse(error);
    }
    return waits;
  }

  /** The parameters as the client should be told them. */
  public Parameters reported() {
    return statements.reported();
  }

  /** The statement that was last sent to run. */
  public @Nullable Analysis running() {
    return pipeline.running();
  }

  /** Whether a transaction has begun and ended, and nothing of the next has been sent. */
  public boolean isOver() {
    return pipeline.batchesSent() > 0 && pipeline.server().isFree() && !pipeline.wasHelped();
  }

  /** The number of requests that have been sent since the client joined. */
  public int batchesSent() {
    return pipeline.batchesSent();
  }

  /** Whether the last request is sure to end in a ReadyForQuery, and skips nothing behind that. */
  public boolean endedCleanly() {
    return cleanEnd;
  }

  /** Ends a BEGIN that was sent with the restore, and leaves its transaction open or failed. */
  public void confirmBegin(boolean fail) {
    if (fail) {
      pipeline.server().target(DESCRIBE, ServerStatements.NO_SUCH_NAME, Reply.SWALLOW, null);
    }
    pipeline.server().sync(pipeline.blocking(Reply.SWALLOW), null);
  }

  /** A shared read has replaced the unnamed statement. */
  public void unnamedDisplaced() {
    unnamed.displaced();
  }

  /** Whether the client awaits replies that it asked for with Flush. */
  public boolean awaitsFlushedReplies() {
    return flushed && !pipeline.server().replies.isEmpty();
  }

  /** Deals with the message that {@link RequestReader#next} found; false if it must wait. */
  public boolean relay(long now) {
    byte type = requests.type();
    ServerConnection server = pipeline.server();
    if (server.replies.size() > 2 * MAX_UNANSWERED) {
      throw PgError.fatal(SqlState.PROGRAM_LIMIT_EXCEEDED, "too many messages that get no reply");
    }
    if (ClientMessage.isCopy(type)) {
      if (type != COPY_DATA) {
        server.replies.expect(ReplyQueue.COPY_END, Reply.SWALLOW, null);
      }
      requests.forward(server.out);
      return true;
    }
    if (mustWait(server) || awaitsAnalysis()) {
      return false;
    }
    flushed = type == FLUSH;
    if (flushed) {
      requests.forward(server.out);
      return true;
    }
    responses.requestContinues(now);
    if (pipeline.hasFailed()) {
      fail(type);
    } else if (type != SYNC && server.replies.isSkipping()) {
      requests.drop();
    } else if (!send(type)) {
      return pipeline.hasFailed();
    }
    pipeline.messageDone();
    longText.forget();
    return true;
  }

  private boolean awaitsAnalysis() {
    return longText.applies()
        && !pipeline.hasFailed()
        && longText.await(session.parseContext().dialect());
  }

  /** Only a first batch may go behind a restore, since a failure there skips no further. */
  private boolean mustWait(ServerConnection server) {
    return (!server.replies.isCopyingIn()
            && (pipeline.isBlocked()
                || statements.holdsNextBatch()
                || server.replies.size() > MAX_UNANSWERED
                || dialect.holds(pipeline.batchesSent(), server.replies)))
        || named.isUndecided()
        || (server.state.isRestoring() && pipeline.batchesSent() > 0);
  }

  private boolean send(byte type) {
    if (isUnread(type) && !statements.prepareUnread()) {
      return false;
    }
    if ((type == QUERY || type == FUNCTION_CALL)
        && pipeline.isBatchOpen()
        && pipeline.server().status() == ServerMessage.NO_TRANSACTION) {
      // This ends an implicit transaction in a way that can leave PostgreSQL 18 idle but broken.
      pipeline.server().retire();
    }
    if ((type == QUERY || type == PARSE) && dialect.makesAmbiguous(requests)) {
      effects.note(TransactionEffects.UNREAD);
    } else if (type == BIND
        && (effects.shows(Effects.TEMP) || session.pins.contains(Pin.TEMP_OBJECTS))) {
      noteTemp();
    }
    pipeline.server().ddl.expire();
    boolean sent = true;
    switch (type) {
      case PARSE -> sent = extended.parse(isPreviewed() ? preview.statement() : longStatement());
      case BIND -> sent = extended.bind();
      case DESCRIBE -> sent = extended.describe();
      case EXECUTE -> extended.execute();
      case CLOSE -> extended.close();
      case QUERY -> sent = query();
      case FUNCTION_CALL -> sent = functionCalls.send();
      default -> sync();
    }
    if (sent) {
      noteSent(type);
    }
    return sent;
  }

  private void noteSent(byte type) {
    if (type == QUERY || type == BIND) {
      dialect.sent(pipeline.running(), pipeline.batchesSent());
    }
    // A Query in an open batch may be skipped, and a Bind with no Execute ends no transaction.
    cleanEnd = type == SYNC ? lastType == EXECUTE : type == QUERY && !pipeline.isBatchOpen();
    lastType = type;
    if (ClientMessage.endsRequest(type)) {
      endBatch();
    } else {
      pipeline.batchContinues();
    }
  }

  /**
   * A session's first temporary table makes PostgreSQL parse its statements again, since the table
   * may hide another. That does not happen on a connection that has had one before.
   */
  private void noteTemp() {
    if (session.noteTemp() && pipeline.server().state.traits.hadTemp()) {
      pipeline.server().statements.closePrivate();
    }
  }

  private void sync() {
    Analysis last = lastType == EXECUTE && pipeline.batchRuns() ? extended.executed() : null;
    if (last != null && requests.isLast() && !pipeline.server().replies.isSkipping()) {
      check.beforeSync(last, extended.wasLimited());
    }
    boolean runs = pipeline.batchRuns() || lastType == EXECUTE;
    pipeline.forward(syncEnd, (pipeline.isBatchOpen() && runs) ? pipeline.running() : null);
  }

  /** Whether the present message starts the request that has been previewed. */
  private boolean isPreviewed() {
    return preview.analysis() != null
        && !pipeline.isBatchOpen()
        && pipeline.batchesSent() == previewedBatch;
  }

  private @Nullable PreparedStatement longStatement() {
    Analysis analysis = longText.analysis();
    return analysis == null
        ? null
        : StatementCache.statement(
            requests.in(), longText.textStart(), requests.end(), analysis, session.parseContext());
  }

  private boolean query() {
    if (requests.isOversized()) {
      effects.noteOversized();
      pipeline.runs(null);
      unnamed.replacing(null);
      pipeline.forward(queryEnd, null);
      return true;
    }
    int body = requests.body();
    int end = Messages.stringEnd(requests.in(), body, requests.end());
    Analysis analysis = isPreviewed() ? preview.analysis() : longText.analysis();
    if (analysis == null) {
      analysis = group.statementCache.analyze(requests.in(), body, end, session.parseContext());
    }
    PgError overLimit =
        CommandTracker.has(analysis, Command.Kind.PREPARE)
            ? named.overLimit(true, end - body)
            : null;
    overLimit = overLimit != null ? overLimit : commands.overLimit(analysis);
    if (overLimit != null) {
      pipeline.refuse(overLimit);
      return false;
    }
    if (!statements.prepareToRun(analysis)) {
      return false;
    }
    statements.sent(analysis);
    unnamed.replacing(null);
    if (isPreviewed() && requests.isLast() && check.insteadOfQuery(analysis, preview)) {
      pipeline.server().sync(extendedQueryEnd, analysis);
      pipeline.drop();
    } else if (analysis.commands().isEmpty() && !statements.isEdited(analysis)) {
      pipeline.forward(queryEnd, analysis);
    } else {
      byte[] text = ByteBufUtil.getBytes(requests.in(), body, end - body);
      new QueryRelay(pipeline, commands, sqlNames, queryEnd, analysis, text, session.parseContext())
          .send(statements);
    }
    return true;
  }

  /** Whether the message brings code that Carpool does not read. */
  private boolean isUnread(byte type) {
    return type == FUNCTION_CALL
        ? functionCalls.isUnread()
        : (type == QUERY || type == PARSE) && requests.isOversized();
  }

  /** A Query that fails still ends in ReadyForQuery, so a Sync goes in its place. */
  private void fail(byte type) {
    cleanEnd = false;
    pipeline.sendRefusal();
    requests.drop();
    if (type == QUERY || type == FUNCTION_CALL) {
      pipeline.server().sync(syncEnd, null);
      endBatch();
    } else {
      pipeline.batchContinues();
    }
  }

  private void endBatch() {
    pipeline.batchEnds();
    responses.requestSealed();
  }

  /** Serves the messages that end in ReadyForQuery. Their subject is the request's statement. */
  private static final class RequestEnd extends Forwarding {
    private final Consumer<@Nullable Analysis> onReady;

    RequestEnd(Reply responses, Consumer<@Nullable Analysis> onReady) {
      super(responses);
      this.onReady = onReady;
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      if (outcome == Outcome.COMPLETED) {
        onReady.accept((Analysis) subject);
      }
    }
  }
}
