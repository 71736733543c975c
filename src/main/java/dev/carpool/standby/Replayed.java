package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.connect.RoleQuery;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.WalPosition;
import io.vertx.core.Future;

/**
 * How far the standby behind one connection has come. That only grows while the connection lives,
 * so it holds for every later snapshot.
 *
 * @param line as in {@link WalPosition}; empty for a server that is not in recovery
 * @param lsn the end of the last record that has been applied in full
 * @param xmin every earlier transaction has ended, and its record has been applied in full
 */
record Replayed(String line, long lsn, long xmin, double clock) {
  /** The order matters: the snapshot, then the timeline and what was received, then the replay. */
  private static final String SQL =
      Sql.qualified(
          """
          SELECT @pg_is_in_recovery(), (@pg_control_system()).system_identifier, %s,
            @pg_last_wal_receive_lsn(), @pg_last_wal_replay_lsn(),
            @txid_snapshot_xmin(@txid_current_snapshot()), extract(epoch FROM @now())"""
              .formatted(RoleQuery.STANDBY_TIMELINE));

  static Future<Replayed> ask(ServerConnection server) {
    return OneRow.ask(server, SQL).map(Replayed::read);
  }

  /**
   * The position may lie in WAL that the primary has not flushed, so that the standby cannot reach
   * it. Having every transaction that had ended is as good.
   */
  boolean has(WalPosition needed) {
    return line.equals(needed.line())
        && (lsn >= needed.lsn() || xmin >= needed.xmax())
        && clock >= needed.clock();
  }

  private static Replayed read(String[] row) {
    if (row[0].equals("f")) {
      return new Replayed("", 0, 0, 0);
    }
    if (row[4] == null) {
      throw PgError.error(SqlState.FEATURE_NOT_SUPPORTED, "it has no replay position");
    }
    long lsn = WalPosition.parse(row[4]);
    // A commit shows in snapshots before its record has invalidated the backends' caches.
    boolean atRest = row[3] != null && lsn >= WalPosition.parse(row[3]);
    return new Replayed(
        row[1] + "/" + row[2],
        lsn,
        atRest ? Long.parseLong(row[5]) : 0,
        Double.parseDouble(row[6]));
  }
}
