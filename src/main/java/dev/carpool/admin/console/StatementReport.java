package dev.carpool.admin.console;

import static dev.carpool.admin.console.Column.bigint;
import static dev.carpool.admin.console.Column.seconds;
import static dev.carpool.admin.console.Column.text;

import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.StatementSnapshot;
import java.util.List;

/** SHOW STATEMENTS. Admin event loop only. */
final class StatementReport {
  private static final int MAX_ROWS = 500;

  private StatementReport() {}

  static Report<StatementSnapshot> of(Control control) {
    return new Report<>(
        List.of(
            text("database", s -> s.pool().database()),
            text("user", s -> s.pool().user()),
            bigint("calls", s -> s.counts().calls()),
            bigint("errors", s -> s.counts().errors()),
            seconds("seconds", s -> s.counts().nanos()),
            seconds("held_seconds", s -> s.counts().heldNanos()),
            bigint("mean_us", s -> s.counts().nanos() / s.counts().calls() / 1000),
            bigint("max_us", s -> s.counts().maxNanos() / 1000),
            bigint("shared", s -> s.counts().shared()),
            bigint("scrubs", s -> s.counts().scrubs()),
            bigint("probes", s -> s.counts().probes()),
            bigint("pins", s -> s.counts().pins()),
            text("handling", s -> s.handling().label()),
            text("why", StatementSnapshot::why),
            text("statement", StatementSnapshot::statement)),
        () -> control.statements(MAX_ROWS));
  }
}
