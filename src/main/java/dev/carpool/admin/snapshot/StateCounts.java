package dev.carpool.admin.snapshot;

import java.util.Arrays;

/** Connections counted by state. Its maker fills it in and then only shares it for reading. */
public final class StateCounts {
  private static final int CLIENT_STATES = ClientStatus.values().length;
  private static final int SERVER_STATES = ServerStatus.values().length;

  private final int[] clients = new int[CLIENT_STATES];
  private final int[] servers = new int[SERVER_STATES];
  private long longestWait;

  public void count(ClientStatus state, int connections) {
    clients[state.ordinal()] += connections;
  }

  public void count(ServerStatus state, int connections) {
    servers[state.ordinal()] += connections;
  }

  /** Notes a wait that is still going on. */
  public void waited(long nanos) {
    longestWait = Math.max(longestWait, nanos);
  }

  public void add(StateCounts other) {
    Arrays.setAll(clients, i -> clients[i] + other.clients[i]);
    Arrays.setAll(servers, i -> servers[i] + other.servers[i]);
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

  /** The server connections that are open and not free. */
  public int busy() {
    return servers() - of(ServerStatus.IDLE) - of(ServerStatus.OPENING);
  }

  /** The age of the oldest waiting request, in nanoseconds. */
  public long longestWait() {
    return longestWait;
  }
}
