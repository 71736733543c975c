package dev.carpool;

import dev.carpool.admin.AdminVerticle;
import dev.carpool.admin.metrics.Metrics;
import dev.carpool.admin.snapshot.PoolerSnapshot;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.login.Security;
import dev.carpool.pooler.ByReference;
import dev.carpool.pooler.LoginMetrics;
import dev.carpool.pooler.Operations;
import dev.carpool.pooler.Pooler;
import dev.carpool.pooler.PoolerVerticle;
import dev.carpool.stats.Counter;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import dev.carpool.transport.Transports;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** A running Carpool: its listeners and poolers. Safe on any thread. */
public final class Carpool implements AutoCloseable {
  public static final String VERSION =
      Objects.requireNonNullElse(
          Carpool.class.getPackage().getImplementationVersion(), "unpackaged");

  /** How long servers get to see the cancels and goodbyes of a shutdown. */
  private static final Duration FAREWELL = Duration.ofSeconds(1);

  /** Whoever runs Carpool, and so acts on the console's RELOAD and SHUTDOWN. */
  public record Owner(Supplier<Future<Void>> reloader, Runnable stopper) {
    static final Owner NONE =
        new Owner(
            () -> Future.failedFuture("this Carpool is embedded"),
            () -> {
              throw new UnsupportedOperationException("this Carpool is embedded");
            });
  }

  private final Metrics metrics;
  private final AdminVerticle admin;
  private final Vertx vertx;
  private final Listeners listeners;
  private final List<PoolerVerticle> poolers = new CopyOnWriteArrayList<>();
  private volatile boolean ready;
  private volatile Config config;

  private Carpool(Vertx vertx, Security security, Metrics metrics, Owner owner) {
    this.metrics = metrics;
    this.vertx = vertx;
    this.config = security.config();
    vertx
        .eventBus()
        .registerDefaultCodec(PoolerSnapshot.class, new ByReference<>(PoolerSnapshot.class));
    admin = new AdminVerticle(new Operations(this, owner), metrics, VERSION);
    LoginMetrics logins = new LoginMetrics(metrics.registry());
    vertx.deployVerticle(admin).await();
    this.listeners = Listeners.bind(vertx, config).await();
    vertx.eventBus().registerDefaultCodec(Security.class, new ByReference<>(Security.class));
    Backends backends = new Backends();
    for (int index = 0; index < config.poolers(); index++) {
      PoolerVerticle pooler =
          new PoolerVerticle(
              index, security, listeners, backends, admin.console(), metrics.registry(), logins);
      vertx.deployVerticle(pooler).await();
      poolers.add(pooler);
    }
    ready = true;
  }

  /** Blocks until clients are being served. */
  public static Carpool start(Config config) {
    return start(config, Owner.NONE);
  }

  public static Carpool start(Config config, Owner owner) {
    Security security = Security.load(config);
    Metrics metrics = new Metrics();
    Vertx vertx = metrics.vertx(options -> Transports.builder(config, options));
    try {
      return new Carpool(vertx, security, metrics, owner);
    } catch (Exception failure) {
      vertx.close().await();
      metrics.close();
      throw failure;
    }
  }

  public Vertx vertx() {
    return vertx;
  }

  public Config config() {
    return config;
  }

  /** The main listener's port. */
  public int port() {
    return listeners.port();
  }

  /** The port of one of the listeners. */
  public int port(String listener) {
    return listeners.port(listener);
  }

  /** The port of the metrics, the probes and the dashboard. */
  public int httpPort() {
    return admin.port();
  }

  public MeterRegistry meters() {
    return metrics.registry();
  }

  public boolean isReady() {
    return ready;
  }

  public List<PoolerVerticle> poolers() {
    return poolers;
  }

  /** Reads the files that a config names and, if all are good, puts it in force on every pooler. */
  public Future<Void> reload(Config next) {
    return vertx
        .executeBlocking(() -> Security.load(next))
        .compose(
            security -> {
              config = next;
              return Future.all(
                  IntStream.range(0, poolers.size())
                      .mapToObj(PoolerVerticle::configAddress)
                      .map(address -> vertx.eventBus().request(address, security))
                      .toList());
            })
        .mapEmpty();
  }

  /** Blocks, and gives a counter's sum over the present pools. */
  public long count(Counter counter) {
    return askAll(pooler -> pooler.groups().stream().mapToLong(s -> s.stats().get(counter)).sum())
        .await()
        .stream()
        .mapToLong(Long::longValue)
        .sum();
  }

  /** Lets open transactions finish, within {@code shutdown_timeout}, and disconnects everyone. */
  public Future<Void> shutdown() {
    ready = false;
    Duration patience = config.get(Settings.SHUTDOWN_TIMEOUT).minus(FAREWELL);
    return Future.join(poolers.stream().map(PoolerVerticle::drain).toList())
        .compose(draining -> until(pooler -> pooler.clients() == 0, deadline(patience)))
        .compose(drained -> stop());
  }

  /** Blocks until everything has stopped. Running statements are cancelled. */
  @Override
  public void close() {
    stop().await();
    vertx.close().await();
    metrics.close();
  }

  /** Runs an action on every pooler's event loop. */
  <T> Future<List<T>> askAll(Function<Pooler, T> action) {
    return Future.all(poolers.stream().map(pooler -> pooler.ask(action)).toList())
        .map(all -> all.<T>list());
  }

  private Future<Void> stop() {
    return listeners
        .close()
        .transform(
            closed ->
                askAll(
                    pooler -> {
                      pooler.stop();
                      return true;
                    }))
        .compose(stopped -> until(Carpool::hasNoServers, deadline(FAREWELL)));
  }

  private static boolean hasNoServers(Pooler pooler) {
    return pooler.groups().stream().allMatch(group -> group.pool().entries().isEmpty());
  }

  private Future<Void> until(Predicate<Pooler> condition, long deadline) {
    return askAll(condition::test)
        .compose(
            met ->
                !met.contains(false) || System.nanoTime() - deadline >= 0
                    ? Future.succeededFuture()
                    : vertx
                        .timer(10, TimeUnit.MILLISECONDS)
                        .compose(v -> until(condition, deadline)));
  }

  private static long deadline(Duration patience) {
    return System.nanoTime() + patience.toNanos();
  }
}
