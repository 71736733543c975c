package dev.carpool.e2e.faults;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A host name moves. The jar's JVM resolves names from a file that the test writes. */
class DnsIT {
  private static final String ADDRESS = "SELECT host(inet_server_addr())";

  @Test
  void connectionsFollowTheNameAndOpenTransactionsFinishFirst(@TempDir Path dir)
      throws IOException {
    Path hosts = Files.writeString(dir.resolve("hosts"), "127.0.0.1 db.test\n");
    String options =
        "-Dvertx.disableDnsResolver=true -Dsun.net.inetaddr.ttl=0 -Djdk.net.hosts.file=" + hosts;
    try (Cluster server =
            Postgres.cluster().setting("listen_addresses", "127.0.0.1,127.0.0.2").start();
        var pooler =
            CarpoolProcess.start(
                Map.of("JAVA_TOOL_OPTIONS", options),
                List.of("--backend", "db.test:" + server.port(), "--poolers=1"));
        Wire client = new Wire(server.admin().via(pooler.port())).login();
        Wire open = new Wire(server.admin().via(pooler.port())).login();
        Wire listener = new Wire(server.admin().via(pooler.port())).login()) {
      listener.sql("LISTEN news");
      open.sql("BEGIN; SELECT 1");
      assertThat(client.value(ADDRESS)).isEqualTo("127.0.0.1");

      Files.writeString(hosts, "127.0.0.2 db.test\n");
      eventually().until(() -> client.value(ADDRESS), "127.0.0.2"::equals);
      assertThat(listener.drain().expect("08006").errorText()).contains("new address");
      assertThat(open.value(ADDRESS)).isEqualTo("127.0.0.1");
      assertThat(open.sql("COMMIT", ADDRESS).value()).isEqualTo("127.0.0.2");
    }
  }
}
