package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.e2e.login.Authority.Issued;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Postgres;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyPairGenerator;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Servers that would take plain text too, with certificates that libpq takes. */
class ServerCertificateTest {
  private static final String ALL_ENCRYPTED =
      "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_port > 0";

  @AutoClose private static final Cluster server = Postgres.cluster().start();

  @TempDir Path directory;

  @ParameterizedTest
  @CsvSource({
    "Ed25519, 255, Ed25519",
    "Ed448, 448, Ed448",
    "EC, 521, SHA512withECDSA",
    "RSASSA-PSS, 2048, SHA256withRSAandMGF1"
  })
  void everyKindOfKeyEncrypts(String algorithm, int size, String signature) throws Exception {
    KeyPairGenerator keys = KeyPairGenerator.getInstance(algorithm);
    keys.initialize(size);
    Authority authority = new Authority(directory, "ours", keys.generateKeyPair(), signature);
    serve(authority.issue("database", keys.generateKeyPair()));
    for (String root : new String[] {"\"\"", authority.file().toString()}) {
      try (var front = new Front(server.admin(), "backend_sslrootcert: " + root, lookup())) {
        assertThat(front.db().query(ALL_ENCRYPTED)).isEqualTo("t");
      }
    }
  }

  @Test
  void aFailedHandshakeIsNotFollowedByPlainText() throws Exception {
    serve(new Authority(directory, "ours").issue("database"));
    String prefer =
        "backend_sslmode: prefer\nbackend_sslrootcert: " + new Authority(directory, "other").file();
    try (var front = new Front(server.admin(), prefer)) {
      assertThat(refused("08006", front.db())).contains("TLS failed");
    }
    try (var front = new Front(server.admin(), prefer, lookup())) {
      assertThat(refused("08006", front.db())).contains("auth_query");
    }
  }

  private String lookup() throws Exception {
    return """
        auth_user: postgres
        auth_query: SELECT rolname, rolpassword FROM pg_catalog.pg_authid WHERE rolname = $1
        auth_password_file: %s
        """
        .formatted(file(directory, PASSWORD));
  }

  private static void serve(Issued identity) throws Exception {
    server.file("server.crt", Files.readString(identity.cert()));
    server.file("server.key", Files.readString(identity.key()));
    server.configure("ssl", "on");
    server.reload();
  }
}
