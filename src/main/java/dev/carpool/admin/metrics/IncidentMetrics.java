package dev.carpool.admin.metrics;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.monitor.Incident;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;

/**
 * Counts what the dashboard leads with, so that an alert can name a cause. Admin event loop only.
 */
final class IncidentMetrics {
  private static final Map<Verdict, String> LABELS = new EnumMap<>(Verdict.class);

  static {
    EnumSet.complementOf(EnumSet.of(Verdict.TOO_MANY, Verdict.OK))
        .forEach(verdict -> LABELS.put(verdict, Exposition.label("verdict", verdict.label())));
  }

  private IncidentMetrics() {}

  static void write(Exposition page, List<Incident> incidents) {
    int[] counts = new int[Verdict.values().length];
    incidents.forEach(incident -> counts[incident.advice().verdict().ordinal()]++);
    page.gauge("carpool_incidents", "What is wrong now, by verdict.");
    LABELS.forEach((verdict, label) -> page.sample(label, counts[verdict.ordinal()]));
  }
}
