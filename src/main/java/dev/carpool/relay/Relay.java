package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Pin;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Passes a client's messages to its server connection, one at a time, and queues the reply that
 * each is owed. Belongs to the client's event loop.
 */
public final class Relay {
  /** The OIDs of the large-object functions, which are all that drivers call by FunctionCall. */
  private static final Set<Integer> LARGE_OBJECT_FUNCTIONS =
      Set.of(
          715, 952, 953, 954, 955, 956, 957, 958, 964, 1004, 3170, 3171, 3172, 3457, 3458, 3459,
          3460);

  private static final int SETSEED = 1599;
  private static final int SET_CONFIG = 2078;
  private static final int FIRST_USER_OID = 16384;

  /** A server with this many replies to give fills its buffer, and sends them unasked. */
  private static final int MAX_UNANSWERED = 65_536;

  private static final Object QUERY = new Object();

  private final Pipeline link;
  private final RequestReader requests;
  private final UnnamedStatement unnamed;
  private final NamedStatements named;
  private final SqlNamedStatements sqlNames;
  private final CommandTracker commands;
  private final ExtendedRelay extended;
  private final Reply ready;
  private boolean flushed;

  /** {@code onReady} runs for each ReadyForQuery that the client is owed. */
  public Relay(Pipeline link, Runnable onReady) {
    this.link = link;
    this.requests = link.requests;
    Reparse reparse = new Reparse(link);
    unnamed = new UnnamedStatement(link, reparse);
    named = new NamedStatements(link, reparse);
    sqlNames = new SqlNamedStatements(link, reparse);
    commands = new CommandTracker(link);
    extended = new ExtendedRelay(link, unnamed, named, sqlNames, commands);
    ready = new Ready(onReady);
  }

  /** {@code returning}: nobody has used the connection since this client did. */
  public void join(ServerConnection server, boolean returning) {
    link.join(server);
    extended.transactionBegins();
    if (!returning) {
      unnamed.displaced();
      server.statements.keepExposedOnly(link.session.statements);
    }
  }

  /** A shared read has replaced the unnamed statement. */
  public void unnamedDisplaced() {
    unnamed.displaced();
  }

  /** Whether the client awaits replies that it asked for with Flush. */
  public boolean awaitsFlushedReplies() {
    return flushed && !link.server().replies.isEmpty();
  }

  /** Deals with the message that {@link RequestReader#next} found; false if it must wait. */
  public boolean relay(long now) {
    byte type = requests.type();
    ServerConnection server = link.server();
    if (server.replies.size() > 2 * MAX_UNANSWERED) {
      throw PgError.fatal(SqlState.PROGRAM_LIMIT_EXCEEDED, "too many messages that get no reply");
    }
    if (type == 'd' || type == 'c' || type == 'f') {
      if (type != 'd') {
        server.replies.expect(ReplyQueue.COPY_END, Reply.SWALLOW, null);
      }
      requests.forward(server.out);
      return true;
    }
    if (mustWait(server)) {
      return false;
    }
    flushed = type == 'H';
    if (flushed) {
      requests.forward(server.out);
      return true;
    }
    link.responses.requestContinues(now);
    if (link.hasFailed()) {
      fail(type);
    } else if (type != 'S' && server.replies.isSkipping()) {
      requests.drop();
    } else if (!send(type)) {
      return link.hasFailed();
    }
    link.messageDone();
    return true;
  }

  /** Only a first batch may go behind a restore, since a failure there skips no further. */
  private boolean mustWait(ServerConnection server) {
    return (!server.replies.isCopyingIn()
            && (link.isBlocked()
                || server.replies.size() > MAX_UNANSWERED
                || link.isDialectUndecided()))
        || named.isUndecided()
        || (server.state.isRestoring() && link.batchesSent() > 0);
  }

  private boolean send(byte type) {
    if ((type == 'Q' || type == 'F') && link.isBatchOpen() && link.server().status() == 'I') {
      // This ends an implicit transaction in a way that can leave PostgreSQL 18 idle but broken.
      link.server().retire();
    }
    if (type == 'Q' || type == 'P') {
      link.checkDialect();
    } else if (type == 'B'
        && (link.footprint.shows(Effects.TEMP) || link.session.pins.contains(Pin.TEMP_OBJECTS))) {
      link.noteTemp();
    }
    boolean sent = true;
    switch (type) {
      case 'P' -> sent = extended.parse();
      case 'B' -> sent = extended.bind();
      case 'D' -> sent = extended.describe();
      case 'E' -> extended.execute();
      case 'C' -> extended.close();
      case 'Q' -> sent = query();
      case 'F' -> functionCall();
      default -> link.forward(ready, null);
    }
    if (sent && (type == 'S' || type == 'Q' || type == 'F')) {
      endBatch();
    } else if (sent) {
      link.batchContinues();
    }
    return sent;
  }

  private boolean query() {
    if (requests.isOversized()) {
      link.noteOversized();
      unnamed.replacing(null);
      link.forward(ready, QUERY);
      return true;
    }
    int end = Messages.stringEnd(requests.in(), requests.body(), requests.end());
    Analysis analysis =
        link.service.statementCache.analyze(
            requests.in(), requests.body(), end, link.session.parseContext());
    if (!sqlNames.prepareFor(analysis)) {
      return false;
    }
    link.run(analysis);
    unnamed.replacing(null);
    if (analysis.commands().isEmpty() && analysis.sequenceCalls().isEmpty()) {
      link.forward(ready, QUERY);
    } else {
      new QueryRelay(link, commands, sqlNames, ready, analysis, end).send(QUERY);
    }
    return true;
  }

  private void functionCall() {
    int oid = requests.end() - requests.body() < 4 ? 0 : requests.in().getInt(requests.body());
    if (LARGE_OBJECT_FUNCTIONS.contains(oid)) {
      link.footprint.note(Effects.WRITES);
    } else if (oid == SET_CONFIG
        || oid == SETSEED
        || Integer.toUnsignedLong(oid) >= FIRST_USER_OID) {
      link.footprint.note(TransactionEffects.UNREAD | Effects.COMPUTED_SETTING);
    } else {
      link.footprint.note(TransactionEffects.UNREAD);
    }
    link.forward(ready, null);
  }

  /** A Query that fails still ends in ReadyForQuery, so a Sync goes in its place. */
  private void fail(byte type) {
    link.sendRefusal();
    requests.drop();
    if (type == 'Q') {
      link.server().sync(ready, null);
      endBatch();
    } else {
      link.batchContinues();
    }
  }

  private void endBatch() {
    link.batchEnds();
    link.responses.requestSealed();
  }

  /** Serves the messages that end in ReadyForQuery. */
  private final class Ready extends Forwarding {
    private final Runnable onReady;

    Ready(Runnable onReady) {
      super(link.responses);
      this.onReady = onReady;
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      if (subject == QUERY) {
        unnamed.ended(outcome, null);
      }
      if (outcome == Outcome.COMPLETED) {
        onReady.run();
      }
    }
  }
}
