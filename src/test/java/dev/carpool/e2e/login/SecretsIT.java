package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.StartupPacket;
import java.net.URI;
import java.nio.file.Path;
import java.util.HexFormat;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What clients send stays out of the log and the metrics, or stays on its own line. */
class SecretsIT {
  @Test
  void noPasswordOrLiteralIsLoggedAndNoNameStartsALine(@TempDir Path directory) throws Exception {
    Authority.Issued identity = new Authority(directory, "ours").issue("carpool");
    try (var direct = Postgres.shared().createDatabase();
        var carpool =
            CarpoolProcess.start(
                Postgres.shared(),
                "--log-level=debug",
                "--tls-cert-file=" + identity.cert(),
                "--tls-key-file=" + identity.key())) {
      Database front = direct.via(carpool.port());
      try (var client = new Wire(front).login()) {
        client.sql("SET app.key = 'hunter2'", "SELECT 'hunter2'");
        client.fails("22P02", "SELECT 'hunter2'::int");
      }
      try (var client = new Wire(front)) {
        assertThat(client.send(ClientMessages.packet(StartupPacket.SSL_CODE)).readByte())
            .isEqualTo('S');
        client.send(ClientMessages.message('p', "hunter2"));
        eventually().until(() -> carpool.log().contains("TLS failed"));
      }
      refused("28P01", front.as("x\nFORGED", "hunter2"));
      eventually().until(() -> carpool.log().contains("FORGED"));

      URI metrics = URI.create("http://127.0.0.1:" + carpool.httpPort() + "/metrics");
      try (var page = metrics.toURL().openStream()) {
        assertThat(carpool.log() + new String(page.readAllBytes(), UTF_8))
            .contains("carpool_")
            .doesNotContain(
                "hunter2",
                HexFormat.of().formatHex("hunter2".getBytes(UTF_8)),
                Postgres.PASSWORD,
                "\nFORGED");
      }
    }
  }
}
