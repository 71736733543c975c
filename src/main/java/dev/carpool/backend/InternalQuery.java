package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import io.netty.buffer.ByteBuf;
import io.netty.channel.EventLoop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One round trip of Carpool's own statements, as one transaction, on a connection that no client is
 * using. Used once, on the connection's event loop.
 */
public final class InternalQuery {
  /** A server that owes Carpool an answer for this long loses its connection. */
  public static final long DEADLINE_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** A look-up that runs for this long is cancelled by the server, and keeps its connection. */
  public static final long LOOKUP_MILLIS = 5_000;

  /** Keeps a client's settings from redirecting, slowing or cutting short what follows. */
  private static final String COMMON =
      """
      lock_timeout=0 search_path=pg_catalog,pg_temp jit=off plan_cache_mode=force_generic_plan
      max_parallel_workers_per_gather=0 enable_indexscan=on
      """;

  private static final Shield PROBE = Shield.of(COMMON + "statement_timeout=0 enable_seqscan=off");

  /** PostgreSQL's defaults, for queries that give the planner a choice. */
  private static final Shield LOOKUP =
      Shield.of(
          COMMON
              + """
              enable_seqscan=on enable_indexonlyscan=on enable_bitmapscan=on enable_nestloop=on
              enable_hashjoin=on enable_mergejoin=on enable_hashagg=on enable_sort=on
              enable_material=on seq_page_cost=1 random_page_cost=4 cpu_tuple_cost=0.01
              cpu_index_tuple_cost=0.005 cpu_operator_cost=0.0025 effective_cache_size=4GB
              work_mem=4MB from_collapse_limit=8 join_collapse_limit=8 geqo=off
              statement_timeout="""
              + LOOKUP_MILLIS);

  /** One statement that sets values for the transaction, in two spellings. */
  private record Shield(String withSetConfig, String without) {
    static Shield of(String settings) {
      List<String[]> pairs =
          Stream.of(settings.split("\\s+", -1))
              .map(pair -> pair.replace(",", ", ").split("=", 2))
              .toList();
      return new Shield(
          pairs.stream()
              .map(set -> "pg_catalog.set_config('%s', '%s', true)".formatted(set[0], set[1]))
              .collect(Collectors.joining(", ", "SELECT ", "")),
          // Outside a block, SET LOCAL would draw a warning.
          pairs.stream()
              .map(set -> Sql.set(set[0], set[1], true, false) + ";")
              .collect(Collectors.joining("", "DO $$BEGIN ", " END$$")));
    }
  }

  private static final int MAX_ANSWER_BYTES = 5 << 20;

  private final ServerConnection server;
  private final Promise<Void> done = Promise.promise();
  private final List<String> infos = new ArrayList<>();
  private final Reply collector = new Collector();
  private @Nullable PgError error;
  private @Nullable ScheduledFuture<?> deadline;
  private boolean begun;

  private record Rows(List<String[]> list) {}

  public InternalQuery(ServerConnection server) {
    this.server = server;
  }

  /** Adds a constant statement. The list holds its rows once {@link #send} has succeeded. */
  public List<String[]> query(String sql, String... values) {
    readCommitted();

    Rows rows = new Rows(new ArrayList<>());
    server.statements.runKept(sql, false, collector, rows, values);
    return rows.list;
  }

  /**
   * Adds a check for DDL, and any audit that is owed, whose outcome the connection's {@link
   * DdlWatch} gets.
   */
  public InternalQuery checkForDdl() {
    readCommitted();
    if (server.ddl.owesAudit()) {
      shield();
      server.statements.runKept(
          DdlAudit.SQL, false, server.ddl.audit, null, server.ddl.audit.begin());
    }
    String sql = server.ddl.beginAhead();
    if (sql != null) {
      server.statements.runKept(sql, false, server.ddl, server.ddl);
    }
    return this;
  }

  /** Adds a statement whose text varies. */
  public InternalQuery once(String sql) {
    server.statements.runOnce(sql, collector);
    return this;
  }

  /** Adds a statement that makes the rest independent of the session's settings. */
  public InternalQuery shield() {
    return shield(PROBE);
  }

  /** The same, for a catalog look-up. Its kept plans are made only behind this. */
  public InternalQuery shieldLookup() {
    return shield(LOOKUP);
  }

  /** The messages that the statements raised at level INFO. */
  public List<String> infos() {
    return infos;
  }

  /** Fails, and so does the connection, if there is no answer by the deadline. */
  public Future<Void> send() {
    server.sync(collector, this);
    EventLoop loop = server.channel().eventLoop();
    if (!server.isOpen()) {
      server.replies.abandon();
    } else if (!loop.isShuttingDown()) {
      deadline = loop.schedule(server::giveUp, DEADLINE_NANOS, TimeUnit.NANOSECONDS);
    }
    return done.future();
  }

  private InternalQuery shield(Shield shield) {
    var unused = query(server.access().hasSetConfig() ? shield.withSetConfig : shield.without);
    return this;
  }

  /** Under a serializable, deferrable default, a query would wait for other transactions. */
  private void readCommitted() {
    if (!begun) {
      begun = true;
      server.statements.runKept(
          "SET transaction_isolation = 'read committed'", false, collector, null);
    }
  }

  private final class Collector implements OwnReply {
    private long bytes;

    @Override
    public boolean hasRoomFor(int rowBytes) {
      boolean fits = bytes + rowBytes <= MAX_ANSWER_BYTES;
      error =
          fits
              ? error
              : PgError.error(SqlState.PROGRAM_LIMIT_EXCEEDED, "the answer is too large to keep");
      return fits;
    }

    @Override
    @SuppressWarnings("NullAway") // Callers know which of their columns can be NULL.
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      int body = start + Messages.HEADER;
      if (type == ServerMessage.DATA_ROW && subject instanceof Rows rows) {
        rows.list.add(Messages.readRow(in, body));
        bytes += end - start;
      } else if (type == ServerMessage.ERROR) {
        error = PgError.read(in, body, end);
      } else if (type == ServerMessage.NOTICE) {
        PgError notice = PgError.read(in, body, end);
        if (notice.severity().equals("INFO")) {
          infos.add(notice.message());
        }
      }
    }

    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      if (subject != InternalQuery.this) {
        return;
      }
      if (deadline != null) {
        deadline.cancel(false);
      }
      if (outcome != Outcome.COMPLETED) {
        done.fail(ServerConnection.lost());
      } else if (error != null) {
        done.fail(error);
      } else {
        done.complete();
      }
    }
  }
}
