package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import java.util.stream.Collectors;

/**
 * Reads a client's values of currval and lastval from the connection on which its transaction may
 * have changed them. Belongs to the client's event loop.
 */
final class SequenceCapture {
  /** A sequence that has not been used raises an error, which only a block can pass over. */
  private static final String SEQUENCES =
      """
      DO $$DECLARE s oid; BEGIN
        BEGIN RAISE INFO '0 %%', lastval();
        EXCEPTION WHEN SQLSTATE '55000' THEN NULL; WHEN OTHERS THEN RAISE INFO '0'; END;
        FOREACH s IN ARRAY '{%s}'::oid[] LOOP
          BEGIN RAISE INFO '%% %%', s, currval(s);
          EXCEPTION WHEN SQLSTATE '55000' THEN NULL; WHEN OTHERS THEN RAISE INFO '%%', s; END;
        END LOOP;
      END$$
      """;

  private final PoolGroup group;
  private final Session session;

  SequenceCapture(PoolGroup group, Session session) {
    this.group = group;
    this.session = session;
  }

  /** May add statements to the batch that follows a transaction's last request. */
  void follow(ServerConnection server, TransactionEffects effects) {}

  /** Whether a transaction with these effects needs {@link #ask}. */
  boolean mustAsk(int effects) {
    return (effects & Effects.ADVANCES_SEQUENCE) != 0 && group.sequenceUsage.isRead();
  }

  /** Adds its questions to a probe, and returns what records the answers. */
  Runnable ask(InternalQuery query, TransactionEffects.Summary left) {
    boolean any = left.has(Effects.ANY_SEQUENCE);
    query.once(
        SEQUENCES.formatted(
            any
                ? ""
                : left.sequences().stream().map(String::valueOf).collect(Collectors.joining(","))));
    return () -> {
      if (any) {
        session.sequences.forget();
      }
      for (String info : query.infos()) {
        String[] words = info.split(" ", 2);
        if (words.length == 1) {
          session.sequences.forget(Long.parseLong(info));
        } else {
          session.sequences.keep(Long.parseLong(words[0]), Long.parseLong(words[1]));
        }
      }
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

  /** Records, on the connection, a transaction that has ended. */
  void conclude(ServerConnection server, int effects) {
    if ((effects & Effects.ADVANCES_SEQUENCE) != 0) {
      server.state.sequences.usedBy(session);
    }
  }
}
