package dev.carpool.admin.snapshot;

import java.util.Arrays;
import java.util.concurrent.TimeUnit;

/** Connections counted by state. Its maker fills it in and then only shares it for reading. */
public final class StateCounts {
  private static final int CLIENT_STATES = ClientStatus.values().length;
  private static final int SERVER_STATES = ServerStatus.values().length;

  /** Far longer than a client that is at work takes between two statements. */
  private static final long LONG_IDLE = TimeUnit.MILLISECONDS.toNanos(100);

  private static final long LONG_RUN = TimeUnit.SECONDS.toNanos(1);

  private final int[] clients = new int[CLIENT_STATES];
  private final int[] servers = new int[SERVER_STATES];
  private final int[] stalled = new int[CLIENT_STATES];
  private long longestWait;

  public void count(ClientStatus state, int connections) {
    clients[state.ordinal()] += connections;
  }

  public void count(ServerStatus state, int connections) {
    servers[state.ordinal()] += connections;
  }

  /**
   * Notes a client that holds a server connection, and how long ago it last sent or got anything.
   */
  public void holds(ClientStatus state, long quietNanos) {
    if (quietNanos >= (state == ClientStatus.ACTIVE ? LONG_RUN : LONG_IDLE)) {
      stalled[state.ordinal()]++;
    }
  }

  /** Notes a wait that is still going on. */
  public void waited(long nanos) {
    longestWait = Math.max(longestWait, nanos);
  }

  public void add(StateCounts other) {
    Arrays.setAll(clients, i -> clients[i] + other.clients[i]);
    Arrays.setAll(servers, i -> servers[i] + other.servers[i]);
    Arrays.setAll(stalled, i -> stalled[i] + other.stalled[i]);
    waited(other.longestWait);
  }

  public int of(ClientStatus state) {
    return clients[state.ordinal()];
  }

  public int of(ServerStatus state) {
    return servers[state.ordinal()];
  }

  public int clients() {
    return Arrays.stream(clients).sum();
  }

  public int servers() {
    return Arrays.stream(servers).sum();
  }

  /** The holders in this state that have been quiet for long. */
  public int stalled(ClientStatus state) {
    return stalled[state.ordinal()];
  }

  public int open() {
    return servers() - of(ServerStatus.OPENING);
  }

  /** The server connections that are open and not free. */
  public int busy() {
    return open() - of(ServerStatus.IDLE);
  }

  /** The age of the oldest waiting request, in nanoseconds. */
  public long longestWait() {
    return longestWait;
  }
}
