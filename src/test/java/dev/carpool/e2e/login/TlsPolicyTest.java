package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.getsIn;
import static dev.carpool.e2e.login.Logins.psqlAdmitted;
import static dev.carpool.e2e.login.Logins.psqlRefused;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.e2e.login.Authority.Issued;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Minimum versions and revocation lists, with a server that stops at TLS 1.2. */
class TlsPolicyTest {
  @TempDir static Path directory;
  private static Authority authority;
  private static Issued identity;
  private static Cluster server;
  private static Database direct;

  @BeforeAll
  static void start() throws Exception {
    authority = new Authority(directory, "ours");
    identity = authority.issue("database");
    server =
        Postgres.cluster()
            .tls(Files.readString(identity.cert()), Files.readString(identity.key()))
            .setting("ssl_max_protocol_version", "TLSv1.2")
            .start();
    direct = server.admin();
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  @Test
  void eachSideHasItsOwnMinimumVersion() {
    try (var front = new Front(direct, identity.yaml(), "tls_min_version: TLSv1.3")) {
      psqlAdmitted(front.db(), "sslmode=require");
      psqlRefused(front.db(), "sslmode=require ssl_max_protocol_version=TLSv1.2");
    }
    try (var front = new Front(direct, "backend_ssl_min_protocol_version: TLSv1.3")) {
      assertThat(refused("08006", front.db())).contains("TLS failed");
    }
  }

  @Test
  void aRevokedClientIsRefusedAndSoIsOneWhoseIssuerHasNoList() throws Exception {
    Issued kept = authority.issue("postgres");
    Issued lost = authority.issue("postgres");
    Path list = authority.revoke(lost);
    try (var front =
        new Front(
            direct,
            identity.yaml(),
            "tls_client_cert: required",
            "tls_ca_file: " + authority.file(),
            "tls_crl_file: " + list)) {
      psqlAdmitted(front.db(), "sslmode=require " + kept.libpq());
      psqlRefused(front.db(), "sslmode=require " + lost.libpq());
      Files.copy(new Authority(directory, "theirs").revoke(), list, REPLACE_EXISTING);
      front.reload();
      psqlRefused(front.db(), "sslmode=require " + kept.libpq());
    }
  }

  @Test
  void aServerIsRefusedOnceTheListNamesIt() throws Exception {
    Path list = authority.revoke();
    try (var front =
        new Front(
            direct,
            "backend_sslrootcert: " + authority.file(),
            "backend_sslcrl: " + list,
            "query_wait_timeout: 100ms")) {
      admitted(front.db());
      Files.copy(authority.revoke(identity), list, REPLACE_EXISTING);
      eventually().until(() -> !getsIn(front.db()));
      assertThat(refused("08006", front.db())).contains("revoked");
    }
  }

  @Test
  void aFileWithNoListStopsTheStart() throws Exception {
    Path empty = file(directory);
    assertThatThrownBy(
            () ->
                new Front(
                    direct, "backend_sslrootcert: " + authority.file(), "backend_sslcrl: " + empty))
        .hasMessageContaining(empty + ": cannot read");
  }
}
