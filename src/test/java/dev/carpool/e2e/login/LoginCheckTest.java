package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.entry;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.getsIn;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.login.Throttle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Logins follow what PostgreSQL allows just now, and failing ones cost it little. */
class LoginCheckTest {
  @AutoClose private static final Cluster server = Postgres.cluster().start();

  @Test
  void revokedAccessEndsInEveryMode(@TempDir Path directory) throws Exception {
    Database direct = server.createDatabase();
    var revocations = new HashMap<String, String>();
    for (String sql :
        List.of(
            "ALTER ROLE %s PASSWORD 'changed'",
            "ALTER ROLE %s NOLOGIN",
            "ALTER ROLE %s VALID UNTIL '2001-01-01'",
            "REVOKE CONNECT ON DATABASE " + direct.name() + " FROM %s")) {
      revocations.put(server.createRole(), sql);
    }
    String roles = String.join(", ", revocations.keySet());
    server
        .admin()
        .execute(
            Files.readString(Path.of("conf/auth_query.sql")),
            "ALTER ROLE carpool_auth PASSWORD '" + PASSWORD + "'",
            "REVOKE CONNECT ON DATABASE " + direct.name() + " FROM PUBLIC",
            "GRANT CONNECT ON DATABASE " + direct.name() + " TO " + roles);
    Path password = file(directory, PASSWORD);
    Path users =
        file(
            directory,
            revocations.keySet().stream()
                .map(role -> entry(role, PASSWORD))
                .toArray(String[]::new));
    try (var byPostgres = new Front(direct);
        var byFile = new Front(direct, "auth_file: " + users);
        var byTrust = new Front(direct, "auth_type: trust", "backend_password_file: " + password);
        var byQuery =
            new Front(
                direct,
                "auth_user: carpool_auth",
                "auth_password_file: " + password,
                "auth_query: SELECT * FROM carpool_auth.lookup($1)")) {
      var clients = new ArrayList<Database>();
      for (Front front : List.of(byPostgres, byFile, byTrust, byQuery)) {
        revocations.keySet().forEach(role -> clients.add(front.db().as(role, PASSWORD)));
      }
      for (Database client : clients) {
        admitted(client);
      }
      revocations.forEach((role, sql) -> server.admin().execute(sql.formatted(role)));
      // LoginCheckClockTest shows that the wait is a second at most.
      for (Database client : clients) {
        eventually().pollInterval(Duration.ofMillis(100)).until(() -> !getsIn(client));
      }
    }
  }

  @Test
  void aNewPasswordWorksAtOnceEvenIfItWasJustRefused() throws Exception {
    try (var direct = server.createDatabase();
        var front = new Front(direct)) {
      admitted(front.db());
      refused("28P01", front.db().as(direct.user(), "new"));
      server.admin().execute("ALTER ROLE " + direct.user() + " PASSWORD 'new'");
      admitted(front.db().as(direct.user(), "new"));
    }
  }

  @Test
  void aStrangersWrongPasswordEvictsNothingAndLearnsNothing() {
    try (var direct = server.createDatabase();
        var front = new Front(direct, "max_pool_size: 1", "max_pools: 3")) {
      String pid = front.db().query("SELECT pg_backend_pid() + 0");
      String wrong = refused("28P01", front.db().as(direct.user(), "wrong"));
      for (int i = 0; i < 6; i++) {
        assertThat(refused("28P01", front.db().as("nobody" + i, "wrong")))
            .isEqualTo(wrong.replace(direct.user(), "nobody" + i));
      }
      assertThat(front.db().query("SELECT pg_backend_pid() + 0")).isEqualTo(pid);
    }
  }

  @Test
  void manyWrongGuessesReachPostgresOnlyAtAFixedRate() throws Exception {
    try (var direct = server.createDatabase();
        var front = new Front(direct)) {
      admitted(front.db());
      long before = failuresLogged();
      long start = System.nanoTime();
      List<Wire> flood =
          guesses(300, i -> front.db().as(i % 2 == 0 ? direct.user() : "user" + i, "guess" + i));
      admitted(front.db());
      assertThat(flood.stream().flatMap(client -> client.drain().errors().stream()))
          .hasSize(300)
          .containsOnly("28P01", "53300");
      double seconds = (System.nanoTime() - start) / 1e9;
      assertThat(failuresLogged() - before)
          .isBetween(
              1L, Throttle.FAILURE_BURST + 4 + (long) (seconds * Throttle.FAILURES_PER_SECOND));
      eventually().until(() -> getsIn(front.db().as(server.createRole(), PASSWORD)));
    }
  }

  @Test
  void anApplicationWithAStalePasswordAlwaysHearsWhy() {
    try (var direct = server.createDatabase();
        var front = new Front(direct)) {
      long before = failuresLogged();
      guesses(300, i -> front.db().as(direct.user(), "stale"))
          .forEach(client -> client.drain().expect("28P01"));
      assertThat(failuresLogged() - before).isBetween(1L, 150L);
    }
  }

  @Test
  void aCrowdWithAPasswordThatHasJustChangedSharesItsRefusal() throws Exception {
    try (var direct = server.createDatabase();
        var front = new Front(direct)) {
      admitted(front.db());
      long before = failuresLogged();
      try (var owner = new Wire(front.db()).login()) {
        owner.sql("ALTER ROLE CURRENT_USER PASSWORD 'new'");
      }
      guesses(300, i -> front.db()).forEach(client -> client.drain().expect("28P01"));
      assertThat(failuresLogged() - before).isBetween(1L, 150L);
    }
  }

  @Test
  void aLoginToOneBackendProvesNothingOnAnother() {
    try (var direct = server.createDatabase();
        var pooler = EmbeddedCarpool.start(direct)) {
      server.admin().execute("ALTER ROLE " + direct.user() + " PASSWORD 'only here'");
      Database client = pooler.front().as(direct.user(), "only here");
      new Wire(client).login().close();
      // Away and back, so that this backend has counted as many changes as a new one will.
      pooler.reload(direct.via(Cluster.freePort()));
      pooler.reload(direct);
      new Wire(client).login().close();
      pooler.reload(Postgres.shared().admin());
      try (var moved = new Wire(client)) {
        moved.startup(Wire.PROTOCOL_3_0).expect("28P01");
      }
    }
  }

  @Test
  void aCheckThatItsBackendLeavesUnansweredEnds() {
    try (var tap = new Tap();
        var pooler = EmbeddedCarpool.start(tap, "backend_connect_timeout: 1s")) {
      tap.hold("pg_control_system");
      pooler.socket(pooler.front()).startup(Wire.PROTOCOL_3_0).expect("08006");
      tap.release();
      assertThat(pooler.front().query("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void manyBusyPoolsEachCostAboutOneCheckASecond() {
    try (var tap = new Tap();
        var pooler = EmbeddedCarpool.start(tap)) {
      List<Database> users =
          Stream.generate(() -> pooler.front().as(Postgres.shared().createRole(), PASSWORD))
              .limit(20)
              .toList();
      long start = System.nanoTime();
      for (int round = 0; round < 30; round++) {
        users.parallelStream().forEach(user -> new Wire(user).login().close());
      }
      double seconds = (System.nanoTime() - start) / 1e9;
      assertThat(tap.take().stream().map(Tap.Sent::connection).distinct())
          .hasSizeBetween(users.size(), users.size() * (1 + (int) (seconds / 0.7)));
    }
  }

  private static List<Wire> guesses(int count, IntFunction<Database> guess) {
    return IntStream.range(0, count)
        .mapToObj(guess)
        .map(
            as ->
                new Wire(as)
                    .send(
                        ClientMessages.packet(
                            Wire.PROTOCOL_3_0, "user", as.user(), "database", as.name(), ""),
                        ClientMessages.message('p', as.password())))
        .toList();
  }

  private static long failuresLogged() {
    return server.log().lines().filter(line -> line.contains("FATAL:  password auth")).count();
  }
}
