package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.entry;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.psqlAdmitted;
import static dev.carpool.e2e.login.Logins.psqlRefused;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.e2e.login.Logins.stored;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.e2e.login.Authority.Issued;
import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.StartupPacket;
import io.netty.handler.ssl.util.InsecureTrustManagerFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import javax.net.ssl.SSLContext;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** TLS between clients and Carpool. */
class TlsLoginTest {
  @TempDir static Path directory;
  private static Database direct;
  private static Authority authority;
  private static Issued identity;
  private static String verified;

  @BeforeAll
  static void start() throws Exception {
    direct = Postgres.shared().createDatabase();
    authority = new Authority(directory, "ours");
    identity = authority.issueRsa("carpool");
    verified = "sslmode=verify-full sslrootcert=" + authority.file();
  }

  @AfterAll
  static void stop() {
    direct.close();
  }

  @Test
  void everyPoolerTakesBothKindsOfNegotiationAndPlainText() throws Exception {
    try (var front = new Front(direct, identity.yaml(), "poolers: 2")) {
      for (String negotiation : new String[] {"postgres", "postgres", "direct", "direct"}) {
        admitted(front.db(), trusting(authority, "sslNegotiation", negotiation));
      }
      admitted(front.db(), "sslmode", "disable");
    }
  }

  @Test
  void largeMessagesCrossTls() throws Exception {
    String value = "x".repeat(3_000_000);
    try (var front = new Front(direct, identity.yaml());
        Connection connection = front.db().open("sslmode", "require")) {
      assertThat(Jdbc.query(connection, "SELECT '" + value + "'").equals(value)).isTrue();
    }
  }

  @Test
  void libpqConnectsDirectlyWithChannelBinding() throws Exception {
    String version = direct.run("psql", "--version").orThrow();
    assumeTrue(version.matches("(?s)\\D*(1[7-9]|[2-9]\\d).*"), "needs libpq 17 or later");
    try (var front = new Front(direct, identity.yaml(), authFile())) {
      psqlAdmitted(front.db(), verified + " sslnegotiation=direct channel_binding=require");
    }
    try (var front = new Front(direct)) {
      psqlRefused(front.db(), "sslmode=require sslnegotiation=direct");
    }
  }

  @Test
  void channelBindingIsOfferedOnlyOverTls() throws Exception {
    try (var front = new Front(direct, identity.yaml(), authFile())) {
      admitted(front.db(), "sslmode", "require", "channelBinding", "require");
      psqlAdmitted(front.db(), verified + " channel_binding=require");
      psqlAdmitted(front.db(), verified + " channel_binding=disable");
      psqlAdmitted(front.db(), "sslmode=disable");
      assertThat(psqlRefused(front.db().as(direct.user(), "wrong"), verified))
          .contains("password authentication failed");
      try (var client = new Wire(front.db())) {
        assertThat(client.send(startup()).until("R").all('R').get(0).body())
            .contains("SCRAM-SHA-256")
            .doesNotContain("PLUS");
      }
    }
  }

  @Test
  void requiredTlsRefusesPlainTextAndStillTakesAPlainCancel() throws Exception {
    try (var front = new Front(direct, identity.yaml(), "tls_mode: required")) {
      admitted(front.db(), "sslmode", "require");
      assertThat(refused("28000", front.db(), "sslmode", "disable")).contains("tls_mode");
      try (Connection connection = front.db().open("sslmode", "require");
          var statement = connection.createStatement()) {
        statement.setQueryTimeout(1);
        assertThatThrownBy(() -> statement.execute("SELECT pg_sleep(30)"))
            .hasMessageContaining("user request");
      }
    }
  }

  @Test
  void plainTextSentBehindAnSslRequestEndsTheConnection() throws Exception {
    try (var front = new Front(direct, identity.yaml());
        var client = new Wire(front.db())) {
      client.send(ClientMessages.packet(StartupPacket.SSL_CODE), startup());
      assertThat(client.drain().expect("08P01").errorText()).contains("unencrypted data");
    }
  }

  @Test
  void directTlsNeedsAlpn() throws Exception {
    SSLContext tls = SSLContext.getInstance("TLS");
    tls.init(null, InsecureTrustManagerFactory.INSTANCE.getTrustManagers(), null);
    try (var front = new Front(direct, identity.yaml());
        var socket = tls.getSocketFactory().createSocket("127.0.0.1", front.db().port())) {
      assertThat(new String(socket.getInputStream().readAllBytes(), StandardCharsets.UTF_8))
          .contains("ALPN");
    }
  }

  @Test
  void aSecondListenerTakesOnlyClientCertificates() throws Exception {
    String own = authority.issue(direct.user()).libpq();
    String another = authority.issue("another").libpq();
    String foreign = new Authority(directory, "theirs").issue(direct.user()).libpq();
    try (var front =
        new Front(
            direct,
            identity.yaml(),
            "backend_password_file: " + file(directory, PASSWORD),
            "listeners:",
            "  proxy: {listen_port: 0, auth_type: cert, tls_client_cert: required, tls_ca_file: "
                + authority.file()
                + "}")) {
      Database proxy = front.db("proxy").as(direct.user(), "");
      psqlAdmitted(proxy, verified + " " + own);
      assertThat(psqlRefused(proxy, verified + " " + another)).contains("certificate auth");
      psqlRefused(proxy, verified + " " + foreign);
      psqlRefused(proxy, verified);
      assertThat(psqlRefused(proxy, "sslmode=disable")).contains("TLS is required");

      psqlAdmitted(front.db(), verified);
      psqlRefused(front.db().as(direct.user(), "wrong"), verified + " " + own);
    }
  }

  @Test
  void anHbaRuleCanAskForACertificateAndAPassword() throws Exception {
    String any = verified + " " + authority.issue("another").libpq();
    try (var front =
        new Front(
            direct,
            identity.yaml(),
            "tls_client_cert: optional",
            "tls_ca_file: " + authority.file(),
            "hba_file: " + file(directory, "hostssl all all all password clientcert=verify-ca"))) {
      psqlAdmitted(front.db(), any);
      psqlRefused(front.db().as(direct.user(), "wrong"), any);
      assertThat(psqlRefused(front.db(), verified)).contains("requires a valid client certificate");
      assertThat(psqlRefused(front.db(), "sslmode=disable")).contains("no hba_file entry");
    }
  }

  @Test
  void aRotatedCertificateServesNewClientsOnceItsKeyHasArrived() throws Exception {
    Issued live = authority.issue("carpool");
    Authority next = new Authority(directory, "next");
    Issued rotated = next.issue("carpool");
    try (var front = new Front(direct, live.yaml());
        Connection before = front.db().open(trusting(authority, "ssl", "true"))) {
      Files.copy(rotated.cert(), live.cert(), REPLACE_EXISTING);
      assertThatThrownBy(front::reload).hasMessageContaining("does not belong");
      admitted(front.db(), trusting(authority, "ssl", "true"));
      Files.copy(rotated.key(), live.key(), REPLACE_EXISTING);
      front.reload();
      admitted(front.db(), trusting(next, "ssl", "true"));
      assertThat(Jdbc.query(before, "SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void noLoginFailsWhileTheCertificateAndAPasswordRotate() throws Exception {
    Authority next = new Authority(directory, "later");
    Path roots = file(directory, Files.readString(authority.file()), Files.readString(next.file()));
    Issued live = authority.issue("carpool");
    String steady = entry(direct.user(), direct.password());
    String changing = direct.server().createRole();
    Path users = file(directory, steady, entry(changing, "secret0"));
    try (var front =
        new Front(
            direct,
            live.yaml(),
            "poolers: 2",
            "auth_file: " + users,
            "backend_password_file: " + file(directory, Postgres.PASSWORD))) {
      var stop = new AtomicBoolean();
      var logins = new AtomicInteger();
      int rounds = 4;
      Parallel.run(
          4,
          index -> {
            try {
              while (index > 0 && !stop.get()) {
                admitted(front.db(), "sslmode", "verify-full", "sslrootcert", roots.toString());
                logins.incrementAndGet();
              }
              for (int round = 1; index == 0 && round <= rounds; round++) {
                Authority signer = round % 2 == 1 ? next : authority;
                Issued rotated = signer.issue("carpool");
                Files.move(rotated.cert(), live.cert(), ATOMIC_MOVE);
                Files.move(rotated.key(), live.key(), ATOMIC_MOVE);
                Files.move(
                    file(directory, steady, entry(changing, "secret" + round)), users, ATOMIC_MOVE);
                front.reload();
                String[] tls = trusting(signer, "ssl", "true");
                admitted(front.db().as(changing, "secret" + round), tls);
                refused("28P01", front.db().as(changing, "secret" + (round - 1)), tls);
                int before = logins.get();
                eventually().until(() -> stop.get() || logins.get() > before + 6);
              }
            } finally {
              stop.set(true);
            }
          });
      assertThat(front.refusals("password")).isEqualTo(rounds);
    }
  }

  private static String[] trusting(Authority root, String name, String value) {
    return new String[] {
      "sslmode", "verify-full", "sslrootcert", root.file().toString(), name, value
    };
  }

  private static String authFile() throws Exception {
    return "auth_file: " + file(directory, entry(direct.user(), stored(direct)));
  }

  private static byte[] startup() {
    return ClientMessages.packet(Wire.PROTOCOL_3_0, "user", direct.user(), "");
  }
}
