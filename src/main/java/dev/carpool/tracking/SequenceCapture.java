package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.SequenceReading;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerSequences;
import dev.carpool.routing.PoolGroup;
import dev.carpool.routing.SequenceUsage.Form;
import dev.carpool.session.Sequences;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Reads a client's values of currval and lastval from the connection on which its transaction may
 * have changed them. The reading rides behind the transaction if its last verdict foresaw the need,
 * and otherwise is part of the probe. Belongs to the client's event loop.
 */
final class SequenceCapture {
  private final PoolGroup group;
  private final Session session;
  private final TransactionEffects effects;

  /** The verdict by which {@link #follow} chose, if it did. */
  private TransactionEffects.@Nullable Summary foreseen;

  private Form form = Form.NONE;
  private @Nullable SequenceReading reading;

  SequenceCapture(PoolGroup group, Session session, TransactionEffects effects) {
    this.group = group;
    this.session = session;
    this.effects = effects;
  }

  /** May add a statement to the batch that follows a transaction's last request. */
  void follow(ServerConnection server) {
    clear();
    TransactionEffects.Summary known = effects.foreseen();
    if (known == null || !known.has(Effects.ADVANCES_SEQUENCE)) {
      return;
    }
    foreseen = known;
    form =
        group.sequenceUsage.choose(
            known.sequences(), known.has(Effects.ANY_SEQUENCE), group.loop.now());
    if (form == Form.BLOCK) {
      reading = readingOf(server, known);
      server.statements.runOnce(reading.block(), reading);
    } else if (form != Form.NONE) {
      reading = new SequenceReading(form == Form.SELECT ? known.sequences() : Set.of());
      server.state.sequences.noteReading(reading);
      server.statements.runKept(reading.select(), false, reading, null, reading.parameters());
    }
  }

  /** Whether a transaction with these effects, by current facts, needs {@link #ask}. */
  boolean mustAsk(ServerConnection server, int left) {
    if ((left & Effects.ADVANCES_SEQUENCE) == 0) {
      return false;
    }
    if (foreseen == null || (reading != null && !server.state.sequences.isCurrent(reading))) {
      return true;
    }
    TransactionEffects.Summary now = effects.lastKnown();
    return now == null
        || !foreseen.sequences().containsAll(now.sequences())
        || (left & ~foreseen.effects() & Effects.ANY_SEQUENCE) != 0;
  }

  /** Adds its questions to a probe, and returns what records the answers. */
  Runnable ask(InternalQuery query, ServerConnection server, TransactionEffects.Summary left) {
    SequenceReading asked = readingOf(server, left);
    query.once(asked.block());
    return () -> {
      query.infos().forEach(asked::note);
      clear();
      reading = asked;
    };
  }

  /** A kept value may be of a sequence that is gone, or that may no longer be read. */
  void forgetIfInDoubt(TransactionEffects.Summary left) {
    if (left.has(Effects.DDL)
        || SettingsProbe.ROLES.stream()
            .anyMatch(role -> left.settings().has(role, SettingUses.LASTING))) {
      session.sequences.forget();
    }
  }

  /** Records, for the client and on the connection, a transaction that has ended. */
  void conclude(ServerConnection server, int left) {
    if (!server.isOpen() && effects.hasNames()) {
      // Its verdicts were never checked.
      session.sequences.forget();
    } else if ((left & Effects.ADVANCES_SEQUENCE) != 0) {
      ServerSequences held = server.state.sequences;
      TransactionEffects.Summary known = effects.lastKnown();
      if (effects.shows(Effects.ANY_SEQUENCE) || Sequences.mayDiscard(left)) {
        // Only what this backend still has is known to have outlasted it.
        List.copyOf(session.sequences.kept()).stream()
            .filter(kept -> reading == null || reading.value(kept) == null)
            .forEach(session.sequences::forget);
      }
      held.record(
          session,
          held.isCurrent(reading) ? reading : null,
          known == null ? Set.of() : known.sequences(),
          known == null || (left & Effects.ANY_SEQUENCE) != 0);
      if ((left & Effects.CACHED_SEQUENCE) != 0 && group.sequenceUsage.keepsCaches()) {
        held.noteCached();
      }
    }
    clear();
  }

  /**
   * Unknown code may have advanced any of the sequences that the client or the backend has used.
   */
  private SequenceReading readingOf(ServerConnection server, TransactionEffects.Summary left) {
    Set<Long> sequences = new HashSet<>(left.sequences());
    if (left.has(Effects.ANY_SEQUENCE)) {
      sequences.addAll(session.sequences.kept());
      sequences.addAll(server.state.sequences.listed());
    }
    SequenceReading next = new SequenceReading(sequences);
    server.state.sequences.noteReading(next);
    return next;
  }

  private void clear() {
    if (foreseen != null && reading != null && reading.hasFailed()) {
      group.sequenceUsage.noteFailure(form, foreseen.sequences(), group.loop.now());
    }
    foreseen = null;
    reading = null;
  }
}
