package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Replication connections, each piped to a server connection of its own. */
class ReplicationTest {
  private static Cluster server;

  @BeforeAll
  static void start() {
    server = Postgres.cluster().setting("wal_level", "logical").start();
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  @Test
  void aBaseBackupPassesVerification(@TempDir Path directory) {
    String backup = directory.resolve("backup").toString();
    try (var front = new Front(server.admin(), "max_pool_size: 1")) {
      front.db().run("pg_basebackup", "-D", backup, "-c", "fast", "--no-sync").orThrow();
      assertThat(front.db().run("pg_verifybackup", "-n", backup).orThrow()).contains("verified");
    }
  }

  @Test
  void logicalChangesAreStreamed() {
    Database direct = server.admin();
    direct.execute("CREATE TABLE t (note text)");
    try (var front = new Front(direct)) {
      front.db().run("pg_recvlogical", "-d", "postgres", "-S", "s", "--create-slot").orThrow();
      direct.execute("INSERT INTO t VALUES ('carried')");
      String end = direct.query("SELECT pg_current_wal_lsn()");
      assertThat(
              front
                  .db()
                  .run(
                      "pg_recvlogical",
                      "-d",
                      "postgres",
                      "-S",
                      "s",
                      "--start",
                      "-E",
                      end,
                      "-f",
                      "-")
                  .orThrow())
          .contains("carried");
    }
  }

  @Test
  void aPipeTakesCancelsAndEndsWithItsClient() {
    String senders = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'piped'";
    try (var front = new Front(server.admin(), "poolers: 2")) {
      try (var client =
          new Wire(front.db()).login("replication", "database", "application_name", "piped")) {
        assertThat(client.sql("IDENTIFY_SYSTEM").column()).hasSize(1);
        client.send(ClientMessages.query("SELECT pg_sleep(30)"));
        eventually()
            .until(
                () -> server.admin().query(senders + " AND wait_event = 'PgSleep'"), "1"::equals);
        client.cancel();
        client.ready("57014");
        assertThat(front.metric("carpool_replication_connections")).isOne();
      }
      eventually().until(() -> front.metric("carpool_replication_connections") == 0);
      eventually().until(() -> server.admin().query(senders), "0"::equals);
    }
  }

  @Test
  @Timeout(180)
  void aClientThatDoesNotReadIsClosedSoonAfterItsServer() {
    String sender = " FROM pg_stat_activity WHERE application_name = 'stalled'";
    try (var front = new Front(server.admin());
        var client =
            new Wire(front.db()).login("replication", "database", "application_name", "stalled")) {
      client.send(ClientMessages.query("SELECT repeat('x', 100000) FROM generate_series(1, 2000)"));
      eventually()
          .during(Duration.ofSeconds(1))
          .until(() -> server.admin().query("SELECT wait_event" + sender), "ClientWrite"::equals);
      server.admin().query("SELECT pg_terminate_backend(pid)" + sender);
      // Only a write can show that the socket has closed, since a read would end the stall.
      eventually()
          .atMost(Duration.ofSeconds(150))
          .untilAsserted(
              () ->
                  assertThatThrownBy(() -> client.send(ClientMessages.sync()))
                      .isInstanceOf(UncheckedIOException.class));
    }
  }

  /** The result is somewhat larger than the kernel's buffers towards the client. */
  @Test
  void aSlowReaderGetsAllThatItsServerSentBeforeClosing() throws InterruptedException {
    try (var front = new Front(server.admin());
        var client = new Wire(front.db()).login("replication", "database")) {
      client.send(
          ClientMessages.query("SELECT repeat('x', 100000) FROM generate_series(1, 50)"),
          ClientMessages.terminate());
      for (int row = 0; row < 13; row++) {
        Thread.sleep(1000);
        client.until("D");
      }
      assertThat(client.drain().types()).isEqualTo("D".repeat(37) + "CZ");
    }
  }

  @Test
  void replicationNeedsTheRightPasswordTheRightRoleAndItsOwnRule(@TempDir Path directory)
      throws Exception {
    try (var front = new Front(server.admin())) {
      refuses(front.db().as("postgres", "wrong"), "true", "28P01");
      refuses(front.db().as(server.createRole(), Postgres.PASSWORD), "database", "42501");
      assertThat(front.refusals("password")).isOne();
      assertThat(front.refusals("other")).isOne();
    }
    Path rules = file(directory, "host all all all password");
    try (var front = new Front(server.admin(), "hba_file: " + rules)) {
      refuses(front.db(), "true", "28000");
      assertThat(front.refusals("hba")).isOne();
    }
  }

  @Test
  void aValueThatPostgresWouldRefuseNeverReachesIt() {
    try (var front = new Front(server.admin())) {
      for (String value : List.of("", "o", "Database", "maybe")) {
        refuses(server.admin(), value, "22023");
        long logged = invalidValuesLogged();
        refuses(front.db().as("postgres", "wrong"), value, "22023");
        assertThat(invalidValuesLogged()).isEqualTo(logged);
      }
      for (String value : List.of("T", "ye", "On", "1")) {
        try (var client = new Wire(front.db()).login("replication", value)) {
          assertThat(client.sql("IDENTIFY_SYSTEM").column()).hasSize(1);
        }
      }
    }
  }

  @Test
  void aPacketThatOutgrowsTheLimitOnItsWayIsNotTakenForAnOutage() {
    String padding = "x".repeat(9900);
    String alias = "databases: {a: {name: " + "d".repeat(63) + "}}";
    try (var front = new Front(server.admin(), alias, "query_wait_timeout: 2s");
        var client = new Wire(front.db().named("a"))) {
      front.db().query("SELECT 1");
      client
          .startup(Wire.PROTOCOL_3_0, "replication", "database", "my.padding", padding)
          .expect("54000");
    }
  }

  private static long invalidValuesLogged() {
    return server.log().lines().filter(line -> line.contains("invalid value for")).count();
  }

  private static void refuses(Database database, String replication, String sqlState) {
    try (var client = new Wire(database)) {
      client.startup(Wire.PROTOCOL_3_0, "replication", replication).expect(sqlState);
    }
  }
}
