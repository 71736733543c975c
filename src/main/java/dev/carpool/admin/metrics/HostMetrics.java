package dev.carpool.admin.metrics;

import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.HostSnapshot.Health;
import dev.carpool.admin.snapshot.HostSnapshot.Role;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Writes the hosts as the metrics of one scrape. Admin event loop only. */
final class HostMetrics {
  private final Exposition page;
  private final List<HostSnapshot> hosts;
  private final List<String> labels;

  HostMetrics(Exposition page, List<HostSnapshot> hosts) {
    this.page = page;
    this.hosts = hosts;
    labels = hosts.stream().map(host -> Exposition.label("host", host.host().toString())).toList();
  }

  void write() {
    page.gauge("carpool_host_up", "Whether the host takes connections.");
    samples(h -> h.health() == Health.UNKNOWN ? null : bit(h.health().answers()));
    page.gauge(
        "carpool_host_primary", "1 if the host was last seen as a primary, 0 if as a standby.");
    samples(h -> h.role() == Role.UNKNOWN ? null : bit(h.role() == Role.PRIMARY));
    page.gauge(
        "carpool_host_usable",
        "Whether the host is up, on the primary's timeline and within backend_max_lag.");
    samples(h -> h.health() == Health.UNKNOWN ? null : bit(h.health() == Health.UP));
    page.gauge("carpool_host_chosen", "Whether new connections go to the host.");
    samples(h -> bit(h.chosen()));
    page.gauge("carpool_host_lag_seconds", "How far a standby is behind.");
    samples(h -> h.lag() == null ? null : h.lag().toNanos() / 1e9);
    page.gauge("carpool_host_timeline", "The host's timeline.");
    samples(HostSnapshot::timeline);
    page.family(
        "carpool_host_reads_total",
        "counter",
        "Reads that the host has run for pools with standby_reads.");
    samples(HostSnapshot::reads);
  }

  private static Integer bit(boolean value) {
    return value ? 1 : 0;
  }

  /** What is unknown is NaN, which no comparison matches. */
  private void samples(Function<HostSnapshot, @Nullable Number> value) {
    for (int i = 0; i < hosts.size(); i++) {
      Number known = value.apply(hosts.get(i));
      page.sample(labels.get(i), known == null ? Double.NaN : known.doubleValue());
    }
  }
}
