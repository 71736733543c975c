package dev.carpool.notify;

import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.topology.DatabaseSite;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Which poolers listen where, and for which client each backend may be notifying. It has at most
 * one entry of each kind for a server connection. Safe on any thread.
 */
public final class NotifyDirectory {
  private record BackendProcess(HostPort address, int pid) {}

  private final Map<BackendProcess, Integer> senders = new ConcurrentHashMap<>();

  /** A pooler's number is there once for each of its listening connections. */
  private final Map<DatabaseSite, List<Integer>> listeners = new ConcurrentHashMap<>();

  /** Names the client that all of a backend's unread notifications are from; zero for none. */
  void sender(ServerConnection server, int client) {
    senders.compute(
        new BackendProcess(server.address(), server.pid()),
        (key, old) -> client == 0 ? null : client);
  }

  /** That client's login ID, or else the backend's own process ID. */
  int senderOf(HostPort address, int pid) {
    return senders.getOrDefault(new BackendProcess(address, pid), pid);
  }

  List<Integer> listeners(DatabaseSite site) {
    return listeners.getOrDefault(site, List.of());
  }

  /** Counts a listening connection in or out. */
  void listens(DatabaseSite site, Integer pooler, boolean begins) {
    listeners.compute(
        site,
        (key, old) -> {
          List<Integer> next = new ArrayList<>(old == null ? List.of() : old);
          if (begins) {
            next.add(pooler);
          } else {
            next.remove(pooler);
          }
          return next.isEmpty() ? null : List.copyOf(next);
        });
  }
}
