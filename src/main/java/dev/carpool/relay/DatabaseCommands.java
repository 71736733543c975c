package dev.carpool.relay;

import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.DatabaseCommand;
import dev.carpool.topology.DatabaseSite;
import io.vertx.core.Future;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/**
 * Keeps pooled connections from deciding a statement that needs a database to itself. PostgreSQL
 * waits five seconds for other sessions to leave, so the poolers are asked again and again while
 * the statement runs. Belongs to the client's event loop.
 */
final class DatabaseCommands {
  private static final int FIRST_ROUND_MILLIS = 3000;
  private static final int ROUND_MILLIS = 50;
  private static final long LONGEST_NANOS = TimeUnit.MINUTES.toNanos(1);

  /** The database's name, if some role of the session has the right to drop or to copy it. */
  private static final String RIGHT =
      """
      SELECT %s FROM pg_database WHERE datname = $1::name AND EXISTS (
        SELECT FROM pg_roles a WHERE %s AND (rolsuper
          OR (pg_has_role(a.oid, datdba, 'USAGE') OR ($2 AND datistemplate))
            AND (rolcreatedb OR NOT $2)))
      """
          .formatted(Sql.hex("datname"), ClientSignals.MAY_BECOME);

  private final Pipeline pipeline;
  private final Session session;
  private final PoolGroup group;

  DatabaseCommands(Pipeline pipeline, Session session, PoolGroup group) {
    this.pipeline = pipeline;
    this.session = session;
    this.group = group;
  }

  /** Starts what must end before a Query or Bind is sent, and says whether it must wait. */
  boolean sendFor(Analysis analysis) {
    if (analysis.databaseCommands().isEmpty()) {
      return false;
    }
    ServerConnection server = pipeline.server();
    List<Future<?>> rounds = new ArrayList<>();
    analysis.databaseCommands().forEach(command -> rounds.add(begin(command, server)));
    server.holdReplies(group.loop.atMost(FIRST_ROUND_MILLIS, Future.join(rounds)));
    return true;
  }

  /** The right is asked for aside, since DROP DATABASE must be the first statement of its batch. */
  private Future<?> begin(DatabaseCommand command, ServerConnection server) {
    LeaseHolder holder = server.holder();
    long began = group.loop.now();
    BooleanSupplier running =
        () ->
            server.holder() == holder
                && !server.replies.isEmpty()
                && group.loop.now() - began < LONGEST_NANOS;
    String encoding = session.parseContext().dialect().clientEncoding();
    return group
        .askAside(
            Map.of("application_name", "carpool: rights", "client_encoding", encoding),
            own -> true,
            RIGHT,
            command.database(),
            String.valueOf(command.copies()))
        .compose(
            rows -> {
              if (rows.isEmpty()) {
                return Future.succeededFuture();
              }
              byte[] name = HexFormat.of().parseHex(rows.get(0)[0]);
              return round(
                  new DatabaseSite(server.address(), new String(name, StandardCharsets.UTF_8)),
                  running);
            });
  }

  private Future<?> round(DatabaseSite site, BooleanSupplier running) {
    Runnable next =
        () -> {
          if (running.getAsBoolean()) {
            round(site, running);
          }
        };
    return group
        .poolers
        .vacate(site, session.processId())
        .onComplete(done -> group.loop.after(ROUND_MILLIS, next));
  }
}
