package dev.carpool.frontend;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.transport.Loop;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Serves a client with no server for as long as it can: it gives the early answers, and keeps the
 * clock of a BEGIN that waits for its first statement. That statement says which connection suits,
 * and shares the write. Belongs to the client's event loop.
 */
final class Deferral {
  /** How long a BEGIN waits for the first statement of its transaction. */
  private static final int BEGIN_MILLIS = 20;

  /**
   * The same where custom settings are in use, since a lone BEGIN then often needs a new backend.
   */
  private static final int TENANT_BEGIN_MILLIS = 200;

  /** The client's state machine. */
  interface Client {
    ClientState state();

    void onRequestEnd(byte status, @Nullable Analysis statement);

    /** Its BEGIN has waited long enough, and must go to a server alone. */
    void onLoneBegin();
  }

  private final Client client;
  private final PoolGroup group;
  private final Session session;
  private final RequestPreview preview;
  private final RequestReader requests;
  private final ResponseWriter responses;
  private final ServerLease lease;
  private final EarlyAnswers early;
  private final EarlyParse earlyParse;
  private boolean timing;

  Deferral(
      Client client,
      PoolGroup group,
      Session session,
      RequestPreview preview,
      RequestReader requests,
      ResponseWriter responses,
      ServerLease lease) {
    this.client = client;
    this.group = group;
    this.session = session;
    this.preview = preview;
    this.requests = requests;
    this.responses = responses;
    this.lease = lease;
    early = new EarlyAnswers(group, session, preview, responses);
    earlyParse = new EarlyParse(group, session, requests, responses.out);
  }

  /** Whether all that the client waits for, or has sent to a server, is an answered BEGIN. */
  boolean hasOnlyBegun() {
    return session.deferredBegin() != null && !responses.hasOpenRequest();
  }

  /** Answers the previewed statement. */
  void answer(long now) {
    Analysis statement = Objects.requireNonNull(preview.analysis());
    byte status = early.answer(statement, now);
    lease.unnamedDisplaced();
    if (preview.leads()) {
      session.transactionStatus(status);
    } else {
      client.onRequestEnd(status, statement);
    }
    awaitFirstStatement();
  }

  /** Answers a message of a deferred transaction that runs nothing; false if a server must. */
  boolean answerPreparation(long now) {
    if (session.deferredBegin() == null || session.isInFailedTransaction()) {
      return false;
    }
    if (requests.type() == ClientMessage.SYNC && requests.length() == Messages.HEADER) {
      requests.drop();
      responses.requestContinues(now);
      client.onRequestEnd(ServerMessage.IN_TRANSACTION, null);
      awaitFirstStatement();
    } else if (earlyParse.answer()) {
      lease.unnamedDisplaced();
    } else {
      return false;
    }
    return true;
  }

  /** Starts the clock, if the client is in a transaction that no server knows of. */
  void awaitFirstStatement() {
    if (!timing && session.isInTransaction()) {
      timing = true;
      group.loop.within(BEGIN_MILLIS, this::checkBegin);
    }
  }

  /** A transaction's clock must not start long after its BEGIN was answered. */
  private void checkBegin() {
    DeferredBegin begin = session.deferredBegin();
    long idleMillis =
        begin == null ? 0 : TimeUnit.NANOSECONDS.toMillis(group.loop.now() - begin.answeredAt());
    boolean deferring =
        client.state() == ClientState.READY && hasOnlyBegun() && !session.isInFailedTransaction();
    int patience = group.customSettings.count() == 0 ? BEGIN_MILLIS : TENANT_BEGIN_MILLIS;
    timing = deferring && idleMillis < patience - Loop.COARSE_MILLIS;
    if (timing) {
      group.loop.within(patience - idleMillis, this::checkBegin);
    } else if (deferring) {
      client.onLoneBegin();
    }
  }
}
