package dev.carpool.tracking;

import dev.carpool.backend.CompiledTypes;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import java.util.List;
import java.util.Map;

/**
 * Records, in a connection's {@link CompiledTypes}, the routines that a transaction may have
 * compiled there. They keep their variables' types for later clients. Belongs to the client's event
 * loop.
 */
final class TypeCapture {
  private final Catalog catalog;
  private final Session session;
  private final TransactionEffects effects;

  TypeCapture(Catalog catalog, Session session, TransactionEffects effects) {
    this.catalog = catalog;
    this.session = session;
    this.effects = effects;
  }

  /** Records the search path under which they looked their types up. */
  void notePath(ServerConnection server, TransactionEffects.Summary left) {
    Reach declared =
        left.has(Effects.OPAQUE) && effects.mayCallAnything() ? catalog.declarations.reach() : null;
    boolean known =
        left.has(Effects.KEEPS_TYPES)
            || (declared != null
                && ((declared.effects() & Effects.KEEPS_TYPES) != 0 || declared.partial()));
    if (known || (declared != null && declared.hidden())) {
      server.state.traits.types.addPath(
          session, known, known && (left.settings().mayChangePath() || effects.runsUnreadCode()));
    }
  }

  /** Records what those types were like. */
  void noteLayouts(ServerConnection server, int left) {
    List<Analysis> texts = effects.analyses();
    for (int i = 0; i < texts.size(); i++) {
      noteLayout(server, texts.get(i));
    }
    if ((left & Effects.OPAQUE) != 0 && effects.mayCallAnything()) {
      noteLayout(server, catalog.declarations.text());
    }
  }

  private void noteLayout(ServerConnection server, Analysis text) {
    Reach reach = catalog.lastKnown(text);
    if (reach != null && reach.layout() != 0) {
      CompiledTypes types = server.state.traits.types;
      types.add(reach.layout(), text, catalog.factsSince(server), session);
      for (Map.Entry<String, String> type : reach.fixedTypes().entrySet()) {
        if (!types.hasFixed(type.getKey())) {
          types.fix(
              type.getKey(),
              type.getValue(),
              effects.verdicts.expectedType(type.getKey(), type.getValue()));
        }
      }
    }
  }
}
