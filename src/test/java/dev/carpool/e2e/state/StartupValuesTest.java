package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** RESET returns to a client's startup value however it is run, and SET outlasts a new default. */
class StartupValuesTest {
  private static final String LASTING_RESET = "DO $$BEGIN RESET search_path; END$$";
  private static final String LOCAL_RESET = "DO $$BEGIN SET LOCAL search_path TO DEFAULT; END$$";
  private static final String SCHEMA =
      """
      CREATE SCHEMA east; CREATE TABLE east.t AS SELECT 'east' AS v;
      CREATE SCHEMA west; CREATE TABLE west.t AS SELECT 'west' AS v;
      CREATE TABLE public.t AS SELECT 'public' AS v
      """;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "RESET search_path",
        "RESET ALL",
        "SET LOCAL search_path TO DEFAULT",
        "PERFORM set_config('search_path', NULL, false)",
        "EXECUTE 'RESET search_path'"
      })
  void theRestOfARoutineSeesTheStartupValue(String reset) {
    sameAsDirect(
        s -> {
          s.given(
              SCHEMA,
              "CREATE FUNCTION public.visit() RETURNS text LANGUAGE plpgsql AS $$BEGIN SET search_path = public; "
                  + reset
                  + "; RETURN (TABLE t); END$$");
          for (String tenant : List.of("east", "west", "east")) {
            Wire a = s.client("search_path", tenant);
            a.sql("BEGIN", "SELECT 1");
            assertThat(a.value("SELECT public.visit()")).isEqualTo(tenant);
            a.sql("TABLE t", "COMMIT");
            s.everywhere(a, "TABLE t");
          }
          assertThat(s.client().value("SELECT visit()")).isEqualTo("public");
        });
  }

  @Test
  void aBoundNullResets() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client("search_path", "east", "app.tenant", "7");
          a.sql("BEGIN", "SET search_path = west", "SET app.tenant = 8");
          a.batch(run("SELECT set_config($1, $2, false) IS NULL", "search_path", null));
          a.batch(run("SELECT set_config('app.tenant', $1, false) IS NULL", (String) null));
          assertThat(a.value("SELECT v || current_setting('app.tenant') FROM t"))
              .isEqualTo("east7");
          a.sql("COMMIT", "SET search_path = west");
          assertThat(a.batch(run("SELECT set_config($1, $2, false)", "search_path", null)).value())
              .isEqualTo("east");
          s.everywhere(a, "TABLE t");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"NULL", "nullif(1, 1)::text", "''||''"})
  void aClientsOwnCallGivesWhatItWouldDirectly(String value) {
    sameAsDirect(
        s -> {
          Wire a = s.client("app.tenant", "7");
          String call =
              "SELECT set_config('app.tenant', "
                  + value
                  + ", false), current_setting('app.tenant')";
          a.sql("BEGIN", "SET app.tenant = 8", call, "SHOW app.tenant", "SET app.tenant = 8");
          a.batch(run(call.replace("'app.tenant',", "$1,"), "app.tenant"));
          a.sql("COMMIT");
          s.everywhere(a, "SELECT current_setting('app.tenant', true)");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "RESET search_path",
        "PERFORM set_config('search_path', nullif(1, 1)::text, true)"
      })
  void aTransactionThatWouldGoOnUnderTheDefaultFailsOnce(String reset) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      String block = "DO $$BEGIN " + reset + "; INSERT INTO t VALUES ('new'); END$$";
      Wire a = pooler.client("search_path", "east");
      a.sql("BEGIN", "SELECT 1");
      if (reset.startsWith("RESET")) {
        a.fails("0A000", block);
      } else {
        a.sql(block);
        a.fails("0A000", "COMMIT");
      }
      a.sql("ROLLBACK", "BEGIN", "SELECT 1", block, "COMMIT");
      assertThat(pooler.inspect("TABLE east.t UNION ALL TABLE public.t").column())
          .containsExactly("east", "new", "public");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT 1", "SET search_path = west"})
  void aLocalResetAfterALastingOneEndsWithTheTransaction(String between) {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client("search_path", "east");
          a.sql("BEGIN", "SELECT 1", LASTING_RESET, between, LOCAL_RESET, "TABLE t");
          a.sql("COMMIT; TABLE t");
          s.everywhere(a, "TABLE t");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"EXECUTE lasting; EXECUTE brief", "EXECUTE lasting; TABLE t"})
  void aQueryThatGoesOnAfterAnExecutedResetFailsOnce(String query) {
    failsOnce(a -> a.sql(query));
  }

  @Test
  void resetsThatAreBoundBeforeEitherRunsFailOnce() {
    failsOnce(
        a ->
            a.batch(
                bindPortal("p", "lasting"),
                bindPortal("q", "brief"),
                execute("p", 0),
                execute("q", 0)));
  }

  private static void failsOnce(Consumer<Wire> resets) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client("search_path", "east");
      a.sql("BEGIN", "SELECT 1");
      a.batch(parse("lasting", LASTING_RESET), parse("brief", LOCAL_RESET));
      resets.accept(a);
      a.fails("0A000", "COMMIT; TABLE t");
      a.sql("ROLLBACK", "BEGIN", "SELECT 1");
      resets.accept(a);
      assertThat(a.value("COMMIT; TABLE t")).isEqualTo("east");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "p"})
  void aResetThatRunsRightAfterItsBindIsPutRight(String portal) {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client("search_path", "east");
          a.sql("BEGIN", "SELECT 1");
          a.batch(
              parse("", LASTING_RESET),
              bindPortal(portal, ""),
              describePortal(portal),
              execute(portal, 0),
              run("TABLE t"));
          a.sql("COMMIT; TABLE t");
        });
  }

  @Test
  void aMigrationDefinesAndCallsARoutineThatRestoresThePath() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          s.client("search_path", "east")
              .sql(
                  "BEGIN",
                  "SELECT 1",
                  "CREATE FUNCTION f() RETURNS text LANGUAGE plpgsql AS $$DECLARE old text := current_setting('search_path'); BEGIN SET LOCAL search_path = west; PERFORM set_config('search_path', old, true); RETURN (TABLE t); END$$",
                  "SELECT f()",
                  "COMMIT",
                  "TABLE t");
        });
  }

  @Test
  void aSessionModeClientsBlockResets() {
    new Oracle()
        .with("pool_mode: session")
        .uncrowded()
        .compare(
            s -> {
              s.given(SCHEMA);
              s.client("search_path", "east")
                  .sql("SELECT 1", "DO $$BEGIN RESET ALL; RAISE INFO '%', (TABLE t); END$$");
            });
  }

  @Test
  void aBlockInTheMiddleOfATransactionResets() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client("search_path", "east", "TimeZone", "Asia/Tokyo");
          a.sql("SET TimeZone = '" + s.inspect("SHOW TimeZone").value() + "'");
          a.sql("BEGIN", "SELECT 1", "DO $$BEGIN RESET search_path; END$$");
          assertThat(a.value("TABLE t")).isEqualTo("east");
          a.sql("COMMIT");
          s.everywhere(a, "SELECT v, current_setting('TimeZone') FROM t");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SET SESSION AUTHORIZATION DEFAULT",
        "RESET SESSION AUTHORIZATION",
        "RESET ROLE",
        "DISCARD ALL",
        "DO $$BEGIN RESET ROLE; END$$",
        "SET ROLE NONE"
      })
  void aStartupRoleIsWhatResetReturnsTo(String reset) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              Wire a = s.client("options", "-c role=pg_monitor");
              a.sql("SET ROLE pg_read_all_data", reset);
              assertThat(s.everywhere(a, "SELECT current_user"))
                  .isEqualTo(reset.endsWith("NONE") ? "postgres" : "pg_monitor");
            });
  }

  @Test
  void aValueThatEqualsTheDefaultOutlastsAReloadOfTheServer() {
    try (Cluster cluster = Postgres.cluster().start();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(cluster.createDatabase(), "max_pool_size: 1")) {
      List<Wire> keepers =
          List.of(pooler.client(), pooler.client(), pooler.client("work_mem", "4MB"));
      keepers.get(0).sql("SET work_mem = '4MB'");
      keepers.get(1).sql("DO $$BEGIN SET work_mem = '4MB'; END$$");
      List<Wire> others = pooler.clients(4);
      others.get(0).sql("SET work_mem = '4MB'", "RESET work_mem");
      others.get(1).sql("BEGIN", "SET work_mem = '4MB'", "ROLLBACK");
      others.get(2).sql("SET work_mem = '4MB'; RESET ALL");
      pooler.inspect("ALTER SYSTEM SET work_mem = '9MB'", "SELECT pg_reload_conf()");
      eventually().until(() -> others.get(3).value("SHOW work_mem").equals("9MB"));
      for (Wire keeper : keepers) {
        assertThat(keeper.value("SHOW work_mem")).isEqualTo("4MB");
        others.forEach(other -> assertThat(other.value("SHOW work_mem")).isEqualTo("9MB"));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"COPY t TO STDOUT", "TABLE t; COMMIT"})
  void theValueIsBackForStatementsThatCopyOrCommit(String next) {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE SCHEMA east; CREATE TABLE east.t AS SELECT 'east' AS v; CREATE TABLE public.t AS SELECT 'public' AS v");
          Wire a = s.client("search_path", "east");
          a.sql("BEGIN", "SELECT 1");
          a.batch(run("SELECT set_config('search_path', $1, false) IS NULL", (String) null));
          a.sql(next, "ROLLBACK");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"opaque", "role", "prepared"})
  void aValueThatWasClearedIsNotTakenForReset(String how) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(
                  "CREATE SCHEMA east; CREATE TABLE east.t AS SELECT 'east' AS v; CREATE TABLE public.t AS SELECT 'public' AS v");
              Wire a =
                  s.client(
                      "app.tenant",
                      "7",
                      "search_path",
                      "east",
                      "role",
                      how.equals("role") ? "pg_monitor" : "none");
              switch (how) {
                case "opaque" ->
                    a.sql(
                        "BEGIN",
                        "SET app.tenant = ''",
                        "DO $$BEGIN EXECUTE 'SELECT 1'; END$$",
                        "COMMIT");
                case "role" ->
                    a.sql(
                        "BEGIN", "SET ROLE NONE", "DO $$BEGIN EXECUTE 'SELECT 1'; END$$", "COMMIT");
                default ->
                    a.sql(
                        "PREPARE p(text) AS SELECT set_config('search_path', $1, false) IS NULL",
                        "EXECUTE p(NULL)");
              }
              a.sql(
                  "SELECT current_setting('app.tenant', true)"
                      + ", current_user, current_setting('search_path')");
            });
  }

  @Test
  void aLoneBeginGetsAConnectionThatRoutinesMayReset() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE SCHEMA east; CREATE TABLE east.t AS SELECT 'east' AS v; CREATE TABLE public.t AS SELECT 'public' AS v",
              "CREATE FUNCTION public.visit() RETURNS text LANGUAGE plpgsql AS $$BEGIN RESET search_path; RETURN (TABLE t); END$$");
          s.client().sql("BEGIN", "COMMIT");
          Wire a = s.client("search_path", "east");
          a.sql("BEGIN");
          Eventually.pause(100);
          a.sql("SELECT public.visit()", "COMMIT");
        });
  }

  @Test
  void aConnectionOpenedWithThemKeepsTheClientsOldRoleDefaults() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      pooler
          .direct()
          .execute(
              "CREATE FUNCTION public.visit() RETURNS void LANGUAGE plpgsql AS $$BEGIN RESET search_path; END$$");
      Wire a = pooler.client("search_path", "east");
      pooler.inspect("ALTER ROLE " + pooler.direct().user() + " SET work_mem = '9MB'");
      assertThat(a.value("SELECT current_setting('work_mem'), public.visit()")).isEqualTo("4MB");
    }
  }
}
