package dev.carpool.relay;

import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.Set;

/** Gives a client's calls of currval and lastval its own values. Belongs to its event loop. */
final class SequenceCalls {
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;

  SequenceCalls(Session session, PoolGroup group, TransactionEffects effects) {
    this.session = session;
    this.group = group;
    this.effects = effects;
  }

  /** Sends the helpers that must end before a statement runs, and returns whether it sent any. */
  boolean sendFor(Analysis analysis, Pipeline pipeline) {
    return false;
  }

  /** Adds the edits that answer the calls from what the session has kept. */
  void answer(Analysis analysis, Rewrite rewrite) {
    TransactionEffects.Summary soFar = effects.lastKnown();
    if (soFar == null || !soFar.has(Effects.ADVANCES_SEQUENCE)) {
      group.sequenceUsage.noteRead();
    }
    if (soFar == null
        && effects.namesOnly(Set.of("currval", "lastval", "pg_get_serial_sequence"))) {
      session.sequences.answer(analysis.sequenceCalls(), Set.of(), rewrite);
    } else if (soFar != null && !soFar.has(Effects.ANY_SEQUENCE | Effects.DDL)) {
      session.sequences.answer(analysis.sequenceCalls(), soFar.sequences(), rewrite);
    }
  }
}
