package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.HostStatus;
import dev.carpool.topology.HostStatus.Snapshot;
import dev.carpool.topology.HostStatus.Wal;
import io.vertx.core.Future;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The ways to ask a server for its role, best first. None needs a privilege. */
public enum RoleQuery {
  /**
   * A primary's control file lags a promotion until the next checkpoint, so its timeline is read
   * from the name of the WAL file. Only a member of pg_read_all_stats is shown received_tli.
   */
  WAL(
      """
      (SELECT system_identifier FROM pg_control_system()),
      CASE WHEN standby
        THEN to_hex(%s)
        ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
      coalesce(pg_last_wal_replay_lsn() - '0/0', 0),
      coalesce(CASE WHEN standby THEN pg_last_wal_receive_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0', 0),
      coalesce((pg_stat_get_wal_receiver()).pid, 0),
      (1e9 * extract(epoch FROM now() - coalesce(pg_last_xact_replay_timestamp(), pg_postmaster_start_time())))::int8
      """
          .formatted(RoleQuery.STANDBY_TIMELINE)),

  /** Aurora's readers share the writer's storage, and it measures their lag itself. */
  AURORA(
      """
      CASE WHEN standby THEN (SELECT (1e6 * max(replica_lag_in_msec))::int8 FROM aurora_replica_status()
        WHERE server_id = aurora_db_instance_identifier()) END
      """),

  /** For any other server that lacks the WAL functions, or hides them. */
  ROLE("NULL");

  /** The newest timeline that a standby is known to follow. */
  public static final String STANDBY_TIMELINE =
      """
      greatest((pg_catalog.pg_control_checkpoint()).timeline_id,
        (pg_catalog.pg_control_recovery()).min_recovery_end_timeline,
        (pg_catalog.pg_stat_get_wal_receiver()).received_tli)""";

  /** Stands for a WAL receiver that cannot be seen. */
  private static final int PRESUMED = -1;

  private final String sql;

  RoleQuery(String columns) {
    sql =
        """
        SELECT standby, extract(epoch FROM pg_postmaster_start_time()), txid_snapshot_xmin(snapshot),
          txid_snapshot_xmax(snapshot), (SELECT count(*) FROM txid_snapshot_xip(snapshot)), %s
        FROM pg_is_in_recovery() standby, txid_current_snapshot() snapshot
        """
            .formatted(columns);
  }

  Future<HostStatus> ask(ServerConnection server) {
    InternalQuery query = new InternalQuery(server).shield();
    List<String[]> rows = query.query(sql);
    return query.send().map(done -> status(rows.get(0)));
  }

  /** The way to try next, if the error says that this one is unsupported, missing or forbidden. */
  @Nullable RoleQuery after(PgError error) {
    boolean lasting = List.of("0A", "42", "55").contains(error.sqlState().substring(0, 2));
    return !lasting || this == ROLE ? null : this == WAL ? AURORA : ROLE;
  }

  private HostStatus status(String[] row) {
    var snapshot =
        new Snapshot(Long.parseLong(row[2]), Long.parseLong(row[3]), Integer.parseInt(row[4]));
    Wal wal = this == WAL ? wal(row) : null;
    if (row[0].equals("f")) {
      return new HostStatus.Primary(row[1], snapshot, wal);
    }
    if (wal == null) {
      Long lag = row[5] == null ? null : Long.valueOf(row[5]);
      return new HostStatus.Standby(row[1], snapshot, null, PRESUMED, 0, lag);
    }
    if (wal.replayed() == 0) {
      throw PgError.error(SqlState.FEATURE_NOT_SUPPORTED, "the standby gives no replay position");
    }
    return new HostStatus.Standby(
        row[1], snapshot, wal, Integer.parseInt(row[9]), Long.parseLong(row[10]), null);
  }

  private static Wal wal(String[] row) {
    return new Wal(
        row[5],
        Long.parseLong(row[6], 16),
        Long.parseUnsignedLong(row[7]),
        Long.parseUnsignedLong(row[8]));
  }
}
