package dev.carpool.admin.metrics;

import io.micrometer.core.instrument.Measurement;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * Carpool's counters and gauges that belong to no pool. Any thread may add them; the admin event
 * loop writes them.
 */
final class OwnMeters {
  private record Line(String name, String type, String help, String labels, Measurement value) {}

  final MeterRegistry registry = new SimpleMeterRegistry();

  private List<Line> lines = List.of();

  void write(Exposition page) {
    List<Meter> meters = registry.getMeters();
    if (meters.size() != lines.size()) {
      lines =
          meters.stream()
              .map(this::line)
              .sorted(Comparator.comparing(Line::name).thenComparing(Line::labels))
              .toList();
    }
    String family = "";
    for (Line line : lines) {
      if (!line.name.equals(family)) {
        family = line.name;
        page.family(family, line.type, line.help);
      }
      page.sample(line.labels, line.value.getValue());
    }
  }

  private Line line(Meter meter) {
    Meter.Id id = meter.getId();
    boolean counts = id.getType() == Meter.Type.COUNTER;
    return new Line(
        id.getName().replace('.', '_')
            + (id.getBaseUnit() == null ? "" : "_" + id.getBaseUnit())
            + (counts ? "_total" : ""),
        counts ? "counter" : "gauge",
        Objects.requireNonNull(id.getDescription()),
        id.getTags().stream()
            .map(tag -> Exposition.label(tag.getKey(), tag.getValue()))
            .collect(Collectors.joining(",")),
        meter.measure().iterator().next());
  }
}
