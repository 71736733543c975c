package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.getsIn;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.e2e.login.Authority.Issued;
import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** TLS between Carpool and PostgreSQL, whose certificate names 127.0.0.1 and not localhost. */
class BackendTlsTest {
  @TempDir static Path directory;
  private static Authority authority;
  private static Cluster server;
  private static Database direct;
  private static String root;

  @BeforeAll
  static void start() throws Exception {
    authority = new Authority(directory, "ours");
    root = "backend_sslrootcert: " + authority.file();
    Issued identity = authority.issue("database");
    server =
        Postgres.cluster()
            .tls(Files.readString(identity.cert()), Files.readString(identity.key()))
            .clientAuthority(Files.readString(authority.file()))
            .hba(
                "hostssl all holder 127.0.0.1/32 cert",
                "hostssl all secure,either 127.0.0.1/32 scram-sha-256",
                "hostnossl all plain,either 127.0.0.1/32 scram-sha-256")
            .start();
    for (String role : new String[] {"holder", "secure", "plain", "either"}) {
      server.admin().execute("CREATE ROLE " + role + " LOGIN PASSWORD '" + PASSWORD + "'");
    }
    direct = server.admin().as("either", PASSWORD);
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  /** Each outcome is whether the connection is encrypted, or the SQLSTATE of its refusal. */
  @ParameterizedTest
  @CsvSource({
    "disable, f, 28000, f",
    "allow, f, t, f",
    "prefer, t, t, 28000",
    "require, t, t, 28000",
  })
  void sslmodeIsLibpqsButNeverLeavesTlsForPlainText(
      String mode, String either, String secure, String plain) throws Exception {
    try (var front = new Front(direct, "backend_sslmode: " + mode)) {
      for (String[] c : new String[][] {{"either", either}, {"secure", secure}, {"plain", plain}}) {
        Database client = front.db().as(c[0], PASSWORD);
        if (c[1].length() == 1) {
          assertThat(client.query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))
              .isEqualTo(c[1]);
        } else {
          refused(c[1], client);
        }
      }
    }
  }

  @Test
  void aRootCertificateTurnsOnVerificationOfTheNameDialled() throws Exception {
    String byName = "backend: localhost:" + server.port();
    try (var front = new Front(direct, root)) {
      admitted(front.db());
    }
    try (var front = new Front(direct, root, byName)) {
      assertThat(refused("08006", front.db())).contains("TLS failed");
    }
    try (var front = new Front(direct, root, byName, "backend_sslmode: verify-ca")) {
      admitted(front.db());
    }
  }

  @Test
  void anotherAuthorityIsRefusedUntilTheFileIsRotated() throws Exception {
    Path live = new Authority(directory, "theirs").file();
    try (var front =
        new Front(direct, "backend_sslrootcert: " + live, "backend_sslmode: require")) {
      assertThat(refused("08006", front.db())).contains("TLS failed");
      Files.copy(authority.file(), live, REPLACE_EXISTING);
      eventually().until(() -> getsIn(front.db()));
    }
  }

  @Test
  void requireRefusesAServerWithoutTls() throws Exception {
    try (var plain = Postgres.shared().createDatabase();
        var front = new Front(plain, "backend_sslmode: require")) {
      assertThat(refused("08001", front.db())).contains("backend_sslmode");
    }
  }

  @Test
  void carpoolShowsItsOwnCertificate() throws Exception {
    Issued own = authority.issue("holder");
    String files = "backend_sslcert: " + own.cert() + "\nbackend_sslkey: " + own.key();
    try (var front = new Front(direct, root, files, "auth_type: trust")) {
      admitted(front.db().as("holder", ""));
    }
    try (var front = new Front(direct, root, files)) {
      refused("28000", front.db().as("holder", "a password that nobody checked"));
    }
    try (var front = new Front(direct, root, "auth_type: trust")) {
      refused("28000", front.db().as("holder", ""));
    }
  }

  @Test
  void cancelsTravelOverTls() throws Exception {
    try (var front = new Front(direct, root);
        Connection connection = front.db().open();
        var statement = connection.createStatement()) {
      statement.setQueryTimeout(1);
      assertThatThrownBy(() -> statement.execute("SELECT pg_sleep(30)"))
          .hasMessageContaining("user request");
    }
  }

  @Test
  void anAbandonedTransactionIsRolledBackOverTls() throws Exception {
    server.admin().execute("CREATE TABLE t (n int)", "GRANT ALL ON t TO either");
    try (var front = new Front(direct, root, "max_pool_size: 1")) {
      try (var client = new Wire(front.db()).login()) {
        client
            .send(ClientMessages.run("INSERT INTO t VALUES (1)"), ClientMessages.flush())
            .until("C");
      }
      assertThat(front.db().query("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void authQueryVerifiesTheServerToo() throws Exception {
    String lookup =
        """
        auth_user: postgres
        auth_query: SELECT rolname, rolpassword FROM pg_catalog.pg_authid WHERE rolname = $1
        auth_password_file: %s
        """
            .formatted(file(directory, PASSWORD));
    String byName = "backend: localhost:" + server.port();
    try (var front = new Front(direct, lookup, root)) {
      admitted(front.db());
    }
    try (var front = new Front(direct, lookup, root, byName)) {
      assertThat(refused("08006", front.db())).contains("auth_query");
    }
    try (var front = new Front(direct, lookup, root, byName, "backend_sslmode: verify-ca")) {
      admitted(front.db());
    }
  }
}
