package dev.carpool.e2e.standby;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Subprocess;
import dev.carpool.fixture.Wire;
import dev.carpool.standby.OnPrimary;
import dev.carpool.standby.StandbyRouter;
import dev.carpool.stats.Stats;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Which reads run on a standby, and that their clients cannot tell. */
class StandbyReadsTest {
  private static final String READ = "SELECT name FROM items WHERE id = 1";
  private static final String ENDLESS =
      "SELECT count(*) FROM items a, items b, items c, items d, items e, items f";
  private static final String RUNNING =
      " FROM pg_stat_activity WHERE application_name = 'carpool: standby read' AND state = 'active' AND query LIKE '%items c%'";

  private static Cluster primary;
  private static Cluster standby;

  private final Database database = primary.createDatabase();
  private EmbeddedCarpool pooler;
  private Wire client;
  private Wire direct;

  @BeforeAll
  static void startServers() {
    primary =
        Postgres.cluster()
            .setting("max_standby_streaming_delay", "0")
            .setting("autovacuum", "off")
            .start();
    standby = primary.standby();
  }

  @AfterAll
  static void stopServers() {
    standby.close();
    primary.close();
  }

  @AfterEach
  void stop() {
    standby.admin().execute("SELECT pg_wal_replay_resume()");
    pooler.close();
  }

  @Test
  void readsInEveryProtocolFollowTheirClientsSettingsAndRole() {
    start();
    String role = primary.createRole();
    pooler.inspect("GRANT " + role + " TO " + database.user(), "GRANT SELECT ON items TO " + role);
    String sql =
        "SELECT name, current_user, '2020-01-01 00:00Z'::timestamptz FROM items WHERE id = $1";
    for (Wire each : List.of(client, direct)) {
      each.sql("SET TimeZone = 'Asia/Tokyo'", "SET ROLE " + role);
      each.batch(parse("s", sql));
    }
    for (byte[] request :
        List.of(
            query(sql.replace("$1", "2")),
            join(run(sql, "3"), sync()),
            join(call("s", "4"), sync()))) {
      for (int i = 0; i < 5; i++) {
        assertOnStandby(request);
      }
    }
    assertThat(client.parameter("in_hot_standby")).isEqualTo("off");
    assertThat(client.value("SHOW transaction_read_only")).isEqualTo("off");
    assertThat(pooler.count(Stats.SHARED_READS)).isPositive();
  }

  @Test
  void aSlowOrLargeReadGoesAndOneThatCannotBeHeldIsRepeated() {
    start();
    assertOnStandby(query("SELECT count(*) FROM items a, items b, items c, generate_series(1, 3)"));
    assertOnStandby(query("SELECT repeat(name, 5000) FROM items"));
    eventually()
        .until(
            () -> {
              assertThat(client.sql("SELECT repeat(name, 70000), id FROM items").all('D'))
                  .hasSize(100);
              return pooler.count(OnPrimary.TOO_LARGE.counter) > 0;
            });
  }

  @Test
  void whatDescribesTheServerOrIsNotReplicatedStays() {
    start();
    direct.sql(
        "CREATE UNLOGGED TABLE scratch AS SELECT 1 AS n",
        "CREATE SEQUENCE ticket",
        "SELECT nextval('ticket')",
        "CREATE VIEW tickets AS SELECT last_value FROM ticket",
        "CREATE VIEW recovery AS SELECT pg_is_in_recovery()",
        "CREATE FUNCTION started() RETURNS timestamptz LANGUAGE sql AS 'SELECT pg_postmaster_start_time()'");
    assertOnStandby(query(READ));
    for (String sql :
        List.of(
            "TABLE scratch",
            "SELECT last_value FROM ticket",
            "TABLE tickets",
            "SELECT pg_is_in_recovery()",
            "TABLE recovery",
            "SELECT started()",
            "SELECT version()",
            "SELECT count(*) FROM pg_replication_slots",
            "SELECT count(*) FROM pg_stat_replication",
            "SELECT current_setting('transaction_read_only'), current_setting('in_hot_standby')",
            "SELECT id FROM items WHERE id = 1 FOR SHARE")) {
      assertOnPrimary(sql);
    }
    assertThat(pooler.count(OnPrimary.REPEATED.counter)).isZero();
    client.sql("SET default_transaction_isolation = serializable");
    assertOnPrimary(READ);
    client.sql("RESET default_transaction_isolation", "CREATE TEMP TABLE mine ()");
    assertOnPrimary(READ);
  }

  @Test
  void ddlAroundCarpoolCountsAtOnce() {
    start();
    String define =
        "CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN %s; END$$";
    for (String body : List.of("pg_is_in_recovery()", "set_config('app.x', 'false', false)")) {
      direct.sql(define.formatted("'plain'"));
      assertOnStandby(query("SELECT f()"));
      direct.sql(define.formatted(body));
      assertThat(client.value("SELECT f()")).isIn("f", "false");
    }
    assertThat(client.value("SHOW app.x")).isEqualTo("false");
    direct.sql("ALTER TABLE items SET UNLOGGED");
    assertOnPrimary(READ);
  }

  @Test
  void anErrorIsThePrimarys() {
    start();
    assertOnStandby(query(READ));
    byte[] request = query("SELECT 1 / (50 - id) FROM items");
    assertThat(client.send(request).until("Z").messages())
        .isEqualTo(direct.send(request).until("Z").messages());
  }

  @Test
  void aReadOnlyTransactionGoesUntilItNeedsThePrimary() {
    start();
    eventually()
        .until(
            () ->
                onStandby(
                        () -> {
                          byte[] all =
                              join(
                                  query("BEGIN READ ONLY"),
                                  query(READ),
                                  query(READ),
                                  query("COMMIT"));
                          client.send(all);
                          direct.send(all);
                          for (int i = 0; i < 4; i++) {
                            assertThat(client.until("Z").messages())
                                .isEqualTo(direct.until("Z").messages());
                          }
                        })
                    == 2);
    client.send(query("BEGIN READ ONLY"), query(READ), query("SELECT now()"));
    client.ready();
    client.ready();
    String began = client.ready().value();
    assertThat(client.value("SELECT current_timestamp FROM items WHERE id = 1")).isEqualTo(began);
    client.fails("25006", "DELETE FROM items");
    client.sql("ROLLBACK");
    direct.sql(
        "CREATE VIEW dated AS SELECT current_date",
        "CREATE FUNCTION today() RETURNS date LANGUAGE plpgsql AS 'BEGIN RETURN current_date; END'");
    for (String clock :
        List.of("TABLE dated", "SELECT today()", "SELECT current_date FROM items")) {
      assertOnStandby(query(clock));
      assertThat(onStandby(() -> client.sql("BEGIN READ ONLY", clock, "COMMIT")))
          .as(clock)
          .isZero();
    }
    for (String begin : List.of("BEGIN", "BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")) {
      for (int i = 0; i < 3; i++) {
        assertThat(onStandby(() -> client.sql(begin, READ, "COMMIT"))).isZero();
      }
    }
  }

  @Test
  void jdbcsReadOnlyTransactionsGo() throws SQLException {
    start();
    try (Connection connection = pooler.front().open()) {
      connection.setAutoCommit(false);
      connection.setReadOnly(true);
      for (int round = 0; round < 12; round++) {
        String name = "round" + round;
        direct.sql("UPDATE items SET name = '" + name + "' WHERE id = 1");
        eventually()
            .until(
                () -> {
                  long before = pooler.count(StandbyRouter.READS);
                  try (var statement = connection.prepareStatement(READ);
                      var rows = statement.executeQuery()) {
                    assertThat(rows.next()).isTrue();
                    assertThat(rows.getString(1)).isEqualTo(name);
                  }
                  connection.commit();
                  return pooler.count(StandbyRouter.READS) > before;
                });
      }
    }
  }

  @Test
  void aReadThatOutgrowsItsBatchStaysOnTheStandby() {
    start();
    String sql = "SELECT repeat(name, %d) FROM items";
    eventually()
        .until(
            () ->
                pooler.growth(Stats.SHARED_READS, () -> assertOnStandby(query(sql.formatted(1))))
                    > 0);
    assertOnStandby(query(sql.formatted(1000)));
    assertThat(pooler.count(OnPrimary.REPEATED.counter)).isZero();
  }

  @Test
  void aCommitThatThePrimaryDoesNotShowYetIsNotSeen() {
    start();
    assertOnStandby(query(READ));
    whileCommitsWait(
        () -> {
          String shown = database.query(READ);
          eventually().until(() -> !database.via(standby.port()).query(READ).equals(shown));
          eventually()
              .until(
                  () -> {
                    assertThat(client.value(READ)).isEqualTo(shown);
                    return pooler.count(OnPrimary.REPEATED.counter) > 1;
                  });
        });
  }

  @Test
  void ddlThatTheStandbyShowsFirstLeavesNoOldVerdict() {
    start("max_pool_size: 1");
    String define =
        "CREATE OR REPLACE FUNCTION f() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN %s; END$$";
    direct.sql(define.formatted("'plain'"));
    assertOnStandby(query("SELECT f()"));
    Wire migration = pooler.socket(database).login();
    whileCommitsWait(
        () -> {
          migration.send(query(define.formatted("pg_is_in_recovery()")));
          eventually()
              .until(() -> database.via(standby.port()).query("SELECT f()"), "true"::equals);
          long before = pooler.count(OnPrimary.REPEATED.counter);
          eventually()
              .until(
                  () ->
                      client.value("SELECT f()").equals("plain")
                          && pooler.count(OnPrimary.REPEATED.counter) > before);
        });
    migration.ready();
    direct.ready();
    standby.catchUpWith(primary);
    assertOnStandby(query("SELECT 1 FROM items LIMIT 1"));
    assertOnPrimary("SELECT f()");
  }

  @Test
  void aReadOnAStandbyFixesItsTransactionsModes() {
    start();
    for (String mode : List.of("READ WRITE", "ISOLATION LEVEL SERIALIZABLE")) {
      Runnable transaction =
          () -> {
            client.send(query("BEGIN READ ONLY"), query(READ));
            client.ready();
            client.ready();
            client.fails("25001", "SET TRANSACTION " + mode);
            client.sql("ROLLBACK");
          };
      eventually().until(() -> onStandby(transaction) > 0);
    }
  }

  @ParameterizedTest(name = "on the primary: {0}")
  @ValueSource(booleans = {true, false})
  void aReloadOfASettingThatIsNotReportedCountsAtOnce(boolean onPrimary) {
    start();
    byte[] read = query("SELECT name::bytea FROM items WHERE id = 1");
    assertOnStandby(read);
    Cluster server = onPrimary ? primary : standby;
    server.configure("bytea_output", "escape");
    server.reload();
    try {
      eventually().until(() -> server.admin().query("SHOW bytea_output"), "escape"::equals);
      eventually().during(Duration.ofMillis(400)).until(() -> onStandby(() -> compare(read)) == 0);
    } finally {
      server.configure("bytea_output", "hex");
      server.reload();
    }
  }

  @Test
  void walThatIsNotFlushedKeepsNoReadAway() {
    start();
    Wire open = pooler.socket(database).login();
    direct.sql("UPDATE items SET name = 'new' WHERE id = 1");
    standby.catchUpWith(primary);
    open.sql("BEGIN", "UPDATE items SET name = 'open' WHERE id = 2");
    assertOnStandby(query(READ));
    assertThat(pooler.count(OnPrimary.LATE.counter)).isZero();
  }

  @Test
  void aPausedStandbyCostsARepeat() {
    start();
    assertOnStandby(query(READ));
    standby.admin().execute("SELECT pg_wal_replay_pause()");
    eventually()
        .until(
            () -> standby.admin().query("SELECT pg_get_wal_replay_pause_state()"),
            "paused"::equals);
    direct.sql("SET synchronous_commit = off", "UPDATE items SET name = 'new' WHERE id = 1");
    assertOnPrimary(READ);
    assertThat(pooler.count(OnPrimary.LATE.counter)).isPositive();
  }

  @Test
  void aConflictOrALostBackendAfterTheFirstRowsCostsARepeat() {
    start();
    direct.sql("CREATE TABLE turns AS SELECT 1 AS n");
    for (Runnable fault :
        List.<Runnable>of(
            () -> direct.sql("BEGIN", "LOCK turns", "COMMIT"),
            () -> standby.admin().execute("SELECT pg_terminate_backend(pid)" + RUNNING))) {
      direct.sql("UPDATE turns SET n = 1000000");
      // It sends 500 kB at once, and then runs long unless n is 0. Each try needs a new shape.
      String sql =
          "SELECT repeat(name, 1000) FROM items UNION ALL SELECT '' FROM (SELECT generate_series(1, n) FROM turns) t, items b, items c WHERE b.id + c.id + generate_series < 0"
              + " AND true".repeat((int) pooler.count(OnPrimary.REPEATED.counter));
      runOnStandby(sql);
      direct.sql("UPDATE turns SET n = 0");
      fault.run();
      assertThat(client.ready().all('D')).hasSize(100);
    }
  }

  @Test
  void aCancelATimeoutAndADisconnectStopTheStandby() {
    start("query_timeout: 1500ms");
    runOnStandby(ENDLESS);
    client.cancel();
    client.ready("57014");
    awaitRunning("0");
    runOnStandby(ENDLESS);
    assertThat(client.ready("57014").errorText()).contains("query_timeout");
    awaitRunning("0");
    runOnStandby(ENDLESS);
    client.close();
    awaitRunning("0");
  }

  @Test
  void aFrozenStandbyCostsARepeat() {
    start("backend_connect_timeout: 1s");
    assertOnStandby(query(READ));
    String pids =
        standby
            .admin()
            .query(
                "SELECT string_agg(pid::text, ' ') FROM pg_stat_activity WHERE usename = '%s'"
                    .formatted(database.user()));
    Subprocess.run(List.of("sh", "-c", "kill -STOP " + pids), Map.of());
    try {
      compare(query("SELECT max(name) FROM items"));
    } finally {
      Subprocess.run(List.of("sh", "-c", "kill -CONT " + pids), Map.of());
    }
  }

  @Test
  void aPauseOrAReloadClosesEveryConnectionThatItMade() {
    String admin = "admin_users: " + Postgres.SUPERUSER;
    start(admin);
    Wire console = pooler.console();
    Callable<String> open =
        () -> {
          String sql =
              "SELECT count(*) FROM pg_stat_activity WHERE datname = '%s' AND application_name IN ('carpool: WAL position', 'carpool: standby read', 'carpool: shared reads')"
                  .formatted(database.name());
          return primary.admin().query(sql) + standby.admin().query(sql);
        };
    assertOnStandby(query(READ));
    console.sql("PAUSE");
    eventually().until(open, "00"::equals);
    console.sql("RESUME");
    assertOnStandby(query(READ));
    pooler.reload(database, admin, hosts());
    assertOnPrimary(READ);
    eventually().until(open, "00"::equals);
  }

  @Test
  void atTheSmallestCapTheWatchOnThePrimaryGivesWay() {
    start("max_server_connections: 2");
    for (int i = 0; i < 3; i++) {
      compare(query(READ));
      client.sql("UPDATE items SET name = 'again' WHERE id = 1");
    }
    eventually()
        .during(Duration.ofMillis(700))
        .until(() -> client.value("UPDATE items SET id = 1 WHERE id = 1 RETURNING id").equals("1"));
  }

  @Test
  void aStandbyWithOtherSettingsOrNoPositionsIsNotUsed() {
    standby.configure("extra_float_digits", "-5");
    standby.reload();
    try {
      start();
      eventually()
          .during(Duration.ofMillis(700))
          .until(
              () -> client.value("SELECT 1 / 3::float8 FROM items LIMIT 1"),
              "0.3333333333333333"::equals);
    } finally {
      standby.configure("extra_float_digits", "1");
      standby.reload();
    }
    pooler.inspect("REVOKE EXECUTE ON FUNCTION pg_current_wal_insert_lsn FROM PUBLIC");
    pooler.close();
    connect();
    eventually()
        .until(
            () ->
                client.value(READ).equals("item1")
                    && pooler.count(OnPrimary.NO_POSITION.counter) > 0);
    assertThat(pooler.count(StandbyRouter.READS)).isZero();
  }

  private void start(String... settings) {
    database.execute(
        "CREATE TABLE items AS SELECT n AS id, 'item' || n AS name FROM generate_series(0, 99) n");
    standby.catchUpWith(primary);
    connect(settings);
  }

  private void connect(String... settings) {

    pooler =
        EmbeddedCarpool.start(
            database,
            Stream.concat(Stream.of(hosts(), "standby_reads: true"), Stream.of(settings))
                .toArray(String[]::new));
    client = pooler.client();
    direct = pooler.socket(database).login();
  }

  private static String hosts() {
    return "backend: [%s, %s]".formatted(primary.address(), standby.address());
  }

  /**
   * Commits reach the standby meanwhile, but not the primary's snapshots. One is {@code direct}'s.
   */
  private void whileCommitsWait(Runnable action) {
    primary.configure("synchronous_standby_names", "absent");
    primary.reload();
    try {
      eventually()
          .until(
              () -> {
                direct.send(query("UPDATE items SET name = name || '+' WHERE id = 1"));
                eventually()
                    .until(
                        () -> direct.hasInput() || pooler.backends("wait_event = 'SyncRep'") > 0);
                return !direct.hasInput() || direct.ready() == null;
              });
      action.run();
    } finally {
      primary.configure("synchronous_standby_names", "");
      primary.reload();
    }
  }

  private long onStandby(Runnable action) {
    return pooler.growth(StandbyRouter.READS, action);
  }

  /** Repeats a request, whose replies must always be a direct connection's, until it has gone. */
  private void assertOnStandby(byte[] request) {
    eventually().until(() -> onStandby(() -> compare(request)) > 0);
  }

  private void assertOnPrimary(String sql) {
    for (int i = 0; i < 5; i++) {
      assertThat(onStandby(() -> compare(query(sql)))).as(sql).isZero();
    }
  }

  private void compare(byte[] request) {
    assertThat(client.send(request).ready().messages())
        .isEqualTo(direct.send(request).ready().messages());
  }

  /** Leaves a long read running on the standby. On a busy machine a try can go to the primary. */
  private void runOnStandby(String sql) {
    eventually()
        .until(
            () -> {
              assertOnStandby(query(READ));
              client.send(query(sql));
              String onPrimary =
                  "state = 'active' AND query LIKE '%items c%' AND pid <> pg_backend_pid()";
              eventually().until(() -> running().equals("1") || pooler.backends(onPrimary) > 0);
              if (running().equals("1")) {
                return true;
              }
              client.cancel();
              return client.ready("57014") == null;
            });
  }

  private static String running() {
    return standby.admin().query("SELECT count(*)" + RUNNING);
  }

  private static void awaitRunning(String count) {
    eventually().until(StandbyReadsTest::running, count::equals);
  }
}
