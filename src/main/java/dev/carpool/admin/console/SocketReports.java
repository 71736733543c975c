package dev.carpool.admin.console;

import static dev.carpool.admin.console.Column.bigint;
import static dev.carpool.admin.console.Column.integer;
import static dev.carpool.admin.console.Column.seconds;
import static dev.carpool.admin.console.Column.text;
import static dev.carpool.admin.console.Column.time;

import dev.carpool.admin.snapshot.ClientSnapshot;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.PoolKey;
import dev.carpool.admin.snapshot.ServerSnapshot;
import dev.carpool.admin.snapshot.SocketInfo;
import java.time.Instant;
import java.util.Comparator;
import java.util.List;

/** The reports on single connections. */
final class SocketReports {

  /** A client or a server connection, for which PgBouncer has one set of columns. */
  private record Row(
      String type,
      PoolKey pool,
      String state,
      SocketInfo socket,
      Instant lastRequest,
      long waited,
      boolean retired,
      long partner,
      int pid,
      String application,
      int preparedStatements) {}

  private static final List<Column<Row>> COLUMNS =
      List.of(
          text("type", Row::type),
          text("user", r -> r.pool.user()),
          text("database", r -> r.pool.database()),
          text("replication", r -> "none"),
          text("state", Row::state),
          text("addr", r -> SocketInfo.host(r.socket.remote())),
          integer("port", r -> SocketInfo.port(r.socket.remote())),
          text("local_addr", r -> SocketInfo.host(r.socket.local())),
          integer("local_port", r -> SocketInfo.port(r.socket.local())),
          time("connect_time", r -> r.socket.connected()),
          time("request_time", Row::lastRequest),
          integer("wait", r -> wholeSeconds(r.waited)),
          integer("wait_us", r -> extraMicros(r.waited)),
          integer("close_needed", r -> r.retired ? 1 : 0),
          text("ptr", r -> pointer(r.socket.id())),
          text("link", r -> pointer(r.partner)),
          integer("remote_pid", Row::pid),
          text("tls", r -> r.socket.tls()),
          text("application_name", Row::application),
          integer("prepared_statements", Row::preparedStatements),
          bigint("id", r -> r.socket.id()));

  private SocketReports() {}

  static Report<?> clients(Control control) {
    return new Report<>(
        COLUMNS, () -> control.clients().map(all -> all.stream().map(SocketReports::row).toList()));
  }

  static Report<?> servers(Control control) {
    return new Report<>(
        COLUMNS, () -> control.servers().map(all -> all.stream().map(SocketReports::row).toList()));
  }

  /** Each pool's holders and then its queue, the longest first. */
  static Report<ClientSnapshot> waits(Control control) {
    Comparator<ClientSnapshot> order =
        Comparator.comparing(ClientSnapshot::pool)
            .thenComparing(ClientSnapshot::pooler)
            .thenComparing(c -> !c.holds())
            .thenComparing(ClientSnapshot.LONGEST_FIRST);
    return new Report<>(
        List.of(
            text("database", c -> c.pool().database()),
            text("user", c -> c.pool().user()),
            integer("pooler", ClientSnapshot::pooler),
            text("role", c -> c.holds() ? "holds" : "waits"),
            text("state", c -> c.state().label()),
            seconds("seconds", ClientSnapshot::nanos),
            bigint("client_id", c -> c.socket().id()),
            text("client", c -> c.socket().peer()),
            text("application_name", ClientSnapshot::application),
            integer("server_pid", c -> c.server() == null ? null : c.server().pid()),
            text("pin", ClientSnapshot::pin),
            text("statement", ClientSnapshot::statement)),
        () -> control.contenders().map(all -> all.stream().sorted(order).toList()));
  }

  private static Row row(ClientSnapshot client) {
    boolean waiting = client.state() == ClientStatus.WAITING;
    return new Row(
        "C",
        client.pool(),
        waiting ? "waiting" : client.state() == ClientStatus.IDLE ? "idle" : "active",
        client.socket(),
        client.lastRequest(),
        waiting ? client.nanos() : 0,
        false,
        client.server() == null ? 0 : client.server().socket().id(),
        0,
        client.application(),
        client.preparedStatements());
  }

  private static Row row(ServerSnapshot server) {
    String state =
        switch (server.state()) {
          case OPENING -> "new";
          case IDLE -> "idle";
          case ACTIVE, SHARED -> "active";
          case CLEANING -> "tested";
        };
    return new Row(
        "S",
        server.pool(),
        state,
        server.socket(),
        server.lastUsed(),
        0,
        server.retired(),
        server.client(),
        server.pid(),
        server.application(),
        server.preparedStatements());
  }

  private static String pointer(long id) {
    return id == 0 ? "" : "0x" + Long.toHexString(id);
  }

  static int wholeSeconds(long nanos) {
    return (int) (nanos / 1_000_000_000);
  }

  static int extraMicros(long nanos) {
    return (int) (nanos / 1000 % 1_000_000);
  }
}
