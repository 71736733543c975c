package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.catalog.Catalog;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** DDL that Carpool does not see pass is noticed by the very next transaction. */
class DirectDdlTest {
  private static final String SCHEMA =
      """
      CREATE FUNCTION enter(v text) RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN PERFORM set_config('app.tenant', v, false); RETURN true; END $$;
      CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM enter('a'); RETURN NEW; END $$;
      CREATE FUNCTION f(bigint) RETURNS boolean RETURN true;
      CREATE DOMAIN d text;
      CREATE SCHEMA AUTHORIZATION CURRENT_USER;
      CREATE TABLE public.t (v text);
      CREATE VIEW w AS SELECT true AS b;
      INSERT INTO t VALUES ('a')
      """;

  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          trigger    | INSERT INTO t VALUES ('b') | CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write()
          default    | INSERT INTO t DEFAULT VALUES | ALTER TABLE t ALTER v SET DEFAULT enter('a')
          policy     | SELECT count(*) > 0 FROM t | ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (enter('a'))
          view       | TABLE w                    | CREATE OR REPLACE VIEW w AS SELECT enter('a') AS b
          hidden     | SELECT count(v) > 0 FROM t | CREATE VIEW t AS SELECT enter('a') AS v
          body       | SELECT f(1)                | CREATE OR REPLACE FUNCTION f(bigint) RETURNS boolean RETURN enter('a')
          overload   | SELECT lower(v) = v FROM (VALUES ('a'::varchar)) x (v) | CREATE FUNCTION lower(varchar) RETURNS text RETURN left($1, enter('a')::int)
          operator   | SELECT ~ 'a'::varchar IS NULL | CREATE OPERATOR ~ (RIGHTARG = text, FUNCTION = enter)
          derived    | SELECT 'a'::d              | CREATE DOMAIN public.base text CHECK (enter(VALUE)); ALTER DOMAIN d RENAME TO old; CREATE DOMAIN d base
          domain     | SELECT 'a'::d              | ALTER DOMAIN d ADD CHECK (enter(VALUE))
          """)
  void stateFromNewCodeFollowsItsClientAlone(String route, String statement, String ddl) {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client();
          a.send(query(statement)).until("Z");
          a.send(query(statement)).until("Z");
          s.given(ddl);
          a.sql(statement);
          assertThat(s.everywhere(a, "SELECT current_setting('app.tenant', true)"))
              .as(route)
              .isEqualTo("a");
        });
  }

  @Test
  void everyWayToEndATransactionIsChecked() {
    String insert = "INSERT INTO t VALUES ('b')";
    List<Consumer<Wire>> forms =
        List.of(
            a -> a.batch(run(insert)),
            a -> a.sql("BEGIN", insert, "COMMIT"),
            a -> a.sql("BEGIN; " + insert + "; COMMIT"),
            a -> a.sql("BEGIN", insert, "COMMIT AND CHAIN", "END"),
            a -> {
              a.send(query(insert), query("SELECT 1")).ready();
              a.ready();
            },
            a -> a.send(query("COPY t FROM STDIN"), copyData("b\n"), copyDone()).ready());
    for (Consumer<Wire> form : forms) {
      sameAsDirect(
          s -> {
            s.given(SCHEMA);
            Wire a = s.client();
            form.accept(a);
            s.given("CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write()");
            form.accept(a);
            assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
          });
    }
  }

  @Test
  void aTriggerThatCommitsInTheMiddleOfAQueryIsNoticed() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          s.widen();
          Wire a = s.client();
          Wire migration = s.client();
          a.sql("INSERT INTO t VALUES ('b')");
          s.inspect("SELECT pg_advisory_lock(1)");
          migration.send(
              query(
                  "BEGIN; CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write(); COMMIT; SELECT pg_advisory_xact_lock(1)"));
          s.awaitBlocked(1);
          a.sql("INSERT INTO t VALUES ('b')");
          s.inspect("SELECT pg_advisory_unlock(1)");
          migration.ready();
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  @Test
  void aServerThatCountsNoScansIsAskedAfterEveryTransaction() {
    new Oracle()
        .poolSize(1)
        .compare(
            s -> {
              s.inspect("ALTER DATABASE " + s.direct().name() + " SET track_counts = off");
              s.given(SCHEMA);
              Wire a = s.client();
              a.sql("TABLE w", "TABLE w");
              s.given("CREATE OR REPLACE VIEW w AS SELECT enter('a') AS b");
              a.sql("TABLE w");
              assertThat(s.client().value(CarriedSettingsTest.TENANT)).isEmpty();
              assertThat(a.value(CarriedSettingsTest.TENANT)).isEqualTo("a");
            });
  }

  @Test
  void withoutDdlNothingIsLookedUpAgain() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      Runnable work =
          () ->
              a.sql("TABLE w", "BEGIN", "SELECT f(1)", "UPDATE t SET v = v WHERE false", "COMMIT");
      eventually()
          .until(
              () ->
                  pooler.growth(
                          Catalog.LOOKUPS, () -> IntStream.range(0, 20).forEach(i -> work.run()))
                      == 0);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "true, true, false",
    "true, false, false",
    "false, true, false",
    "false, false, true"
  })
  void aNewCastOrDomainDefaultIsFollowed(boolean cast, boolean throughCarpool, boolean extended) {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION enter(v text) RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN set_config('app.tenant', v, false); END$$",
              "CREATE TYPE e AS ENUM ('x'); CREATE DOMAIN d text; CREATE TABLE t (v e DEFAULT 'x', w d)",
              "CREATE FUNCTION conv(e) RETURNS text LANGUAGE sql AS $$SELECT enter('a')$$");
          Wire a = s.client();
          Wire b = s.client();
          String work = "INSERT INTO t DEFAULT VALUES RETURNING v::text";
          a.sql(work, work, work);
          String ddl =
              cast
                  ? "CREATE CAST (e AS text) WITH FUNCTION conv(e)"
                  : "ALTER DOMAIN d SET DEFAULT enter('a')";
          if (throughCarpool) {
            b.sql(ddl);
          } else {
            s.given(ddl);
          }
          a.send(extended ? join(run(work), sync()) : query(work)).ready();
          b.sql("SELECT current_setting('app.tenant', true)");
        });
  }

  @Test
  void aNewEventTriggerIsFollowed() {
    sameAsDirect(
        s -> {
          s.given(
              SCHEMA,
              "CREATE FUNCTION public.on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN PERFORM enter('a'); END$$");
          Wire a = s.client();
          String work = "COMMENT ON DOMAIN d IS 'text'";
          a.sql(work, work, work);
          s.inspect("CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION on_ddl()");
          a.sql(work);
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  /** The count of the scan that read the change is gone before the check, as it is each second. */
  @ParameterizedTest
  @CsvSource({"100, false", "100000, false", "100000, true"})
  void aDomainDefaultIsFollowedAmongManyTypesAndAfterAFlush(int types, boolean late) {
    assumeTrue(Postgres.shared().version() >= 15);
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              String domain = "CREATE DOMAIN e text; CREATE TABLE u (v e)";
              s.given(SCHEMA, "UPDATE pg_class SET reltuples = " + types + " WHERE oid = 1247");
              s.given(late ? "" : domain);
              Wire a = s.client();
              a.sql("TABLE t");
              s.given(late ? domain : "");
              String work = "INSERT INTO u DEFAULT VALUES";
              a.sql(work, work, work);
              s.given("ALTER DOMAIN e SET DEFAULT enter('a')");
              a.batch(
                  parse("", work),
                  parse("flush", "SELECT pg_stat_force_next_flush()"),
                  call("flush"));
              a.sql(work);
              assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
            });
  }

  @Test
  void aCastIsFollowedThoughTheCountsAreResetBeforeTheCheck() {
    assumeTrue(Postgres.shared().version() >= 15);
    sameAsDirect(
        s -> {
          s.given(
              SCHEMA,
              "CREATE TYPE e AS ENUM ('x')",
              "CREATE FUNCTION conv(e) RETURNS text RETURN enter('a')::text");
          Wire a = s.client();
          String work = "SELECT 'x'::e::text; SELECT pg_stat_force_next_flush()";
          a.sql(work, work, work);
          s.given("CREATE CAST (e AS text) WITH FUNCTION conv(e)");
          a.sql(work);
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      work_mem | NULL                     | BEGIN; SELECT 1 | SELECT f(1)
      work_mem | NULL                     | BEGIN           | SELECT f(1)
      work_mem | NULL                     | BEGIN; SELECT 1 | SELECT f(1) AS unheard_of
      work_mem | SET temp_file_limit = -1 | BEGIN; SELECT 1 | SELECT f(1)
      app.size | SET work_mem = 99        | BEGIN; SELECT 1 | SELECT f(1)
      """)
  void stateFromABodyThatWasReplacedInMidTransactionIsFollowed(
      String name, String body, String begin, String call) {
    sameAsDirect(
        s -> {
          String replace =
              "CREATE OR REPLACE FUNCTION f(bigint) RETURNS boolean LANGUAGE plpgsql AS $$BEGIN IF $1 = 1 THEN %s; END IF; RETURN true; END$$";
          String show = "SELECT current_setting('" + name + "', true)";
          s.given(SCHEMA, replace.formatted("SET " + name + " = '9MB'"));
          s.widen();
          Wire a = s.client();
          Wire b = s.client();
          a.sql("BEGIN", "SELECT f(0)", "COMMIT", begin);
          String open =
              "SELECT count(*) FROM pg_stat_activity WHERE datname = '"
                  + s.direct().name()
                  + "' AND state = 'idle in transaction' AND query NOT LIKE '%SELECT 1'";
          eventually().until(() -> !begin.equals("BEGIN") || !s.inspect(open).value().equals("0"));
          s.given(replace.formatted(body));
          b.sql("SELECT f(0)", "SELECT 1");
          a.sql(call, "COMMIT");
          s.everywhere(a, show);
          b.sql(show);
        });
  }

  @Test
  void aResetOfTheCountsBetweenTransactionsCostsNoAudit() {
    assumeTrue(Postgres.shared().version() >= 15);
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      String audits = "SELECT pg_stat_get_xact_numscans(2702)";
      Runnable work = () -> a.sql("BEGIN", "UPDATE t SET v = v WHERE f(1)", "COMMIT");
      eventually()
          .until(
              () -> {
                work.run();
                a.sql("BEGIN", "SELECT pg_stat_force_next_flush()", "COMMIT");
                work.run();
                return a.value(audits).equals("0");
              });
    }
  }

  @Test
  void aReadAfterAPauseCostsNoAudit() throws InterruptedException {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      a.sql("TABLE t", "TABLE t", "TABLE t", "SELECT 1");
      tap.take();
      for (int i = 0; i < 2; i++) {
        // PostgreSQL resets its counts when it is next idle, a second after it last did.
        Thread.sleep(1100);
        a.sql("TABLE t");
      }
      a.sql("SELECT 1");
      assertThat(tap.take())
          .filteredOn(sent -> sent.message().type() == 'S')
          .as("one Sync for each read, and none for a check or an audit")
          .hasSize(2);
    }
  }

  @Test
  void aReadAfterAPauseGetsTheRepliesOfAQuery() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t AS SELECT generate_series(1, 3) n");
          Wire a = s.client();
          for (int i = 0; i < 3; i++) {
            for (String read :
                List.of(
                    "SELECT 6 / (3 - n) FROM t",
                    "SELECT n FROM t WHERE n = $1",
                    "SELECT FROM t WHERE false;",
                    "SELECT missing FROM t",
                    "SELECT now() = statement_timestamp() FROM t")) {
              a.sql("SELECT pg_sleep(0.005)");
              a.send(query(read)).until("Z");
            }
          }
        });
  }

  @Test
  void eachSearchPathKeepsAPlanOfTheCheck() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      for (int i = 0; i < 12; i++) {
        a.sql("SET search_path = s" + i % 3 + ", public", "UPDATE t SET v = v");
      }
      assertThat(tap.take())
          .filteredOn(sent -> sent.message().body().matches("(?s).*numscans.* AS c[1-9].*"))
          .hasSize(3);
    }
  }

  @Test
  void theCheckStaysOutOfATransactionWhoseCommitFailed() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t AS SELECT generate_series(1, 3) n");
          Wire a = s.client();
          a.sql("BEGIN", "SAVEPOINT p");
          a.fails("22012", "SELECT n / 0 FROM t; COMMIT");
          a.sql("ROLLBACK TO p");
          a.batch(parse("", "TABLE t"), bind(""), execute("", 1));
          a.send(execute("", 1), sync()).until("Z");
          a.sql("ROLLBACK");
        });
  }

  @Test
  void aSharedReadThatNowWritesDoesSoOnce() {

    try (EmbeddedCarpool p = EmbeddedCarpool.start("max_pool_size: 1")) {
      p.direct()
          .execute(
              "CREATE TABLE log (n int); CREATE VIEW w AS SELECT 1 AS n; CREATE FUNCTION audit() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n'");
      List<Wire> clients = p.clients(4);
      for (int i = 0; i < 60; i++) {
        clients.forEach(c -> c.send(query("TABLE w")));
        clients.forEach(c -> c.ready());
      }
      Wire holder = p.holder();
      p.direct().execute("CREATE OR REPLACE VIEW w AS SELECT audit() AS n");
      clients.forEach(c -> p.enqueue(c, query("TABLE w")));
      holder.sql("COMMIT");
      clients.forEach(c -> c.ready());
      assertThat(p.inspect("SELECT count(*) FROM log").value()).isEqualTo("4");
    }
  }

  @Test
  void aNewBodyIsFollowedAfterAnotherRoleWasRefusedTheAudit() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(SCHEMA, "REVOKE SELECT ON pg_proc FROM PUBLIC");
              s.client().sql("SET ROLE pg_monitor", "SELECT f(0)", "SELECT f(0)");
              Wire a = s.client();
              Wire b = s.client();
              s.given("CREATE TABLE x ()");
              a.sql("SELECT f(1)", "SELECT f(1)");
              b.sql("SELECT f(1)");
              a.sql("SELECT f(1)");
              s.given(
                  "CREATE OR REPLACE FUNCTION f(bigint) RETURNS boolean RETURN set_config('work_mem', '9MB', false) <> ''");
              a.sql("SELECT f(1)");
              b.sql("SHOW work_mem");
              a.sql("SHOW work_mem");
            });
  }
}
