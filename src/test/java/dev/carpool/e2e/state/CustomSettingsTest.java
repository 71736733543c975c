package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A custom setting exists for the clients that have set it, and for no others. */
class CustomSettingsTest {
  private static final String READ = "SELECT current_setting('app.tenant', true)";
  private static final String RUN_SCRIPT =
      "DO $$DECLARE r record; BEGIN FOR r IN TABLE script LOOP EXECUTE r.line; END LOOP; END$$";
  private static final String SCHEMA =
      """
      CREATE TABLE bill AS SELECT 'east' AS tenant, false AS paid;
      ALTER TABLE bill ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
      CREATE POLICY own ON bill USING (tenant = coalesce(current_setting('app.tenant', true), tenant));
      CREATE FUNCTION enter(really boolean) RETURNS void LANGUAGE plpgsql
        AS $$BEGIN IF really THEN SET LOCAL app.tenant = west; END IF; END$$;
      CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE sql; END';
      CREATE TABLE script AS SELECT 'SET app.tenant = data' AS line
      """;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "BEGIN; SET LOCAL app.tenant = west; COMMIT",
        "BEGIN; SET app.tenant = west; ROLLBACK",
        "SET app.tenant = west; RESET ALL",
        "SELECT set_config('app.tenant', 'west', true)",
        "SELECT set_config('app.' || 'tenant', 'west', true)",
        "SELECT set_config('app.tenant', 'west', true) WHERE false",
        "SELECT enter(true)",
        "SELECT enter(false)",
        "SELECT run('SET LOCAL app.tenant = west')"
      })
  void itExistsAfterwardsAsOnADirectConnection(String statement) {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire web = s.client();
          Wire job = s.client();
          job.sql(READ);
          web.sql(statement);
          assertThat(job.sql("UPDATE bill SET paid = true RETURNING tenant").column())
              .containsExactly("east");
          web.sql(statement);
          job.sql("BEGIN", "SELECT 1", "TABLE bill", "COMMIT");
          s.everywhere(web, READ);
          job.fails("42704", "SHOW app.tenant");
        });
  }

  @Test
  void aRequestBehindOneThatCouldNotTellGetsAnotherConnection() {
    sameAsDirect(
        s -> {
          s.client().sql("SET app.tenant = west");
          Wire job = s.client();
          job.send(query("SET work_mem = '9MB'"), query(READ)).ready();
          assertThat(job.ready().value()).isNull();
        });
  }

  @Test
  void aSessionModeClientLeavesNoNameToTheNext() {
    new Oracle()
        .with("pool_mode: session")
        .poolSize(1)
        .compare(
            s -> {
              try (Wire first = s.client()) {
                first.sql("SET app.tenant = west");
              }
              assertThat(s.client().value(READ)).isNull();
            });
  }

  @Test
  void aSettingThatOnlyDataNamesIsCarried() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA, "CREATE FUNCTION tenant() RETURNS text LANGUAGE sql AS $$" + READ + "$$");
          Wire a = s.client();
          a.batch(run("SELECT run($1)", "SET app.region = bound"));
          a.sql("SELECT run(line) FROM script");
          assertThat(s.everywhere(a, "SELECT tenant() || current_setting('app.region', true)"))
              .isEqualTo("databound");
        });
  }

  @Test
  void soIsOneThatOnlyAPolicyReads() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA, "DROP FUNCTION enter");
          Wire a = s.client();
          a.sql(RUN_SCRIPT);
          s.everywhere(a, "SELECT count(*) FROM bill");
        });
  }

  @Test
  void oneThatNothingHasNamedIsReadOnlyWhereItWasSet() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              "CREATE TABLE script AS SELECT 'SET app.tenant = data; SET app.region = east' AS line");
      String region = READ.replace("tenant", "region");
      Wire a = pooler.client();
      a.sql("BEGIN", "COMMIT", RUN_SCRIPT);
      assertThat(a.value(READ)).isEqualTo("data");
      Wire b = pooler.client();
      b.sql("BEGIN", "SET app.tenant = own");
      assertThat(b.value(READ.replace("tenant", "other"))).isNull();
      b.fails("55000", region);
      assertThat(b.sql("ROLLBACK", region).value()).isNull();
      assertThat(a.send(query(region)).drain().expect("55000").types()).isEqualTo("E");
    }
  }

  @Test
  void aFailedRequestDoesNotInheritAStrangersSetting() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.client().sql("SET app.tenant = west");
      Wire a = pooler.client();
      a.fails("22023", "SET work_mem = bad; SET app.tenant = east");
      a.fails("55000", READ);
      assertThat(a.sql("BEGIN", "SET LOCAL app.tenant = east", "COMMIT", READ).value()).isEmpty();
    }
  }

  @Test
  void aFailedRequestHasItIfItGotThatFar() {
    sameAsDirect(
        s -> {
          s.client().sql("SET app.tenant = west");
          Wire a = s.client();
          a.fails("25P01", "RELEASE p; SET app.tenant = east");
          assertThat(a.value(READ)).isNull();
          s.client().sql("SET app.tenant = west");
          a.fails("22012", "SET work_mem = '9MB'; SET app.tenant = east; SELECT 1/0");
          assertThat(a.value(READ)).isEmpty();
        });
  }

  @Test
  void clientsThatSetItFirstShareABackend() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      for (int i = 0; i < 30; i++) {
        try (Wire client = pooler.client()) {
          client.batch(run("BEGIN"));
          client.batch(
              i % 2 == 0
                  ? run("SELECT set_config('app.tenant', $1::text, true)", "east")
                  : run("SELECT set_config($1, $2, true)", "app.tenant", "east"));
          assertThat(client.batch(run("TABLE bill")).column()).containsExactly("east");
          client.batch(run("COMMIT"));
        }
      }
      assertThat(pooler.count(PoolFiller.OPENED)).isEqualTo(1);
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"RESET pg_trgm.similarity_threshold", "RESET ALL", "DISCARD ALL", "ROLLBACK"})
  void anExtensionsSettingMayBeUndoneBeforeItsLibraryLoads(String undo) {
    sameAsDirect(
        s -> {
          s.inspect("CREATE EXTENSION pg_trgm");
          Wire a = s.client();
          a.sql(
              undo.equals("ROLLBACK") ? "BEGIN" : "",
              "SET pg_trgm.similarity_threshold = 0.9",
              undo);
          s.swap();
          s.client().sql("SELECT 'word' % 'words'");
          assertThat(a.value("SELECT 'word' % 'words'")).isEqualTo("t");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT find('Set menu')",
        "SELECT find('set app.')",
        "SELECT report('Set menu')",
        "SELECT find($$load 'x'$$)",
        "SELECT find('SELECT setseed(1)')",
        "DO $$BEGIN EXECUTE concat('UPDATE bill', ' SET ', 'paid', ' = NULL'); END$$",
        "DO $$DECLARE c text := 'SET ' || 'paid = true'; BEGIN EXECUTE format('UPDATE bill %s', c); END$$",
        "DO $$DECLARE m text := 'Set menu'; BEGIN EXECUTE 'SELECT $1' USING m; END$$"
      })
  void wordsInAStringPinNobody(String statement) {
    sameAsDirect(
        s -> {
          s.given(
              SCHEMA,
              "CREATE FUNCTION find(wanted text) RETURNS SETOF text LANGUAGE plpgsql AS $$BEGIN RETURN QUERY EXECUTE format('SELECT tenant FROM %I WHERE tenant = $1', 'bill') USING wanted; END$$",
              "CREATE FUNCTION query() RETURNS text LANGUAGE sql AS $$SELECT 'SELECT $1'$$",
              "CREATE FUNCTION report(wanted text) RETURNS void LANGUAGE plpgsql AS $$DECLARE q text := query(); BEGIN EXECUTE q USING wanted; END$$");
          s.clients(3).forEach(client -> client.sql(statement));
        });
  }

  @Test
  void aMisfitMakesWayAtTheServersLimit() {
    try (EmbeddedCarpool p = EmbeddedCarpool.start("query_wait_timeout: 3s")) {
      p.direct().execute("CREATE TABLE t (n int)");
      Wire a = p.client();
      Wire b = p.client();
      a.sql("SET app.tenant = west");
      Eventually.pause(200);
      String n =
          p.inspect(
                  "SELECT count(*) FROM pg_stat_activity WHERE usename = '"
                      + p.direct().user()
                      + "' AND datname = current_database()")
              .value();
      p.inspect(
          "ALTER DATABASE " + p.direct().name() + " CONNECTION LIMIT " + (Integer.parseInt(n) + 1));
      assertThat(b.value("INSERT INTO t VALUES (1) RETURNING current_setting('app.tenant', true)"))
          .isNull();
    }
  }

  @Test
  void aRoutinesSetClauseDefinesNothingForAStranger() {
    sameAsDirect(
        s -> {
          s.inspect(
              "CREATE FUNCTION f() RETURNS int LANGUAGE sql SET app.tenant = 'x' AS 'SELECT 1'");
          s.client().sql("SELECT f()");
          s.client().sql("BEGIN", "SELECT current_setting('app.tenant', true)", "COMMIT");
        });
  }

  @ParameterizedTest
  @CsvSource({
    "'pool_mode: session', true",
    "'max_prepared_statements: 0', true",
    "'max_prepared_statements: 0', false"
  })
  void aRequestThatPinsItsClientGetsNoStrangersSetting(String setting, boolean prepares) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start(setting, "max_pool_size: 1")) {
      try (Wire stranger = pooler.client()) {
        stranger.sql("SET app.x = 1");
      }
      Wire client = pooler.client();
      client.batch(prepares ? parse("s", "SELECT 1") : run("PREPARE s AS SELECT 1"));
      assertThat(client.value("SELECT current_setting('app.x', true) IS NULL")).isEqualTo("t");
    }
  }

  @Test
  void aParseThatRunsADomainsCheckSeesNoStrangersSetting() {
    new Oracle()
        .poolSize(1)
        .compare(
            s -> {
              s.given("CREATE DOMAIN d AS int CHECK (current_setting('app.x', true) IS NULL)");
              Wire a = s.client();
              Wire b = s.client();
              for (String literal : List.of("'{1}'", "$$ {1}$$", "E'\\x7b1}'")) {
                a.sql("SET app.x = 1", "SELECT 1");
                b.batch(parse("", "SELECT " + literal + "::d[]"));
              }
            });
  }
}
