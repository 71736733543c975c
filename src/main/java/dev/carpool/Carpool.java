package dev.carpool;

import dev.carpool.admin.AdminVerticle;
import dev.carpool.admin.metrics.Metrics;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.login.Security;
import dev.carpool.pooler.HostWatch;
import dev.carpool.pooler.LoginMetrics;
import dev.carpool.pooler.Operations;
import dev.carpool.pooler.Operations.Owner;
import dev.carpool.pooler.PoolerBus;
import dev.carpool.pooler.PoolerServices;
import dev.carpool.pooler.PoolerVerticle;
import dev.carpool.stats.Counter;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import dev.carpool.transport.Transports;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/** A running Carpool: its listeners and poolers. Safe on any thread. */
public final class Carpool implements AutoCloseable {
  public static final String VERSION =
      Objects.requireNonNullElse(
          Carpool.class.getPackage().getImplementationVersion(), "unpackaged");

  /** How long servers get to see the cancels and goodbyes of a shutdown. */
  private static final Duration FAREWELL = Duration.ofSeconds(1);

  private static final Owner NO_OWNER =
      new Owner(
          () -> Future.failedFuture("this Carpool is embedded"),
          () -> {
            throw new UnsupportedOperationException("this Carpool is embedded");
          });

  private final Metrics metrics;
  private final AdminVerticle admin;
  private final Vertx vertx;
  private final Listeners listeners;
  private final PoolerBus poolers;
  private volatile boolean ready;
  private volatile Security security;

  private Carpool(Vertx vertx, Security security, Metrics metrics, Owner owner) {
    this.metrics = metrics;
    this.vertx = vertx;
    this.security = security;
    Config config = security.config();
    poolers = new PoolerBus(vertx, config.poolers());
    Backends backends = new Backends();
    HostWatch hosts = new HostWatch(backends, this::config);
    admin =
        new AdminVerticle(
            new Operations(
                poolers,
                this::config,
                () -> ready,
                listener -> ready ? port(listener.name()) : listener.port(),
                owner,
                hosts),
            metrics,
            VERSION);
    LoginMetrics logins = new LoginMetrics(meters());
    vertx.deployVerticle(admin).await();
    listeners = Listeners.bind(vertx, config).await();
    PoolerServices services =
        new PoolerServices(listeners, backends, admin.console(), meters(), logins);
    for (int index = 0; index < config.poolers(); index++) {
      vertx.deployVerticle(new PoolerVerticle(index, security, poolers, services)).await();
    }
    hosts.start(admin.context());
    ready = true;
  }

  /** Blocks until clients are being served. */
  public static Carpool start(Config config) {
    return start(config, NO_OWNER);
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
    return security.config();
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

  /** Reads the files that a config names and, if all are good, puts it in force on every pooler. */
  public Future<Void> reload(Config next) {
    return vertx
        .executeBlocking(() -> security.next(next))
        .compose(
            loaded -> {
              security = loaded;
              return poolers.reload(loaded);
            });
  }

  /** Blocks, and gives a counter's sum over the present pools. */
  public long count(Counter counter) {
    return poolers.count(counter).await();
  }

  /** Lets open transactions finish, within {@code shutdown_timeout}, and disconnects everyone. */
  public Future<?> shutdown() {
    ready = false;
    Duration patience = config().get(Settings.SHUTDOWN_TIMEOUT).minus(FAREWELL);
    return poolers.drain(patience).compose(drained -> stop());
  }

  /** Blocks until everything has stopped. Running statements are cancelled. */
  @Override
  public void close() {
    stop().await();
    // Undeploying waits for each event loop, and a stuck one must not keep the process alive.
    vertx.close().timeout(PoolerBus.DEADLINE.toMillis(), TimeUnit.MILLISECONDS).await();
    metrics.close();
  }

  private Future<?> stop() {
    return listeners
        .close()
        .timeout(PoolerBus.DEADLINE.toMillis(), TimeUnit.MILLISECONDS)
        .transform(closed -> poolers.stop(FAREWELL));
  }
}
