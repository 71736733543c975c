package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements.Prepared;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Description;
import dev.carpool.session.NameTable;
import dev.carpool.session.Premises;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Stats;
import java.util.ArrayDeque;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Carries a client's named statements under private names on whichever connection it has. A name
 * takes effect when its Parse or Close is sent, since an error skips the rest of the batch, and is
 * undone if the message does not complete. Belongs to the client's event loop.
 */
final class NamedStatements {

  private static final Premises.Kind ONLY_READS =
      new Premises.Kind("ran though its result type had changed", true);

  private record Change(
      String name, @Nullable PreparedStatement was, @Nullable PreparedStatement wasExposed) {}

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final Reparse reparse;
  private final ReplayPoint replayPoint;
  private final RequestPreview preview;
  private final NameTable names;
  private ArrayDeque<Change> unconfirmed = new ArrayDeque<>(0);
  private int unconfirmedParses;
  private int changedInBatch;

  NamedStatements(
      Pipeline pipeline,
      Session session,
      PoolGroup group,
      Reparse reparse,
      ReplayPoint replayPoint,
      RequestPreview preview) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
    this.reparse = reparse;
    this.replayPoint = replayPoint;
    this.preview = preview;
    this.names = session.statements;
  }

  /** Whether a name depends on an earlier batch, which may have failed. */
  boolean isUndecided() {
    return (!unconfirmed.isEmpty() || unconfirmedParses > 0)
        && changedInBatch != pipeline.batchesSent();
  }

  /** Why the client may not have one more statement of this size, if it may not. */
  @Nullable PgError overLimit(boolean named, int bytes) {
    PgError refusal = group.statementRefusal(session, named, bytes);
    group.stats.count(
        PoolGroup.OUT_OF_MEMORY,
        refusal != null && refusal.sqlState().equals(SqlState.OUT_OF_MEMORY) ? 1 : 0);
    return refusal;
  }

  /** Consumes a Parse of a new name. It always reaches PostgreSQL, for a fresh analysis. */
  void parse(String name, PreparedStatement parsed, boolean mayBeTaken) {
    group.stats.count(Stats.CLIENT_PARSES);
    PreparedStatement statement = parsed.copy();
    // The server may have a statement of this name that is not on record.
    if (session.isSessionMode() || mayBeTaken) {
      pipeline.forward(change(name, statement, statement), null);
      return;
    }
    Map<String, String> literals =
        reparse.isContextInDoubt() && statement.isPlanned() ? reparse.captureLiterals() : null;
    PreparedStatement sent =
        literals == null ? statement : statement.madePrivate(statement.context());
    long settledSince = group.catalog.settledSince();
    ServerConnection server = pipeline.server();
    Reply reply = change(name, sent, server.statements.exposed.get(name));
    Prepared entry = server.statements.prepare(sent, limit(), reply, group.stats);
    Description description = new Description(pipeline.helper());
    Runnable resolve =
        () -> {
          PreparedStatement described = description.applyTo(sent);
          PreparedStatement known =
              literals == null
                  ? group.statementCache.intern(described)
                  : described.madePrivate(sent.context().withLiterals(literals));
          known.needsParseSince(settledSince);
          server.statements.resolve(entry, known);
          if (names.get(name) == sent) {
            names.set(name, known);
          }
        };
    server.target(ClientMessage.DESCRIBE, entry.name(), description.onSuccess(resolve), null);
    pipeline.drop();
  }

  /** Consumes a Close. The private statement stays, for others who have the same. */
  void close(String name) {
    pipeline.forward(change(name, null, null), null);
  }

  /** The private name of a client's statement, or null if the client must wait until it has one. */
  byte @Nullable [] locate(String name, PreparedStatement held) {
    PreparedStatement statement = held;
    if (statement.kind() == PreparedStatement.Kind.COMMON
        && reparse.mayReadDifferently(statement)) {
      // If PostgreSQL analysed it again now, it would change for everyone who shares it.
      statement = statement.madePrivate(statement.context());
      names.set(name, statement);
    }
    Prepared entry = pipeline.server().statements.find(statement);
    if (entry != null) {
      return entry.name();
    }
    boolean waits = statement.hasColumns() && !isLoneRead(statement.analysis());
    Runnable changed = waits ? reparse::refuseColumns : () -> withholdRows(held.analysis());
    byte[] prepared = prepare(statement, statement.hasColumns() ? changed : null);
    if (waits) {
      pipeline.awaitHelpers();
      return null;
    }
    return prepared;
  }

  /**
   * Whether the request is one plain read, which can run before its columns are known to be right.
   */
  private boolean isLoneRead(Analysis analysis) {
    return preview.analysis() == analysis
        && !pipeline.isBatchOpen()
        && pipeline.batchesSent() == 0
        && !session.isInTransaction()
        && group.catalog.isPlainRead(analysis);
  }

  private void withholdRows(Analysis read) {
    pipeline.failSent(Reparse.resultTypeChanged());
    session.premises.require(read, ONLY_READS, group.catalog::isPlainRead);
  }

  /**
   * Sends the helpers that prepare a statement under a private name, which it returns.
   *
   * @param onChanged hears if its columns are no longer the same; null to leave them unchecked
   */
  byte[] prepare(PreparedStatement statement, @Nullable Runnable onChanged) {
    ServerConnection server = pipeline.server();
    group.stats.count(Stats.SERVER_PARSES);
    Runnable leave = reparse.enterContextOf(statement);
    unconfirmedParses++;
    changedInBatch = pipeline.batchesSent();
    Reply reply = pipeline.helper().then(outcome -> unconfirmedParses--);
    Prepared entry = server.statements.prepare(statement, limit(), reply, group.stats);
    if (onChanged != null) {
      unconfirmedParses++;
      reparse.verify(
          entry.name(),
          statement,
          onChanged,
          same -> {
            unconfirmedParses--;
            if (!same) {
              server.statements.spoil(entry);
            }
          });
    }
    leave.run();
    return entry.name();
  }

  private int limit() {
    return group.config().maxPreparedStatements();
  }

  private Reply change(
      String name, @Nullable PreparedStatement to, @Nullable PreparedStatement exposedAs) {
    NameTable exposed = pipeline.server().statements.exposed;
    Change change = new Change(name, names.get(name), exposed.get(name));
    unconfirmed.addLast(change);
    changedInBatch = pipeline.batchesSent();
    names.set(name, to);
    exposed.set(name, exposedAs);
    return pipeline
        .toClient()
        .then(
            outcome -> {
              if (unconfirmed.peekFirst() != change) {
                return;
              }
              if (outcome == Reply.Outcome.COMPLETED) {
                unconfirmed.removeFirst();
                shrinkIfSettled();
                replayPoint.drop();
                return;
              }
              for (Change last = unconfirmed.pollLast();
                  last != null;
                  last = unconfirmed.pollLast()) {
                names.set(last.name, last.was);
                exposed.set(last.name, last.wasExposed);
              }
              shrinkIfSettled();
            });
  }

  /** A deque never gives back the room that a long pipeline took. */
  private void shrinkIfSettled() {
    unconfirmed = unconfirmed.isEmpty() ? new ArrayDeque<>(0) : unconfirmed;
  }
}
