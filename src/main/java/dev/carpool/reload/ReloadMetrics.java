package dev.carpool.reload;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import java.util.Map;
import java.util.function.ToDoubleFunction;

/** Puts the reloader's status in the metrics. */
public final class ReloadMetrics {
  private ReloadMetrics() {}

  public static void register(Reloader reloader, MeterRegistry registry) {
    Map.<String, ToDoubleFunction<Reloader>>of(
            "success",
            r -> (double) r.status().succeeded(),
            "failure",
            r -> (double) r.status().failed())
        .forEach(
            (result, count) ->
                FunctionCounter.builder("carpool.config.reloads", reloader, count)
                    .description("Attempts to reload the configuration.")
                    .tag("result", result)
                    .register(registry));
    Gauge.builder(
            "carpool.config.last.reload.successful", () -> reloader.status().lastFailed() ? 0 : 1)
        .description("0 if the configuration on disk was refused.")
        .register(registry);
    Gauge.builder(
            "carpool.config.last.reload.success.timestamp",
            () -> reloader.status().lastSuccess().getEpochSecond())
        .baseUnit("seconds")
        .description("When the configuration in force was loaded.")
        .register(registry);
    Gauge.builder(
            "carpool.config.keys.needing.restart", () -> reloader.status().needRestart().size())
        .description("Changed keys that keep their running value until a restart.")
        .register(registry);
  }
}
