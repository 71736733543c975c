package dev.carpool.standby;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.Purpose;
import dev.carpool.protocol.PgError;
import dev.carpool.topology.WalPosition;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Asks the primary what it has committed, once for all who are waiting, on a connection of its own.
 * Belongs to the pool's event loop.
 */
final class PrimaryWatch {
  private static final Map<String, String> STARTUP =
      Map.of(
          "application_name", "carpool: WAL position",
          "default_transaction_isolation", "read committed",
          "search_path", "pg_catalog",
          "statement_timeout", "0");

  /** Only the last of these changes while a backend of a primary lives. */
  private static final String CONSTANTS =
      """
      SELECT (pg_control_system()).system_identifier,
        left(pg_walfile_name(pg_current_wal_insert_lsn()), 8), wal_block_size, bytes_per_wal_segment,
        timestamptz_send(pg_conf_load_time())
      FROM pg_control_init()""";

  /** The snapshot is taken before the statement runs, so the position covers all that it shows. */
  private static final String POSITION =
      """
      SELECT txid_current_snapshot(), pg_current_wal_insert_lsn(),
        extract(epoch FROM clock_timestamp()), timestamptz_send(pg_conf_load_time())""";

  private static final long PATIENCE = TimeUnit.MILLISECONDS.toNanos(200);

  private final ServerConnector connector;
  private final Loop loop;
  private final Rest rest;
  private @Nullable ServerConnection server;
  private @Nullable Future<?> opening;
  private String settingsLoaded = "";
  private String line = "";
  private long pageBytes;
  private long segmentBytes;

  /** For the question that is under way, and for those who came after it was sent. */
  private @Nullable Promise<WalPosition> asked;

  private @Nullable Promise<WalPosition> waiting;
  private long askedAt;
  private String snapshot = "";
  private @Nullable WalPosition latest;

  PrimaryWatch(ServerConnector connector) {
    this.connector = connector;
    loop = connector.loop();
    rest = new Rest(loop);
  }

  /** Its connection to the primary; null while there is none that answers. */
  @Nullable ServerConnection connection() {
    boolean stalled = asked != null && asked.future().failed();
    return server != null && server.isOpen() && !stalled ? server : null;
  }

  boolean isClosed() {
    return server == null && opening == null;
  }

  /** The last position that was given, if any. */
  @Nullable WalPosition latest() {
    return latest;
  }

  /** Gives a position from after this call. */
  Future<WalPosition> next() {
    if (connection() == null) {
      return OnPrimary.NO_POSITION.failure();
    }
    if (waiting == null) {
      waiting = Promise.promise();
      loop.atEndOfTurn(this::ask);
    }
    return waiting.future();
  }

  /** Keeps the connection open, unless such connections keep the pools short. */
  void tick(long now) {
    ServerConnection open = server;
    if (connector.isCrowdedByOwn()) {
      rest.ruledOut(
          OnPrimary.NO_POSITION,
          "a limit on server connections leaves no room to ask the primary for its position");
      close();
    } else if (open != null && !open.isOpen()) {
      close();
    } else if (open != null && asked != null && now - askedAt > InternalQuery.DEADLINE_NANOS) {
      open.giveUp();
    } else if (asked != null && now - askedAt > PATIENCE + 2 * connector.roundTrip()) {
      asked.tryFail("the primary is slow");
      failWaiting();
    } else if (isClosed() && rest.isOver()) {
      open();
    }
  }

  void close() {
    ServerConnection open = server;
    server = null;
    opening = null;
    latest = null;
    snapshot = "";
    if (open != null) {
      open.close();
    }
    failWaiting();
  }

  private void open() {
    // The server may have reloaded its settings while nobody was watching.
    Future<ServerConnection> login =
        connector.relearnDefaults().compose(learned -> connector.openOwn(STARTUP, Purpose.WATCH));
    opening = login;
    login
        .compose(own -> connector.inTime(own, OneRow.ask(own, CONSTANTS)))
        .onComplete(
            done -> {
              boolean wanted = login.equals(opening);
              opening = wanted ? null : opening;
              if (wanted && done.succeeded()) {
                adopt(login.result(), done.result());
                return;
              }
              login.onSuccess(ServerConnection::close);
              if (wanted) {
                failed(done.cause());
              }
            });
  }

  private void adopt(ServerConnection own, String[] constants) {
    server = own;
    own.access(Objects.requireNonNull(connector.defaults()).access());
    settingsLoaded = constants[4];
    line = constants[0] + "/" + Long.parseLong(constants[1], 16);
    pageBytes = Long.parseLong(constants[2]);
    segmentBytes = Long.parseLong(constants[3]);
  }

  private void failed(Throwable cause) {
    PgError error = PgError.from(cause);
    if (Rest.lasts(error)) {
      rest.ruledOut(
          OnPrimary.NO_POSITION,
          "the primary gives no WAL position, so reads stay there: " + error.message());
    } else {
      rest.failed(OnPrimary.NO_POSITION);
    }
  }

  private void failWaiting() {
    Promise<WalPosition> others = waiting;
    waiting = null;
    if (others != null) {
      others.fail("the primary gives no position");
    }
  }

  private void ask() {
    ServerConnection own = server;
    Promise<WalPosition> promise = waiting;
    if (asked != null || promise == null || own == null) {
      return;
    }
    asked = promise;
    waiting = null;
    askedAt = loop.now();
    OneRow.ask(own, POSITION)
        .onComplete(
            done -> {
              asked = null;
              if (done.succeeded() && done.result()[3].equals(settingsLoaded)) {
                rest.succeeded();
                promise.tryComplete(read(done.result()));
                loop.atEndOfTurn(this::ask);
                return;
              }
              // After a reload of the server's settings, the standbys' may differ.
              close();
              promise.tryFail("the primary gives no position");
              if (done.failed()) {
                failed(done.cause());
              }
            });
  }

  /**
   * While no transaction ends, the earlier position stands. What has been written since commits
   * nothing, and may not be flushed or sent for seconds.
   */
  private WalPosition read(String[] row) {
    if (latest == null || !row[0].equals(snapshot)) {
      snapshot = row[0];
      String[] parts = snapshot.split(":", -1);
      latest =
          new WalPosition(
              line,
              WalPosition.endBefore(WalPosition.parse(row[1]), pageBytes, segmentBytes),
              Long.parseLong(parts[1]),
              Visibility.transactions(parts[2]),
              Double.parseDouble(row[2]));
    }
    return latest;
  }
}
