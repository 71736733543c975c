package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.entry;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.getsIn;
import static dev.carpool.e2e.login.Logins.psqlAdmitted;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.e2e.login.Logins.stored;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Message;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.Instant;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Passwords checked by PostgreSQL, against auth_file and through auth_query. */
class PasswordLoginTest {
  private static final String LOOKUP = "auth_query: SELECT * FROM carpool_auth.lookup($1)";

  @TempDir static Path directory;
  private static Cluster server;
  private static Database scram;
  private static Database md5;
  private static String authQuery;

  @BeforeAll
  static void start() throws Exception {
    server =
        Postgres.cluster()
            .hba(
                "host all clear 127.0.0.1/32 password",
                "host all trusted 127.0.0.1/32 trust",
                "host all all 127.0.0.1/32 md5")
            .start();
    scram = server.createDatabase();
    md5 = scram.as("old", PASSWORD);
    server
        .admin()
        .execute(
            Files.readString(Path.of("conf/auth_query.sql")),
            "ALTER ROLE carpool_auth PASSWORD 'lookup'",
            "ALTER ROLE carpool_auth SET client_min_messages = debug5",
            "CREATE ROLE clear LOGIN PASSWORD '" + PASSWORD + "'",
            "CREATE ROLE trusted LOGIN",
            "SET password_encryption = md5",
            "CREATE ROLE old LOGIN PASSWORD '" + PASSWORD + "'");
    authQuery = "auth_user: carpool_auth\nauth_password_file: " + file(directory, "lookup");
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  @Test
  void postgresChecksThePasswordByEachOfItsMethods() throws Exception {
    try (var front = new Front(scram)) {
      for (String user : List.of(scram.user(), "old", "clear")) {
        admitted(front.db().as(user, PASSWORD));
        refused("28P01", front.db().as(user, "wrong"));
        admitted(front.db().as(user, PASSWORD));
      }
      refused("3D000", front.db().named("absent"));
      refused("28P01", front.db().named("absent").as(scram.user(), "wrong"));
    }
  }

  @Test
  void aPasswordThatPostgresDidNotCheckIsNoProof() throws Exception {
    try (var front = new Front(scram)) {
      assertThat(refused("28000", front.db().as("trusted", "anything"))).contains("trust");
    }
    try (var front = new Front(scram, "auth_type: trust")) {
      admitted(front.db().as("trusted", ""));
      assertThat(refused("28P01", front.db())).contains("backend_password_file");
    }
  }

  @Test
  void carpoolsOwnPasswordDoesNotVouchForAClient() throws Exception {
    try (var front = new Front(scram, "backend_password_file: " + file(directory, PASSWORD))) {
      admitted(front.db());
      refused("28P01", front.db().as(scram.user(), "wrong"));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "auto, plain, 10",
    "auto, scram, 10",
    "auto, md5, 5",
    "md5, plain, 5",
    "md5, scram, 10",
    "md5, md5, 5",
    "scram-sha-256, plain, 10",
    "scram-sha-256, scram, 10",
    "password, plain, 3",
    "password, scram, 3",
    "password, md5, 3"
  })
  void authFileServesEachMethodAndHidesWhoExists(String method, String form, int request)
      throws Exception {
    Database direct = form.equals("md5") ? md5 : scram;
    Path users =
        file(directory, entry(direct.user(), form.equals("plain") ? PASSWORD : stored(direct)));
    try (var front =
        new Front(direct, "auth_type: " + method, "auth_file: " + users, "server_lifetime: 0")) {
      admitted(front.db());
      admitted(front.db());
      String wrong = refused("28P01", front.db().as(direct.user(), "wrong"));
      assertThat(refused("28P01", front.db().as("clear", PASSWORD)))
          .isEqualTo(wrong.replace(direct.user(), "clear"));
      assertThat(challenge(front.db(), direct.user()).number()).isEqualTo(request);
      assertThat(challenge(front.db(), "nobody").number()).isEqualTo(request);
    }
  }

  @Test
  void aStoredHashIsNotThePassword() throws Exception {
    Path users = file(directory, entry("old", stored(md5)), entry(scram.user(), stored(scram)));
    try (var front = new Front(scram, "auth_type: password", "auth_file: " + users)) {
      refused("28P01", front.db().as("old", stored(md5)));
      refused("28P01", front.db().as(scram.user(), stored(scram)));
    }
    try (var front = new Front(md5, "auth_type: scram-sha-256", "auth_file: " + users)) {
      refused("28P01", front.db());
    }
  }

  @Test
  void anUnknownUserKeepsItsSalt() throws Exception {
    try (var front = new Front(scram, LOOKUP, authQuery, "poolers: 2")) {
      assertThat(salt(front.db(), "nobody"))
          .isEqualTo(salt(front.db(), "nobody"))
          .isNotEqualTo(salt(front.db(), "noone"))
          .hasSameSizeAs(salt(front.db(), scram.user()));
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "pässwörd",
        "I\u00adX \u2168",
        "bell\u0007é",
        "\u00ad",
        "a\"b'c\\,=",
        "a\u200bb",
        "a\u2150",
        "\u1d2cbc",
        "a\u0340b",
        "\u05d0\u2122\u05d0",
        "\u05d0\u00a0a"
      })
  void passwordsArePreparedAsPostgresPreparesThem(String password) throws Exception {
    String user = server.createRole();
    server.admin().execute("ALTER ROLE " + user + " PASSWORD $$" + password + "$$");
    byte[] bytes = (password + "\0").getBytes(StandardCharsets.UTF_8);
    try (var front = new Front(scram);
        var client = new Wire(front.db())) {
      client.send(startup(scram, user)).until("R");
      client.send(ClientMessages.message('p', bytes)).ready();
      assertThat(client.value("SELECT session_user")).isEqualTo(user);
    }
  }

  @Test
  void authQueryPassesKeysThroughAndTakesANewPasswordAtOnce() throws Exception {
    try (var direct = server.createDatabase();
        var front = new Front(direct, LOOKUP, authQuery)) {
      admitted(front.db(), "options", "-c search_path=elsewhere");
      admitted(front.db().as("old", PASSWORD));
      refused("3D000", front.db().named("absent"));
      refused("28P01", front.db().named("absent").as(direct.user(), "wrong"));
      server.admin().execute("ALTER ROLE " + direct.user() + " PASSWORD 'new'");
      admitted(front.db().as(direct.user(), "new"));
      refused("28P01", front.db());

      server
          .admin()
          .execute(
              "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                  + " WHERE application_name = 'carpool: auth_query'");
      psqlAdmitted(front.db().as(direct.user(), "new"), "sslmode=disable");
    }
  }

  @Test
  void authQueryAdmitsNobodyThatItShouldNot() throws Exception {
    String expired = server.createRole();
    String barred = server.createRole();
    server
        .admin()
        .execute(
            "ALTER ROLE " + expired + " VALID UNTIL '2001-01-01'",
            "ALTER ROLE " + barred + " NOLOGIN");
    try (var front = new Front(scram, LOOKUP, authQuery)) {
      for (String user : List.of(expired, barred, "nobody", "postgres", "' OR true --")) {
        refused("28P01", front.db().as(user, PASSWORD));
      }
      refused("28P01", front.db().as("nobody", "lookup"));
      refused("28P01", front.db().as("carpool_auth", "lookup"));
    }
  }

  @Test
  void aBrokenAuthQueryIsARefusal() throws Exception {
    for (String sql : List.of("SELECT * FROM absent($1)", "SELECT $1::text")) {
      try (var front = new Front(scram, "auth_query: " + sql, authQuery)) {
        assertThat(refused("08006", front.db())).contains("auth_query").doesNotContain("absent");
        assertThat(front.refusals("auth_query")).isOne();
      }
    }
  }

  @Test
  void authQueryTakesNoticesNotificationsAndChangedParametersInItsStride() throws Exception {
    server
        .admin()
        .execute(
            """
            CREATE FUNCTION carpool_auth.noisy(name text) RETURNS text LANGUAGE plpgsql AS $$
            BEGIN
              RAISE WARNING 'looking up %', name;
              LISTEN lookups;
              NOTIFY lookups;
              PERFORM set_config('application_name', 'noisy ' || clock_timestamp(), false);
              RETURN name;
            END $$
            """);
    String noisy = "auth_query: SELECT * FROM carpool_auth.lookup(carpool_auth.noisy($1))";
    String pids =
        "SELECT string_agg(pid::text, ',') FROM pg_stat_activity WHERE application_name ~ '^noisy'";
    try (var front = new Front(scram, noisy, authQuery)) {
      admitted(front.db());
      String pid = server.admin().query(pids);
      for (int i = 0; i < 3; i++) {
        server.admin().execute("NOTIFY lookups, 'while it is idle'");
        refused("28P01", front.db().as(scram.user(), "wrong"));
        admitted(front.db());
      }
      assertThat(server.admin().query(pids))
          .as("the lookup's connection")
          .isNotNull()
          .isEqualTo(pid);
    }
  }

  @Test
  void theConsoleStaysShutIfPostgresSkipsThePasswordCheck() throws Exception {
    try (var front = new Front(scram, "admin_users: [trusted, clear]")) {
      Database console = front.db().named("carpool");
      assertThat(refused("28000", console.as("trusted", "anything")))
          .contains("did not check the password");
      try (var operator = new Wire(console.as("clear", PASSWORD)).login()) {
        assertThat(operator.value("SHOW VERSION")).contains("Carpool");
      }
    }
  }

  @Test
  void theLoginCheckNamesItselfAndClientsStillGetTheDefaultName() throws Exception {
    try (var direct = server.createDatabase()) {
      server
          .admin()
          .execute(
              "ALTER ROLE " + direct.user() + " SET application_name = 'usual'",
              "ALTER ROLE " + direct.user() + " SET log_min_duration_statement = 0");
      server.configure("log_line_prefix", "%u [%a] ");
      server.reload();
      try (var front = new Front(direct);
          var client = new Wire(front.db()).login()) {
        assertThat(client.parameter("application_name")).isEqualTo("usual");
        assertThat(client.value("SHOW application_name")).isEqualTo("usual");
        assertThat(server.log()).contains(direct.user() + " [carpool: login check]");
      }
    }
  }

  @Test
  void authQueryMovesOnToTheNextHost() throws Exception {
    String hosts = "backend: [127.0.0.1:" + Cluster.freePort() + ", " + server.address() + "]";
    try (var front = new Front(scram, hosts, LOOKUP, authQuery)) {
      admitted(front.db());
      refused("28P01", front.db().as(scram.user(), "wrong"));
    }
  }

  @Test
  void authFileAndBackendPasswordAreReadAgainAsTheyChange() throws Exception {
    try (var direct = server.createDatabase()) {
      Path users = file(directory, entry(direct.user(), "first"));
      Path own = file(directory, PASSWORD);
      try (var front =
          new Front(
              direct,
              "auth_file: " + users,
              "backend_password_file: " + own,
              "server_lifetime: 0")) {
        admitted(front.db().as(direct.user(), "first"));
        server.admin().execute("ALTER ROLE " + direct.user() + " PASSWORD 'rotated'");
        Files.writeString(own, "rotated\r\n");
        Files.writeString(users, entry(direct.user(), "second"));
        eventually().until(() -> getsIn(front.db().as(direct.user(), "second")));
        admitted(front.db().as(direct.user(), "second"));
        refused("28P01", front.db().as(direct.user(), "first"));
      }
    }
  }

  @Test
  void aHalfWrittenAuthFileRefusesNobodyButARemovalHolds() throws Exception {
    String both = entry("old", PASSWORD) + "\n" + entry(scram.user(), PASSWORD);
    Path users = file(directory, both);
    try (var front = new Front(scram, "auth_file: " + users)) {
      admitted(front.db());
      Files.writeString(users, "");
      Thread.sleep(300);
      admitted(front.db());
      front.reload();
      admitted(front.db());
      Files.writeString(users, both);
      front.reload();
      Files.writeString(users, entry("old", PASSWORD));
      front.reload();
      admitted(front.db());
      // Writing it again and again gives the user no more time.
      eventually()
          .until(
              () -> {
                Files.writeString(users, entry("old", PASSWORD));
                return !getsIn(front.db());
              });
      Files.writeString(users, "");
      Files.setLastModifiedTime(users, FileTime.from(Instant.now().minusSeconds(5)));
      front.reload();
      refused("28P01", front.db().as("old", PASSWORD));
    }
  }

  private static byte[] startup(Database database, String user) {
    return ClientMessages.packet(Wire.PROTOCOL_3_0, "user", user, "database", database.name(), "");
  }

  private static Message challenge(Database database, String user) {
    try (var client = new Wire(database)) {
      return client.send(startup(database, user)).until("R").all('R').get(0);
    }
  }

  private static String salt(Database database, String user) {
    byte[] first = "n,,n=,r=abc".getBytes(StandardCharsets.UTF_8);
    try (var client = new Wire(database)) {
      client.send(startup(database, user)).until("R");
      client.send(ClientMessages.message('p', "SCRAM-SHA-256", first.length, first));
      String challenge = client.until("R").all('R').get(0).body();
      return challenge.substring(challenge.indexOf(",s="));
    }
  }
}
