package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Subprocess;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** How the built jar stops. */
class ShutdownIT {
  @TempDir Path directory;

  static void assertExitsZero(CarpoolProcess carpool) throws InterruptedException {
    assertThat(carpool.process().waitFor(20, TimeUnit.SECONDS)).isTrue();
    assertThat(carpool.process().exitValue()).isZero();
  }

  @Test
  void sigtermWaitsForClientsAndCtrlCOnlyForTransactions() throws Exception {
    try (Site site = new Site(directory, 2, "shutdown_timeout: 10m");
        Wire busy = site.client();
        Wire idle = site.client()) {
      busy.sql("CREATE TABLE t (n int)", "BEGIN", "INSERT INTO t VALUES (1)");
      assertThat(site.get("/readyz").status()).isEqualTo(200);
      site.process.process().destroy();

      eventually().until(() -> site.get("/readyz").status() == 503);
      site.process.process().destroy();
      site.console.sql("SHUTDOWN WAIT_FOR_CLIENTS");
      site.console.fails("42601", "SHUTDOWN SOON");
      site.reload("max_pool_size: 7", "shutdown_timeout: 10m");
      assertThat(site.show("CONFIG", "key", "max_pool_size").get(0)).containsEntry("value", "7");
      assertThat(idle.value("SELECT 1")).isEqualTo("1");

      interrupt(site);
      idle.drain().expect("57P01");
      assertThat(site.get("/healthz").status()).isEqualTo(200);
      assertThat(site.show("WAITS")).hasSize(1);
      busy.sql("COMMIT");
      busy.drain().expect("57P01");
      assertExitsZero(site.process);
      assertThat(site.direct.query("SELECT count(*) FROM t")).isEqualTo("1");
    }
  }

  @Test
  void atTheDeadlineQueriesAreCancelledAndClientsTold() throws Exception {
    try (Site site = new Site(directory, 1, "shutdown_timeout: 500ms");
        Wire sleeper = site.client()) {
      sleeper.send(query("SELECT pg_sleep(600)"));
      eventually().until(() -> site.backends("wait_event = 'PgSleep'") == 1);
      site.console.sql("SHUTDOWN WAIT_FOR_SERVERS");
      sleeper.drain().expect("57P01");
      assertExitsZero(site.process);
      eventually().until(() -> site.backends("true") == 0);
    }
  }

  @Test
  void resumeStillWorksAfterSigterm() throws Exception {
    try (Site site = new Site(directory, 1);
        Wire waiter = site.client()) {
      site.console.sql("PAUSE");
      waiter.send(query("SELECT 42"));
      site.awaitClients("waiting", 1);
      site.process.process().destroy();
      eventually().until(() -> site.get("/readyz").status() == 503);
      site.console.send(query("RESUME"));
      assertThat(waiter.ready().value()).isEqualTo("42");
      waiter.close();
      assertExitsZero(site.process);
    }
  }

  /** A shell makes its background jobs ignore SIGINT, and the JVM respects that. */
  private static void interrupt(Site site) throws IOException {
    String pid = Long.toString(site.process.process().pid());
    Path status = Path.of("/proc", pid, "status");
    if (Files.exists(status)
        && Files.readAllLines(status).stream().anyMatch(l -> l.matches("SigIgn:.*[2367abef]"))) {
      site.console.sql("SHUTDOWN");
    } else {
      Subprocess.run(List.of("sh", "-c", "kill -INT " + pid), Map.of()).orThrow();
    }
  }
}
