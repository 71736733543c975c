package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.Restore;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Wire;
import dev.carpool.tracking.StateCapture;
import java.util.List;
import org.junit.jupiter.api.Test;

/** A listener's channels stay on its last server connection, and nobody can tell. */
class ListenerTransactionsTest {
  private static final String CHANNELS =
      "SELECT string_agg(c, ',' ORDER BY c) FROM pg_listening_channels() c";

  @Test
  void transactionsThatLeaveTheChannelsAloneNeitherRestoreNorProbeThem() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      Wire b = pooler.client();
      a.sql("CREATE TABLE t (n int)");
      a.sql("LISTEN news");
      Runnable work =
          () -> {
            a.sql("BEGIN", "INSERT INTO t VALUES (1)", "COMMIT", "SELECT 1");
            b.sql("INSERT INTO t VALUES (2)");
            a.sql("INSERT INTO t VALUES (3)");
          };
      work.run();
      assertThat(pooler.growth(StateCapture.PROBES, work)).isZero();
      assertThat(pooler.growth(Restore.CHANNEL_RESTORES, work)).isEqualTo(1);
      assertThat(
              pooler.growth(
                  Restore.CHANNEL_RESTORES,
                  () -> a.sql("BEGIN", "SELECT 1", "END", "BEGIN", "SELECT 1", "END")))
          .isEqualTo(1);
    }
  }

  @Test
  void channelsAreAsOnADirectConnectionWhoeverCameBetween() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          a.sql("CREATE FUNCTION leave() RETURNS void LANGUAGE plpgsql AS 'BEGIN UNLISTEN y; END'");
          for (String step :
              List.of(
                  "LISTEN x; LISTEN y; LISTEN z",
                  "BEGIN; SAVEPOINT s; UNLISTEN *; ROLLBACK TO s; UNLISTEN x; COMMIT",
                  "SELECT leave()",
                  "LISTEN y",
                  "SELECT leave()",
                  "DISCARD ALL",
                  "LISTEN x",
                  "UNLISTEN *")) {
            a.sql(step, CHANNELS);
            assertThat(b.value(CHANNELS)).isNull();
            a.sql("SELECT 1");
            s.swap();
            a.send(query("SELECT 1"), query(CHANNELS)).ready();
            a.ready();
            assertThat(b.value(CHANNELS)).isNull();
            a.sql("SELECT 1");
          }
        });
  }

  @Test
  void clientsThatShareOneConnectionGetTheirOwnNotificationsOnceAndNoOthers() {
    int count = 1500;
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      List<Wire> clients = List.of(pooler.client(), pooler.client(), pooler.client());
      clients.get(0).sql("LISTEN c0");
      clients.get(1).sql("LISTEN c1");
      Wire sender = pooler.socket(pooler.direct()).login();
      Parallel.run(
          4,
          i -> {
            for (int n = 0; n < count; n++) {
              if (i == 3) {
                sender.sql("NOTIFY c0, '%d'; NOTIFY c1, '%1$d'".formatted(n));
              } else {
                clients.get(i).sql(n % 3 == 0 ? "SELECT 1" : "BEGIN; SELECT 1; COMMIT");
              }
            }
          });
      clients.get(2).sql("LISTEN c2");
      sender.sql("NOTIFY c0, 'end'; NOTIFY c1, 'end'; NOTIFY c2, 'end'");
      for (int i = 0; i < 3; i++) {
        for (int n = 0; n < count && i < 2; n++) {
          assertThat(clients.get(i).notified()).isEqualTo("c" + i + ":" + n);
        }
        assertThat(clients.get(i).notified()).isEqualTo("c" + i + ":end");
      }
    }
  }
}
