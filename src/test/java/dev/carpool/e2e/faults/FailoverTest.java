package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** A list of hosts, with real streaming standbys. */
class FailoverTest {
  static final String PORT = "SELECT inet_server_port()";

  /** Never changes its role. */
  private static Cluster primary;

  private static Database db;

  @BeforeAll
  static void start() {
    primary = Postgres.cluster().start();
    db = primary.createDatabase();
    db.execute("CREATE TABLE t (n int)");
  }

  @AfterAll
  static void stop() {
    primary.close();
  }

  @Test
  void writesGoOnlyToThePrimaryAndPermanentErrorsComeAtOnce() {
    try (Cluster standby = primary.standby();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(
                db,
                backend("127.0.0.1:" + Cluster.freePort(), standby.address(), primary.address()))) {
      pooler
          .socket(pooler.front().as(db.user(), "wrong"))
          .startup(Wire.PROTOCOL_3_0)
          .expect("28P01");
      pooler.socket(pooler.front().named("absent")).startup(Wire.PROTOCOL_3_0).expect("3D000");
      for (Wire client : pooler.clients(8)) {
        client.sql("BEGIN", "INSERT INTO t VALUES (1)");
        assertThat(client.value(PORT)).isEqualTo("" + primary.port());
      }
      pooler
          .socket(pooler.front().as(db.user(), "wrong"))
          .startup(Wire.PROTOCOL_3_0)
          .expect("28P01");
    }
  }

  @Test
  void theNewerTimelineWinsWhileTheOldPrimaryIsUp() {
    try (Cluster standby = primary.standby();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(
                db,
                backend(primary.address(), standby.address()),
                "poolers: 2",
                "query_wait_timeout: 2s")) {
      List<Wire> idle = pooler.clients(4);
      idle.forEach(client -> client.sql("SET work_mem = '7MB'"));
      Wire listener = pooler.client();
      listener.sql("LISTEN news");
      Wire open = pooler.holder();
      Wire running = pooler.client().send(query("INSERT INTO t SELECT 7 FROM pg_sleep(60)"));
      pooler.awaitBlocked(1);

      standby.promote();
      for (Wire client : List.of(open, running, listener)) {
        client.drain().expect("08006");
      }
      for (Wire client : idle) {
        assertThat(client.value("INSERT INTO t VALUES (2) RETURNING inet_server_port()"))
            .isEqualTo("" + standby.port());
        assertThat(client.value("SHOW work_mem")).isEqualTo("7MB");
      }
      pooler.awaitBackends(0, "application_name <> 'carpool: role probe'");
      assertThat(db.query("SELECT count(*) FROM t WHERE n IN (2, 7)")).isEqualTo("0");

      try (EmbeddedCarpool newcomer =
          EmbeddedCarpool.start(db, backend(primary.address(), standby.address()))) {
        assertThat(newcomer.client().value(PORT)).isEqualTo("" + standby.port());
      }

      standby.stop();
      assertThat(idle.get(0).fails("53300", PORT).errorText()).contains("" + standby.port());
    }
  }

  @Test
  void clientsAreHeldUntilAStandbyIsPromotedAndTheOldPrimaryReturnsAsAStandby() {
    try (Cluster first = primary.standby();
        Cluster second = primary.standby()) {
      first.promote();
      second.configure("primary_conninfo", conninfo(first));
      second.restart();
      second.catchUpWith(first);
      try (EmbeddedCarpool pooler =
              EmbeddedCarpool.start(db, backend(first.address(), second.address()));
          Load load = Load.reads(pooler.clients(10))) {
        Wire writer = pooler.client();
        first.stop();
        eventually().until(() -> pooler.count(PoolFiller.FAILURES) > 3);
        pooler.enqueue(writer, query("INSERT INTO t VALUES (3) RETURNING inet_server_port()"));
        CompletableFuture<Wire> login = CompletableFuture.supplyAsync(pooler::client);
        first.file("standby.signal", "");
        first.configure("primary_conninfo", conninfo(second));
        first.start();
        second.promote();
        assertThat(writer.ready().value()).isEqualTo("" + second.port());
        assertThat(login.join().value(PORT)).isEqualTo("" + second.port());
        load.awaitProgress();
      }
    }
  }

  @Test
  void aPrimaryThatSwallowsEverythingIsLeftOnceAStandbyIsPromoted() throws IOException {
    try (Cluster standby = primary.standby();
        Cable cable = new Cable(primary);
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(
                db,
                backend(cable.address(), standby.address()),
                "max_server_connections: 5",
                "backend_connect_timeout: 1h");
        Load load = Load.reads(pooler.clients(10))) {
      Wire open = pooler.holder();
      open.sql("SELECT pg_current_xact_id()");
      cable.cut();
      open.send(query("COMMIT"));
      standby.promote();
      assertThat(open.drain().expect("08006").types()).isEqualTo("E");
      load.awaitProgress();
      assertThat(pooler.client().value(PORT)).isEqualTo("" + standby.port());
    }
  }

  @Test
  void standbysShareTheLoadUntilTheyLag() {
    try (Cluster a = primary.standby();
        Cluster b = primary.standby();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(
                db,
                backend(primary.address(), a.address(), b.address()),
                "backend_max_lag: 1s",
                "query_wait_timeout: 1s",
                "databases: {strict: {name: %s, backend_target: standby},".formatted(db.name())
                    + " lenient: {name: %s, backend_target: prefer-standby}}"
                        .formatted(db.name()))) {
      Database strict = pooler.front().named("strict");
      List<Wire> readers = Stream.generate(() -> pooler.socket(strict).login()).limit(4).toList();
      Wire lenient = pooler.socket(pooler.front().named("lenient")).login();
      assertThat(ports(readers)).containsExactlyInAnyOrder(a.port(), a.port(), b.port(), b.port());
      assertThat(ports(List.of(lenient))).doesNotContain(primary.port());

      fallBehind(a);
      eventually().until(() -> !ports(readers).contains(a.port()));
      fallBehind(b);
      eventually().until(() -> ports(List.of(lenient)).contains(primary.port()));
      assertThat(readers.get(0).fails("53300", PORT).errorText()).contains("backend_max_lag");

      b.admin().execute("SELECT pg_wal_replay_resume()");
      eventually().until(() -> ports(List.of(lenient)).contains(b.port()));
      assertThat(ports(readers)).containsOnly(b.port());
      a.admin().execute("SELECT pg_wal_replay_resume()");
      eventually().until(() -> ports(readers).contains(a.port()));
    }
  }

  @Test
  void replicationEndsAtAFailoverAndResumesOnTheNewPrimary() {
    try (Database own = primary.createDatabase();
        Cluster standby = primary.standby();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(
                own,
                backend(standby.address(), primary.address()),
                "server_connection_idle_timeout: 200ms")) {
      // The probes begin with this pool, and must outlast its connections.
      Wire first = pooler.holder();
      Database stream = pooler.front().asSuperuser().named("replication");
      Wire physical = pooler.socket(stream).login("replication", "true");
      assertThat(physical.value("SHOW port")).isEqualTo("" + primary.port());
      first.sql("COMMIT");
      first.close();
      pooler.awaitBackends(0, "true");

      standby.promote();
      physical.drain();
      Wire resumed = pooler.socket(stream).login("replication", "true");
      assertThat(resumed.value("SHOW port")).isEqualTo("" + standby.port());
      Wire logical = pooler.socket(pooler.front().asSuperuser()).login("replication", "database");
      assertThat(logical.value(PORT)).isEqualTo("" + standby.port());
    }
  }

  @Test
  void aLoneHostIsNotProbed() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap)) {
      pooler.client().sql("SELECT pg_sleep(0.3)");
      assertThat(tap.take())
          .isNotEmpty()
          .noneMatch(sent -> sent.message().body().contains("recovery"));
    }
  }

  private static void fallBehind(Cluster standby) {
    standby.admin().execute("SELECT pg_wal_replay_pause()");
    eventually()
        .until(
            () -> standby.admin().query("SELECT pg_get_wal_replay_pause_state()"),
            "paused"::equals);
    db.execute("INSERT INTO t VALUES (4)");
  }

  /** Where the clients are when each has a connection of its own. */
  static List<Integer> ports(List<Wire> clients) {
    List<Integer> ports =
        clients.stream().map(client -> Integer.valueOf(client.value("BEGIN; " + PORT))).toList();
    clients.forEach(client -> client.sql("COMMIT"));
    return ports;
  }

  static String backend(String... hosts) {
    return "backend: " + List.of(hosts);
  }

  static String conninfo(Cluster source) {
    return "host=%s port=%d user=%s password=%s"
        .formatted(source.host(), source.port(), Postgres.SUPERUSER, Postgres.PASSWORD);
  }
}
