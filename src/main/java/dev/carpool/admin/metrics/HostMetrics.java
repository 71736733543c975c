package dev.carpool.admin.metrics;

import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.HostSnapshot.Health;
import dev.carpool.admin.snapshot.HostSnapshot.Role;
import io.prometheus.metrics.model.snapshots.CounterSnapshot;
import io.prometheus.metrics.model.snapshots.CounterSnapshot.CounterDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot.GaugeDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.Labels;
import io.prometheus.metrics.model.snapshots.MetricSnapshots;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Presents the hosts as the metrics of one scrape. Admin event loop only. */
final class HostMetrics {
  private final List<HostSnapshot> hosts;

  HostMetrics(List<HostSnapshot> hosts) {
    this.hosts = hosts;
  }

  MetricSnapshots collect() {
    return MetricSnapshots.of(
        gauge(
            "up",
            "Whether the host takes connections.",
            h -> h.health() == Health.UNKNOWN ? null : bit(h.health().answers())),
        gauge(
            "primary",
            "1 if the host was last seen as a primary, 0 if as a standby.",
            h -> h.role() == Role.UNKNOWN ? null : bit(h.role() == Role.PRIMARY)),
        gauge(
            "usable",
            "Whether the host is up, on the primary's timeline and within backend_max_lag.",
            h -> h.health() == Health.UNKNOWN ? null : bit(h.health() == Health.UP)),
        gauge("chosen", "Whether new connections go to the host.", h -> bit(h.chosen())),
        gauge(
            "lag_seconds",
            "How far a standby is behind.",
            h -> h.lag() == null ? null : h.lag().toNanos() / 1e9),
        gauge("timeline", "The host's timeline.", HostSnapshot::timeline),
        reads());
  }

  private CounterSnapshot reads() {
    var counter =
        CounterSnapshot.builder()
            .name("carpool_host_reads")
            .help("Reads that the host has run for pools with standby_reads.");
    hosts.forEach(
        host ->
            counter.dataPoint(
                new CounterDataPointSnapshot((double) host.reads(), labels(host), null, 0)));
    return counter.build();
  }

  private static Labels labels(HostSnapshot host) {
    return Labels.of("host", host.host().toString());
  }

  private static Integer bit(boolean value) {
    return value ? 1 : 0;
  }

  /** What is unknown is NaN, which no comparison matches. */
  private GaugeSnapshot gauge(
      String name, String help, Function<HostSnapshot, @Nullable Number> value) {
    var gauge = GaugeSnapshot.builder().name("carpool_host_" + name).help(help);
    for (HostSnapshot host : hosts) {
      Number known = value.apply(host);
      gauge.dataPoint(
          new GaugeDataPointSnapshot(
              known == null ? Double.NaN : known.doubleValue(), labels(host), null));
    }
    return gauge.build();
  }
}
