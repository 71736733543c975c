package dev.carpool.relay;

import dev.carpool.backend.CompiledTypes;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.session.Premises;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Effects;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a client from relying on a routine that another compiled before DDL changed the type of one
 * of its variables. Has no state.
 */
final class VariableTypes {
  private static final Premises.Kind ARE_CURRENT =
      new Premises.Kind(
          "may have run a routine whose variable has a type from before recent DDL", true);

  private static final Premises.Kind ARE_NOT_MET = new Premises.Kind(ARE_CURRENT.breach(), false);

  private VariableTypes() {}

  /** Records a statement that is being sent to the backend that has these types. */
  static void sent(Analysis analysis, CompiledTypes types, Session session, Catalog catalog) {
    if (!types.hasStrangersFor(session)
        || session.isSessionMode()
        || (analysis.names().isEmpty() && (analysis.effects() & Effects.OPAQUE) == 0)) {
      return;
    }
    Reach expected = catalog.lastKnown(analysis);
    Premises.Kind kind =
        expected != null && expected.fixedTypes().isEmpty() && !mayCallAnything(analysis, expected)
            ? ARE_NOT_MET
            : ARE_CURRENT;
    session.premises.require(analysis, kind, text -> hold(text, types, session, catalog));
  }

  private static boolean hold(
      Analysis text, CompiledTypes types, Session session, Catalog catalog) {
    // The bare word reaches the event triggers and nothing else.
    Reach reach =
        catalog.lastKnown(text.onlyDefines() ? Analyzer.routine("sql", "COMMENT", true) : text);
    Reach any = mayCallAnything(text, reach) ? catalog.declarations.reach() : null;
    if (agree(reach, types, session) && agree(any, types, session)) {
      return true;
    }
    // Every other backend is now asked before it serves anybody.
    catalog.changed();
    return false;
  }

  private static boolean agree(@Nullable Reach reach, CompiledTypes types, Session session) {
    return reach == null || !types.contradicts(reach.fixedTypes(), reach.paths(), session);
  }

  /** ALTER counts as code that cannot be read, and must survive its own change of a type. */
  private static boolean mayCallAnything(Analysis text, @Nullable Reach reach) {
    return text.isUnread()
        || (!text.onlyDefines()
            && (reach == null
                || (reach.effects() & (Effects.OPAQUE | Effects.DDL)) == Effects.OPAQUE));
  }
}
