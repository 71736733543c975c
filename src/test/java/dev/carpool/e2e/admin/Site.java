package dev.carpool.e2e.admin;

import static dev.carpool.fixture.Eventually.eventually;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Message;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** The built jar with a config file to edit, a fresh database, and an operator's ways in. */
final class Site implements AutoCloseable {
  final Postgres server = Postgres.shared();
  final Database direct = server.createDatabase();
  final String watcher = server.createRole();
  final Path file;
  final CarpoolProcess process;
  final Database pooled;
  final Wire console;

  Site(Path directory, int poolers, String... settings) {
    file = directory.resolve("carpool.yaml");
    write(settings);
    process =
        CarpoolProcess.start(
            Map.of(
                "CARPOOL_ADMIN_USERS",
                Postgres.SUPERUSER,
                "CARPOOL_POOLERS",
                Integer.toString(poolers)),
            List.of("--config", file.toString()));
    pooled = direct.via(process.port());
    console = new Wire(consoleAs(Postgres.SUPERUSER)).login();
  }

  Database consoleAs(String user) {
    return pooled.named("carpool").as(user, Postgres.PASSWORD);
  }

  /** Replaces the file's settings. The backend and stats_users are there unless they are given. */
  void write(String... settings) {
    var lines = new ArrayList<>(List.of(settings));
    Map.of("backend:", server.address(), "stats_users:", watcher)
        .forEach(
            (key, value) -> {
              if (lines.stream().noneMatch(line -> line.startsWith(key))) {
                lines.add(key + " " + value);
              }
            });
    try {
      Files.write(file, lines);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  void reload(String... settings) {
    write(settings);
    console.sql("RELOAD");
  }

  Wire client(String... startupParameters) {
    return new Wire(pooled).login(startupParameters);
  }

  /** Returns a report's rows, by column name. */
  List<Map<String, String>> show(String report) {
    return show(console, report);
  }

  static List<Map<String, String>> show(Wire console, String report) {
    ServerMessages reply = console.sql("SHOW " + report);
    List<String> names = columns(reply);
    var rows = new ArrayList<Map<String, String>>();
    for (Message message : reply.all('D')) {
      var row = new HashMap<String, String>();
      List<String> values = message.values();
      IntStream.range(0, names.size()).forEach(i -> row.put(names.get(i), values.get(i)));
      rows.add(row);
    }
    return rows;
  }

  /** Returns the rows in which a column has a value. */
  List<Map<String, String>> show(String report, String column, String value) {
    return show(report).stream().filter(row -> value.equals(row.get(column))).toList();
  }

  static List<String> columns(ServerMessages reply) {
    String body = reply.all('T').get(0).body();
    var names = new ArrayList<String>();
    for (int at = 2; at < body.length(); at = body.indexOf(0, at) + 19) {
      names.add(body.substring(at, body.indexOf(0, at)));
    }
    return names;
  }

  Http get(String path) {
    return Http.get(process.httpPort(), path);
  }

  double metric(String name, String... labels) {
    return get("/metrics").sum(name, labels);
  }

  void awaitClients(String state, int clients) {
    eventually()
        .until(
            () ->
                metric("carpool_client_connections", '"' + state + '"', '"' + direct.name() + '"')
                    == clients);
  }

  /** Counts the database's backends that meet a condition on pg_stat_activity. */
  int backends(String condition) {
    return Integer.parseInt(
        server
            .admin()
            .query(
                "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND"
                    + " datname = '"
                    + direct.name()
                    + "' AND "
                    + condition));
  }

  @Override
  public void close() {
    console.close();
    process.close();
    direct.close();
  }
}
