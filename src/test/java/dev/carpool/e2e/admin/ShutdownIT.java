package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Wire;
import java.nio.file.Path;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** How the built jar stops. */
class ShutdownIT {
  @TempDir Path directory;

  private static void assertExitsZero(Site site) throws InterruptedException {
    assertThat(site.process.process().waitFor(20, TimeUnit.SECONDS)).isTrue();
    assertThat(site.process.process().exitValue()).isZero();
  }

  @Test
  void sigtermFailsReadinessEndsIdleClientsAndLetsATransactionFinish() throws Exception {
    try (Site site = new Site(directory, 2);
        Wire busy = site.client();
        Wire idle = site.client()) {
      busy.sql("CREATE TABLE t (n int)", "BEGIN", "INSERT INTO t VALUES (1)");
      assertThat(site.get("/readyz").status()).isEqualTo(200);
      site.process.process().destroy();

      idle.drain().expect("57P01");
      assertThat(site.get("/readyz").status()).isEqualTo(503);
      assertThat(site.get("/healthz").status()).isEqualTo(200);
      assertThat(site.show("WAITS")).hasSize(1);
      busy.sql("COMMIT");
      busy.drain().expect("57P01");
      assertExitsZero(site);
      assertThat(site.direct.query("SELECT count(*) FROM t")).isEqualTo("1");
    }
  }

  @Test
  void atTheDeadlineQueriesAreCancelledAndClientsTold() throws Exception {
    try (Site site = new Site(directory, 1, "shutdown_timeout: 500ms");
        Wire sleeper = site.client()) {
      sleeper.send(query("SELECT pg_sleep(600)"));
      eventually().until(() -> site.backends("wait_event = 'PgSleep'") == 1);
      site.console.sql("SHUTDOWN");
      sleeper.drain().expect("57P01");
      assertExitsZero(site);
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
      assertExitsZero(site);
    }
  }
}
