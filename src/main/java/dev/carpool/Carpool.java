package dev.carpool;

import dev.carpool.admin.AdminVerticle;
import dev.carpool.admin.metrics.Metrics;
import dev.carpool.admin.snapshot.Shutdown;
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
import dev.carpool.pooler.SiblingClients;
import dev.carpool.stats.Counter;
import dev.carpool.topology.Backends;
import dev.carpool.transport.Listeners;
import dev.carpool.transport.Siblings;
import dev.carpool.transport.Takeover;
import dev.carpool.transport.Transports;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;

/** A running Carpool: its listeners and poolers. Safe on any thread. */
public final class Carpool implements AutoCloseable {
  public static final String VERSION =
      Objects.requireNonNullElse(
          Carpool.class.getPackage().getImplementationVersion(), "unpackaged");

  /** How long servers get to see the cancels and goodbyes of a shutdown. */
  private static final Duration FAREWELL = Duration.ofSeconds(1);

  /** The end of {@code shutdown_timeout}, in which clients go as their transactions end. */
  private static final Duration LAST_CALL = Duration.ofSeconds(5);

  private final Metrics metrics;
  private final AdminVerticle admin;
  private final Vertx vertx;
  private final Listeners listeners;
  private final PoolerBus poolers;
  private volatile boolean ready;
  private volatile Security security;

  private Carpool(Vertx vertx, Security security, Metrics metrics, Owner owner, boolean takesOver) {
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
    Siblings siblings = new Siblings(admin.context(), config);
    siblings.join();
    Takeover takeover = new Takeover(siblings);
    boolean replacing = takesOver && takeover.claim();
    if (!replacing) {
      admin.listen(false).await();
    }
    listeners = takeover.bind(vertx, config);
    PoolerServices services =
        new PoolerServices(listeners, siblings, backends, admin.console(), meters(), logins);
    for (int index = 0; index < config.poolers(); index++) {
      vertx.deployVerticle(new PoolerVerticle(index, security, poolers, services)).await();
    }
    hosts.start(admin.context());
    SiblingClients.answer(siblings, poolers);
    ready = true;
    // Only now, or probes meant for the old process would find one that is starting.
    if (replacing) {
      admin.listen(true).await();
    }
    listeners.accept();
    takeover.complete(listeners, () -> giveWay(owner));
  }

  /**
   * Blocks until clients are being served.
   *
   * @param takesOver whether to replace a Carpool that has the port
   */
  public static Carpool start(Config config, Owner owner, boolean takesOver) {
    Security security = Security.load(config);
    Metrics metrics = new Metrics();
    Vertx vertx = metrics.vertx(options -> Transports.builder(config, options));
    try {
      return new Carpool(vertx, security, metrics, owner, takesOver);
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

  /**
   * Stops within {@code shutdown_timeout}. It refuses new clients, waits for the others to leave,
   * then for their transactions to end, and then disconnects them.
   *
   * @param hurry becomes true to skip the rest of the first wait
   */
  public Future<?> shutdown(BooleanSupplier hurry) {
    ready = false;
    Duration timeout = config().get(Settings.SHUTDOWN_TIMEOUT);
    long deadline = System.nanoTime() + timeout.minus(FAREWELL).toNanos();
    return poolers
        .linger(timeout.minus(LAST_CALL), hurry)
        .transform(lingered -> poolers.drain(Duration.ofNanos(deadline - System.nanoTime())))
        .transform(drained -> stop());
  }

  /** Blocks until everything has stopped. Running statements are cancelled. */
  @Override
  public void close() {
    stop().await();
    // Undeploying waits for each event loop, and a stuck one must not keep the process alive.
    vertx.close().timeout(PoolerBus.DEADLINE.toMillis(), TimeUnit.MILLISECONDS).await();
    metrics.close();
  }

  /** Leaves the HTTP port first, so that no probe of it fails. */
  private Future<?> giveWay(Owner owner) {
    return admin
        .stopListening()
        .andThen(
            closed ->
                owner.stopper().accept(Shutdown.WAIT_FOR_CLIENTS, "a new process has taken over"));
  }

  private Future<?> stop() {
    return listeners
        .close()
        .timeout(PoolerBus.DEADLINE.toMillis(), TimeUnit.MILLISECONDS)
        .transform(closed -> poolers.stop(FAREWELL));
  }
}
