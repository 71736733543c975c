package dev.carpool.admin.console;

import dev.carpool.admin.monitor.Monitor;
import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryUse;
import java.util.Arrays;
import java.util.List;

/** SHOW MEMORY. Admin event loop only. */
final class MemoryReport {
  private record Row(Holding holding, MemoryUse use) {}

  private MemoryReport() {}

  static Report<?> of(Monitor monitor) {
    List<Column<Row>> columns =
        List.of(
            Column.text("holding", row -> row.holding.label()),
            Column.text("kind", row -> row.holding.kind.label()),
            Column.bigint("bytes", row -> row.use.of(row.holding)),
            Column.bigint("kind_limit", row -> row.use.limits().of(row.holding.kind)),
            Column.text("description", row -> row.holding.description));
    return Report.fresh(
        monitor,
        columns,
        () ->
            Arrays.stream(Holding.values())
                .map(holding -> new Row(holding, monitor.memory()))
                .toList());
  }
}
