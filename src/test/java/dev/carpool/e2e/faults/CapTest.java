package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import dev.carpool.stats.ServerCloseReason;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** {@code max_server_connections}, and a server that is full. */
class CapTest {
  private static final String BUSY = "BEGIN; SELECT pg_sleep(0.005); COMMIT";
  private static final String OURS = "usename LIKE 'role%'";

  /** The column of SHOW POOLS that has the longest wait in seconds. */
  private static final int MAXWAIT = 13;

  @AutoClose
  private static final Cluster server = Postgres.cluster().setting("max_connections", "30").start();

  @Test
  void sixUsersAreAllServedAndAnAdministratorStillGetsIn() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.createDatabase(), "poolers: 2")) {
      int logged = server.log().length();
      for (int user = 0; user < 6; user++) {
        List<Wire> clients = newUser(pooler, 10);
        clients.forEach(client -> client.send(query("BEGIN; SELECT 1")));
        clients.forEach(Wire::ready);
        clients.forEach(client -> client.sql("COMMIT"));
      }
      assertThat(pooler.count(ServerCloseReason.YIELDED.counter)).isPositive();
      assertThat(
              pooler
                  .direct()
                  .query(
                      "SELECT count(*) <= 25 FROM pg_stat_activity WHERE usename IS NOT NULL AND"
                          + " backend_type = 'client backend'"))
          .isEqualTo("t");
      assertThat(server.log().substring(logged)).doesNotContain("FATAL");
    }
  }

  @Test
  void saturatedPoolsShareTheCapWithoutChurnAndANewUserGetsIn() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            server.createDatabase(), "max_server_connections: 10", "poolers: 2")) {
      var clients = new ArrayList<Wire>();
      Stream.generate(() -> newUser(pooler, 12)).limit(3).forEach(clients::addAll);
      try (Load load = new Load(clients, (client, n) -> client.sql(BUSY))) {
        long opened = pooler.count(PoolFiller.OPENED);
        int done = load.total();
        while (load.total() < done + 2000) {
          assertThat(pooler.backends(OURS)).isLessThanOrEqualTo(10);
          load.awaitProgress();
        }
        assertThat(pooler.count(PoolFiller.OPENED) - opened).isLessThan(200);
        assertThat(newUser(pooler, 1).get(0).value("SELECT 1")).isEqualTo("1");
      }
    }
  }

  /** Startup values hide the defaults, so a plain login must show them, on the same slot. */
  @Test
  void aConnectionWithStartupValuesNeedsNoSecondSlot() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            server.createDatabase(),
            "max_server_connections: 1",
            "pool_mode: session",
            "backend_connect_timeout: 2s")) {
      for (String memory : List.of("5MB", "6MB")) {
        Database direct = pooler.direct();
        direct.execute("ALTER DATABASE %s SET work_mem = '%s'".formatted(direct.name(), memory));
        try (Wire client = pooler.client("search_path", "east" + memory)) {
          assertThat(client.value("SHOW search_path")).isEqualTo("east" + memory);
        }
      }
      assertThat(pooler.count(PoolFiller.FAILURES)).isZero();
    }
  }

  @Test
  void maxConnectionsIsKnownWhenEveryConnectionHasStartupValues() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(server.admin(), "admin_users: postgres", "pool_mode: session")) {
      pooler.client("search_path", "east").sql("SELECT 1");
      Wire console = pooler.socket(pooler.front().named("carpool")).login();
      eventually()
          .untilAsserted(
              () ->
                  assertThat(console.sql("SHOW ADVICE").all('D'))
                      .anySatisfy(
                          row ->
                              assertThat(row.values()).containsSequence("max_connections", "30")));
    }
  }

  @Test
  void theOldestWaiterWinsAcrossPools() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            server.createDatabase(), "max_server_connections: 1", "admin_users: postgres")) {
      Wire console = pooler.console();
      Wire older = newUser(pooler, 1).get(0);
      Wire younger = pooler.client();
      Wire holder = pooler.holder();
      pooler.enqueue(older, query("BEGIN; SELECT 1"));
      // A claim takes a connection from another pool only if it is older by a margin.
      eventually().until(() -> hasWaitedASecond(console));
      pooler.enqueue(younger, query("BEGIN; SELECT 1"));
      holder.sql("COMMIT");
      older.ready();
      assertThat(younger.hasInput()).isFalse();
      older.sql("COMMIT");
      younger.ready();
    }
  }

  @Test
  void everySlotCanHoldATransactionAndTheNextWaitNamesTheCap() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            server.createDatabase(), "max_server_connections: 2", "query_wait_timeout: 1500ms")) {
      Wire third = pooler.client();
      pooler.holder();
      pooler.holder();
      assertThat(third.fails("53300", "SELECT 1").errorText())
          .contains("max_server_connections is 2");
    }
  }

  @Test
  void listenersDoNotDeadlockAtTheCap() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(server.createDatabase(), "max_server_connections: 3")) {
      List<Wire> clients = pooler.clients(10);
      clients.forEach(client -> client.send(query("LISTEN news")));
      clients.forEach(Wire::ready);
      assertThat(pooler.backends(OURS)).isLessThanOrEqualTo(3);
      pooler.inspect("NOTIFY news, 'hello'");
      clients.forEach(client -> assertThat(client.notified()).isEqualTo("news:hello"));
    }
  }

  @Test
  void aFullServerMeansQueueingAndIdleConnectionsMakeWay() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.createDatabase())) {
      List<Wire> first = pooler.clients(4);
      Wire queued = pooler.client();
      first.forEach(client -> client.sql("BEGIN; SELECT 1"));
      // Another replica takes the rest.
      eventually()
          .until(
              () -> !pooler.socket(pooler.direct()).startup(Wire.PROTOCOL_3_0).errors().isEmpty());
      pooler.enqueue(queued, query("SELECT 1"));
      eventually().until(() -> pooler.count(PoolFiller.FAILURES) > 0);
      first.forEach(client -> client.sql("COMMIT"));
      queued.ready();
      newUser(pooler, 2).forEach(client -> client.sql("BEGIN; SELECT 1"));
    }
  }

  @Test
  void aRolesConnectionLimitLeavesRoomForItsLoginCheck() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.createDatabase())) {
      List<Wire> clients = List.of(pooler.holder(), pooler.holder());
      pooler.inspect("ALTER ROLE " + pooler.direct().user() + " CONNECTION LIMIT 2");
      clients.forEach(client -> client.sql("COMMIT"));
      assertThat(pooler.client("work_mem", "9MB").value("SHOW work_mem")).isEqualTo("9MB");
    }
  }

  @Test
  void authQueryWaitsForASlotAndGivesItUp() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            server.createDatabase(), AuthQueries.settings("max_server_connections: 1"))) {
      Wire holder = pooler.holder();
      CompletableFuture<Wire> login = CompletableFuture.supplyAsync(pooler::client);
      String authQueries = "SELECT pid FROM pg_stat_activity WHERE application_name ~ 'auth_query'";
      eventually()
          .during(Duration.ofMillis(300))
          .until(() -> !login.isDone() && pooler.inspect(authQueries).column().isEmpty());
      holder.sql("COMMIT");
      assertThat(login.join().value("SELECT 1")).isEqualTo("1");
    }
  }

  private static boolean hasWaitedASecond(Wire console) {
    return console.sql("SHOW POOLS").all('D').stream()
        .anyMatch(row -> !row.values().get(MAXWAIT).equals("0"));
  }

  private static List<Wire> newUser(EmbeddedCarpool pooler, int clients) {
    Database user = pooler.front().as(server.createRole(), Postgres.PASSWORD);
    return Stream.generate(() -> pooler.socket(user).login()).limit(clients).toList();
  }
}
