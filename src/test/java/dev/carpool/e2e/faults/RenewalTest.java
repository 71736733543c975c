package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Reloads, retirement and shutdown, with clients at work. */
class RenewalTest {
  private static final String PID = "SELECT pg_backend_pid() + 0";

  @Test
  void aReloadKeepsUnaffectedBackendsAppliesSizesAndFailsNoLogin() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire client = pooler.client();
      String pid = client.value(PID);
      try (Load logins =
          new Load(
              pooler.clients(3),
              (unused, n) -> {
                try (Wire newcomer = new Wire(pooler.front())) {
                  newcomer.login().sql("SELECT 1");
                }
              })) {
        for (int round = 0; round < 5; round++) {
          pooler.reload(pooler.direct(), "max_pool_size: 1", "query_timeout: " + (60 + round));
          logins.awaitProgress();
        }
      }
      assertThat(client.value(PID)).isEqualTo(pid);

      pooler.reload(pooler.direct(), "max_pool_size: 4");
      List<Wire> holders = Stream.generate(pooler::holder).limit(4).toList();
      pooler.reload(pooler.direct(), "max_pool_size: 4", "max_server_connections: 3");
      holders.forEach(holder -> holder.sql("COMMIT"));
      eventually().until(() -> pooler.backends("true") <= 3);
      pooler.reload(pooler.direct(), "max_pool_size: 1");
      pooler.awaitBackends(1, "true");
    }
  }

  @Test
  void aNewHostTakesOverOnceTransactionsHaveEnded() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start();
        Load load = Load.reads(pooler.clients(5))) {
      Wire open = pooler.holder();
      String pid = open.value(PID);
      pooler.reload(pooler.direct().via(tap.port()));
      load.awaitProgress();
      assertThat(open.value(PID)).isEqualTo(pid);
      open.sql("COMMIT", "SELECT 'moved'");
      assertThat(tap.take()).anyMatch(sent -> sent.message().body().contains("moved"));
      pooler.awaitBackends(0, "pid = " + pid);
    }
  }

  @Test
  void aConnectionServesUntilItsSuccessorIsOpen() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(tap, "server_lifetime: 500ms", "max_pool_size: 1")) {
      Wire client = pooler.client();
      String pid = client.value(PID);
      tap.hold("pg_db_role_setting");
      tap.awaitHeld();
      assertThat(client.value(PID)).isEqualTo(pid);
      tap.release();
      eventually().until(() -> !client.value(PID).equals(pid));
      pooler.awaitBackends(0, "pid = " + pid);
    }
  }

  @Test
  void atTheShutdownDeadlineQueriesAreCancelledAndClientsTold() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("shutdown_timeout: 1500ms")) {
      Wire client = pooler.client().send(query("SELECT pg_sleep(60)"));
      pooler.awaitBlocked(1);
      pooler.carpool().shutdown(() -> true).await();
      client.drain().expect("57P01");
      pooler.awaitBackends(0, "true");
    }
  }

  @Test
  void poolsThatNobodyEnteredAreForgotten() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pools: 2")) {
      for (int round = 0; round < 4; round++) {
        Database absent = pooler.front().named("absent" + round);
        eventually()
            .until(
                () -> pooler.socket(absent).startup(Wire.PROTOCOL_3_0).errors(),
                List.of("3D000")::equals);
      }
    }
  }
}
