package dev.carpool.e2e.faults;

import static dev.carpool.e2e.faults.FailoverTest.PORT;
import static dev.carpool.e2e.faults.FailoverTest.backend;
import static dev.carpool.e2e.faults.FailoverTest.conninfo;
import static dev.carpool.e2e.faults.FailoverTest.ports;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** The standby in use has the data. Every probe here is made by an ordinary role. */
class StandbyTest {
  private static final String LAG = "backend_max_lag: 500ms";
  private static final Duration PAST_THE_LAG = Duration.ofMillis(1200);

  private static Cluster primary;
  private static Database db;

  @BeforeAll
  static void start() {
    primary = Postgres.cluster().setting("wal_retrieve_retry_interval", "100ms").start();
    db = primary.createDatabase();
    db.execute("CREATE TABLE t (n int)");
  }

  @AfterAll
  static void stop() {
    primary.close();
  }

  @Test
  void afterAFailoverOnlyTheStandbyOnTheNewTimelineIsUsed() {
    try (Cluster promoted = primary.standby();
        Cluster follower = cutOffWithFollower(promoted);
        Cluster forked = primary.standby()) {
      String hosts = backend(promoted.address(), follower.address(), forked.address());
      try (var pooler = EmbeddedCarpool.start(db, hosts, "backend_target: standby")) {
        Wire stuck = pooler.holder();
        while (!stuck.value(PORT).equals("" + forked.port())) {
          stuck = pooler.holder();
        }
        db.execute("INSERT INTO t SELECT -1 FROM generate_series(1, 5000)");
        forked.catchUpWith(primary);
        promoted.promote();
        stuck.drain().expect("08006");

        db.via(promoted.port()).execute("INSERT INTO t SELECT -2 FROM generate_series(1, 20000)");
        follower.catchUpWith(promoted);
        List<Wire> readers = pooler.clients(3);
        assertThat(ports(readers)).containsOnly(follower.port());
        assertThat(readers.get(0).value("SELECT max(n) FROM t WHERE n < 0")).isEqualTo("-2");
      }
      try (var newcomer = EmbeddedCarpool.start(db, hosts, "backend_target: standby")) {
        assertThat(ports(newcomer.clients(3))).containsOnly(follower.port());
      }
    }
  }

  @Test
  void aStandbyIsLateOnlyIfItMayLackACommit() {
    try (Cluster standby = primary.standby();
        var listed =
            EmbeddedCarpool.start(
                db, backend(primary.address(), standby.address()), "backend_target: any", LAG);
        var alone =
            EmbeddedCarpool.start(
                db,
                backend(standby.address()),
                "backend_target: standby",
                "query_wait_timeout: 500ms",
                LAG);
        Wire writer = new Wire(db).login()) {
      List<Wire> readers = listed.clients(2);
      Wire lone = alone.client();
      assertThat(ports(readers)).containsExactlyInAnyOrder(primary.port(), standby.port());

      writer.sql("BEGIN", "INSERT INTO t SELECT generate_series(1, 20000)");
      eventually()
          .during(PAST_THE_LAG)
          .until(() -> ports(readers).contains(standby.port()) && lone.value(PORT) != null);

      detach(standby);
      writer.sql("INSERT INTO t SELECT generate_series(1, 20000)");
      eventually().until(() -> !lone.send(query(PORT)).until("Z").errors().isEmpty());
      assertThat(lone.fails("53300", PORT).errorText()).contains("backend_max_lag");

      writer.sql("COMMIT");
      eventually().until(() -> !ports(readers).contains(standby.port()));
      standby.configure("primary_conninfo", conninfo(primary));
      standby.reload();
      eventually().until(() -> ports(readers).contains(standby.port()));

      standby.catchUpWith(primary);
      primary.stop();
      try {
        eventually().until(() -> !ports(readers).contains(primary.port()));
        eventually().during(PAST_THE_LAG).until(() -> ports(readers).contains(standby.port()));
      } finally {
        primary.start();
      }
    }
  }

  @Test
  void loginsAreToldOfTheOnlyHostsPromotion() throws InterruptedException {
    try (Cluster standby = primary.standby();
        var pooler = EmbeddedCarpool.start(db, backend(standby.address()))) {
      Wire old = pooler.client();
      old.sql("SELECT 1");
      assertThat(old.parameter("in_hot_standby")).isEqualTo("on");
      standby.promote();
      Thread.sleep(300);
      Wire next = pooler.client();
      assertThat(next.parameter("in_hot_standby")).isEqualTo("off");
      for (Wire client : List.of(next, old)) {
        client.sql("SELECT 1", "INSERT INTO t VALUES (1)");
        assertThat(client.parameter("in_hot_standby")).isEqualTo("off");
      }
    }
  }

  @Test
  void auroraIsAskedForWhatItDoesReport() {
    try (Database aurora = primary.createDatabase()) {
      Database admin = aurora.asSuperuser();
      for (String name : List.of("pg_current_wal_lsn", "pg_last_wal_receive_lsn")) {
        admin.execute(
            "ALTER FUNCTION pg_catalog.%s RENAME TO real_%<s".formatted(name),
            "CREATE FUNCTION pg_catalog.%s() RETURNS pg_lsn LANGUAGE plpgsql AS".formatted(name)
                + " $$BEGIN RAISE 'not supported for Aurora' USING ERRCODE = '0A000'; END$$");
      }
      aurora.execute("CREATE TABLE lag AS SELECT 20::real AS millis");
      admin.execute(
          "CREATE FUNCTION pg_catalog.aurora_db_instance_identifier() RETURNS text RETURN 'mine'",
          """
          CREATE FUNCTION pg_catalog.aurora_replica_status()
          RETURNS TABLE (server_id text, replica_lag_in_msec real) LANGUAGE sql
          AS $$SELECT 'mine', millis FROM public.lag UNION ALL SELECT 'other', 1e6$$
          """);
      try (Cluster reader = primary.standby();
          var pooler =
              EmbeddedCarpool.start(
                  aurora,
                  backend(reader.address(), primary.address()),
                  "backend_target: prefer-standby")) {
        List<Wire> client = pooler.clients(1);
        assertThat(ports(client)).containsOnly(reader.port());
        aurora.execute("UPDATE lag SET millis = 60000");
        eventually().until(() -> ports(client).contains(primary.port()));
      }
    }
  }

  @Test
  void aFailoverIsFollowedWhereTheWalFunctionsAreRevoked() {
    try (Database hardened = primary.createDatabase()) {
      hardened.asSuperuser().execute("REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC");
      try (Cluster standby = primary.standby();
          var pooler =
              EmbeddedCarpool.start(hardened, backend(standby.address(), primary.address()))) {
        Wire open = pooler.holder();
        assertThat(open.value(PORT)).isEqualTo("" + primary.port());
        standby.promote();
        open.drain().expect("08006");
        assertThat(pooler.client().value(PORT)).isEqualTo("" + standby.port());
      }
    }
  }

  /** Cuts a standby off, and returns a second one that streams from it and has no more than it. */
  private static Cluster cutOffWithFollower(Cluster candidate) {
    Cluster follower = primary.standby();
    follower.configure("primary_conninfo", conninfo(candidate));
    follower.reload();
    db.execute("INSERT INTO t VALUES (0)");
    follower.catchUpWith(primary);
    detach(candidate);
    return follower;
  }

  private static void detach(Cluster standby) {
    standby.configure("primary_conninfo", "");
    standby.reload();
    eventually()
        .until(
            () -> standby.admin().query("SELECT count(*) FROM pg_stat_wal_receiver"), "0"::equals);
  }
}
