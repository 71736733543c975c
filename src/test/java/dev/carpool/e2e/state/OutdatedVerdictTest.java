package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.stats.ServerCloseReason;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A client whose statement DDL has changed under Carpool's hands is told, and not misled. */
class OutdatedVerdictTest {
  private static final String CHECK = "pg_filenode_relation";

  private static String function(String body) {
    return "CREATE OR REPLACE FUNCTION public.f() RETURNS text LANGUAGE plpgsql AS $$BEGIN "
        + body
        + "; END$$";
  }

  private static void assertDisconnectedBeforeReady(Wire client) {
    assertThat(client.drain().expect("0A000").types()).doesNotContain("Z");
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aStatementGainsASequenceWhileItWaitsForItsLock(boolean gains) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute("CREATE TABLE t (id serial)", "CREATE TABLE plain (n int)");
      String insert = "INSERT INTO plain (n) VALUES (2) RETURNING lastval()";
      Wire a = pooler.client();
      a.sql("INSERT INTO t DEFAULT VALUES", insert);
      pooler.client().sql("INSERT INTO t DEFAULT VALUES");
      pooler.inspect(
          "BEGIN",
          "ALTER TABLE plain ADD id int "
              + (gains ? "GENERATED ALWAYS AS IDENTITY (START 700)" : ""));
      a.send(query(insert));
      eventually()
          .until(
              () ->
                  pooler
                      .inspect(
                          "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'plain'::regclass")
                      .value()
                      .equals("1"));
      pooler.inspect("COMMIT");
      if (gains) {
        assertDisconnectedBeforeReady(a);
      } else {
        assertThat(a.ready().value()).isEqualTo("1");
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aRoutineComesToReadASequenceAmongAStrangersCachedNumbers(boolean reads) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY (CACHE 99))",
              "CREATE TABLE log (v text)",
              function("RETURN 0"));
      String call = "INSERT INTO log VALUES (f()) RETURNING v";
      Wire a = pooler.client();
      a.sql(call);
      pooler.client().sql("INSERT INTO t DEFAULT VALUES", "INSERT INTO t DEFAULT VALUES");
      a.sql(call, call);
      pooler.direct().execute(function(reads ? "RETURN lastval()" : "RETURN 7"));
      a.send(query(call));
      if (reads) {
        assertDisconnectedBeforeReady(a);
      } else {
        assertThat(a.ready().value()).isEqualTo("7");
      }
    }
  }

  @Test
  void aRoutineComesToResetAStartupValue() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(function("RETURN 0"));
      Wire a = pooler.client("work_mem", "9MB");
      a.sql("SELECT f() FROM pg_am LIMIT 1", "BEGIN", "SELECT 1");
      pooler
          .direct()
          .execute(function("SET LOCAL work_mem TO DEFAULT; RETURN current_setting('work_mem')"));
      // A backend hears of DDL when it takes a lock.
      a.send(query("SELECT f() FROM pg_am LIMIT 1"), query("COMMIT")).drain().expect("0A000");
      assertThat(pooler.client("work_mem", "9MB").value("SELECT f()")).isEqualTo("9MB");
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "UNLISTEN news",
        "EXECUTE 'UNLIS' || 'TEN news'",
        "PERFORM pg_listening_channels()"
      })
  void aListenersStatementComesToUseItsChannels(String use) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(function("RETURN 0"), "CREATE TABLE log (v text)");
      String call = "INSERT INTO log VALUES (f())";
      Wire a = pooler.client();
      a.sql("LISTEN news", call);
      pooler.client().sql(call);
      pooler.direct().execute(function(use + "; RETURN 0"));
      assertDisconnectedBeforeReady(a.send(query(call)));
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theNextBackendMakesACheckThatWasLost(boolean sets) {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      pooler.direct().execute(function("RETURN 0"));
      String calls = "SELECT f(); SELECT 1";
      Wire a = pooler.client();
      a.sql(calls, "DEALLOCATE ALL");
      pooler.direct().execute(function(sets ? "SET work_mem = '9MB'; RETURN 0" : "RETURN 1"));
      // The check is parsed again, so its text shows.
      tap.hold(CHECK);
      a.sql(calls);
      tap.awaitHeld();
      pooler.kill("true");
      eventually().until(() -> pooler.count(ServerCloseReason.LOST.counter) == 1);
      tap.release();
      a.send(query("SHOW work_mem"));
      if (sets) {
        assertDisconnectedBeforeReady(a);
      } else {
        assertThat(a.ready().value()).isEqualTo("4MB");
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aResetIsNoticedBehindMoreStatementsThanAreKept(boolean resets) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(function("RETURN 0"));
      Wire a = pooler.client("work_mem", "9MB");
      a.sql("BEGIN");
      String calls =
          IntStream.range(0, 1000).mapToObj(i -> "pg_am.c" + i).collect(Collectors.joining(","));
      String columns =
          IntStream.range(0, 1000).mapToObj(i -> "0 c" + i).collect(Collectors.joining(","));
      for (int i = 0; i < 50; i++) {
        a.sql("SELECT " + calls + " AS n" + i + " FROM (SELECT " + columns + ") pg_am");
      }
      pooler
          .direct()
          .execute(
              function(
                  resets
                      ? "SET LOCAL work_mem TO DEFAULT; RETURN current_setting('work_mem')"
                      : "RETURN 1"));
      a.sql("SELECT f() FROM pg_am LIMIT 1");
      a.send(query("COMMIT"));
      if (resets) {
        a.drain().expect("0A000");
      } else {
        a.ready();
        assertThat(a.value("SELECT f()")).isEqualTo("1");
      }
    }
  }
}
