package dev.carpool.admin.snapshot;

import dev.carpool.config.Config;
import dev.carpool.config.ListenerConfig;
import io.vertx.core.Future;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * What operators' tools may ask of the running process. Called on the admin event loop, where each
 * future completes too. A null database means all of them.
 */
public interface Control {
  /** The configuration in force. */
  Config config();

  /** Whether new clients are being accepted. */
  boolean ready();

  /** The port that a listener has, which its configuration may leave to the system. */
  int port(ListenerConfig listener);

  /** Asks one pooler, numbered from 0, when its event loop got to the question, in nanoseconds. */
  Future<Long> ping(int pooler);

  /** Asks one pooler for its counts as they are now. */
  Future<PoolerSnapshot> snapshot(int pooler);

  /** Passes on the snapshot that a pooler publishes every second. */
  void subscribe(int pooler, Consumer<PoolerSnapshot> reader);

  /** Lists the clients of every pooler. */
  Future<List<ClientSnapshot>> clients();

  /** Lists only the clients that hold a server connection or wait for one. */
  Future<List<ClientSnapshot>> contenders();

  /** Lists the server connections of every pooler, Carpool's own among them. */
  Future<List<ServerSnapshot>> servers();

  /** Lists at most so many of the heaviest shapes of statement, summed over the poolers. */
  Future<List<StatementSnapshot>> statements(int limit);

  /** The configured hosts as they are now. This asks no pooler. */
  List<HostSnapshot> hosts();

  /** Whether requests for this database are being held back. */
  boolean paused(@Nullable String database);

  /** Holds back new transactions, and completes once the server connections have closed. */
  Future<?> pause(@Nullable String database);

  /** Ends a pause. */
  Future<?> resume(@Nullable String database);

  /** Replaces each server connection once it is free. */
  Future<?> reconnect(@Nullable String database);

  /** Closes all clients and server connections at once, and pauses. */
  Future<?> kill(@Nullable String database);

  /** Whether new clients of this database are refused. */
  boolean disabled(String database);

  /** Refuses new clients of a database, or admits them again. */
  Future<?> disable(String database, boolean disabled);

  /** Closes the client with this {@link SocketInfo#id}, and its server connection. */
  Future<?> killClient(long id);

  /** Reads the configuration again, and completes once it is in force. */
  Future<?> reload();

  /** Begins to stop, and does not wait for it. */
  Future<?> shutdown(Shutdown how);
}
