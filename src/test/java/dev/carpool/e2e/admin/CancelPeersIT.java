package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Two replicas, each of which has both as its peers, as behind a headless Service. */
class CancelPeersIT {
  @TempDir Path first;
  @TempDir Path second;

  private static void cancelAt(Site site, byte[] request) {
    try (Wire socket = new Wire(site.pooled)) {
      assertThat(socket.send(request).readByte()).isEqualTo(-1);
    }
  }

  private static double forwards(Site site) {
    return site.metric("carpool_cancel_forwards_total", "sent");
  }

  @Test
  void aCancelAtTheWrongReplicaTakesOneHop() throws IOException {
    try (Site right = new Site(first, 2);
        Site wrong = new Site(second, 1);
        Wire client = right.client()) {
      client.send(query("SELECT pg_sleep(600)"));
      eventually().until(() -> right.backends("wait_event = 'PgSleep'") == 1);
      cancelAt(wrong, client.cancelRequest());
      assertThat(forwards(wrong)).isZero();
      assertThat(right.metric("carpool_cancels_total")).isZero();

      int dead;
      try (var closed = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
        dead = closed.getLocalPort();
      }
      String peers =
          "cancel_peers: ['127.0.0.1:%d', '%s', '%s']"
              .formatted(dead, wrong.pooled.address(), right.pooled.address());
      right.reload(peers);
      wrong.reload(peers);
      cancelAt(wrong, client.cancelRequest());
      client.ready("57014");
      assertThat(forwards(wrong)).isEqualTo(2);
      assertThat(wrong.metric("carpool_cancel_forwards_total", "failed")).isOne();

      // A key that is known here goes nowhere, and one that nobody knows does not circle.
      client.cancel();
      byte[] unknown = client.cancelRequest();
      unknown[unknown.length - 1] ^= 1;
      cancelAt(wrong, unknown);
      assertThat(forwards(wrong)).isEqualTo(4);
      assertThat(forwards(right)).isZero();

      // A replica that is draining still runs queries that a client may want to cancel.
      client.send(query("SELECT pg_sleep(600)"));
      eventually().until(() -> right.backends("wait_event = 'PgSleep'") == 1);
      right.process.process().destroy();
      eventually().until(() -> right.get("/readyz").status() == 503);
      cancelAt(wrong, client.cancelRequest());
      client.ready("57014");
    }
  }

  @Test
  void aNameStandsForAllItsAddressesAndForwardingIsRationed() throws IOException {
    List<String> aliases = IntStream.range(0, 250).mapToObj(i -> "alias" + i).toList();
    Path hosts =
        Files.writeString(
            first.resolve("hosts"),
            "127.0.0.2 peers\n127.0.0.1 peers localhost " + String.join(" ", aliases) + "\n");
    Path config = first.resolve("carpool.yaml");
    try (Site right = new Site(second, 1);
        Wire client = right.client();
        CarpoolProcess wrong =
            CarpoolProcess.start(
                Map.of(
                    "JAVA_TOOL_OPTIONS",
                    "-Dvertx.disableDnsResolver=true -Djdk.net.hosts.file=" + hosts),
                List.of(
                    "--config",
                    Files.writeString(config, "cancel_peers: peers:" + right.pooled.port())
                        .toString(),
                    "--backend",
                    right.server.address()))) {
      Runnable cancel =
          () -> {
            try (Wire socket = new Wire(right.pooled.via(wrong.port()))) {
              socket.send(client.cancelRequest()).drain();
            }
          };
      client.send(query("SELECT pg_sleep(600)"));
      eventually().until(() -> right.backends("wait_event = 'PgSleep'") == 1);
      cancel.run();
      client.ready("57014");
      assertThat(Http.get(wrong.httpPort(), "/metrics").sum("carpool_cancel_forwards_total"))
          .isEqualTo(2);

      Files.writeString(
          config,
          "cancel_peers: "
              + aliases.stream().map(name -> name + ":" + right.pooled.port()).toList());
      eventually().until(() -> wrong.log().contains("configuration reloaded"));
      cancel.run();
      assertThat(
              Http.get(wrong.httpPort(), "/metrics")
                  .sum("carpool_cancel_forwards_total", "dropped"))
          .isGreaterThanOrEqualTo(50);
    }
  }
}
