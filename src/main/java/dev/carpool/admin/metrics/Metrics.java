package dev.carpool.admin.metrics;

import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.memory.Holding;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.binder.jvm.JvmGcMetrics;
import io.micrometer.core.instrument.binder.jvm.JvmMemoryMetrics;
import io.micrometer.core.instrument.binder.jvm.JvmThreadMetrics;
import io.micrometer.core.instrument.binder.system.UptimeMetrics;
import io.micrometer.core.instrument.config.MeterFilter;
import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import io.prometheus.metrics.model.registry.MultiCollector;
import io.vertx.core.Vertx;
import io.vertx.core.VertxBuilder;
import io.vertx.core.VertxOptions;
import io.vertx.micrometer.MetricsDomain;
import io.vertx.micrometer.MicrometerMetricsFactory;
import io.vertx.micrometer.MicrometerMetricsOptions;
import java.time.Duration;
import java.util.EnumSet;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Stream;

/** The process's Prometheus registry. Any thread may add meters; the admin event loop scrapes. */
public final class Metrics implements AutoCloseable {
  private static final Duration[] LAG_BUCKETS =
      Stream.of(1, 5, 25, 100, 500, 2500).map(Duration::ofMillis).toArray(Duration[]::new);

  private final PrometheusMeterRegistry registry =
      new PrometheusMeterRegistry(PrometheusConfig.DEFAULT);
  private final JvmGcMetrics gc = new JvmGcMetrics();

  /** Makes a Vert.x instance, from a builder of the caller's, that reports to this registry. */
  public Vertx vertx(Function<VertxOptions, VertxBuilder> builder) {
    // Vert.x registers its gauges again at each use, which Micrometer warns of.
    registry
        .config()
        .meterFilter(
            MeterFilter.deny(
                id -> id.getName().startsWith("vertx.") && id.getType() == Meter.Type.GAUGE));
    MicrometerMetricsOptions metrics = new MicrometerMetricsOptions().setEnabled(true);
    // The socket metrics cost look-ups per connection, and the HTTP ones take a label from the
    // request. The poolers count their own traffic in plain fields.
    EnumSet.complementOf(EnumSet.of(MetricsDomain.EVENT_BUS))
        .forEach(metrics::addDisabledMetricsCategory);
    return builder
        .apply(new VertxOptions().setMetricsOptions(metrics))
        .withMetrics(new MicrometerMetricsFactory(registry))
        .build();
  }

  /** For meters that belong to no pool. */
  public MeterRegistry registry() {
    return registry;
  }

  /** Adds the pools' metrics and the JVM's. */
  public void report(Monitor monitor, Control control, String version) {
    MultiCollector pools = () -> new PoolCollector(monitor).collect(control);
    registry.getPrometheusRegistry().register(pools);
    MultiCollector hosts = () -> new HostMetrics(control.hosts()).collect();
    registry.getPrometheusRegistry().register(hosts);
    MultiCollector incidents = () -> IncidentMetrics.collect(monitor.incidents());
    registry.getPrometheusRegistry().register(incidents);
    Gauge.builder("carpool.build.info", () -> 1)
        .description("Always 1; the label names the release.")
        .tag("version", version)
        .register(registry);
    Gauge.builder("carpool.logins.in.progress", monitor.logins()::inProgress)
        .description("Clients that have connected and not yet logged in.")
        .register(registry);
    for (Holding holding : Holding.values()) {
      Gauge.builder("carpool.memory", () -> monitor.memory().of(holding))
          .baseUnit("bytes")
          .description("Memory that is charged to the budget.")
          .tags("kind", holding.kind.label(), "holding", holding.label())
          .register(registry);
    }
    for (Holding.Kind kind : Holding.Kind.values()) {
      Gauge.builder("carpool.memory.limit", () -> monitor.memory().limits().of(kind))
          .baseUnit("bytes")
          .description("The most that the budget allows for each kind.")
          .tag("kind", kind.label())
          .register(registry);
    }
    ProcessMetrics.register(registry);
    List.of(gc, new JvmMemoryMetrics(), new JvmThreadMetrics(), new UptimeMetrics())
        .forEach(binder -> binder.bindTo(registry));
  }

  /** Records how long a task waited for a pooler's event loop. */
  public void lag(int pooler, Duration lag) {
    Timer.builder("carpool.event.loop.lag")
        .description("Time that a task waited for a pooler's event loop.")
        .tag("pooler", Integer.toString(pooler))
        .serviceLevelObjectives(LAG_BUCKETS)
        .register(registry)
        .record(lag);
  }

  /** Returns everything in Prometheus' text format. */
  public String scrape() {
    return registry.scrape();
  }

  @Override
  public void close() {
    gc.close();
    registry.close();
  }
}
