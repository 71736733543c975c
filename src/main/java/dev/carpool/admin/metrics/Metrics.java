package dev.carpool.admin.metrics;

import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryUse;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.micrometer.core.instrument.config.MeterFilter;
import io.vertx.core.Vertx;
import io.vertx.core.VertxBuilder;
import io.vertx.core.VertxOptions;
import io.vertx.micrometer.MetricsDomain;
import io.vertx.micrometer.MicrometerMetricsFactory;
import io.vertx.micrometer.MicrometerMetricsOptions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;

/** All that a scrape shows. Any thread may add meters; the admin event loop scrapes. */
public final class Metrics implements AutoCloseable {
  private static final Duration[] LAG_BUCKETS =
      Stream.of(1, 5, 25, 100, 500, 2500).map(Duration::ofMillis).toArray(Duration[]::new);

  private final ProcessMetrics process = new ProcessMetrics();
  private final OwnMeters own = new OwnMeters();
  private final List<Consumer<Exposition>> parts = new ArrayList<>();
  private final Map<Integer, Timer> lags = new HashMap<>();
  private MemoryUse memory = MemoryUse.NONE;
  private int lastLength;

  /** Makes a Vert.x instance, from a builder of the caller's, that reports here. */
  public Vertx vertx(Function<VertxOptions, VertxBuilder> builder) {
    // Vert.x registers its gauges again at each use, which Micrometer warns of.
    process
        .registry()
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
        .withMetrics(new MicrometerMetricsFactory(process.registry()))
        .build();
  }

  /** For counters and gauges that belong to no pool. Each needs a description. */
  public MeterRegistry registry() {
    return own.registry;
  }

  /** Adds the pools' metrics and the JVM's, before the first scrape. */
  public void report(Monitor monitor, Control control, String version) {
    parts.add(new PoolMetrics(monitor, control)::write);
    parts.add(page -> new HostMetrics(page, control.hosts()).write());
    parts.add(page -> IncidentMetrics.write(page, monitor.incidents()));
    parts.add(
        page -> {
          memory = monitor.memory();
          own.write(page);
        });
    Gauge.builder("carpool.build.info", () -> 1)
        .description("Always 1; the label names the release.")
        .tag("version", version)
        .register(own.registry);
    Gauge.builder("carpool.logins.in.progress", monitor.logins()::inProgress)
        .description("Clients that have connected and not yet logged in.")
        .register(own.registry);
    for (Holding holding : Holding.values()) {
      Gauge.builder("carpool.memory", () -> memory.of(holding))
          .baseUnit("bytes")
          .description("Memory that is charged to the budget.")
          .tags("kind", holding.kind.label(), "holding", holding.label())
          .register(own.registry);
    }
    for (Holding.Kind kind : Holding.Kind.values()) {
      Gauge.builder("carpool.memory.limit", () -> memory.limits().of(kind))
          .baseUnit("bytes")
          .description("The most that the budget allows for each kind.")
          .tag("kind", kind.label())
          .register(own.registry);
    }
    process.bind();
  }

  /** Records how long a task waited for a pooler's event loop. */
  public void lag(int pooler, Duration lag) {
    lags.computeIfAbsent(pooler, this::lagTimer).record(lag);
  }

  private Timer lagTimer(int pooler) {
    return Timer.builder("carpool.event.loop.lag")
        .description("Time that a task waited for a pooler's event loop.")
        .tag("pooler", Integer.toString(pooler))
        .serviceLevelObjectives(LAG_BUCKETS)
        .register(process.registry());
  }

  /** Returns everything in Prometheus' text format. */
  public String scrape() {
    Exposition page = new Exposition(lastLength + lastLength / 8);
    parts.forEach(part -> part.accept(page));
    String text = page.finish(process.read());
    lastLength = text.length();
    return text;
  }

  @Override
  public void close() {
    process.close();
    own.registry.close();
  }
}
