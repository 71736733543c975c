package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.file;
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
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** PostgreSQL on a Unix socket, and peer logins on Carpool's own. */
class UnixSocketTest {
  private static final String ME = System.getProperty("user.name");

  private static Cluster server;
  private static Database direct;
  @TempDir Path directory;

  @BeforeAll
  static void start() {
    server = Postgres.cluster().hba("local all all scram-sha-256").start();
    direct = server.admin();
    direct.execute("CREATE ROLE \"" + ME + "\" LOGIN PASSWORD '" + PASSWORD + "'");
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  @ParameterizedTest
  @ValueSource(strings = {"epoll", "nio"})
  void queriesCancelsProbesAuthQueryAndReplicationUseTheSocketWithoutTls(String transport)
      throws Exception {
    Path cloud =
        Files.createSymbolicLink(directory.resolve("project:region:db"), server.socketDirectory());
    try (var pooler =
        EmbeddedCarpool.start(
            direct,
            "transport: " + transport,
            "backend: " + directory + ", " + cloud + ":" + server.port(),
            "backend_sslmode: require",
            "backend_check_interval: 1",
            "auth_user: postgres",
            "auth_password_file: " + file(directory, PASSWORD),
            "auth_query: SELECT usename, passwd FROM pg_shadow WHERE usename = $1",
            "stats_users: postgres")) {
      Wire client = pooler.client();
      assertThat(client.value("SELECT inet_server_addr() IS NULL")).isEqualTo("t");
      client.send(query("SELECT pg_sleep(60)"));
      pooler.awaitBlocked(1);
      client.cancel();
      client.ready("57014");
      assertThat(pooler.client("replication", "database").sql("IDENTIFY_SYSTEM").types())
          .contains("D");
      Wire console = pooler.socket(pooler.front().named("carpool")).login();
      assertThat(console.sql("SHOW SERVERS").toString()).contains("unix");
      eventually()
          .untilAsserted(
              () ->
                  assertThat(console.sql("SHOW HOSTS").toString())
                      .contains(cloud.toString(), "primary", "down"));
    }
  }

  @Test
  void aMissingSocketIsNamed() {
    try (var front = new Front(direct, "backend: " + directory + ":1")) {
      assertThat(refused("08001", front.db())).contains(directory + "/.s.PGSQL.1");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"epoll", "io_uring", "nio"})
  void peerAdmitsOnlyTheSystemUserOfThatNameOnTheSocket(String transport) throws Exception {
    try (var front =
        new Front(
            direct,
            "transport: " + transport,
            "backend: " + server.socketDirectory() + ":" + server.port(),
            "backend_password_file: " + file(directory, PASSWORD),
            "unix_socket_dir: " + directory,
            transport.equals("nio")
                ? "auth_type: peer"
                : "hba_file: " + file(directory, "local all all peer"))) {
      String socket = "host=" + directory;
      Logins.psqlAdmitted(front.db().as(ME, ""), socket);
      for (String other :
          new String[] {"nobody", "no_such_user", "" + Files.getAttribute(directory, "unix:uid")}) {
        assertThat(Logins.psqlRefused(front.db().as(other, ""), socket))
            .contains("Peer authentication failed");
      }
      refused("28000", front.db().as(ME, PASSWORD));
    }
  }

  @Test
  void aClientWaitsWhileTheSocketIsGone() {
    try (var pooler =
        EmbeddedCarpool.start(
            direct, "backend: " + server.socketDirectory() + ":" + server.port())) {
      Wire client = pooler.client();
      server.stop();
      pooler.enqueue(client, query("SELECT 'back'"));
      server.start();
      assertThat(client.ready().value()).isEqualTo("back");
    }
  }
}
