package dev.carpool.admin;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.Shutdown;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.admin.snapshot.StatementSnapshot;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.ListenerConfig;
import dev.carpool.memory.MemoryUse;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/** Poolers whose snapshots a test writes, with a clock that it advances. */
final class FakeControl implements Control {
  final Map<Integer, List<PoolSnapshot>> pools = new ConcurrentHashMap<>();
  private final Map<Integer, Consumer<PoolerSnapshot>> readers = new ConcurrentHashMap<>();
  volatile Config config;
  volatile List<HostSnapshot> hosts = List.of();
  volatile boolean ready = true;
  volatile LoginSnapshot logins = LoginSnapshot.NONE;
  volatile boolean paused;
  volatile boolean stuck;
  volatile LongSupplier clock = System::nanoTime;

  FakeControl(String yaml) {
    config = ConfigLoader.parse("http_port: 0\n" + yaml);
  }

  /** A pool with one idle client that has completed some requests. */
  PoolSnapshot pool(long id, String database, long requests) {
    StateCounts counts = new StateCounts();
    counts.count(ClientStatus.IDLE, 1);
    Stats stats = new Stats();
    stats.count(Stats.REQUESTS_COMPLETED, requests);
    return new PoolSnapshot(id, config.pool(database, "ann"), counts, stats, 0, 0, 100, null);
  }

  @Override
  public Config config() {
    return config;
  }

  @Override
  public boolean ready() {
    return ready;
  }

  @Override
  public int port(ListenerConfig listener) {
    return listener.port();
  }

  /** Publishes a pooler's pools as they were at some time. */
  void publish(int pooler, long at) {
    readers.get(pooler).accept(taken(pooler, at));
  }

  private PoolerSnapshot taken(int pooler, long at) {
    return new PoolerSnapshot(at, pools.getOrDefault(pooler, List.of()), logins, MemoryUse.NONE);
  }

  @Override
  public Future<Long> ping(int pooler) {
    return snapshot(pooler).map(PoolerSnapshot::takenAt);
  }

  @Override
  public Future<PoolerSnapshot> snapshot(int pooler) {
    return stuck
        ? Promise.<PoolerSnapshot>promise().future()
        : Future.succeededFuture(taken(pooler, clock.getAsLong()));
  }

  @Override
  public void subscribe(int pooler, Consumer<PoolerSnapshot> reader) {
    readers.put(pooler, reader);
  }

  @Override
  public Future<List<ClientSnapshot>> clients() {
    return Future.succeededFuture(List.of());
  }

  @Override
  public Future<List<ClientSnapshot>> contenders() {
    return clients();
  }

  @Override
  public Future<List<ServerSnapshot>> servers() {
    return Future.succeededFuture(List.of());
  }

  @Override
  public Future<List<StatementSnapshot>> statements(int limit) {
    return Future.succeededFuture(List.of());
  }

  @Override
  public List<HostSnapshot> hosts() {
    return hosts;
  }

  @Override
  public boolean paused(String database) {
    return paused;
  }

  @Override
  public Future<?> pause(String database) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> resume(String database) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> reconnect(String database) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> kill(String database) {
    throw new UnsupportedOperationException();
  }

  @Override
  public boolean disabled(String database) {
    return false;
  }

  @Override
  public Future<?> disable(String database, boolean disabled) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> killClient(long id) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> reload() {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<?> shutdown(Shutdown how) {
    throw new UnsupportedOperationException();
  }
}
