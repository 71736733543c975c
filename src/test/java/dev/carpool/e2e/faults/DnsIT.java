package dev.carpool.e2e.faults;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A host name moves. The jar's JVM resolves names from a file that the test writes. */
class DnsIT {
  private static final String ADDRESS = "SELECT host(inet_server_addr())";

  @TempDir private Path dir;

  @Test
  void connectionsFollowTheNameToAnotherServerAndOpenTransactionsFinishFirst() throws IOException {
    try (Cluster server = Postgres.cluster().start();
        Cluster successor = server.standby()) {
      successor.promote();
      moveToSecondAddress(successor, server.port());
      try (var pooler = pooler(server);
          Wire client = new Wire(server.admin().via(pooler.port())).login();
          Wire open = new Wire(server.admin().via(pooler.port())).login();
          Wire listener = new Wire(server.admin().via(pooler.port())).login()) {
        listener.sql("LISTEN news");
        open.sql("BEGIN; SELECT 1");
        assertThat(client.value(ADDRESS)).isEqualTo("127.0.0.1");

        answer("127.0.0.2");
        eventually().until(() -> client.value(ADDRESS), "127.0.0.2"::equals);
        assertThat(listener.drain().expect("08006").errorText()).contains("new address");
        assertThat(open.value(ADDRESS)).isEqualTo("127.0.0.1");
        assertThat(open.sql("COMMIT", ADDRESS).value()).isEqualTo("127.0.0.2");
      }
    }
  }

  @Test
  void aNameThatRotatesOverOneServersAddressesKeepsItsPoolAndItsListeners() throws IOException {
    try (Cluster server =
        Postgres.cluster().setting("listen_addresses", "127.0.0.1,127.0.0.2").start()) {
      Database db = server.createDatabase();
      try (var pooler = pooler(server);
          Wire client = new Wire(db.via(pooler.port())).login();
          Wire listener = new Wire(db.via(pooler.port())).login()) {
        listener.sql("LISTEN news");
        movesOnceAndThenStays(client);
        client.sql("NOTIFY news, 'still here'");
        assertThat(listener.notified()).contains("still here");
      }
    }
  }

  @Test
  void aNameThatRotatesOverStandbysKeepsItsPool() throws IOException {
    try (Cluster primary = Postgres.cluster().start();
        Cluster first = primary.standby();
        Cluster second = primary.standby()) {
      moveToSecondAddress(second, first.port());
      try (var pooler = pooler(first);
          Wire client = new Wire(primary.admin().via(pooler.port())).login()) {
        movesOnceAndThenStays(client);
      }
    }
  }

  private void movesOnceAndThenStays(Wire client) throws IOException {
    assertThat(client.value(ADDRESS)).isEqualTo("127.0.0.1");
    answer("127.0.0.2");
    eventually().until(() -> client.value(ADDRESS), "127.0.0.2"::equals);
    answer("127.0.0.1");
    eventually()
        .during(Duration.ofSeconds(4))
        .until(() -> client.value(ADDRESS), "127.0.0.2"::equals);
  }

  private static void moveToSecondAddress(Cluster server, int port) {
    server.configure("listen_addresses", "127.0.0.2");
    server.configure("port", "" + port);
    server.restart();
  }

  private CarpoolProcess pooler(Cluster server) throws IOException {
    String options =
        "-Dvertx.disableDnsResolver=true -Dsun.net.inetaddr.ttl=0 -Djdk.net.hosts.file="
            + answer("127.0.0.1");
    return CarpoolProcess.start(
        Map.of("JAVA_TOOL_OPTIONS", options),
        List.of("--backend", "db.test:" + server.port(), "--poolers=1"));
  }

  private Path answer(String address) throws IOException {
    return Files.writeString(dir.resolve("hosts"), address + " db.test\n");
  }
}
