package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.topology.WalPosition;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Waits until the primary shows every commit that one batch may have seen on a standby. A standby
 * shows a commit once it has replayed it, and the primary only when the committing backend has run
 * on, which under synchronous replication can be much later. Used once, on the pool's event loop.
 */
final class Visibility {
  /** For how many milliseconds the server has been a standby with the settings that it has. */
  private static final String STEADY =
      """
      CASE WHEN @pg_is_in_recovery()
        THEN @date_part('epoch', (@now() OPERATOR(@-) @pg_conf_load_time()) OPERATOR(@*) 1000::@float8)::@int8
        ELSE -1 END""";

  /** The first transaction that cannot have ended here, and which of some others have committed. */
  private static final String SQL =
      Sql.qualified(
          """
          SELECT horizon, (
            SELECT @string_agg(@concat(id), ',') FROM @unnest($1::@int8[]) id
            WHERE CASE WHEN id OPERATOR(@<) horizon THEN @txid_status(id) OPERATOR(@=) 'committed' END), %s
          FROM @txid_snapshot_xmax(@txid_current_snapshot()) horizon"""
              .formatted(STEADY));

  private static final String HORIZON =
      Sql.qualified("SELECT @txid_snapshot_xmax(@txid_current_snapshot()), NULL, " + STEADY);

  /** A batch waits this long, and a quarter of what running it again would cost. */
  private static final long PATIENCE = TimeUnit.MILLISECONDS.toNanos(20);

  private final ServerConnection server;
  private final PrimaryWatch primary;
  private final Loop loop;
  private final String line;
  private final long sentAt;

  /** Whether each had committed on the standby, when it was asked after the batch. */
  private final Map<Long, Boolean> committed = new HashMap<>(0);

  private long horizon = Long.MAX_VALUE;
  private long deadline;
  private int positions;
  private boolean serverChanged;

  /** Adds its first question to the open batch. */
  Visibility(ServerConnection server, String line, PrimaryWatch primary, Loop loop) {
    this.server = server;
    this.line = line;
    this.primary = primary;
    this.loop = loop;
    sentAt = loop.now();
    WalPosition known = primary.latest();
    List<Long> running = known == null ? List.of() : known.running();
    (running.isEmpty()
            ? OneRow.append(server, HORIZON)
            : OneRow.append(server, SQL, array(running)))
        .onSuccess(row -> note(running, row));
  }

  /** Reads a list of transaction IDs with commas between them. */
  static List<Long> transactions(@Nullable String list) {
    return list == null || list.isEmpty()
        ? List.of()
        : Stream.of(list.split(",", -1)).map(Long::valueOf).toList();
  }

  /** Succeeds when the primary shows all that the batch saw. Call it once the batch has ended. */
  Future<Void> await() {
    deadline = loop.now() + PATIENCE + (loop.now() - sentAt) / 4;
    WalPosition known = primary.latest();
    return known == null ? judgeNext() : judge(known);
  }

  /** Whether it has been promoted, or has reloaded its settings, since the connection's login. */
  boolean hasServerChanged() {
    return serverChanged;
  }

  private Future<Void> judge(WalPosition shown) {
    if (serverChanged) {
      return OnPrimary.NO_STANDBY.failure();
    }
    if (!shown.line().equals(line)) {
      return OnPrimary.LATE.failure();
    }
    boolean covered = horizon <= shown.xmax();
    boolean unasked = horizon == Long.MAX_VALUE;
    for (long id : shown.running()) {
      Boolean seen = id < horizon ? committed.get(id) : Boolean.FALSE;
      unasked |= seen == null;
      covered &= Boolean.FALSE.equals(seen);
    }
    if (covered) {
      return Future.succeededFuture();
    }
    if (unasked) {
      return OneRow.ask(server, SQL, array(shown.running()))
          .onSuccess(row -> note(shown.running(), row))
          .compose(row -> judge(shown));
    }
    if (positions++ < 2) {
      return judgeNext();
    }
    return loop.now() - deadline > 0
        ? OnPrimary.LATE.failure()
        : loop.pause(1).compose(paused -> judgeNext());
  }

  private Future<Void> judgeNext() {
    return primary.next().compose(this::judge);
  }

  /** Records an answer. An earlier one stands, as it is nearer to what the batch saw. */
  private void note(List<Long> asked, String[] row) {
    serverChanged |=
        TimeUnit.MILLISECONDS.toNanos(Long.parseLong(row[2])) < sentAt - server.openedAt();
    horizon = Math.min(horizon, Long.parseLong(row[0]));
    transactions(row[1]).forEach(id -> committed.putIfAbsent(id, true));
    asked.forEach(id -> committed.putIfAbsent(id, false));
  }

  private static String array(List<Long> ids) {
    return ids.stream().map(String::valueOf).collect(Collectors.joining(",", "{", "}"));
  }
}
