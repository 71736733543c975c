package dev.carpool.topology;

import org.jspecify.annotations.Nullable;

/** What a role probe found at one host. */
public sealed interface HostStatus {

  /**
   * A server that takes writes.
   *
   * @param server tells apart running servers, of which one may have several addresses
   * @param wal null if the server does not show it
   */
  record Primary(String server, Snapshot snapshot, @Nullable Wal wal) implements HostStatus {}

  /**
   * A server in recovery.
   *
   * @param receiver the process that streams WAL to it, or 0
   * @param replayAge nanoseconds since the primary committed what was last replayed
   * @param statedLag nanoseconds, from a server that measures its own lag
   */
  record Standby(
      String server,
      Snapshot snapshot,
      @Nullable Wal wal,
      int receiver,
      long replayAge,
      @Nullable Long statedLag)
      implements HostStatus {}

  /** No server is running there, so none is committing. */
  record Down() implements HostStatus {}

  /** No answer, for a reason that says nothing about the connections that are open. */
  record Unreachable() implements HostStatus {}

  /** An open connection has stopped answering. */
  record Silent() implements HostStatus {}

  /**
   * Which transactions have ended: all below {@code xmin}, and none from {@code xmax} on.
   *
   * @param running how many between them have not, which tells two snapshots apart; a standby does
   *     not say
   */
  record Snapshot(long xmin, long xmax, int running) {}

  /**
   * Where a server is in the WAL. Positions compare only on one timeline of one system.
   *
   * @param timeline a standby may be past it, since its control file follows minutes later
   * @param replayed on a primary, where it was promoted, or 0
   * @param flushed on a standby, what it has received; this may lie inside a record
   */
  record Wal(String system, long timeline, long replayed, long flushed) {}
}
