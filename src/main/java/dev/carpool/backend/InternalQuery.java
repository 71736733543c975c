package dev.carpool.backend;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * One round trip of Carpool's own statements, as one transaction, on a connection that no client is
 * using. Used once, on the connection's event loop.
 */
public final class InternalQuery {
  /** Keeps a client's settings from redirecting, slowing or cutting short what follows. */
  private static final List<List<String>> SHIELD_SETTINGS =
      List.of(
          List.of("statement_timeout", "0"),
          List.of("lock_timeout", "0"),
          List.of("search_path", "pg_catalog, pg_temp"),
          List.of("jit", "off"),
          List.of("plan_cache_mode", "force_generic_plan"));

  private static final String SHIELD =
      SHIELD_SETTINGS.stream()
          .map(set -> "pg_catalog.set_config('%s', '%s', true)".formatted(set.get(0), set.get(1)))
          .collect(Collectors.joining(", ", "SELECT ", ""));

  /** Outside a block, SET LOCAL would draw a warning. */
  private static final String SHIELD_WITHOUT_SET_CONFIG =
      SHIELD_SETTINGS.stream()
          .map(set -> Sql.set(set.get(0), set.get(1), true, false) + ";")
          .collect(Collectors.joining("", "DO $$BEGIN ", " END$$"));

  private final ServerConnection server;
  private final Promise<Void> done = Promise.promise();
  private final List<String> infos = new ArrayList<>();
  private final Reply collector = new Collector();
  private @Nullable PgError error;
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

  /** Adds a check for DDL, whose outcome the connection's {@link DdlWatch} gets. */
  public InternalQuery checkForDdl() {
    readCommitted();
    server.checkForDdl();
    return this;
  }

  /** Adds a statement whose text varies. */
  public InternalQuery once(String sql) {
    server.statements.runOnce(sql, collector);
    return this;
  }

  /** Adds a statement that makes the rest independent of the session's settings. */
  public InternalQuery shield() {
    var unused = query(server.access().hasSetConfig() ? SHIELD : SHIELD_WITHOUT_SET_CONFIG);
    return this;
  }

  /** The messages that the statements raised at level INFO. */
  public List<String> infos() {
    return infos;
  }

  public Future<Void> send() {
    server.sync(collector, this);
    if (!server.isOpen()) {
      server.replies.abandon();
    }
    return done.future();
  }

  /** Under a serializable, deferrable default, a query would wait for other transactions. */
  private void readCommitted() {
    if (!begun) {
      begun = true;
      server.statements.runKept(
          "SET transaction_isolation = 'read committed'", false, collector, null);
    }
  }

  private final class Collector implements Reply {
    @Override
    public @Nullable Sink sink(byte type) {
      return null;
    }

    @Override
    public boolean readsRows() {
      return true;
    }

    @Override
    @SuppressWarnings("NullAway") // Callers know which of their columns can be NULL.
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      int body = start + Messages.HEADER;
      if (type == ServerMessage.DATA_ROW && subject instanceof Rows rows) {
        rows.list.add(Messages.readRow(in, body));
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
