package dev.carpool.frontend;

import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.RequestOutcome;
import dev.carpool.routing.StatementTally;
import dev.carpool.session.Session;
import dev.carpool.sharing.NotShared;
import dev.carpool.sql.Analysis;
import org.jspecify.annotations.Nullable;

/**
 * Books one client's requests, and its time on a server connection, to their statements. It reads
 * no clock. Belongs to the client's event loop.
 */
final class StatementMeter {
  private final PoolGroup group;
  private final Session session;

  /** The statement that a pause in the transaction is booked to. */
  private @Nullable StatementTally last;

  private boolean holding;
  private long bookedUntil;

  StatementMeter(PoolGroup group, Session session) {
    this.group = group;
    this.session = session;
  }

  /** The client has a server connection from now on, unless it had one already. */
  void holds(long now) {
    if (!holding) {
      holding = true;
      bookedUntil = now;
    }
  }

  void released(long at) {
    book(at);
    holding = false;
    last = null;
  }

  /** Books a read's part of the time of its batch. */
  void shared(@Nullable Analysis text, long nanos) {
    if (text != null) {
      group.statements.of(text).held(nanos);
    }
  }

  /** Books a request, before the session takes its new transaction status. */
  void finished(@Nullable Analysis text, long began, long now, RequestOutcome outcome) {
    group.slow.ran(text, now - began, outcome == RequestOutcome.FAILED, session);
    if (text == null) {
      return;
    }
    StatementTally row = group.statements.of(text);
    row.ran(now - began, outcome, !holding && outcome == RequestOutcome.RELAYED);
    if (holding) {
      if (last != null) {
        book(began);
      }
      last = row;
      book(now);
      // The router sees only a request that opens a transaction, and has one of the usual forms.
      if (session.isInTransaction()) {
        row.routed(NotShared.TRANSACTION);
      } else if (outcome == RequestOutcome.RELAYED) {
        row.routed(session.pins.isEmpty() ? NotShared.PROTOCOL : NotShared.SESSION);
      }
    }
  }

  private void book(long until) {
    if (last != null && until - bookedUntil > 0) {
      last.held(until - bookedUntil);
      bookedUntil = until;
    }
  }
}
