package dev.carpool.relay;

import dev.carpool.backend.HelperQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * What has been sent on a client's server connection, batch by batch, and the barrier behind which
 * the client's next message waits for an outcome that it depends on.
 *
 * <p>A <em>helper</em> is a message of Carpool's own inside a client's batch. Its error stands in
 * for that of the message that it was sent for. Belongs to the client's event loop.
 */
final class Pipeline {
  private final RequestReader requests;
  private final ResponseWriter responses;
  private @Nullable ServerConnection server;
  private @Nullable Analysis running;
  private int batchesSent;

  /** The replies that the client's next message waits for. */
  private int awaited;

  // The present batch.
  private boolean batchOpen;
  private boolean batchRuns;
  private int batchFlow;

  // The present message.
  private @Nullable Helper helper;
  private @Nullable Runnable nextHelpers;
  private boolean helped;
  private @Nullable PgError refusal;

  Pipeline(RequestReader requests, ResponseWriter responses) {
    this.requests = requests;
    this.responses = responses;
  }

  void join(ServerConnection connection) {
    server = connection;
    awaited = 0;
    batchEnds();
    batchesSent = 0;
    messageDone();
  }

  ServerConnection server() {
    return Objects.requireNonNull(server);
  }

  /** The statement that was last sent to run, unless it was not read. */
  @Nullable Analysis running() {
    return running;
  }

  void runs(@Nullable Analysis analysis) {
    running = analysis;
    batchRuns = true;
    batchFlow = analysis == null ? batchFlow : Flow.then(batchFlow, analysis.flow());
  }

  /** Whether the open batch has bound a statement. */
  boolean batchRuns() {
    return batchRuns;
  }

  /** Whether a request before the present one is unanswered. */
  boolean owesEarlierRequest() {
    return responses.owesReady();
  }

  /** The transaction status that the present message will meet, if no earlier request is owed. */
  byte status(Session session) {
    if ((batchFlow & Flow.CLOSES) != 0) {
      return ServerMessage.NO_TRANSACTION;
    }
    if (session.isInFailedTransaction() && (batchFlow & (Flow.ROLLS_BACK | Flow.COMMITS)) == 0) {
      return ServerMessage.FAILED_TRANSACTION;
    }
    return (batchFlow & Flow.OPENS) != 0 || session.isInTransaction()
        ? ServerMessage.IN_TRANSACTION
        : ServerMessage.NO_TRANSACTION;
  }

  /** The reply that gives the client an answer unchanged. */
  Reply toClient() {
    return responses;
  }

  /** Sends the client's message on as it is, and its answer back. */
  void forward() {
    forward(responses, null);
  }

  void forward(Reply reply, @Nullable Object subject) {
    server().replies.expect(requests.type(), reply, subject);
    requests.forward(server().out);
  }

  /** Consumes the client's message, for which something else has been sent. */
  void drop() {
    requests.drop();
  }

  /** Answers the client's message from memory, in its turn, unless an error skips it. */
  void answer(Consumer<ByteBuf> messages) {
    Reply reply = Reply.SWALLOW.onSuccess(() -> messages.accept(responses.out.buffer()));
    server().target(ClientMessage.CLOSE, ServerStatements.NO_SUCH_NAME, reply, null);
    drop();
  }

  /** The number of Syncs and Queries sent since the client joined. */
  int batchesSent() {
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
    batchRuns = false;
    batchFlow = 0;
    batchesSent++;
  }

  /** The reply for the present message's helpers, which swallows all but an error. */
  Reply helper() {
    if (helper == null) {
      helper = new Helper();
    }
    return helper;
  }

  /** Sends a helper that runs a statement. */
  void run(String sql) {
    server().statements.runOnce(sql, helper());
  }

  /** Sends a helper whose rows are wanted. */
  void ask(String sql, Consumer<@Nullable String[]> rows) {
    ask(sql, rows, notice -> {});
  }

  /** The same, with its notices. */
  void ask(String sql, Consumer<@Nullable String[]> rows, Consumer<PgError> notices) {
    Reply reader =
        new OwnReply() {
          @Override
          public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
            if (type == ServerMessage.DATA_ROW) {
              rows.accept(Messages.readRow(in, start + Messages.HEADER));
            } else if (type == ServerMessage.NOTICE) {
              notices.accept(PgError.read(in, start + Messages.HEADER, end));
            }
          }
        };
    HelperQuery.run(server(), sql, reader, helper());
  }

  /**
   * Adds a round of helpers, to be sent once those that are next awaited have succeeded. By then
   * all that the client sent before has been answered, and nothing is being skipped.
   */
  void afterHelpers(Runnable send) {
    Runnable earlier = nextHelpers;
    nextHelpers =
        earlier == null
            ? send
            : () -> {
              earlier.run();
              send.run();
            };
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
    Runnable next = nextHelpers;
    nextHelpers = null;
    Reply end = blocking(next == null ? Reply.SWALLOW : Reply.SWALLOW.onSuccess(() -> help(next)));
    if (ClientMessage.endsRequest(requests.type()) && !batchOpen) {
      // Left open, the helpers' transaction would be the Query's, with its snapshot taken.
      server().sync(end, null);
    } else {
      server().target(ClientMessage.CLOSE, ServerStatements.NO_SUCH_NAME, end, null);
      server().askForReplies();
    }
  }

  /** Whether the present message has already waited for its helpers. */
  boolean wasHelped() {
    return helped;
  }

  /** Makes the present message fail, in place of running. */
  void refuse(PgError error) {
    refusal = error;
  }

  /** Gives this error for a request that has been sent, in place of the rest of its answer. */
  void failSent(PgError error) {
    responses.error(error);
    responses.withhold();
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
      server().target(ClientMessage.DESCRIBE, ServerStatements.NO_SUCH_NAME, substitute, null);
    }
  }

  void messageDone() {
    helped = false;
    helper = null;
    refusal = null;
  }

  private void help(Runnable send) {
    if (!hasFailed()) {
      send.run();
      awaitHelpers();
    }
  }

  private boolean helperFailed() {
    return helper != null && helper.failed;
  }

  private final class Helper implements Reply {
    private boolean failed;

    @Override
    public @Nullable Sink sink(byte type) {
      return type == ServerMessage.ERROR ? responses.sink(type) : null;
    }

    @Override
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      if (type == ServerMessage.ERROR) {
        responses.read(type, in, start, end, subject);
      }
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      failed |= outcome == Outcome.FAILED;
    }
  }
}
