package dev.carpool.relay;

import static dev.carpool.session.Sequences.LASTVAL;

import dev.carpool.backend.HelperQuery;
import dev.carpool.backend.SequenceReading;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerSequences;
import dev.carpool.catalog.Reach;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Sequences;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Gives a client's calls of currval and lastval its own values, and keeps strangers' values from
 * all code that may read them. Belongs to the client's event loop.
 *
 * <p>A kept value is used only if nothing can have changed it. A verdict may be stale, so the
 * backend is asked what the transaction has done so far, and whether it has heard of DDL.
 */
final class SequenceCalls {
  /** What may read a value, or leave one that could not be told from a stranger's. */
  private static final int NEEDS_OWN_VALUES =
      Effects.READS_SEQUENCE | Effects.ANY_SEQUENCE | Effects.OPAQUE | Effects.PREPARES;

  private static final int MAX_CASES = 4096;
  private static final Pattern PLAIN_NAME = Pattern.compile("[\\w$ -]+");
  private static final String UNNAMED =
      "SELECT oid FROM pg_catalog.pg_class WHERE oid OPERATOR(pg_catalog.=) ANY ('{%s}')"
          + " AND relname OPERATOR(pg_catalog.<>) ALL ('{\"%s\"}')";

  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;

  /** The kept values that the present statement may be given. */
  private Set<Long> usable = Set.of();

  /** What the helpers for the present statement have been asked. */
  private @Nullable SequenceReading reading;

  /** The present statement may see strangers' values. */
  private boolean exposed;

  /** What the backend was like when the present statement's helpers had ended. */
  private boolean strangers;

  private long factsSince;

  SequenceCalls(Session session, PoolGroup group, TransactionEffects effects) {
    this.session = session;
    this.group = group;
    this.effects = effects;
  }

  /**
   * Sends the helpers that must end before a statement runs, and returns whether it sent any. It is
   * called again once they have. The analysis is null for code that was not read.
   */
  boolean sendFor(@Nullable Analysis analysis, Pipeline pipeline) {
    ServerConnection server = pipeline.server();
    ServerSequences held = server.state.sequences;
    held.noteStatement();
    if (!pipeline.wasHelped() && ask(analysis, server, pipeline)) {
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
      HelperQuery.run(server, "DISCARD SEQUENCES", new Discard(held), pipeline.helper());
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
      for (Reach reach : reaches(analysis, factsSince)) {
        if (reach == null || (reach.effects() & Effects.DDL) != 0) {
          return;
        }
        Sequences.dropAdvanced(usable, reach.effects(), reach.sequences());
      }
    }
    session.sequences.answer(analysis, usable, strangers, rewrite);
  }

  /** Works out what the statement needs, and sends the questions that this rests on. */
  private boolean ask(@Nullable Analysis analysis, ServerConnection server, Pipeline pipeline) {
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
    boolean narrows = analysis != null && calls && narrow(analysis, pipeline);
    return checks || narrows || reading != null;
  }

  /**
   * Each call's edit lists every usable value. Where that would be long, this asks which sequences
   * have none of the names that the text reads, and returns true.
   */
  private boolean narrow(Analysis analysis, Pipeline pipeline) {
    List<String> names = analysis.readSequences();
    if (usable.size() * analysis.sequenceCalls().size() <= MAX_CASES
        || names.isEmpty()
        || !names.stream().allMatch(PLAIN_NAME.asMatchPredicate())
        || pipeline.server().status() == ServerMessage.FAILED_TRANSACTION) {
      return false;
    }
    Set<Long> candidates = usable;
    String oids = candidates.stream().map(String::valueOf).collect(Collectors.joining(","));
    pipeline
        .server()
        .statements
        .runOnce(
            UNNAMED.formatted(oids, String.join("\",\"", names)),
            pipeline.helper(
                row -> candidates.remove(Long.valueOf(Objects.requireNonNull(row[0]))),
                notice -> {}));
    return true;
  }

  /** What the transaction is thought to have advanced is left to PostgreSQL, right or failing. */
  private boolean wantsKeptValues(
      Analysis analysis, ServerSequences held, TransactionEffects.@Nullable Summary soFar) {
    if (effects.shows(Effects.DDL)
        || (soFar != null && soFar.has(Effects.DDL))
        || Sequences.mayDiscard(effects::shows)) {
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
    for (Reach reach : reaches(analysis, server.ddl.routinesChangedAt())) {
      if (reach == null || (reach.effects() & NEEDS_OWN_VALUES) != 0) {
        return true;
      }
    }
    return !group.sequenceUsage.keepsCaches() && !analysis.names().isEmpty();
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
        && (reach.effects() & (Effects.READS_SEQUENCE | Effects.OPAQUE)) != 0) {
      group.sequenceUsage.noteReadByRoutine();
    }
  }

  /** The verdicts on a text and on what it executes; null for each that has none so recent. */
  private List<@Nullable Reach> reaches(Analysis analysis, long since) {
    List<@Nullable Reach> reaches = new ArrayList<>(1);
    reaches.add(group.catalog.reach(analysis, since));
    for (Command command : analysis.commands()) {
      if (command.kind() == Command.Kind.EXECUTE) {
        PreparedStatement target = session.statements.get(command.name());
        reaches.add(target == null ? null : group.catalog.reach(target.analysis(), since));
      }
    }
    return reaches;
  }

  /** Records a DISCARD SEQUENCES once it has run. No rollback undoes it. */
  private record Discard(ServerSequences held) implements Reply {
    @Override
    public @Nullable Sink sink(byte type) {
      return null;
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      if (subject != null && outcome == Outcome.COMPLETED) {
        held.discarded();
      }
    }
  }
}
