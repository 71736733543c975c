package dev.carpool.topology;

/** What a role probe found at one host. */
public sealed interface HostStatus {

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
}
