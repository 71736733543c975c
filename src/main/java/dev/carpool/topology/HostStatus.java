package dev.carpool.topology;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import io.vertx.core.Future;
import java.util.List;

/** What a role probe found at one host. */
public sealed interface HostStatus {
  /**
   * Any role may run this. The control file's timeline lags a promotion until the next checkpoint,
   * so it is read from the name of the WAL file.
   */
  String QUERY =
      """
      SELECT (SELECT system_identifier FROM pg_control_system()),
        CASE WHEN NOT standby THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
        CASE WHEN standby THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END - '0/0',
        coalesce(pg_last_wal_receive_lsn() - '0/0', 0),
        coalesce(1e9 * extract(epoch FROM now() - pg_last_xact_replay_timestamp()), 0)::int8
      FROM pg_is_in_recovery() standby
      """;

  /**
   * A server that takes writes.
   *
   * @param system tells apart clusters, whose timelines cannot be compared
   */
  record Primary(String system, long timeline, long written) implements HostStatus {}

  /**
   * A server in recovery.
   *
   * @param replayAge nanoseconds since the primary committed what was last replayed
   */
  record Standby(long replayed, long received, long replayAge, long seenAt) implements HostStatus {}

  /** No answer, for a reason that says nothing about the connections that are open. */
  record Unreachable() implements HostStatus {}

  /** An open connection has stopped answering. */
  record Silent() implements HostStatus {}

  static Future<HostStatus> ask(ServerConnection server) {
    InternalQuery query = new InternalQuery(server).shield();
    List<String[]> rows = query.query(QUERY);
    return query.send().map(done -> of(rows.get(0)));
  }

  private static HostStatus of(String[] row) {
    long position = Long.parseUnsignedLong(row[2]);
    return row[1] != null
        ? new Primary(row[0], Long.parseLong(row[1], 16), position)
        : new Standby(
            position, Long.parseUnsignedLong(row[3]), Long.parseLong(row[4]), System.nanoTime());
  }
}
