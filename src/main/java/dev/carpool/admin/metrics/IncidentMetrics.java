package dev.carpool.admin.metrics;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.monitor.Incident;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot.GaugeDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.Labels;
import io.prometheus.metrics.model.snapshots.MetricSnapshots;
import java.util.EnumSet;
import java.util.List;

/**
 * Counts what the dashboard leads with, so that an alert can name a cause. Admin event loop only.
 */
final class IncidentMetrics {
  private IncidentMetrics() {}

  static MetricSnapshots collect(List<Incident> incidents) {
    var gauge =
        GaugeSnapshot.builder().name("carpool_incidents").help("What is wrong now, by verdict.");
    for (Verdict verdict : EnumSet.complementOf(EnumSet.of(Verdict.TOO_MANY, Verdict.OK))) {
      long count =
          incidents.stream().filter(incident -> incident.advice().verdict() == verdict).count();
      gauge.dataPoint(
          new GaugeDataPointSnapshot((double) count, Labels.of("verdict", verdict.label()), null));
    }
    return MetricSnapshots.of(gauge.build());
  }
}
