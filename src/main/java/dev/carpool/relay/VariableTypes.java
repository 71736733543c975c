package dev.carpool.relay;

import dev.carpool.backend.CompiledTypes;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.session.Premises;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;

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
    if (!types.hasStrangersFor(session) || session.isSessionMode() || analysis.names().isEmpty()) {
      return;
    }
    Reach expected = catalog.lastKnown(analysis);
    Premises.Kind kind =
        expected != null && expected.fixedTypes().isEmpty() ? ARE_NOT_MET : ARE_CURRENT;
    var unused =
        session.premises.assume(analysis, kind, text -> hold(text, types, session, catalog));
  }

  private static boolean hold(
      Analysis text, CompiledTypes types, Session session, Catalog catalog) {
    // The bare word reaches the event triggers and nothing else.
    Reach reach =
        catalog.lastKnown(text.onlyDefines() ? Analyzer.routine("sql", "COMMENT", true) : text);
    if (reach == null || !types.contradicts(reach.fixedTypes(), session)) {
      return true;
    }
    // Every other backend is now asked before it serves anybody.
    catalog.changed();
    return false;
  }
}
