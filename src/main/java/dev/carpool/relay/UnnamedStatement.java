package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.session.Description;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.stats.Stats;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the server's unnamed statement the client's own. It is never kept prepared for later: it is
 * parsed again only when the client uses it after moving. As a {@link Reply} it serves the messages
 * that replace or destroy the statement. Belongs to the client's event loop.
 */
final class UnnamedStatement extends Forwarding {
  static final byte[] NAME = new byte[0];

  private final Pipeline pipeline;
  private final Session session;
  private final Reparse reparse;
  private final Stats stats;

  /** What the statement will be if the unanswered messages succeed. */
  private @Nullable PreparedStatement sent;

  private int unanswered;
  private int sentInBatch;

  /** The server has the session's statement, or lacks one as the session does. */
  private boolean inStep;

  UnnamedStatement(Pipeline pipeline, Session session, Reparse reparse, Stats stats) {
    super(pipeline.toClient());
    this.pipeline = pipeline;
    this.session = session;
    this.reparse = reparse;
    this.stats = stats;
  }

  /** The server is another, or someone else has used it. */
  void displaced() {
    inStep = false;
  }

  /** Whether the statement depends on an earlier batch, which may have been skipped. */
  boolean isUndecided() {
    return unanswered > 0 && sentInBatch != pipeline.batchesSent();
  }

  @Nullable PreparedStatement current() {
    return unanswered > 0 ? sent : session.unnamed();
  }

  /** Records a message that replaces the statement; its reply must end in {@link #ended}. */
  void replacing(@Nullable PreparedStatement statement) {
    sent = statement;
    sentInBatch = pipeline.batchesSent();
    unanswered++;
  }

  /** Sends what the server needs to have the statement; false if the client must wait for that. */
  boolean bringInStep() {
    if (inStep || unanswered > 0) {
      return true;
    }
    ServerConnection server = pipeline.server();
    PreparedStatement statement = session.unnamed();
    if (statement == null) {
      replacing(null);
      server.target(
          ClientMessage.CLOSE, NAME, Reply.SWALLOW.then(outcome -> ended(outcome, null)), null);
      return true;
    }
    stats.count(Stats.SERVER_PARSES);
    Runnable leave = reparse.enterContextOf(statement);
    Messages.parse(server.out.buffer(), NAME, statement.sql(), statement.types());
    server.replies.expect(ClientMessage.PARSE, pipeline.helper(), null);
    reparse.verify(NAME, statement, same -> inStep = same);
    leave.run();
    pipeline.awaitHelpers();
    return false;
  }

  /** The reply for the client's own Describe, from which the statement learns its types. */
  Reply describing() {
    PreparedStatement statement = current();
    if (statement == null || statement.isDescribed()) {
      return pipeline.toClient();
    }
    Description description = new Description(pipeline.toClient());
    return description.onSuccess(
        () -> {
          if (session.unnamed() == statement) {
            session.unnamed(description.applyTo(statement));
          }
        });
  }

  /** PostgreSQL drops the old statement before it parses the new one. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    unanswered--;
    sent = unanswered == 0 ? null : sent;
    if (outcome != Outcome.SKIPPED) {
      session.unnamed(outcome == Outcome.COMPLETED ? (PreparedStatement) subject : null);
      inStep = true;
    }
  }
}
