package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Pattern;

/**
 * Makes pg_prepared_statements list a client's statements, and none of Carpool's. One that no
 * longer parses is left out, and must not abort the client's transaction. Belongs to the client's
 * event loop.
 */
final class StatementListing {
  private static final String SAVEPOINT = "SAVEPOINT carpool_listing";

  /**
   * The utility statements that PostgreSQL may analyse at Parse, but that PREPARE does not take.
   */
  private static final Pattern UNTESTABLE =
      Pattern.compile("(?i)explain.*|declare.*|call.*|create.* as .*");

  /** Says so if a PREPARE succeeds, given its text and the name that it makes. */
  private static final String TRY =
      """
      DO $$ BEGIN
        EXECUTE %s;
        EXECUTE pg_catalog.format('DEALLOCATE %%I', %s);
        RAISE INFO 'parses';
      EXCEPTION WHEN OTHERS THEN NULL; END $$\
      """;

  private final Pipeline pipeline;
  private final Session session;
  private final SqlNamedStatements sqlNames;

  StatementListing(Pipeline pipeline, Session session, SqlNamedStatements sqlNames) {
    this.pipeline = pipeline;
    this.session = session;
    this.sqlNames = sqlNames;
  }

  /** Starts what must end before a Query or Bind is sent, and says whether it must wait. */
  boolean sendFor(Analysis analysis) {
    if (!lists(analysis) && (analysis.commands().isEmpty() || !executesListing(analysis))) {
      return false;
    }
    pipeline.afterHelpers(this::addMissing);
    return true;
  }

  private static boolean lists(Analysis analysis) {
    return (analysis.effects() & Effects.READS_PREPARED) != 0;
  }

  private boolean executesListing(Analysis analysis) {
    return analysis.commands().stream()
        .filter(command -> command.kind() == Command.Kind.EXECUTE)
        .map(command -> session.statements.get(command.name()))
        .anyMatch(statement -> statement != null && lists(statement.analysis()));
  }

  private void addMissing() {
    ServerConnection server = pipeline.server();
    Map<String, PreparedStatement> missing = new LinkedHashMap<>(session.statements.asMap());
    missing.entrySet().removeIf(entry -> isListed(entry.getKey(), entry.getValue()));
    byte status = pipeline.status(session);
    if (missing.isEmpty() || status == ServerMessage.FAILED_TRANSACTION) {
      server.statements.closePrivate();
      return;
    }
    Map<String, PreparedStatement> tested = new LinkedHashMap<>();
    if (status == ServerMessage.IN_TRANSACTION) {
      addUnderSavepoint(missing);
    } else if (pipeline.batchRuns()) {
      missing.forEach(
          (name, statement) -> test(name, statement, () -> tested.put(name, statement)));
    } else {
      missing.forEach(this::addUnderSync);
    }
    pipeline.afterHelpers(
        () -> {
          tested.forEach((name, statement) -> sqlNames.create(name, statement, pipeline.helper()));
          // A helper that failed has left its own statement behind.
          server.statements.closePrivate();
        });
  }

  /** One that {@link ProcessCalls} has put there would show its edits. */
  private boolean isListed(String name, PreparedStatement statement) {
    return sqlNames.isExposed(name, statement) && statement.analysis().processCalls().isEmpty();
  }

  private void addUnderSync(String name, PreparedStatement statement) {
    sqlNames.create(name, statement, Reply.SWALLOW);
    pipeline.server().sync(Reply.SWALLOW, null);
  }

  /** A Sync ends no transaction block, and a rollback takes away no prepared statement. */
  private void addUnderSavepoint(Map<String, PreparedStatement> missing) {
    ServerConnection server = pipeline.server();
    server.statements.runOnce(SAVEPOINT, Reply.SWALLOW);
    missing.forEach(
        (name, statement) -> {
          addUnderSync(name, statement);
          server.statements.runOnce("ROLLBACK TO " + SAVEPOINT, Reply.SWALLOW);
        });
    server.statements.runOnce("RELEASE " + SAVEPOINT, Reply.SWALLOW);
    server.sync(Reply.SWALLOW, null);
  }

  /**
   * Finds out, without risking an error, whether a statement parses. A batch that has done work
   * outside a block allows neither a Sync nor a savepoint.
   */
  private void test(String name, PreparedStatement statement, Runnable parses) {
    String prepare = Messages.wire(statement.sql());
    String made = name;
    if (statement.kind() == PreparedStatement.Kind.SQL) {
      sqlNames.vacate(name);
    } else if (statement.isPlanned() && statement.analysis().commands().isEmpty()) {
      made = Messages.wire(ServerStatements.NO_SUCH_NAME);
    } else {
      if (!UNTESTABLE.matcher(statement.analysis().shape()).matches()) {
        parses.run();
      }
      return;
    }
    String text =
        statement.kind() == PreparedStatement.Kind.SQL
            ? clientText(prepare)
            : "pg_catalog.concat('PREPARE %s', %s, ' AS ', %s)"
                .formatted(made, typeList(statement), clientText(prepare));
    pipeline.ask(
        TRY.formatted(text, clientText(made)),
        row -> {},
        notice -> {
          if (notice.message().equals("parses")) {
            parses.run();
          }
        });
  }

  /** An expression for the statement's parameter types, as PREPARE takes them. */
  private static String typeList(PreparedStatement statement) {
    ByteBuffer types = ByteBuffer.wrap(statement.types()).position(Short.BYTES);
    StringJoiner oids = new StringJoiner(",");
    while (types.remaining() >= Integer.BYTES) {
      oids.add(Integer.toUnsignedString(types.getInt()));
    }
    return oids.length() == 0
        ? "''"
        : "'(', pg_catalog.array_to_string('{%s}'::pg_catalog.regtype[], ','), ')'".formatted(oids);
  }

  private static String clientText(String wire) {
    return "pg_catalog.convert_from(pg_catalog.decode('%s', 'hex'), pg_catalog.pg_client_encoding())"
        .formatted(HexFormat.of().formatHex(Messages.bytes(wire)));
  }
}
