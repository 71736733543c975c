package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import java.util.List;
import org.junit.jupiter.api.Test;

/** A backend or a client disappears in the middle of things. */
class LostConnectionTest {
  @Test
  void anIdleConnectionThatDiesIsReplacedUnseen() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire client = pooler.client();
      client.sql("CREATE TABLE t (n int)", "SET application_name = mine");
      client.batch(parse("add", "INSERT INTO t VALUES (1)"));
      pooler.kill("true");
      eventually().until(() -> pooler.count(ServerCloseReason.LOST.counter) > 0);
      assertThat(client.batch(call("add")).types()).isEqualTo("2CZ");
      assertThat(client.value("SHOW application_name")).isEqualTo("mine");
    }
  }

  @Test
  void readersSurviveTheTerminationOfEveryBackend() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 20");
        Load load = Load.reads(pooler.clients(50))) {
      for (int round = 0; round < 10; round++) {
        pooler.kill("true");
        load.awaitProgress();
      }
      assertThat(pooler.count(ServerCloseReason.LOST.counter)).isGreaterThanOrEqualTo(10);
    }
  }

  @Test
  void aReadInFlightIsRepeatedButAWriteGetsPostgresqlsOneError() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire reader = pooler.client();
      Wire writer = pooler.client();
      writer.sql("CREATE TABLE t (n int)");
      reader.sql("SELECT count(*) FROM t");
      pooler.inspect("BEGIN", "LOCK t");
      writer.send(query("INSERT INTO t VALUES (1)"));
      awaitLockWaiters(pooler, 1);
      reader.send(query("SELECT count(*) FROM t"));
      awaitLockWaiters(pooler, 2);
      pooler.inspect("SELECT pg_terminate_backend(pid, 5000)" + waiters(), "COMMIT");
      assertThat(writer.drain().expect("57P01").types()).isEqualTo("E");
      assertThat(reader.ready().types()).isEqualTo("TDCZ");
      assertThat(reader.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void anOpenTransactionAndAPinnedClientGetTheError() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire open = pooler.holder();
      Wire pinned = pooler.client();
      pinned.sql("CREATE TEMP TABLE t (n int)", "SELECT * FROM t");
      pooler.kill("true");
      open.drain().expect("57P01");
      pinned.drain().expect("57P01");
    }
  }

  @Test
  void aCommitThatWasNotAnsweredIsNeitherRepeatedNorReported() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap)) {
      Wire client = pooler.client();
      client.sql("CREATE TABLE t (n int)", "BEGIN", "INSERT INTO t VALUES (1)");
      tap.cut("COMMIT -- mine");
      assertThat(client.send(query("COMMIT -- mine")).drain().expect("08006").types())
          .isEqualTo("E");
      assertThat(pooler.client().value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void aWaitingClientGetsAPermanentRefusalAtOnce() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire client = pooler.client();
      pooler.inspect("ALTER ROLE " + pooler.direct().user() + " NOLOGIN");
      client.send(query("SELECT 1")).drain().expect("28000");
    }
  }

  @Test
  void abandonedQueriesAreCancelledAndQueuedOnesNeverRun() {

    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3")) {
      Wire stayer = pooler.client();
      stayer.sql("CREATE TABLE t (n int)");
      List<Wire> leavers = pooler.clients(3);
      leavers.forEach(client -> client.send(query("SELECT pg_sleep(60)")));
      pooler.awaitBlocked(3);
      pooler.enqueue(pooler.client(), query("INSERT INTO t VALUES (1)")).close();
      eventually().until(() -> pooler.count(ClientCloseReason.LEFT.counter) == 1);
      leavers.forEach(Wire::close);
      assertThat(stayer.value("SELECT count(*) FROM t")).isEqualTo("0");
      pooler.awaitBlocked(0);
    }
  }

  @Test
  void aBackendThatIsSlowToExitKeepsItsPlaceInThePool() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire leaver = pooler.client();
      Wire next = pooler.client();
      leaver.sql("BEGIN");
      leaver.send(
          query(
              "DO $$ BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN"
                  + " PERFORM pg_sleep(0.3); END $$"));
      pooler.awaitBlocked(1);
      leaver.close();
      assertThat(next.value("SELECT count(*) FROM pg_stat_activity WHERE usename = user"))
          .isEqualTo("1");
    }
  }

  private static void awaitLockWaiters(EmbeddedCarpool pooler, int count) {
    eventually()
        .until(() -> pooler.inspect("SELECT count(*)" + waiters()).value().equals("" + count));
  }

  private static String waiters() {
    return " FROM pg_locks WHERE NOT granted AND relation = 't'::regclass";
  }
}
