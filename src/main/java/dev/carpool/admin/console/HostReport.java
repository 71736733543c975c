package dev.carpool.admin.console;

import static dev.carpool.admin.console.Column.integer;
import static dev.carpool.admin.console.Column.text;
import static dev.carpool.admin.console.Column.time;

import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.HostSnapshot;
import io.vertx.core.Future;
import java.util.List;
import java.util.stream.Collectors;

/** SHOW HOSTS. Admin event loop only. */
final class HostReport {
  private HostReport() {}

  static Report<HostSnapshot> of(Control control) {
    return new Report<>(
        List.of(
            text("host", h -> h.host().host()),
            integer("port", h -> h.host().port()),
            text("role", h -> h.role().label()),
            text("health", h -> h.health().label()),
            time("since", HostSnapshot::since),
            integer("chosen", h -> h.chosen() ? 1 : 0),
            new Column<>(
                "lag", Column.Type.FLOAT8, h -> h.lag() == null ? null : h.lag().toMillis() / 1e3),
            new Column<>("timeline", Column.Type.INT8, HostSnapshot::timeline),
            text("last_error", HostSnapshot::lastError),
            time("last_error_time", HostSnapshot::lastErrorAt),
            new Column<>("reads", Column.Type.INT8, HostSnapshot::reads),
            new Column<>("read_share", Column.Type.FLOAT8, h -> h.readShareAmong(control.hosts())),
            text("read_reasons", HostReport::reasons)),
        () -> Future.succeededFuture(control.hosts()));
  }

  private static String reasons(HostSnapshot host) {
    return host.keptReads().entrySet().stream()
        .map(kept -> kept.getKey() + " " + kept.getValue())
        .collect(Collectors.joining(", "));
  }
}
