package dev.carpool.relay;

import static dev.carpool.session.Sequences.LASTVAL;

import dev.carpool.backend.HelperQuery;
import dev.carpool.backend.SequenceReading;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerSequences;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Premises;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Sequences;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Gives a client's calls of currval and lastval its own values, and keeps strangers' values from
 * all code that may read them. Belongs to the client's event loop.
 *
 * <p>A kept value is used only if nothing can have changed it. A verdict may be stale, so the
 * backend is asked what the transaction has done so far, and whether it has heard of DDL. What DDL
 * does after that is left to the {@link Premises}.
 */
final class SequenceCalls {
  private static final int MAY_READ = Effects.READS_SEQUENCE | Effects.OPAQUE;

  /** What may read a value, or leave one that could not be told from a stranger's. */
  private static final int NEEDS_OWN_VALUES = MAY_READ | Effects.ANY_SEQUENCE | Effects.PREPARES;

  private static final Premises.Kind READS_NONE =
      new Premises.Kind("may have read another client's sequence value, after recent DDL", true);
  private static final Premises.Kind ADVANCES_NO_MORE =
      new Premises.Kind("may have read an outdated sequence value, after recent DDL", true);

  private static final int MAX_CASES = 4096;
  private static final Pattern PLAIN_NAME = Pattern.compile("[\\w$ -]+");
  private static final String UNNAMED =
      "SELECT oid FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) ANY ('{%s}')"
          + " AND relname OPERATOR(pg_catalog.<>) ALL ('{\"%s\"}')";

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;

  /** The kept values that the present statement may be given. */
  private Set<Long> usable = Set.of();

  /** What the helpers for the present statement have been asked. */
  private @Nullable SequenceReading reading;

  /** The present statement may see strangers' values. */
  private boolean exposed;

  // What the backend was like when the present statement's helpers had ended.
  private boolean strangers;
  private long factsSince;

  SequenceCalls(Pipeline pipeline, Session session, PoolGroup group, TransactionEffects effects) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
    this.effects = effects;
  }

  /**
   * Sends the helpers that must end before a statement runs, and returns whether it sent any. It is
   * called again once they have. The analysis is null for code that was not read.
   */
  boolean sendFor(@Nullable Analysis analysis) {
    ServerConnection server = pipeline.server();
    ServerSequences held = server.state.sequences;
    held.noteStatement();
    if (!pipeline.wasHelped() && ask(analysis, server)) {
      return true;
    }
    if (reading != null) {
      TransactionEffects.Summary soFar = effects.lastKnown();
      held.record(session, reading, soFar == null ? Set.of() : soFar.sequences(), false);
      reading = null;
    }
    factsSince = group.catalog.factsSince(server);
    strangers = held.hasStrangersFor(session);
    boolean discards = exposed && strangers && !isAnswered(analysis, held);
    exposed = false;
    if (discards) {
      noteLoss(analysis);
      HelperQuery.command(server, "DISCARD SEQUENCES", held::discarded, pipeline.helper());
    }
    return discards;
  }

  /** Adds the edits that answer the calls from what the session has kept. */
  void answer(Analysis analysis, Rewrite rewrite) {
    TransactionEffects.Summary soFar = effects.lastKnown();
    if (soFar == null || !soFar.has(Effects.ADVANCES_SEQUENCE)) {
      group.sequenceUsage.noteRead();
    }
    if (usable.isEmpty()) {
      return;
    }
    if (!Sequences.onlyReads(analysis)) {
      for (Analysis text : texts(analysis)) {
        Reach reach = text == null ? null : group.catalog.reach(text, factsSince);
        if (reach == null || (reach.effects() & Effects.DDL) != 0) {
          return;
        }
        Sequences.dropAdvanced(usable, reach.effects(), reach.sequences());
      }
      Set<Long> given = Set.copyOf(usable);
      if (given.isEmpty()
          || !texts(analysis).stream()
              .allMatch(text -> assume(text, ADVANCES_NO_MORE, reach -> spares(reach, given)))) {
        return;
      }
    }
    session.sequences.answer(analysis, usable, strangers, rewrite);
  }

  /** Works out what the statement needs, and sends the questions that this rests on. */
  private boolean ask(@Nullable Analysis analysis, ServerConnection server) {
    ServerSequences held = server.state.sequences;
    reading = null;
    usable = Set.of();
    exposed = held.hasStrangersFor(session) && needsOwnValues(analysis, server);
    boolean calls = analysis != null && !analysis.sequenceCalls().isEmpty();
    if (!exposed && (!calls || server.status() == ServerMessage.FAILED_TRANSACTION)) {
      return false;
    }
    TransactionEffects.Summary soFar = effects.lastKnown();
    Set<Long> asked = new HashSet<>();
    if (exposed) {
      asked.add(LASTVAL);
      asked.addAll(held.listed());
      asked.addAll(session.sequences.kept());
      asked.addAll(soFar == null ? Set.of() : soFar.sequences());
      usable = calls ? new HashSet<>(asked) : usable;
    } else if (analysis != null && wantsKeptValues(analysis, held, soFar)) {
      usable = held.lacking(session, analysis);
      asked.addAll(usable);
    } else {
      return false;
    }
    if (!effects.namesOnly(Sequences.READERS)) {
      reading = new SequenceReading(asked);
      HelperQuery.run(server, reading.block(), reading, pipeline.helper());
    }
    boolean checks = analysis != null && calls && !Sequences.onlyReads(analysis);
    if (checks) {
      HelperQuery.checkForDdl(server, pipeline.helper());
    }
    boolean narrows = analysis != null && calls && narrow(analysis);
    return checks || narrows || reading != null;
  }

  /**
   * Each call's edit lists every usable value. Where that would be long, this asks which sequences
   * have none of the names that the text reads, and returns true.
   */
  private boolean narrow(Analysis analysis) {
    List<String> names = analysis.readSequences();
    if (usable.size() * analysis.sequenceCalls().size() <= MAX_CASES
        || names.isEmpty()
        || !names.stream().allMatch(PLAIN_NAME.asMatchPredicate())
        || pipeline.server().status() == ServerMessage.FAILED_TRANSACTION) {
      return false;
    }
    Set<Long> candidates = usable;
    String oids = candidates.stream().map(String::valueOf).collect(Collectors.joining(","));
    pipeline.ask(
        UNNAMED.formatted(oids, String.join("\",\"", names)),
        row -> candidates.remove(Long.valueOf(Objects.requireNonNull(row[0]))));
    return true;
  }

  /** What the transaction is thought to have advanced is left to PostgreSQL, right or failing. */
  private boolean wantsKeptValues(
      Analysis analysis, ServerSequences held, TransactionEffects.@Nullable Summary soFar) {
    if (effects.shows(Effects.DDL | Effects.ANY_SEQUENCE)
        || (soFar != null && (soFar.has(Effects.DDL) || Sequences.mayDiscard(soFar.effects())))) {
      return false;
    }
    Set<Long> wanted = held.lacking(session, analysis);
    if (soFar != null) {
      Sequences.dropAdvanced(wanted, soFar.effects() & ~Effects.ANY_SEQUENCE, soFar.sequences());
    }
    Reach own = group.catalog.lastKnown(analysis);
    if (own != null) {
      Sequences.dropAdvanced(wanted, own.effects(), own.sequences());
    }
    return !wanted.isEmpty();
  }

  private boolean needsOwnValues(@Nullable Analysis analysis, ServerConnection server) {
    if (analysis == null) {
      return true;
    }
    List<@Nullable Analysis> texts = texts(analysis);
    for (Analysis text : texts) {
      Reach reach = text == null ? null : group.catalog.reach(text, server.ddl.routinesChangedAt());
      if (reach == null || (reach.effects() & NEEDS_OWN_VALUES) != 0) {
        return true;
      }
    }
    return (!group.sequenceUsage.keepsCaches() && !analysis.names().isEmpty())
        || !texts.stream()
            .allMatch(text -> assume(text, READS_NONE, reach -> (reach.effects() & MAY_READ) == 0));
  }

  private boolean assume(@Nullable Analysis text, Premises.Kind kind, Predicate<Reach> holds) {
    return text != null
        && (text.names().isEmpty()
            || session.premises.assume(
                text,
                kind,
                same -> {
                  Reach reach = group.catalog.lastKnown(same);
                  return reach != null && holds.test(reach);
                }));
  }

  private static boolean spares(Reach reach, Set<Long> values) {
    Set<Long> left = new HashSet<>(values);
    Sequences.dropAdvanced(left, reach.effects(), reach.sequences());
    return left.size() == values.size();
  }

  /** Whether the edits will stand between the statement and every value that it could read. */
  private boolean isAnswered(@Nullable Analysis analysis, ServerSequences held) {
    if (analysis == null
        || analysis.sequenceCalls().size() != 1
        || analysis.statements() != 1
        || !Sequences.onlyReads(analysis)
        // What PREPARE made is bound as it stands.
        || session.statements.asMap().values().stream()
            .anyMatch(s -> s.analysis() == analysis && s.kind() == PreparedStatement.Kind.SQL)) {
      return false;
    }
    Set<Long> kept = session.sequences.kept();
    return analysis.sequenceCalls().get(0).lastval()
        ? kept.contains(LASTVAL)
        : kept.containsAll(held.listed());
  }

  /** A routine cannot be given kept values, so it misses those that a discard takes from it. */
  private void noteLoss(@Nullable Analysis analysis) {
    TransactionEffects.Summary soFar = effects.lastKnown();
    Reach reach = analysis == null ? null : group.catalog.lastKnown(analysis);
    if (soFar != null
        && soFar.has(Effects.ADVANCES_SEQUENCE)
        && analysis != null
        && analysis.sequenceCalls().isEmpty()
        && reach != null
        && (reach.effects() & MAY_READ) != 0) {
      group.sequenceUsage.noteReadByRoutine();
    }
  }

  /** A text and what it executes; null for each statement that is not on record. */
  private List<@Nullable Analysis> texts(Analysis analysis) {
    List<@Nullable Analysis> texts = session.statements.executedBy(analysis);
    texts.add(0, analysis);
    return texts;
  }
}
