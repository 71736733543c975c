package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What new and connected clients get when their role is changed around Carpool. */
class RoleChangesTest {
  private static final String PID = "SELECT pg_backend_pid()";

  @AutoClose
  private static final Cluster server =
      Postgres.cluster()
          .hba("host all token 127.0.0.1/32 password", "host all all 127.0.0.1/32 scram-sha-256")
          .start();

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT ON pg_am",
        "SELECT ON ALL TABLES IN SCHEMA pg_catalog",
        "EXECUTE ON FUNCTION pg_control_system, pg_stat_get_activity"
      })
  void aRoleThatTakesAnothersNameMeetsNeitherItsConnectionsNorItsClients(String hidden) {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct)) {
      pooler.inspect("REVOKE " + hidden + " FROM PUBLIC");
      Wire old = pooler.client();
      old.sql("CREATE TABLE payroll ()");
      replaceRole(pooler, "newcomer");
      Wire next = pooler.socket(pooler.front().as(direct.user(), "newcomer")).login();
      assertThat(next.value("SELECT current_user")).isEqualTo(direct.user());
      next.fails("42501", "TABLE payroll");
      old.drain().expect("57P01");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT 1", "DO $$BEGIN RESET work_mem; END$$"})
  void aConnectedClientNeverRunsAsTheRoleThatTookItsName(String statement) {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct)) {
      Wire old = pooler.client("work_mem", "9MB");
      replaceRole(pooler, PASSWORD);
      old.send(query(statement)).drain().expect("57P01");
      assertThat(pooler.front().query("SELECT current_user")).isEqualTo(direct.user());
    }
  }

  @Test
  void aStandbysConnectionsDoNotFollowARenamedDatabase() {
    try (var direct = server.createDatabase();
        var standby = server.standby();
        var pooler = EmbeddedCarpool.start(direct.via(standby.port()))) {
      Wire old = pooler.client();
      old.sql("SELECT 1");
      server
          .admin()
          .execute(
              "ALTER DATABASE %s RENAME TO former_%<s".formatted(direct.name()),
              "CREATE DATABASE " + direct.name());
      standby.catchUpWith(server);
      eventually().until(() -> Logins.getsIn(pooler.front()) && old.hasInput());
      old.drain().expect("57P01");
      assertThat(pooler.front().query("SELECT current_database()")).isEqualTo(direct.name());
    }
  }

  @Test
  void clientsStayWhenTheBackendBecomesAClusterWithOtherOids() {
    try (var direct = server.createDatabase();
        var other = Postgres.cluster().start();
        var pooler = EmbeddedCarpool.start(direct)) {
      other
          .admin()
          .execute(
              "CREATE DATABASE " + direct.name(),
              "CREATE USER %s PASSWORD '%s'".formatted(direct.user(), PASSWORD));
      Wire client = pooler.client();
      client.sql("SELECT 1");
      pooler.reload(direct.via(other.port()));
      assertThat(client.value("SHOW port")).isEqualTo(Integer.toString(other.port()));
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "max_pool_size: 1",
        "server_lifetime: 1500ms",
        "server_lifetime: 1500ms\nmax_server_connections: 2"
      })
  void aConnectionThatCannotBeReplacedIsKeptUntilItCan(String setting) throws Exception {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct, setting)) {
      pooler.inspect("SELECT 1");
      Wire client = pooler.client();
      String pid = client.value(PID);
      pooler.inspect("ALTER ROLE " + direct.user() + " PASSWORD 'next'");
      Thread.sleep(2200);
      assertThat(client.value(PID)).isEqualTo(pid);
      refused("28P01", pooler.front());
      Thread.sleep(300);
      assertThat(client.value(PID)).isEqualTo(pid);

      admitted(pooler.front().as(direct.user(), "next"));
      if (setting.startsWith("server_lifetime")) {
        pooler.awaitBackends(0, "pid = " + pid);
      }
      client.sql("SELECT 1");
    }
  }

  @Test
  void aBusyPoolThatCannotGrowSeldomTriesAndEndsWithItsClients() throws Exception {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct)) {
      Wire holder = pooler.holder();
      Wire waiter = pooler.client();
      pooler.inspect("ALTER ROLE " + direct.user() + " NOLOGIN");
      long start = System.nanoTime();
      pooler.enqueue(waiter, query("SELECT 1"));
      eventually().until(() -> server.log().contains(direct.user() + "\" is not"));
      // Time for further tries.
      Thread.sleep(1500);
      holder.sql("COMMIT");
      waiter.ready();
      assertThat(server.log().lines().filter(line -> line.contains(direct.user() + "\" is not")))
          .hasSizeBetween(1, 1 + (int) ((System.nanoTime() - start) / 1e9));
      holder.close();
      waiter.close();
      pooler.awaitBackends(0, "true");
    }
  }

  @Test
  void idleClientsOutliveTheirToken() throws Exception {
    server.admin().execute("CREATE USER token PASSWORD 'short-lived'");
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct, "server_connection_idle_timeout: 100ms")) {
      Wire client = pooler.socket(pooler.front().as("token", "short-lived")).login();
      client.sql("SELECT 1");
      Thread.sleep(1000);
      pooler.inspect("ALTER ROLE token VALID UNTIL '2001-01-01'");
      client.sql("SELECT 1");
      client.close();
      pooler.awaitBackends(0, "true");
    }
  }

  @Test
  void idleClientsOutliveTheirPassword() {
    try (var direct = server.createDatabase();
        var pooler =
            EmbeddedCarpool.start(
                direct, "server_connection_idle_timeout: 50ms", "max_server_connections: 5")) {
      // They hold over half of the cap, but only until the first two connections have closed.
      List<Wire> clients = List.of(pooler.holder(), pooler.holder(), pooler.holder());
      clients.forEach(client -> client.sql("COMMIT"));
      eventually().during(Duration.ofMillis(300)).until(() -> pooler.backends("true") == 1);
      pooler.inspect("ALTER ROLE " + direct.user() + " PASSWORD 'next'");
      clients.forEach(client -> client.sql("SELECT 1"));
    }
  }

  @Test
  void roleSettingsReachNewLoginsWithinASecond() throws Exception {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct)) {
      // By the fourth check, the defaults are no longer read in full.
      for (int i = 0; i < 4; i++) {
        pooler.client().sql("SELECT 1");
        Thread.sleep(1000);
      }
      pooler.inspect("ALTER ROLE " + direct.user() + " SET app.tenant = 'b'");
      Thread.sleep(1000);
      assertThat(pooler.client().value("SHOW app.tenant")).isEqualTo("b");
    }
  }

  private static void replaceRole(EmbeddedCarpool pooler, String password) {
    Database direct = pooler.direct();
    pooler.inspect(
        "ALTER ROLE %s RENAME TO former_%<s".formatted(direct.user()),
        "CREATE USER %s PASSWORD '%s'".formatted(direct.user(), password));
  }
}
