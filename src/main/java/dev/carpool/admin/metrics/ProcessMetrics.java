package dev.carpool.admin.metrics;

import com.sun.management.OperatingSystemMXBean;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.jvm.JvmGcMetrics;
import io.micrometer.core.instrument.binder.jvm.JvmMemoryMetrics;
import io.micrometer.core.instrument.binder.jvm.JvmThreadMetrics;
import io.micrometer.core.instrument.binder.system.FileDescriptorMetrics;
import io.micrometer.core.instrument.binder.system.UptimeMetrics;
import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Micrometer's view of the process, the JVM and the event loops. Any thread may add meters; the
 * admin event loop reads them.
 */
final class ProcessMetrics implements AutoCloseable {
  /** A reading lists every open file and every thread, and anybody may ask for a scrape. */
  private static final long READING_STANDS = TimeUnit.SECONDS.toNanos(1);

  private final PrometheusMeterRegistry registry =
      new PrometheusMeterRegistry(PrometheusConfig.DEFAULT);
  private final JvmGcMetrics gc = new JvmGcMetrics();
  private String reading = "";
  private long readAt = System.nanoTime() - READING_STANDS;

  MeterRegistry registry() {
    return registry;
  }

  void bind() {
    if (ManagementFactory.getOperatingSystemMXBean() instanceof OperatingSystemMXBean os) {
      FunctionCounter.builder("process.cpu", os, bean -> bean.getProcessCpuTime() / 1e9)
          .baseUnit("seconds")
          .description("CPU time used.")
          .register(registry);
    }
    List.of(
            gc,
            new JvmMemoryMetrics(),
            new JvmThreadMetrics(),
            new UptimeMetrics(),
            new FileDescriptorMetrics())
        .forEach(binder -> binder.bindTo(registry));
  }

  /** Returns them in Prometheus' text format, as they were at most a second ago. */
  String read() {
    long now = System.nanoTime();
    if (now - readAt >= READING_STANDS) {
      reading = registry.scrape();
      readAt = now;
    }
    return reading;
  }

  @Override
  public void close() {
    gc.close();
    registry.close();
  }
}
