package dev.carpool.e2e.admin;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** What clients see while a stopping Carpool waits for them to leave. */
class DrainTest {
  private static Future<?> stop(EmbeddedCarpool pooler) {
    Future<?> stopped = pooler.carpool().shutdown(() -> false);
    // Commands reach a pooler in order.
    pooler.count(Stats.REQUESTS_STARTED);
    return stopped;
  }

  @Test
  void connectedClientsAreServedUntilTheLastLeaves() throws Exception {
    try (var pooler = EmbeddedCarpool.start("shutdown_timeout: 10m", "admin_users: postgres")) {
      Wire early = pooler.socket(pooler.front());
      Wire client = pooler.client();
      Future<?> stopped = stop(pooler);

      pooler.socket(pooler.front()).startup(Wire.PROTOCOL_3_0).expect("57P03");
      pooler.console().sql("SHOW POOLS");
      client.sql("CREATE TABLE t (n int)", "BEGIN", "INSERT INTO t VALUES (1)", "COMMIT");
      client.close();
      eventually().until(() -> pooler.count(ClientCloseReason.LEFT.counter) == 1);

      assertThat(early.login().value("SELECT count(*) FROM t")).isEqualTo("1");
      assertThat(stopped.isComplete()).isFalse();
      early.close();
      stopped.await(20, TimeUnit.SECONDS);
    }
  }

  @Test
  void longIdleClientsGoFirstAndTheRestBetweenTransactionsAtTheEnd() throws Exception {
    try (var pooler = EmbeddedCarpool.start("shutdown_timeout: 9s")) {
      Wire idle = pooler.client();
      Wire pinned = pooler.client();
      Wire open = pooler.client();
      Wire busy = pooler.client();
      pinned.sql("SELECT pg_advisory_lock(1)");
      open.sql("BEGIN", "CREATE TABLE t (n int)");
      // Four seconds make all four older than the wait will be long.
      Thread.sleep(2000);
      Wire young = pooler.client();
      Thread.sleep(2000);
      busy.sql("SELECT 1");
      Future<?> stopped = stop(pooler);

      idle.drain().expect("57P01");
      assertThat(List.of(young, pinned, open, busy)).noneMatch(Wire::hasInput);
      pinned.drain().expect("57P01");
      busy.drain().expect("57P01");
      open.sql("COMMIT");
      open.drain().expect("57P01");
      stopped.await(20, TimeUnit.SECONDS);
      assertThat(pooler.direct().query("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void spareServerConnectionsClose() {
    try (var pooler = EmbeddedCarpool.start("shutdown_timeout: 10m", "min_pool_size: 4")) {
      Wire client = pooler.client();
      client.sql("SELECT 1");
      pooler.awaitBackends(4, "true");
      var unused = stop(pooler);
      pooler.awaitBackends(1, "true");
      assertThat(client.value("SELECT 2")).isEqualTo("2");
    }
  }
}
