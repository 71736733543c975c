package dev.carpool.e2e.admin;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.LogCapture;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.pooler.HostWatch;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** What SHOW HOSTS, the metrics and the log say as servers stop and start. */
class HostsTest {
  private static final String OFTEN = "backend_check_interval: 100ms";
  private static final String ADMIN = "admin_users: " + Postgres.SUPERUSER;

  private static void await(EmbeddedCarpool pooler, String metric, String host, double value) {
    eventually()
        .until(
            () ->
                Http.get(pooler.carpool().httpPort(), "/metrics")
                        .sum("carpool_host_" + metric, host)
                    == value);
  }

  @Test
  void aLoneHostIsFollowedWithNoClientAndItsLogStaysEmpty() {
    try (Cluster server = Postgres.cluster().start();
        var pooler = EmbeddedCarpool.start(server.admin(), OFTEN, ADMIN)) {
      await(pooler, "up", server.address(), 1);
      String quiet = server.log();
      eventually().during(Duration.ofMillis(500)).until(() -> server.log().equals(quiet));
      server.stop();
      await(pooler, "up", server.address(), 0);
      server.start();
      await(pooler, "up", server.address(), 1);

      pooler.client().sql("SELECT 1");
      try (Wire console = pooler.console()) {
        assertThat(Site.show(console, "HOSTS").get(0))
            .containsEntry("role", "primary")
            .containsEntry("health", "up")
            .containsEntry("chosen", "1");
        server.crash();
        await(pooler, "up", server.address(), 0);
        eventually()
            .untilAsserted(
                () -> {
                  Map<String, String> row = Site.show(console, "HOSTS").get(0);
                  assertThat(row).containsEntry("health", "down");
                  assertThat(row.get("last_error")).contains("refused");
                  assertThat(row.get("last_error_time")).endsWith("UTC");
                });
      }
    }
  }

  @Test
  void aHostThatTakesConnectionsAndSaysNothingIsDown() throws IOException {
    try (var silent = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        var pooler =
            EmbeddedCarpool.start(
                Postgres.shared().admin().via(silent.getLocalPort()),
                OFTEN,
                "backend_connect_timeout: 100ms")) {
      eventually()
          .untilAsserted(
              () ->
                  assertThat(Http.get(pooler.carpool().httpPort(), "/metrics").body())
                      .containsPattern("carpool_host_up\\{.*} 0"));
    }
  }

  @Test
  void preferStandbySaysWhenItMovesToThePrimary() {
    try (var log = new LogCapture(HostWatch.class.getName());
        Cluster primary = Postgres.cluster().start();
        Cluster standby = primary.standby();
        var pooler =
            EmbeddedCarpool.start(
                primary.admin(),
                "backend: [%s, %s]".formatted(primary.address(), standby.address()),
                "backend_target: prefer-standby",
                OFTEN,
                ADMIN);
        Wire console = pooler.console()) {
      Wire client = pooler.client();
      client.sql("SELECT 1");
      await(pooler, "chosen", standby.address(), 1);
      assertThat(Site.show(console, "HOSTS"))
          .extracting(
              row ->
                  row.get("role")
                      + " "
                      + row.get("chosen")
                      + " "
                      + row.get("timeline")
                      + " "
                      + (row.get("lag") != null))
          .containsExactly("primary 0 1 false", "standby 1 1 true");

      standby.configure("hot_standby", "off");
      standby.stop();
      await(pooler, "up", standby.address(), 0);
      client.sql("SELECT 1");
      await(pooler, "chosen", primary.address(), 1);
      eventually()
          .untilAsserted(
              () ->
                  assertThat(log.text())
                      .contains(
                          "prefer-standby now leads to " + primary.address(),
                          standby.address() + " does not answer"));

      // It now answers a knock, and lets nobody in.
      standby.start();
      eventually()
          .untilAsserted(
              () ->
                  assertThat(Site.show(console, "HOSTS").get(1))
                      .containsEntry("health", "down")
                      .containsEntry(
                          "last_error", "the database system is not accepting connections"));
    }
  }

  @Test
  void everyBackendIsFoundAndAnUnusedDefaultIsLeftAlone() {
    var config =
        ConfigLoader.parse(
            "{databases: {a: {backend: [x, y]}}, users: {u: {backend_target: standby}}}");
    assertThat(config.backends())
        .contains(config.pool("a", "u").backend(), config.pool("a", "v").backend());
    assertThat(config.isLeftOver(config.backend().hosts().get(0))).isTrue();
    assertThat(config.isLeftOver(new HostPort("x", 5432))).isFalse();
  }
}
