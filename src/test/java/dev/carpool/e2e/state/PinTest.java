package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Stage;
import dev.carpool.fixture.Wire;
import dev.carpool.session.Pin;
import dev.carpool.stats.Counter;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** State that cannot move pins its client, for as long as it exists and no longer. */
class PinTest {
  /** Lets other clients go on, on another backend, while one is pinned. */
  private static Wire stranger(Stage s) {
    s.widen();
    return s.client();
  }

  /** Leaves one free connection, so a client that is still pinned stalls the other. */
  private static void assertUnpinned(Stage s, Wire a, Wire b) {
    s.narrow();
    b.sql("SELECT 1");
    a.sql("SELECT 1");
    b.sql("SELECT 1");
  }

  @Test
  void advisoryLocksAreExclusiveAndCounted() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql(
              "SELECT pg_catalog.pg_advisory_lock(1)",
              "SELECT pg_advisory_lock(1)",
              "SELECT pg_advisory_unlock(1)");
          Wire b = stranger(s);
          assertThat(b.value("SELECT pg_try_advisory_lock(1)")).isEqualTo("f");
          assertThat(b.value("SELECT pg_advisory_unlock(1)")).isEqualTo("f");
          s.swap();
          assertThat(a.value("SELECT pg_advisory_unlock(1)")).isEqualTo("t");
          assertUnpinned(s, a, b);
        });
  }

  @Test
  void anAdvisoryLockOutlivesAFailedTransactionButNotItsClient() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.fails("22012", "SELECT pg_advisory_lock_shared(1, 2); SELECT 1/0");
          Wire b = stranger(s);
          assertThat(b.value("SELECT pg_try_advisory_lock(1, 2)")).isEqualTo("f");
          b.send(query("SELECT pg_advisory_xact_lock(1, 2)"));
          s.awaitBlocked(1);
          a.close();
          b.ready();
          assertUnpinned(s, s.client(), b);
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          CREATE TEMP TABLE t AS SELECT 1                    | TABLE t            | 42P01 | DROP TABLE t
          SELECT 1 INTO TEMP t                               | TABLE t            | 42P01 | DISCARD TEMP
          CREATE TEMP VIEW t AS SELECT 1                     | TABLE t            | 42P01 | DISCARD ALL
          CREATE TABLE pg_temp.t () ON COMMIT DELETE ROWS    | TABLE t            | 42P01 | DROP TABLE t
          CREATE TEMP SEQUENCE q                             | SELECT nextval('q')| 42P01 | DROP SEQUENCE q
          CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1   | SELECT pg_temp.f() | 3F000 | DROP FUNCTION pg_temp.f
          CREATE DOMAIN pg_temp.d int                        | SELECT 1::d        | 42704 | DROP DOMAIN d
          DECLARE c CURSOR WITH HOLD FOR VALUES (1), (2)     | FETCH c            | 34000 | CLOSE c
          """)
  void anObjectIsItsOwnersAloneAndPinsUntilItIsGone(
      String create, String use, String absent, String drop) {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql(create);
          Wire b = stranger(s);
          b.fails(absent, use);
          a.sql(use);
          s.swap();
          a.sql(use, drop);
          assertUnpinned(s, a, b);
        });
  }

  @Test
  void stateThatEndsWithItsTransactionPinsNothing() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          for (String transaction :
              List.of(
                  "BEGIN; SAVEPOINT p; CREATE TEMP TABLE t (); ROLLBACK TO p; COMMIT",
                  "BEGIN; CREATE TEMP TABLE t () ON COMMIT DROP; COMMIT",
                  "BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT 1; ROLLBACK",
                  "BEGIN; DECLARE c CURSOR FOR SELECT 1; COMMIT",
                  "SELECT pg_advisory_xact_lock(1)",
                  "SELECT 'CREATE TEMP TABLE t (); pg_advisory_lock(1)'")) {
            a.sql(transaction);
            b.fails("42P01", "TABLE t");
          }
        });
  }

  @Test
  void aPinnedClientKeepsItsOtherStateWhenThePinEnds() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql(
              "CREATE TEMP TABLE t ()",
              "SET work_mem = '9MB'",
              "PREPARE q AS SELECT 1",
              "LISTEN c");
          a.batch(parse("s", "SELECT 2"));
          a.sql("DROP TABLE t");
          assertThat(s.everywhere(a, "SHOW work_mem")).isEqualTo("9MB");
          assertThat(a.batch(call("q"), call("s")).column()).containsExactly("1", "2");
          s.inspect("NOTIFY c");
          assertThat(a.notified()).isEqualTo("c:");
        });
  }

  @Test
  void aDepartedClientsObjectsAreGone() {
    sameAsDirect(
        s -> {
          try (Wire a = s.client()) {
            a.sql("CREATE TEMP TABLE t ()", "DECLARE c CURSOR WITH HOLD FOR SELECT 1");
          }
          Wire b = s.client();
          b.fails("42P01", "TABLE t");
          b.fails("34000", "FETCH c");
          b.sql("SET temp_buffers = '1MB'");
        });
  }

  @Test
  void aLoadedLibraryStaysWithItsClient() {
    String loaded = "SELECT count(*) > 0 FROM pg_settings WHERE name LIKE 'auto_explain.%'";
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              Wire a = s.client();
              a.sql("LOAD 'auto_explain'");
              s.widen();
              assertThat(s.everywhere(a, loaded)).isEqualTo("t");
              a.close();
              s.narrow();
              for (int i = 0; i < 3; i++) {
                assertThat(s.everywhere(s.client(), loaded)).isEqualTo("f");
              }
            });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT setseed(0.5)", "SET seed = 0.5"})
  void aRandomSeedStaysWithItsClient(String seed) {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          String first = a.sql(seed, "SELECT random()").value();
          Wire b = stranger(s);
          b.sql("SELECT random() < 2");
          s.swap();
          a.sql("SELECT random()", seed);
          a.close();
          s.narrow();
          for (int i = 0; i < 3; i++) {
            assertThat(b.value("SELECT random() = " + first)).isEqualTo("f");
            s.swap();
          }
        });
  }

  @Test
  void aConnectionThatCannotBeCleanedIsNotReused() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("CREATE TEMP TABLE t AS SELECT 1", "SET work_mem = '9MB'");
          // The lock makes dropping the table fail, under the client's own lock_timeout.
          String schema =
              s.inspect("SELECT relnamespace::regnamespace FROM pg_class WHERE relname = 't'")
                  .value();
          s.inspect("BEGIN", "LOCK " + schema + ".t");
          a.sql("SET lock_timeout = '20ms'", "SET statement_timeout = '50ms'");
          a.close();
          s.widen();
          Wire b = s.client();
          b.fails("42P01", "TABLE t");
          s.inspect("COMMIT");
          s.narrow();
          for (int i = 0; i < 3; i++) {
            b.fails("42P01", "TABLE t");
            assertThat(b.value("SHOW work_mem")).isEqualTo("4MB");
            s.swap();
          }
        });
  }

  @Test
  void eachPinIsCountedUnderItsReason() {
    Map<String, Counter> reasons =
        Map.of(
            "CREATE TEMP TABLE t ()", Pin.TEMP_OBJECTS.counter,
            "DECLARE c CURSOR WITH HOLD FOR SELECT 1", Pin.HELD_CURSOR.counter,
            "SELECT pg_advisory_lock(1)", Pin.ADVISORY_LOCK.counter,
            "SELECT setseed(0)", Pin.RANDOM_SEED.counter,
            "SELECT set_config('app.x' || md5(random()::text), '1', false)",
                Pin.COMPUTED_SETTING.counter);
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      reasons.forEach(
          (statement, reason) -> {
            pooler.client().sql(statement, "SELECT 1");
            assertThat(pooler.count(reason)).as(statement).isEqualTo(1);
          });
    }
  }
}
