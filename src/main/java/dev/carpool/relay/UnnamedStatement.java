package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.session.Description;
import dev.carpool.session.PreparedStatement;
import dev.carpool.stats.Stats;
import org.jspecify.annotations.Nullable;

/**
 * Keeps the server's unnamed statement the client's own. It is never kept prepared for later: it is
 * parsed again only when the client uses it after moving. As a {@link Reply} it serves the messages
 * that replace or destroy the statement. Belongs to the client's event loop.
 */
final class UnnamedStatement extends Forwarding {
  static final byte[] NAME = new byte[0];

  private final Pipeline link;
  private final Reparse reparse;

  /** What the statement will be if the unanswered messages succeed. */
  private @Nullable PreparedStatement sent;

  private int unanswered;
  private int sentInBatch;

  /** The server has the session's statement, or lacks one as the session does. */
  private boolean inStep;

  UnnamedStatement(Pipeline link, Reparse reparse) {
    super(link.responses);
    this.link = link;
    this.reparse = reparse;
  }

  /** The server is another, or someone else has used it. */
  void displaced() {
    inStep = false;
  }

  /** Whether the statement depends on an earlier batch, which may have been skipped. */
  boolean isUndecided() {
    return unanswered > 0 && sentInBatch != link.batchesSent();
  }

  @Nullable PreparedStatement current() {
    return unanswered > 0 ? sent : link.session.unnamed();
  }

  /** Records a message that replaces the statement; its reply must end in {@link #ended}. */
  void replacing(@Nullable PreparedStatement statement) {
    sent = statement;
    sentInBatch = link.batchesSent();
    unanswered++;
  }

  /** Sends what the server needs to have the statement; false if the client must wait for that. */
  boolean bringInStep() {
    if (inStep || unanswered > 0) {
      return true;
    }
    ServerConnection server = link.server();
    PreparedStatement statement = link.session.unnamed();
    if (statement == null) {
      replacing(null);
      server.target('C', NAME, Reply.SWALLOW.then(outcome -> ended(outcome, null)), null);
      return true;
    }
    link.service.stats.count(Stats.SERVER_PARSES);
    Runnable leave = reparse.enterContextOf(statement);
    Messages.parse(server.out.buffer(), NAME, statement.sql(), statement.types());
    server.replies.expect('P', link.helper(), null);
    reparse.verify(NAME, statement, same -> inStep = same);
    leave.run();
    link.awaitHelpers();
    return false;
  }

  /** The reply for the client's own Describe, from which the statement learns its types. */
  Reply describing() {
    PreparedStatement statement = current();
    if (statement == null || statement.isDescribed()) {
      return link.responses;
    }
    Description description = new Description(link.responses);
    return description.onSuccess(
        () -> {
          if (link.session.unnamed() == statement) {
            link.session.unnamed(description.applyTo(statement));
          }
        });
  }

  /** PostgreSQL drops the old statement before it parses the new one. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    unanswered--;
    if (outcome != Outcome.SKIPPED) {
      link.session.unnamed(outcome == Outcome.COMPLETED ? (PreparedStatement) subject : null);
      inStep = true;
    }
  }
}
