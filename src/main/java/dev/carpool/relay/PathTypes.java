package dev.carpool.relay;

import dev.carpool.catalog.Reach;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Premises;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;

/**
 * Keeps a transaction that has changed its search path or role from the routines whose variables
 * another client has typed under the old one. Belongs to the client's event loop.
 */
final class PathTypes {
  private static final String BREACH =
      "may have called a routine that another client compiled under another search_path";
  private static final Premises.Kind AVOIDS_THEM = new Premises.Kind(BREACH, true);

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private boolean moved;

  PathTypes(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  void transactionBegins() {
    moved = false;
  }

  /** Refuses a statement that is known to meet them. */
  void admit(Analysis analysis) {
    if (hasStrangers() && (moved || moves(analysis)) && meetsThem(analysis)) {
      pipeline.refuse(
          PgError.error(
                  SqlState.FEATURE_NOT_SUPPORTED,
                  "another client has compiled this statement's routine under another search_path")
              .withDetail("Repeat the transaction."));
    }
  }

  void sent(Analysis analysis, SettingUses bound) {
    if (hasStrangers()) {
      moved |= moves(analysis) || bound.mayChangePath();
      if (moved && !analysis.names().isEmpty()) {
        var unused = session.premises.assume(analysis, AVOIDS_THEM, text -> !meetsThem(text));
      }
    }
  }

  private boolean hasStrangers() {
    return pipeline.server().state.traits.hasStrangersPathTypes(session);
  }

  private boolean moves(Analysis analysis) {
    Reach reach = group.catalog.lastKnown(analysis);
    return (reach == null ? analysis.settings() : reach.settings()).mayChangePath();
  }

  /** If it does, the pool's later transactions are taken to do the same. */
  private boolean meetsThem(Analysis analysis) {
    Reach reach = group.catalog.lastKnown(analysis);
    boolean meets = reach != null && (reach.effects() & Effects.KEEPS_TYPES) != 0;
    if (meets) {
      group.notePathChangedLate();
    }
    return meets;
  }
}
