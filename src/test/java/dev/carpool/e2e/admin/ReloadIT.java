package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Reloads of the built jar, as clients and operators see them. */
class ReloadIT {
  @TempDir Path directory;

  private static Set<String> pids(Site site) {
    return site.show("SERVERS", "database", site.direct.name()).stream()
        .map(row -> row.get("remote_pid"))
        .collect(Collectors.toSet());
  }

  /** Opens so many transactions at once, and ends them. */
  private static void fill(Site site, int connections) {
    List<Wire> clients = Stream.generate(site::client).limit(connections).toList();
    clients.forEach(client -> client.sql("BEGIN", "SELECT"));
    clients.forEach(client -> client.sql("COMMIT"));
    clients.forEach(Wire::close);
  }

  @Test
  void poolsGrowAndShrinkAndOnlyConnectionsToAnOldBackendGo() throws IOException {
    try (Site site = new Site(directory, 1, "max_pool_size: 1");
        Tap tap = new Tap();
        Wire holder = site.client();
        Wire waiter = site.client()) {
      holder.sql("BEGIN");
      waiter.send(query("BEGIN"));
      site.awaitClients("waiting", 1);

      // The way in which the kubelet updates a ConfigMap: a link is swapped, and nobody is told.
      Path next =
          Files.writeString(
              directory.resolve("next.yaml"),
              Files.readString(site.file).replace("max_pool_size: 1", "max_pool_size: 4"));
      Files.move(
          Files.createSymbolicLink(directory.resolve("link"), next),
          site.file,
          StandardCopyOption.ATOMIC_MOVE);
      waiter.ready();
      waiter.sql("COMMIT");
      holder.sql("COMMIT");
      fill(site, 4);
      Set<String> four = pids(site);
      assertThat(four).hasSize(4);

      String elsewhere = "{backend: '127.0.0.1:" + tap.port() + "'}";
      site.reload(
          "max_pool_size: 4",
          "query_wait_timeout: 30",
          "databases: {unrelated: " + elsewhere + "}");
      fill(site, 4);
      assertThat(pids(site)).isEqualTo(four);

      site.reload("max_pool_size: 2");
      eventually().untilAsserted(() -> assertThat(pids(site)).hasSize(2).isSubsetOf(four));

      String pid = holder.sql("BEGIN", "SELECT pg_backend_pid()").value();
      site.reload("max_pool_size: 2", "databases: {" + site.direct.name() + ": " + elsewhere + "}");
      assertThat(holder.value("SELECT pg_backend_pid()")).isEqualTo(pid);
      holder.sql("COMMIT");
      fill(site, 2);
      assertThat(site.show("SERVERS", "database", site.direct.name()))
          .hasSize(2)
          .allMatch(row -> row.get("port").equals(Integer.toString(tap.port())));
    }
  }

  @Test
  void noClientOrLoginFailsAndABadFileChangesNothing() throws Exception {
    try (Site site = new Site(directory, 2);
        Tap tap = new Tap()) {
      site.direct.execute("CREATE TABLE t (n int)");
      var stop = new AtomicBoolean();
      var inserts = new AtomicInteger();
      Parallel.run(
          5,
          index -> {
            while (index > 0 && !stop.get()) {
              try (Wire client = site.client()) {
                client.sql("INSERT INTO t VALUES (1)", "SELECT 1");
                inserts.incrementAndGet();
              }
            }
            for (int round = 0; index == 0 && round < 10; round++) {
              int before = inserts.get();
              String backend = round % 4 < 2 ? site.server.address() : "127.0.0.1:" + tap.port();
              site.reload("max_pool_size: " + (1 + round % 3), "backend: " + backend);
              eventually().until(() -> inserts.get() > before + 8);
            }
            stop.set(true);
          });
      assertThat(site.direct.query("SELECT count(*) FROM t")).isEqualTo(inserts.toString());

      site.reload("max_pool_size: 7");
      site.write("max_pool_size: 9", "max_pol_size: 3");
      assertThat(site.console.fails("F0000", "RELOAD").errorText()).contains("max_pol_size");
      assertThat(site.show("CONFIG", "key", "max_pool_size").get(0)).containsEntry("value", "7");
      assertThat(site.metric("carpool_config_last_reload_successful")).isZero();
      assertThat(site.metric("carpool_config_reloads_total", "failure")).isPositive();

      site.reload("max_pool_size: 9", "http_host: localhost");
      assertThat(site.metric("carpool_config_last_reload_successful")).isOne();
      assertThat(site.metric("carpool_config_keys_needing_restart")).isOne();
      assertThat(site.show("CONFIG", "key", "http_host").get(0))
          .containsEntry("value", "127.0.0.1")
          .containsEntry("changeable", "no");
    }
  }
}
