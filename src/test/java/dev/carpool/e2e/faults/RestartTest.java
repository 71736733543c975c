package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.ServerCloseReason;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** PostgreSQL goes away and comes back, or does not. */
class RestartTest {
  @AutoClose private static final Cluster server = Postgres.cluster().start();

  @Test
  void idleAndReadingClientsSeeOnlyADelay() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(server.createDatabase(), "max_pool_size: 20")) {
      List<Wire> idle = pooler.clients(200);
      idle.get(0).sql("SET work_mem = '7MB'");
      idle.get(0).batch(parse("memory", "SHOW work_mem"));
      try (Load load = Load.reads(pooler.clients(50))) {
        server.restart();
        load.awaitProgress();
        server.crash();
        server.start();
        load.awaitProgress();
      }
      assertThat(idle.get(0).batch(call("memory")).value()).isEqualTo("7MB");
      idle.forEach(client -> assertThat(client.sql("SELECT 1").types()).isEqualTo("TDCZ"));
      assertThat(pooler.count(ClientCloseReason.SERVER_LOST.counter)).isZero();
    }
  }

  @Test
  void aWriteAndALoginThatArriveDuringTheOutageWaitForItsEnd() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.createDatabase())) {
      Wire writer = pooler.client();
      writer.sql("CREATE TABLE t (n int)", "SELECT 1");
      server.stop();
      CompletableFuture<Wire> login;
      try {
        eventually().until(() -> pooler.count(ServerCloseReason.LOST.counter) > 0);
        pooler.enqueue(writer, query("INSERT INTO t VALUES (1)"));
        login = CompletableFuture.supplyAsync(pooler::client);
        eventually().until(() -> pooler.count(PoolFiller.FAILURES) >= 5);
        assertThat(login).isNotDone();
      } finally {
        server.start();
      }
      writer.ready();
      assertThat(login.join().value("SELECT count(*) FROM t")).isEqualTo("1");
    }
  }

  @Test
  void aLoginThatNeedsAuthQueryWaitsToo() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(server.createDatabase(), AuthQueries.settings())) {
      Wire reader = pooler.client();
      server.stop();
      CompletableFuture<Wire> login = CompletableFuture.supplyAsync(pooler::client);
      try {
        reader.send(query("SELECT 1"));
        eventually().until(() -> pooler.count(PoolFiller.FAILURES) >= 5);
      } finally {
        server.start();
      }
      assertThat(login.join().value("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void whenTheServerStaysDownWaitsEndWithTheCause() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(server.createDatabase(), "query_wait_timeout: 400ms")) {
      Wire client = pooler.client();
      client.sql("SELECT 1");
      server.stop();
      try {
        assertThat(client.fails("53300", "SELECT 1").errorText()).contains("Connection refused");
        pooler.socket(pooler.front()).startup(Wire.PROTOCOL_3_0).expect("08001");
      } finally {
        server.start();
      }
      eventually().until(() -> client.send(query("SELECT 1")).until("Z").errors().isEmpty());
    }
  }

  @Test
  void aBackendThatHasNeverAnsweredFailsLoginsAtOnce() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.admin().via(Cluster.freePort()))) {
      pooler.socket(pooler.front()).startup(Wire.PROTOCOL_3_0).expect("08001");
    }
  }

  @Test
  void clientsAreDroppedWhenTheOnlyHostComesBackAsAStandby() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(server.createDatabase())) {
      Wire idle = pooler.client();
      idle.sql("SELECT 1");
      server.stop();
      server.file("standby.signal", "");
      server.start();
      try {
        eventually().until(() -> pooler.count(ServerCloseReason.LOST.counter) > 0);
        assertThat(pooler.client().parameter("in_hot_standby")).isEqualTo("on");
        assertThat(idle.drain().expect("57P01").errorText()).contains("standby");
      } finally {
        server.promote();
      }
    }
  }
}
