package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.closeStatement;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvFileSource;

/** The console of the built jar, with two poolers behind it. */
class ConsoleIT {
  @TempDir static Path directory;
  private static Site site;

  @BeforeAll
  static void start() {
    site = new Site(directory, 2);
    site.direct.execute("CREATE TABLE t (n int)");
  }

  @AfterAll
  static void stop() {
    site.close();
  }

  @ParameterizedTest
  @CsvFileSource(resources = "pgbouncer-1.25.2-columns.txt", delimiter = ':')
  void reportsHavePgBouncersColumns(String command, String columns) {
    assertThat(String.join(" ", Site.columns(site.console.sql(command)))).isEqualTo(columns);
  }

  @Test
  void everyReportInTheHelpWorksInBothFormatsAndIsInTheManual() throws Exception {
    String manual = Files.readString(Path.of("docs/operations.md"));
    try (Wire client = site.client();
        Connection text = site.consoleAs(site.watcher).named("pgbouncer").open();
        Connection binary = site.consoleAs(site.watcher).open("prepareThreshold", "-1")) {
      client.sql("BEGIN");
      for (String command : Jdbc.column(text, "SHOW HELP")) {
        assertThat(manual).contains("`" + command + "`");
        if (command.startsWith("SHOW")) {
          assertThat(values(binary, command)).as(command).hasSameSizeAs(values(text, command));
        }
      }
      for (String steady : List.of("SHOW STATS_TOTALS", "SHOW DATABASES", "SHOW CLIENTS")) {
        eventually()
            .untilAsserted(
                () ->
                    assertThat(values(binary, steady))
                        .isNotEmpty()
                        .isEqualTo(values(text, steady)));
      }
      assertThat(text.isValid(5)).isTrue();
    }
  }

  private static List<Object> values(Connection connection, String command) throws SQLException {
    var values = new ArrayList<Object>();
    try (PreparedStatement statement = connection.prepareStatement(command);
        ResultSet rows = statement.executeQuery()) {
      while (rows.next()) {
        for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++) {
          values.add(rows.getObject(i));
        }
      }
    }
    return values;
  }

  @Test
  void psqlWorks() {
    assertThat(
            site.consoleAs(site.watcher)
                .run("psql", "-XAt", "-c", "show version; -- why not")
                .orThrow())
        .contains(", Carpool ");
  }

  @Test
  void clientsAndServersAreSummedOverThePoolersAndLinked() {
    try (Database other = site.server.createDatabase();
        Wire first =
            new Wire(other.via(site.pooled.port())).login("application_name", "naïve <b>");
        Wire second = new Wire(other.via(site.pooled.port())).login()) {
      String pid = first.sql("BEGIN", "SELECT pg_backend_pid()").value();
      second.sql("BEGIN");
      assertThat(site.show("POOLS", "database", other.name()))
          .singleElement()
          .satisfies(
              pool ->
                  assertThat(pool).containsEntry("cl_active", "2").containsEntry("sv_active", "2"));
      Map<String, String> server = site.show("SERVERS", "remote_pid", pid).get(0);
      assertThat(server).containsEntry("port", Integer.toString(site.server.port()));
      Map<String, String> client = site.show("CLIENTS", "ptr", server.get("link")).get(0);
      assertThat(client)
          .containsEntry("link", server.get("ptr"))
          .containsEntry("addr", "127.0.0.1");
      assertThat(client.get("application_name")).endsWith("ve <b>");
      assertThat(site.show("STATS", "database", other.name()).get(0))
          .containsEntry("total_query_count", "3");
    }
  }

  @Test
  void theExtendedProtocolSuspendsPortalsAndSkipsToSyncAfterAnError() {
    Wire console = site.console;
    assertThat(
            console
                .batch(
                    parse("s", "SHOW HELP"),
                    describeStatement("s"),
                    bind("s"),
                    execute("", 2),
                    execute("", 1))
                .types())
        .isEqualTo("1tT2DDsDsZ");
    assertThat(console.fails("42601", parse("", "SHOW NOTHING"), call("s")).types())
        .isEqualTo("EZ");
    console.fails("26000", closeStatement("s"), call("s"));
    assertThat(console.sql("-- ping").types()).isEqualTo("IZ");
  }

  @Test
  void aMistakeAnywhereInAQueryRunsNoneOfIt() {
    assertThat(site.console.fails("42601", "PAUSE; PAUSE a b").errorText()).contains("SHOW HELP");
    site.console.fails("42601", "PAUSE \"open");
    site.console.fails("55P02", "SET max_pool_size = 3");
    site.console.fails("22023", "KILL carpool");
    assertThat(site.pooled.query("SELECT 1")).isEqualTo("1");
    assertThat(site.console.sql("RECONNECT \"no such\"").all('N'))
        .singleElement()
        .matches(notice -> notice.field('M').contains("no such"));
  }

  @Test
  void aBrokenMessageEndsOnlyItsOwnConnection() {
    for (byte[] broken :
        List.of(query("SHOW " + "x".repeat(9000)), message('B'), message('D'), message('?'))) {
      try (Wire console = new Wire(site.consoleAs(site.watcher)).login()) {
        console.send(broken).drain().expect("08P01");
      }
    }
    site.console.sql("SHOW VERSION");
  }

  @Test
  void onlyListedUsersWithTheRightPasswordGetIn() {
    for (Database refused :
        List.of(
            site.consoleAs(site.direct.user()),
            site.consoleAs(site.watcher).as(site.watcher, "wrong"))) {
      try (Wire stranger = new Wire(refused)) {
        assertThat(stranger.startup(Wire.PROTOCOL_3_0).types()).isEqualTo("E");
      }
    }
  }

  @Test
  void consoleClientsAreCappedAndAPlaceThatIsLeftCanBeTaken(@TempDir Path own) {
    try (Site small = new Site(own, 1)) {
      Database console = small.consoleAs(small.watcher);
      List<Wire> seated = Stream.generate(() -> new Wire(console).login()).limit(99).toList();
      try (Wire surplus = new Wire(console)) {
        assertThat(surplus.startup(Wire.PROTOCOL_3_0).expect("53300").errorText())
            .contains("console clients");
      }
      assertThat(small.pooled.query("SELECT 1")).isEqualTo("1");
      seated.forEach(Wire::close);
      eventually()
          .until(
              () -> {
                try (Wire next = new Wire(console)) {
                  return next.startup(Wire.PROTOCOL_3_0).errors().isEmpty();
                }
              });
    }
  }

  @Test
  void statsUsersCannotControlAndLoseTheirRightAtAReload() {
    try (Wire watcher = new Wire(site.consoleAs(site.watcher)).login()) {
      for (String command : List.of("PAUSE", "RESUME", "RECONNECT", "KILL", "RELOAD", "SHUTDOWN")) {
        watcher.fails("42501", command);
        watcher.fails("42501", run(command));
      }
      site.reload("stats_users: someone_else");
      watcher.send(query("SHOW POOLS")).drain().expect("42501");
    } finally {
      site.reload();
    }
  }

  @Test
  void pauseWaitsForTransactionsAndOpensNothingUntilResume() {
    try (Wire busy = site.client();
        Wire idle = site.client();
        Database other = site.server.createDatabase();
        Wire pauser = new Wire(site.consoleAs(Postgres.SUPERUSER)).login()) {
      busy.sql("BEGIN", "INSERT INTO t VALUES (1)");
      pauser.send(query("PAUSE " + site.direct.name()));
      eventually().until(() -> site.metric("carpool_pools_paused") > 0);
      idle.send(query("SELECT count(*) FROM t WHERE n = 1"));
      site.awaitClients("waiting", 1);
      assertThat(other.via(site.pooled.port()).query("SELECT 1")).isEqualTo("1");
      assertThat(pauser.hasInput()).isFalse();

      busy.sql("COMMIT");
      pauser.ready();
      assertThat(site.show("SERVERS", "database", site.direct.name())).isEmpty();
      eventually().until(() -> site.backends("true") == 0);
      assertThat(idle.hasInput()).isFalse();

      site.console.sql("RESUME " + site.direct.name());
      assertThat(idle.ready().value()).isEqualTo("1");
    }
  }

  @Test
  void aFirstLoginDuringAPauseWaitsWithNoBackend() throws Exception {
    try (Database fresh = site.server.createDatabase()) {
      site.console.sql("PAUSE");
      var answer =
          CompletableFuture.supplyAsync(() -> fresh.via(site.pooled.port()).query("SELECT 1"));
      eventually().until(() -> site.metric("carpool_logins_in_progress") == 1);
      site.console.fails("55000", "RESUME " + fresh.name());
      assertThat(site.consoleAs(site.watcher).query("SHOW VERSION")).contains("Carpool");
      assertThat(
              site.server
                  .admin()
                  .query(
                      "SELECT count(*) FROM pg_stat_activity WHERE datname = '"
                          + fresh.name()
                          + "'"))
          .isEqualTo("0");
      assertThat(answer).isNotDone();
      site.console.sql("RESUME");
      assertThat(answer.get(20, TimeUnit.SECONDS)).isEqualTo("1");
    }
  }

  @Test
  void loginsHeldByAPauseLeaveRoomForTheOperator() {
    site.reload("max_logins_in_progress: 1");
    site.console.sql("PAUSE");
    try (Wire client = new Wire(site.pooled)) {
      client.startup(Wire.PROTOCOL_3_0).expect("57P03");
      site.consoleAs(Postgres.SUPERUSER).execute("RESUME");
    } finally {
      site.reload();
    }
  }

  @Test
  void resumeEndsAPauseThatIsStillWaiting() {
    try (Wire busy = site.client();
        Wire pauser = new Wire(site.consoleAs(Postgres.SUPERUSER)).login()) {
      busy.sql("BEGIN");
      pauser.send(query("PAUSE"));
      eventually().until(() -> site.metric("carpool_pools_paused") > 0);
      site.console.sql("RESUME");
      pauser.ready("57014");
      busy.sql("COMMIT", "SELECT 1");
    }
  }

  @Test
  void reconnectReplacesConnectionsOnlyOnceTheyAreFree() {
    try (Wire client = site.client()) {
      String pid = client.sql("BEGIN", "SELECT pg_backend_pid()").value();
      site.console.sql("RECONNECT");
      assertThat(site.show("SERVERS", "remote_pid", pid).get(0)).containsEntry("close_needed", "1");
      assertThat(client.value("SELECT pg_backend_pid() + 0")).isEqualTo(pid);
      client.sql("COMMIT");
      assertThat(client.value("SELECT pg_backend_pid() + 0")).isNotEqualTo(pid);
    }
  }

  @Test
  void killEndsClientsAndTheirQueriesAndPauses() {
    try (Wire client = site.client()) {
      client.send(query("INSERT INTO t VALUES (2); SELECT pg_sleep(600)"));
      eventually().until(() -> site.backends("wait_event = 'PgSleep'") == 1);
      site.console.sql("KILL " + site.direct.name());
      client.drain().expect("57P01");
      eventually().until(() -> site.backends("true") == 0);
      assertThat(site.show("DATABASES", "name", site.direct.name()).get(0))
          .containsEntry("paused", "1");
      site.console.sql("RESUME");
      assertThat(site.pooled.query("SELECT count(*) FROM t WHERE n = 2")).isEqualTo("0");
    }
  }

  @Test
  void showMemorySaysWhatHoldsIt() {
    assertThat(Site.columns(site.console.sql("SHOW MEMORY")))
        .containsExactly("holding", "kind", "bytes", "kind_limit", "description");
    assertThat(site.console.sql("SHOW MEMORY").column())
        .contains("clients", "statements", "shapes", "unsent");
  }
}
