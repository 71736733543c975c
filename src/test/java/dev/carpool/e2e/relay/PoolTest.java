package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Wire.PROTOCOL_3_0;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Who gets a server connection, and when. */
class PoolTest {
  private static final String PID = "SELECT pg_backend_pid() + 0";

  private static void assertRefusal(ServerMessages reply, String sqlState, String setting) {
    assertThat(reply.expect(sqlState).errorText()).contains(setting);
  }

  /** Asserts that exactly this many transactions can be open at once. */
  private static void assertCapacity(EmbeddedCarpool pooler, Database database, int size) {
    for (int i = 0; i < size; i++) {
      pooler.socket(database).login().sql("BEGIN; SELECT 1");
    }
    Wire surplus = pooler.socket(database).login().send(query("BEGIN; SELECT 1"));
    assertThat(surplus.until("Z").errorText()).contains("query_wait_timeout");
  }

  @Test
  void aReloadDuringAPoolsFirstLoginWaitsForItsCredential() throws Exception {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "min_pool_size: 2")) {
      tap.hold("pg_show_all_settings");
      var login = CompletableFuture.supplyAsync(() -> pooler.client().value("SELECT 1"));
      tap.awaitHeld();
      try {
        pooler.carpool().reload(pooler.carpool().config()).await(20, TimeUnit.SECONDS);
      } finally {
        tap.release();
      }
      assertThat(login.get()).isEqualTo("1");
    }
  }

  @Test
  void anIdleConnectionIsReusedBeforeAnotherIsOpened() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      List<String> pids = new ArrayList<>();
      for (int i = 0; i < 10; i++) {
        Wire client = pooler.client();
        pids.add(client.value(PID));
        // A check for DDL outlasts that answer. This names nothing, so it has none.
        client.sql("SELECT 1");
      }
      assertThat(pids).containsOnly(pids.get(0));
    }
  }

  @Test
  void thePoolNeverGrowsPastMaxPoolSize() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3")) {
      Set<String> pids = ConcurrentHashMap.newKeySet();
      Parallel.run(
          20,
          index -> {
            Wire client = pooler.client();
            for (int i = 0; i < 10; i++) {
              pids.add(client.sql("BEGIN", PID + ", pg_sleep(0.002)").value());
              client.sql("COMMIT");
            }
          });
      assertThat(pids).hasSize(3);
    }
  }

  @Test
  void waitersAreServedInArrivalOrder() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire holder = pooler.client();
      holder.sql("CREATE SEQUENCE ticket", "SELECT nextval('ticket')", "BEGIN", "SELECT 1");
      var waiters = new ArrayList<>(pooler.clients(10));
      Collections.shuffle(waiters, new Random(1));
      waiters.forEach(waiter -> pooler.enqueue(waiter, query("SELECT nextval('ticket')")));
      holder.sql("COMMIT");
      assertThat(waiters.stream().map(waiter -> Integer.valueOf(waiter.ready().value())))
          .isSorted();
    }
  }

  @Test
  void aWaiterThatLeavesGivesUpItsPlace() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire holder = pooler.holder();
      pooler.enqueue(pooler.client(), query("BEGIN")).close();
      Wire next = pooler.enqueue(pooler.client(), query("SELECT 1"));
      holder.sql("COMMIT");
      assertThat(next.ready().value()).isEqualTo("1");
    }
  }

  @Test
  void clientsAreSpreadOverPoolersThatEachKeepTheirOwnPool() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("poolers: 3", "max_pool_size: 1")) {
      assertThat(pooler.clients(30).stream().map(client -> client.value(PID)).distinct())
          .hasSize(3);
    }
  }

  @Test
  void aWaitEndsAtQueryWaitTimeoutAndTheRequestNeverRuns() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 1", "query_wait_timeout: 700ms")) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      Wire holder = pooler.holder();
      Wire simple = pooler.client().send(query("INSERT INTO t VALUES (1)"));
      Wire extended = pooler.client().send(run("INSERT INTO t VALUES (2)"), sync());
      assertRefusal(simple.until("Z"), "53300", "query_wait_timeout");
      assertRefusal(extended.until("Z"), "53300", "query_wait_timeout");
      holder.sql("COMMIT");
      assertThat(simple.value("SELECT count(*) FROM t")).isEqualTo("0");
      assertThat(extended.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void aTimeoutCausedByPinsSaysSo() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 1", "query_wait_timeout: 700ms")) {
      pooler.client().sql("SELECT pg_advisory_lock(1)");
      assertThat(pooler.client().send(query("SELECT 1")).until("Z").errorText())
          .contains("query_wait_timeout", "pinned")
          .containsIgnoringCase("advisory");
    }
  }

  @Test
  void clientsPastMaxClientConnectionsAreRefusedUntilOneLeaves() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_client_connections: 3")) {
      List<Wire> clients = pooler.clients(3);
      assertRefusal(
          pooler.socket(pooler.front()).startup(PROTOCOL_3_0), "53300", "max_client_connections");

      clients.get(0).send(query("SELECT pg_sleep(30)"));
      pooler.awaitBlocked(1);
      clients.get(0).cancel();
      clients.get(0).ready("57014");

      clients.get(0).send(terminate()).drain();
      eventually().untilAsserted(() -> pooler.client().sql("SELECT 1"));
    }
  }

  @Test
  void minPoolSizeConnectionsAreOpenedAndOutliveTheIdleTimeout() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("min_pool_size: 2", "server_connection_idle_timeout: 200ms")) {
      pooler.client().sql("SELECT 1");
      eventually().until(() -> pooler.count(PoolFiller.OPENED) >= 2);

      List<Wire> holders = Stream.generate(pooler::holder).limit(4).toList();
      String pids = holders.stream().map(holder -> holder.value(PID)).collect(joining(","));
      holders.forEach(holder -> holder.sql("COMMIT"));
      pooler.awaitBackends(2, "pid IN (" + pids + ")");
      eventually()
          .during(Duration.ofMillis(600))
          .until(() -> pooler.backends("pid IN (" + pids + ")") == 2);
    }
  }

  @Test
  void minPoolSizeIsReachedWhileTheLoginCheckIsStillOpen() throws Exception {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "min_pool_size: 2")) {
      tap.hold("login check");
      var login = CompletableFuture.supplyAsync(() -> pooler.front().query("SELECT 1"));
      tap.awaitHeld();
      eventually().until(() -> pooler.count(PoolFiller.OPENED) == 2);
      tap.release();
      assertThat(login.get()).isEqualTo("1");
    }
  }

  @Test
  void anIdleServerConnectionIsClosedAndItsClientsStateSurvives() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("server_connection_idle_timeout: 200ms")) {
      Wire a = pooler.client();
      a.sql("SET work_mem = '9MB'");
      Wire pinned = pooler.client();
      pinned.sql("CREATE TEMP TABLE t AS SELECT 1");
      pooler.awaitBackends(0, "pid = " + a.value(PID));
      assertThat(a.value("SHOW work_mem")).isEqualTo("9MB");
      assertThat(pinned.value("TABLE t")).isEqualTo("1");
    }
  }

  @Test
  void anIdleClientIsDisconnectedButABusyOneIsNot() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("client_connection_idle_timeout: 500ms")) {
      Wire a = pooler.client();
      a.sql("SELECT pg_sleep(1.2)", "SELECT 1");
      assertRefusal(a.drain(), "57P05", "client_connection_idle_timeout");
    }
  }

  @Test
  void anOldConnectionIsRetiredOnlyOnceItIsFree() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 1", "server_lifetime: 300ms")) {
      Wire a = pooler.client();
      String pid = a.sql("BEGIN", PID).value();
      assertThat(a.sql("SELECT pg_sleep(0.6)", PID).value()).isEqualTo(pid);
      a.sql("COMMIT");
      eventually().until(() -> !a.value(PID).equals(pid));
      pooler.awaitBackends(0, "pid = " + pid);
    }
  }

  @Test
  void aLifetimeOfZeroClosesTheConnectionAfterEachUse() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1", "server_lifetime: 0")) {
      Wire a = pooler.client();
      a.sql("SET work_mem = '9MB'");
      a.batch(parse("pid", PID));
      assertThat(Stream.generate(() -> a.batch(call("pid")).value()).limit(4))
          .doesNotHaveDuplicates();
      assertThat(a.value("SHOW work_mem")).isEqualTo("9MB");
    }
  }

  @Test
  void ignoredStartupParametersAreDroppedAndOthersHonoured() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("ignore_startup_parameters: [Work_Mem, no_such_setting]")) {
      Wire a = pooler.client("work_mem", "9MB", "no_such_setting", "1", "lock_timeout", "7s");
      assertThat(a.sql("SHOW work_mem; SHOW lock_timeout").column()).containsExactly("4MB", "7s");
    }
  }

  @Test
  void databasesAndUsersOverrideNameAndPoolSize() {
    try (Database database = Postgres.shared().createDatabase()) {
      String other = database.server().createRole();
      try (EmbeddedCarpool pooler =
          EmbeddedCarpool.start(
              database,
              "max_pool_size: 1",
              "query_wait_timeout: 500ms",
              "databases: {alias: {name: %s, max_pool_size: 2}}".formatted(database.name()),
              "users: {%s: {max_pool_size: 3}}".formatted(other))) {
        Database alias = pooler.front().named("alias");
        assertThat(alias.query("SELECT current_database()")).isEqualTo(database.name());
        assertCapacity(pooler, pooler.front(), 1);
        assertCapacity(pooler, alias, 2);
        assertCapacity(pooler, pooler.front().as(other, Postgres.PASSWORD), 3);
      }
    }
  }

  @Test
  void postgresqlsOwnRefusalsReachTheClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Database front = pooler.front();
      assertRefusal(pooler.socket(front.named("absent")).startup(PROTOCOL_3_0), "3D000", "absent");
      assertRefusal(
          pooler.socket(front.as(front.user(), "wrong")).startup(PROTOCOL_3_0),
          "28P01",
          front.user());
    }
  }

  @Test
  void inSessionModeAClientKeepsItsConnectionAndLeavesItClean() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("pool_mode: session", "max_pool_size: 1")) {
      Wire a = pooler.client("application_name", "a");
      String pid = a.value(PID);
      a.sql(
          "SET work_mem = '9MB'",
          "SELECT pg_advisory_lock(1)",
          "LISTEN c",
          "DECLARE c CURSOR WITH HOLD FOR SELECT 1",
          "RESET application_name");
      a.batch(parse("s", "SELECT 1"));
      Wire b = pooler.enqueue(pooler.client(), query(PID));
      assertThat(a.sql("NOTIFY c", "SHOW application_name").value()).isEqualTo("a");
      assertThat(a.notified()).isEqualTo("c:");
      assertThat(b.hasInput()).isFalse();
      a.send(terminate()).drain();

      assertThat(b.ready().value()).isEqualTo(pid);
      assertThat(b.sql("SHOW work_mem; SHOW application_name").column()).containsExactly("4MB", "");

      b.fails("34000", "FETCH c");
      b.fails("26000", call("s"));
      assertThat(b.sql("SELECT pg_listening_channels()").column()).isEmpty();
      assertThat(pooler.inspect("SELECT pg_try_advisory_lock(1)").value()).isEqualTo("t");

      b.sql("CREATE TEMP TABLE t ()");
      b.close();
      pooler.client().fails("42P01", "TABLE t");
    }
  }
}
