package dev.carpool.relay;

import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.RequestOutcome;
import dev.carpool.routing.Router;
import dev.carpool.session.Parameters;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * What goes to a client, and the account of its requests. As a {@link Reply} it forwards an answer
 * unchanged. Belongs to the client's event loop.
 */
public final class ResponseWriter implements Reply {
  public static final Counter SQL_ERRORS = Counter.error("sql");

  public final Outbox out;
  private final Session session;
  private final Stats stats;
  private final Router router;

  /** Requests that have begun and not had their ReadyForQuery. */
  private int open;

  /** The latest of them has not had its Sync. */
  private boolean unsealed;

  private long requestAt;
  private long transactionAt;
  private long begunAt;
  private long answerAt;
  private long countedBytes;
  private boolean withheld;
  private int completions;
  private RequestOutcome outcome = RequestOutcome.RELAYED;
  private Parameters reportedOutside;
  private @Nullable String cancelReason;
  private @Nullable Predicate<PgError> interceptor;

  public ResponseWriter(Outbox out, Session session, Stats stats, Router router) {
    this.router = router;
    this.out = out;
    this.session = session;
    this.stats = stats;
    reportedOutside = session.reported();
  }

  @Override
  public @Nullable Sink sink(byte type) {
    if (withheld) {
      return null;
    }
    if (type == ServerMessage.ERROR) {
      outcome = RequestOutcome.FAILED;
      stats.count(SQL_ERRORS);
    } else if (type == ServerMessage.COMMAND_COMPLETE) {
      completions++;
    }
    return out;
  }

  /** The subject is the client's name for a renamed statement, or the edits to a changed text. */
  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    if (interceptor != null
        && (type == ServerMessage.ERROR || type == ServerMessage.NOTICE)
        && interceptor.test(PgError.read(in, start + Messages.HEADER, end))) {
      return;
    }
    Sink sink = sink(type);
    if (sink == null) {
      return;
    }
    if (type == ServerMessage.ERROR && cancelReason != null) {
      PgError error = PgError.read(in, start + Messages.HEADER, end);
      if (error.sqlState().equals(SqlState.QUERY_CANCELED)) {
        error.with('M', cancelReason).write(out.buffer());
        return;
      }
    }
    if (type == ServerMessage.ERROR && subject instanceof String name) {
      Messages.editField(
          in, start, end, 'M', text -> ServerStatements.rename(text, name), out.buffer());
    } else if ((type == ServerMessage.ERROR || type == ServerMessage.NOTICE)
        && subject instanceof Rewrite rewrite) {
      boolean utf8 = session.parseContext().dialect().clientEncoding().equals("UTF8");
      Messages.editField(
          in,
          start,
          end,
          'P',
          at -> String.valueOf(rewrite.originalPosition(Integer.parseInt(at), utf8)),
          out.buffer());
    } else {
      sink.forward(in, start, end);
    }
  }

  /** Offers errors and notices to someone, who says which of them the client is not to get. */
  void intercept(@Nullable Predicate<PgError> takes) {
    interceptor = takes;
  }

  /** Notes a message that belongs to a request, which it begins if the last was sealed. */
  public void requestContinues(long now) {
    if (!unsealed) {
      unsealed = true;
      stats.count(Stats.REQUESTS_STARTED);
      if (open++ == 0) {
        requestAt = now;
        answerAt = out.position();
        if (!session.isInTransaction()) {
          transactionAt = now;
          begunAt = now;
        }
      }
    }
  }

  void requestSealed() {
    unsealed = false;
  }

  /** The first open request starts over, or reaches a server after waiting. */
  public void requestStarts(long now) {
    withheld = false;
    completions = 0;
    closeRequests(open - 1);
    unsealed = true;
    requestAt = now;
    transactionAt = now;
  }

  /** Forgets requests that the server will not answer, such as Syncs inside a COPY. */
  public void closeRequests() {
    closeRequests(open);
    unsealed = false;
  }

  /** Whether the client has sent a whole request and awaits its ReadyForQuery. */
  public boolean owesReady() {
    return open > (unsealed ? 1 : 0);
  }

  /** Whether any request has begun and not ended. */
  public boolean hasOpenRequest() {
    return open > 0;
  }

  public boolean hasOneOpenRequest() {
    return open == 1;
  }

  /** Whether the oldest open request has had an error. */
  public boolean hasFailed() {
    return outcome == RequestOutcome.FAILED;
  }

  /** How the oldest open request has been answered so far. */
  public RequestOutcome outcome() {
    return outcome;
  }

  /** How many of its statements have completed. */
  public int completions() {
    return completions;
  }

  /** Whether replies may come with no ReadyForQuery behind them. */
  public boolean isFlowing() {
    return unsealed;
  }

  public boolean isBetweenTransactions() {
    return open == 0 && !session.isInTransaction();
  }

  /** When the transaction's first request came, though it was answered at once or had to wait. */
  public long begunAt() {
    return begunAt;
  }

  /** When the oldest open request began to run. */
  public long requestAt() {
    return requestAt;
  }

  /** Says how the oldest open request will have been answered, unless it fails. */
  public void expect(RequestOutcome next) {
    outcome = next;
  }

  public boolean hasCancelReason() {
    return cancelReason != null;
  }

  /** Gives the error of a cancel that Carpool sent its real cause. */
  public void explainCancel(String reason) {
    cancelReason = reason;
  }

  /** Tells the client which parameters differ from what it last heard. */
  public void report(Parameters parameters) {
    Parameters known = session.reported();
    if (parameters != known) {
      parameters
          .asMap()
          .forEach(
              (name, value) -> {
                if (!value.equals(known.get(name))) {
                  Messages.parameterStatus(out.buffer(), name, value);
                }
              });
      session.reported(parameters);
    }
  }

  /** Takes back what the client was told of values that lasted for one transaction. */
  public void reportAsBeforeTransaction() {
    report(reportedOutside);
  }

  public void error(PgError error) {
    outcome = RequestOutcome.FAILED;
    boolean cancelled = error.sqlState().equals(SqlState.QUERY_CANCELED);
    (cancelled && cancelReason != null ? error.with('M', cancelReason) : error).write(out.buffer());
  }

  /** Drops the oldest open request's replies, up to its ReadyForQuery. */
  void withhold() {
    withheld = true;
  }

  /** Ends the oldest open request, whose last statement this was. */
  public void ready(byte transactionStatus, @Nullable Analysis statement, long now) {
    long answerBytes = out.position() - answerAt;
    Messages.readyForQuery(out.buffer(), transactionStatus);
    session.transactionStatus(transactionStatus);
    reportedOutside = session.isInTransaction() ? reportedOutside : session.reported();
    cancelReason = null;
    withheld = false;
    completions = 0;
    if (open > 0) {
      closeRequests(1);
      unsealed &= open > 0;
      router.requestFinished(statement, now - requestAt, answerBytes, outcome);
      requestAt = now;
      answerAt = out.position();
      if (!session.isInTransaction()) {
        stats.count(Stats.TRANSACTIONS);
        stats.transactionTime.record(now - transactionAt);
        begunAt = now;
        transactionAt = now;
      }
    }
    outcome = RequestOutcome.RELAYED;
  }

  /** Counts the bytes that have gone to the client since the last call. */
  public void countSent() {
    long sent = Math.max(0, out.position() - countedBytes);
    stats.count(Stats.BYTES_SENT, sent);
    countedBytes += sent;
  }

  private void closeRequests(int count) {
    open -= count;
    stats.count(Stats.REQUESTS_COMPLETED, count);
  }
}
