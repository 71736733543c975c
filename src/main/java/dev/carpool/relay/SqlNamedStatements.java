package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.session.NameTable;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.stats.Stats;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Puts a client's statements on the server under their own names when SQL is about to name them.
 * PostgreSQL then runs EXECUTE, DEALLOCATE and a duplicate PREPARE itself, with its own errors.
 * Belongs to the client's event loop.
 */
final class SqlNamedStatements {

  private final Pipeline pipeline;
  private final Session session;
  private final Reparse reparse;
  private final Stats stats;

  SqlNamedStatements(Pipeline pipeline, Session session, Reparse reparse, Stats stats) {
    this.pipeline = pipeline;
    this.session = session;
    this.reparse = reparse;
    this.stats = stats;
  }

  boolean isExposed(String name, PreparedStatement statement) {
    return exposed().get(name) == statement;
  }

  /** Sends the helpers that a text needs, and returns whether it sent any. */
  boolean sendFor(Analysis analysis) {
    if (analysis.commands().isEmpty()) {
      return false;
    }
    Set<String> mentioned = new HashSet<>();
    Map<String, Boolean> mustRun = new LinkedHashMap<>();
    for (Command command : analysis.commands()) {
      Command.Kind kind = command.kind();
      PreparedStatement statement = session.statements.get(command.name());
      boolean names =
          kind == Command.Kind.EXECUTE
              || kind == Command.Kind.PREPARE
              || kind == Command.Kind.DEALLOCATE;
      if (names && statement != null && !isExposed(command.name(), statement)) {
        if (mentioned.add(command.name()) && inline(command) == null) {
          mustRun.put(command.name(), kind == Command.Kind.EXECUTE);
        }
      }
    }
    mustRun.forEach(
        (name, runs) -> {
          if (runs) {
            expose(name);
          } else {
            occupy(name);
          }
        });
    return !mustRun.isEmpty();
  }

  /**
   * The PREPARE to put into a Query just ahead of this command, if that is the way. A helper would
   * run before the statements that lead up to it, such as ROLLBACK or SET TRANSACTION.
   */
  @Nullable String inline(Command command) {
    PreparedStatement statement = session.statements.get(command.name());
    return command.kind() == Command.Kind.EXECUTE
            && command.index() > 0
            && statement != null
            && statement.kind() == PreparedStatement.Kind.SQL
            && !isExposed(command.name(), statement)
            && !reparse.mayReadDifferently(statement)
        ? Messages.wire(statement.sql()) + "\n;"
        : null;
  }

  /** Sends the helpers that prepare the client's statement under its own name. */
  void expose(String name) {
    PreparedStatement statement = Objects.requireNonNull(session.statements.get(name));
    expose(name, statement, statement.sql(), true);
  }

  /**
   * The same, with a text that is right for one run. What PREPARE made is edited anew before each;
   * any other may be another client's too, and must not pass for the statement itself.
   */
  void exposeEdited(String name, byte[] sql) {
    PreparedStatement statement = Objects.requireNonNull(session.statements.get(name));
    expose(name, statement, sql, statement.kind() == PreparedStatement.Kind.SQL);
  }

  private void expose(String name, PreparedStatement statement, byte[] sql, boolean lasts) {
    Runnable leave = reparse.enterContextOf(statement);
    create(name, statement, sql, pipeline.helper());
    reparse.verify(
        Messages.bytes(name),
        statement,
        same -> {
          if (same && lasts) {
            exposed().set(name, statement);
          }
        });
    leave.run();
  }

  /** Takes the name with an empty statement, which cannot fail even in an aborted transaction. */
  void occupy(String name) {
    vacate(name);
    parse(name, new byte[0], Messages.noTypes(), pipeline.helper());
  }

  /** Sends the helpers that prepare the statement under its own name, with no check of it. */
  void create(String name, PreparedStatement statement, Reply reply) {
    create(name, statement, statement.sql(), reply);
  }

  private void create(String name, PreparedStatement statement, byte[] sql, Reply reply) {
    stats.count(Stats.SERVER_PARSES);
    vacate(name);
    if (statement.kind() == PreparedStatement.Kind.SQL) {
      pipeline.server().statements.runOnce(Messages.wire(sql), reply);
    } else {
      parse(name, sql, statement.types(), reply);
    }
  }

  /** From here on the name may stand for something, so it is closed before anyone else comes. */
  void vacate(String name) {
    exposed().set(name, Objects.requireNonNull(session.statements.get(name)).copy());
    pipeline.server().target(ClientMessage.CLOSE, Messages.bytes(name), Reply.SWALLOW, null);
  }

  private void parse(String name, byte[] sql, byte[] types, Reply reply) {
    ServerConnection server = pipeline.server();
    Messages.parse(server.out.buffer(), Messages.bytes(name), sql, types);
    server.replies.expect(ClientMessage.PARSE, reply, null);
  }

  private NameTable exposed() {
    return pipeline.server().statements.exposed;
  }
}
