package dev.carpool.relay;

import dev.carpool.backend.ServerStatements;
import dev.carpool.backend.Sql;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.ParseContext;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.tracking.TransactionEffects;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Follows the SQL commands that touch what Carpool carries: those on prepared statements, and those
 * that reset a setting. Belongs to the client's event loop.
 */
final class CommandTracker {
  private static final int MAX_SEQUEL_BYTES = 1 << 20;

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;
  private final ReplayPoint replayPoint;

  CommandTracker(
      Pipeline pipeline,
      Session session,
      PoolGroup group,
      TransactionEffects effects,
      ReplayPoint replayPoint) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
    this.effects = effects;
    this.replayPoint = replayPoint;
  }

  /** Whether a text has a command of this kind. */
  static boolean has(Analysis analysis, Command.Kind kind) {
    for (int i = 0; i < analysis.commands().size(); i++) {
      if (analysis.commands().get(i).kind() == kind) {
        return true;
      }
    }
    return false;
  }

  /** Whether the client's later messages depend on how the command ends. */
  static boolean changesNames(Command command) {
    return switch (command.kind()) {
      case PREPARE, DEALLOCATE, DEALLOCATE_ALL, DISCARD_ALL -> true;
      case EXECUTE, RESET, RESET_LOCAL, RESET_ALL -> false;
    };
  }

  /** Charges the client for a Query's text, which is kept until its PREPARE has been answered. */
  void keepsText(int bytes) {
    session.keptText(bytes);
  }

  /** Hands on each statement that the text's EXECUTE commands may run. */
  void forEachExecuted(Analysis analysis, byte[] text, Consumer<Analysis> runs) {
    for (Analysis target : session.statements.executedBy(analysis)) {
      if (target == null) {
        effects.noteUnknownStatement();
      } else {
        runs.accept(target);
      }
    }
    for (Command command : analysis.commands()) {
      if (command.kind() == Command.Kind.PREPARE && analysis.statements() > 1) {
        runs.accept(body(command, analysis, text, session.parseContext()));
      }
    }
  }

  /**
   * The statements that must follow a command. A reset returns to the server connection's default,
   * where the client expects its own startup value.
   */
  List<String> sequel(Command command) {
    List<String> sets = new ArrayList<>();
    session
        .startup()
        .asMap()
        .forEach(
            (name, value) -> {
              if (resets(command, name)) {
                // Session authorization clears the role, so it goes first.
                sets.add(
                    name.equals("session_authorization") ? 0 : sets.size(),
                    Sql.set(
                        name,
                        value,
                        command.kind() == Command.Kind.RESET_LOCAL,
                        session.defaults().access().hasSetConfig()));
              }
            });
    return sets;
  }

  /** The error for a text whose sequels would be too long to splice in, or else null. */
  @Nullable PgError overLimit(Analysis analysis) {
    long bytes = 0;
    for (int i = 0; i < analysis.commands().size() && bytes <= MAX_SEQUEL_BYTES; i++) {
      for (String sql : sequel(analysis.commands().get(i))) {
        bytes += sql.length();
      }
    }
    return bytes <= MAX_SEQUEL_BYTES
        ? null
        : PgError.error(
            SqlState.PROGRAM_LIMIT_EXCEEDED, "too many resets of startup settings in one query");
  }

  /** Records a command that has completed. */
  void completed(Command command, Analysis analysis, byte[] text, ParseContext context) {
    ServerStatements server = pipeline.server().statements;
    switch (command.kind()) {
      case PREPARE -> {
        if (effects.shows(Effects.SETS_PARSE) && !session.isSessionMode()) {
          // The settings that it was read under are not known, so the probe will pin it.
          effects.note(Effects.PREPARES);
          break;
        }
        byte[] sql =
            analysis.statements() == 1
                ? text
                : Arrays.copyOfRange(text, command.start(), command.end());
        PreparedStatement statement =
            new PreparedStatement(
                sql,
                Messages.noTypes(),
                body(command, analysis, text, context),
                context,
                PreparedStatement.Kind.SQL);
        session.statements.set(command.name(), statement);
        server.exposed.set(command.name(), statement);
        effects.notePrepared(command.name());
      }
      case DEALLOCATE -> {
        session.statements.set(command.name(), null);
        server.exposed.set(command.name(), null);
      }
      case DEALLOCATE_ALL, DISCARD_ALL -> {
        session.statements.clear();
        server.wiped();
      }
      default -> {}
    }
    replayPoint.drop();
    if (command.kind() == Command.Kind.DISCARD_ALL) {
      session.sequences.forget();
      restoreStartup(command);
    }
  }

  /** DISCARD ALL has committed, so its sequel needs a transaction that nothing can undo. */
  private void restoreStartup(Command command) {
    List<String> sets = sequel(command);
    if (!sets.isEmpty()) {
      ServerStatements server = pipeline.server().statements;
      server.runOnce("BEGIN", Reply.SWALLOW);
      sets.forEach(pipeline::run);
      server.runOnce("COMMIT", Reply.SWALLOW);
    }
  }

  private Analysis body(Command prepare, Analysis whole, byte[] text, ParseContext context) {
    Analysis known = whole.body(prepare);
    return known != null
        ? known
        : group.statementCache.analyze(text, prepare.bodyStart(), prepare.end(), context);
  }

  private static boolean resets(Command command, String setting) {
    return switch (command.kind()) {
      // Returning to the login's own authorization also returns to its startup role.
      case RESET, RESET_LOCAL ->
          setting.equals(command.name())
              || (setting.equals("role") && command.name().equals("session_authorization"));
      case RESET_ALL -> !setting.equals("role") && !setting.equals("session_authorization");
      case DISCARD_ALL -> true;
      default -> false;
    };
  }
}
