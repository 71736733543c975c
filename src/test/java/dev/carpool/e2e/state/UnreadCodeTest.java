package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import dev.carpool.session.Pin;
import java.util.Arrays;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Code that the server hides, or that lies past a limit, gives no client a wrong value. */
class UnreadCodeTest {
  private static final String HIDE_ROUTINES = "REVOKE SELECT ON pg_proc FROM PUBLIC";
  private static final String HIDE_CATALOGS =
      "REVOKE SELECT ON ALL TABLES IN SCHEMA pg_catalog FROM PUBLIC";
  private static final String HIDE_ALL =
      HIDE_CATALOGS + "; REVOKE USAGE ON SCHEMA information_schema FROM PUBLIC";

  private static final String STATEFUL =
      """
      CREATE SCHEMA app;
      CREATE FUNCTION app.seed() RETURNS int LANGUAGE plpgsql AS $$BEGIN PERFORM setseed(0.5); RETURN 1; END$$;
      CREATE FUNCTION app.seed(int) RETURNS int LANGUAGE sql BEGIN ATOMIC SELECT app.seed(); END;
      CREATE FUNCTION seed() RETURNS boolean LANGUAGE sql RETURN setseed(0.5) IS NULL;
      CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM app.seed(1); RETURN new; END$$;
      REVOKE EXECUTE ON FUNCTION fire FROM PUBLIC;
      CREATE TABLE fired (); CREATE TRIGGER fire BEFORE INSERT ON fired FOR EACH ROW EXECUTE FUNCTION fire();
      CREATE TABLE defaulted (n int DEFAULT app.seed());
      CREATE VIEW seeded AS SELECT setseed(0.5)::text;
      CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
      CREATE FUNCTION put(k text) RETURNS void LANGUAGE plpgsql AS $$BEGIN PERFORM set_config('app.' || k, 'v', false); END$$;
      CREATE FUNCTION get(k text) RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN current_setting('app.' || k, true); END$$;
      """;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        HIDE_CATALOGS + "| SELECT app.seed()                    | random()",
        HIDE_CATALOGS + "| INSERT INTO fired DEFAULT VALUES     | random()",
        HIDE_CATALOGS + "| INSERT INTO defaulted DEFAULT VALUES | random()",
        HIDE_ALL + "| SELECT seed(), total(1) | random()",
        HIDE_ROUTINES + "| TABLE seeded            | random()",
        HIDE_ALL + "| SELECT put('k')         | get('k')"
      })
  void whatAHiddenRoutineLeavesStaysWithItsClient(String hide, String call, String value) {
    sameAsDirect(
        s -> {
          s.given(STATEFUL);
          s.inspect(hide);
          Wire a = s.client();
          a.sql(call, "SELECT 1");
          s.widen();
          s.client().sql("BEGIN; SELECT random() IS NULL");
          a.sql("SELECT " + value);
        });
  }

  @Test
  void aLibraryThatAHiddenRoutineLoadsPinsItsClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      pooler.inspect(
          "CREATE FUNCTION tune() RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$BEGIN LOAD 'auto_explain'; END$$",
          HIDE_ROUTINES);
      pooler.client().sql("SELECT tune()", "SELECT 1");
      assertThat(pooler.count(Pin.LOADED_LIBRARY.counter)).isEqualTo(1);
    }
  }

  @Test
  void otherHiddenRoutinesPinNobodyAndUseUpNoBackends() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .socket(pooler.direct())
          .login()
          .sql(
              STATEFUL,
              BALANCE,
              "CREATE FUNCTION enter(t text) RETURNS void LANGUAGE plpgsql AS $$DECLARE n integer; BEGIN PERFORM set_config('work_mem', t, false); END$$");
      pooler.inspect(HIDE_CATALOGS);
      Runnable work =
          () ->
              pooler
                  .clients(3)
                  .forEach(
                      client ->
                          client.sql(
                              "SELECT enter('9MB')",
                              "BEGIN",
                              "SET LOCAL search_path = app, public",
                              "INSERT INTO account VALUES (1)",
                              "TABLE fired",
                              "COMMIT"));
      work.run();
      assertThat(pooler.growth(PoolFiller.OPENED, work)).isZero();
    }
  }

  @Test
  void nobodyInheritsASeedFromSqlInData() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute("CREATE TABLE script AS SELECT 'SELECT setseed(0.5)' AS line");
      Wire direct = pooler.socket(pooler.direct()).login();
      direct.sql(RUN_SCRIPT);
      pooler.client().sql(RUN_SCRIPT);
      assertThat(pooler.client().value("SELECT random()"))
          .isNotEqualTo(direct.value("SELECT random()"));
    }
  }

  @Test
  void aSeedInALongOrLateParameterPinsItsClient() {
    String[] values = new String[40];
    Arrays.fill(values, "SELECT 1");
    values[39] = "SELECT '" + "x".repeat(20_000) + "', setseed(0.5)";
    String list =
        IntStream.rangeClosed(1, 40).mapToObj(n -> "$" + n).collect(Collectors.joining(", "));
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION each(VARIADIC texts text[]) RETURNS void LANGUAGE plpgsql AS $$DECLARE t text; BEGIN FOREACH t IN ARRAY texts LOOP EXECUTE t; END LOOP; END$$");
          Wire a = s.client();
          a.batch(ClientMessages.run("SELECT each(" + list + ")", values));
          a.sql("SELECT 1");
          s.widen();
          s.client().sql("BEGIN; SELECT random() IS NULL");
          a.sql("SELECT random()");
        });
  }

  private static final String RUN =
      "CREATE FUNCTION run(data text, code text) RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE code; END$$";

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "65505   | SELECT setseed(0.5)",
        "3000000 | SELECT pg_catalog.SETSEED (0.5)",
        "100000  | SET seed = 0.5",
        "100000  | SELECT 1; /* again */ SET SESSION seed TO 0.5",
        "100000  | SELECT set_config('seed', '0.5', false)"
      })
  void aSeedAnywhereInALargeBindPinsItsClient(int offset, String code) {
    new Oracle()
        .uncrowded()
        .compare(
            s -> {
              s.given(RUN);
              Wire a = s.client();
              a.batch(ClientMessages.run("SELECT run($1, $2)", "x".repeat(offset), code));
              a.sql("SELECT 1");
              s.client().sql("BEGIN; SELECT random() IS NULL");
              a.sql("SELECT random()");
            });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "SELECT run($1, $2)      | SELECT 1; LOAD 'pg_trgm'                       | 1",
        "SELECT run($1, $2)      | UPDATE plant SET seed = 1; SELECT 1 AS load    | 0",
        "SELECT run($1, $2)      | SELECT 'Set seed trays out, and load ''em up'  | 0",
        "SELECT concat($1::text, $2::text) = '' | SELECT setseed(0.5); LOAD 'pg_trgm' | 0"
      })
  void onlyCommandsThatMayRunPinThere(String call, String code, int pins) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      pooler.inspect(RUN, "CREATE TABLE plant (seed int); ALTER FUNCTION run SECURITY DEFINER");
      Wire client = pooler.client();
      for (int i = 0; i < 2; i++) {
        client.batch(ClientMessages.run(call, "x".repeat(100_000), code));
      }
      client.sql("SELECT 1");
      assertThat(pooler.count(Pin.RANDOM_SEED.counter)).isZero();
      assertThat(pooler.count(Pin.LOADED_LIBRARY.counter)).isEqualTo(pins);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {HIDE_ROUTINES, HIDE_CATALOGS})
  void aSettingThatOnlyAHiddenRoutineNamesFollowsItsClient(String hide) {
    sameAsDirect(
        s -> {
          s.given(
              """
              CREATE FUNCTION mark(int, int) RETURNS int LANGUAGE plpgsql
                AS $$BEGIN PERFORM set_config('app.mark', 'v', false); RETURN 1; END$$;
              CREATE OPERATOR ### (function = mark, leftarg = int, rightarg = int);
              CREATE TABLE t AS SELECT 1 AS n
              """);
          s.inspect(hide);
          Wire a = s.client();
          a.sql("SELECT n ### n FROM t", "SELECT 1");
          s.swap();
          assertThat(a.value("SELECT current_setting('app.mark', true)")).isEqualTo("v");
          s.swap();
          s.client().sql("SELECT current_setting('app.mark', true)");
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "SELECT mark(1, 1)    | setseed(0.5)                       | random()",
        "SELECT n ### n FROM t | set_config('app.mark', 'v', false) | current_setting('app.mark', true)"
      })
  void aHiddenRoutineThatHasJustBeenReplacedIsReadAgain(String call, String body, String value) {
    String routine =
        "CREATE OR REPLACE FUNCTION mark(int, int) RETURNS int LANGUAGE plpgsql AS $$BEGIN PERFORM %s; RETURN 1; END$$";
    new Oracle()
        .uncrowded()
        .compare(
            s -> {
              s.given(
                  routine.formatted("1"),
                  "CREATE OPERATOR ### (function = mark, leftarg = int, rightarg = int)",
                  "CREATE TABLE t AS SELECT 1 AS n");
              s.inspect(HIDE_CATALOGS);
              Wire a = s.client();
              Wire b = s.client();
              a.sql(call, call, call, call, "SELECT 1");
              s.given(routine.formatted(body));
              a.sql(call, "SELECT 1");
              b.sql("BEGIN; SELECT 1");
              a.sql("SELECT " + value);
            });
  }

  private static final String RUN_SCRIPT = "DO $$BEGIN EXECUTE (SELECT line FROM script); END$$";

  private static final String BALANCE =
      """
      CREATE TABLE account (balance int); INSERT INTO account VALUES (10);
      CREATE FUNCTION run(f text) RETURNS text LANGUAGE plpgsql AS $$DECLARE v text; BEGIN EXECUTE format('SELECT %I()', f) INTO v; RETURN v; END$$;
      CREATE FUNCTION balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE b account.balance%TYPE; BEGIN SELECT balance INTO b FROM account; RETURN b; END$$
      """;

  private static final String LONG_BALANCE =
      BALANCE.replace("RETURN b;", "RETURN b; /* " + "x".repeat(2_200_000) + " */");

  private static final String WIDEN =
      "ALTER TABLE account ALTER balance TYPE numeric; UPDATE account SET balance = 10.75";

  @ParameterizedTest
  @ValueSource(strings = {HIDE_ROUTINES, HIDE_ALL, ""})
  void aRoutineThatIsHiddenOrPastTheLimitGetsAColumnsNewType(String hide) {
    sameAsDirect(
        s -> {
          s.given(hide.isEmpty() ? LONG_BALANCE : BALANCE);
          s.inspect(hide);
          s.client().sql("SELECT run('bal' || 'ance')");
          s.client().sql("SELECT run('bal' || 'ance')");
          s.given(WIDEN);
          assertThat(s.client().value("SELECT run('bal' || 'ance')")).isEqualTo("10.75");
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "true  | true  | " + WIDEN,
        "false | true  | " + WIDEN,
        "false | false | CREATE TABLE other (n int); ALTER TABLE account ADD more int"
      })
  void itsTypeIsNotUsedSilentlyAfterAChangeInMidTransaction(
      boolean hidden, boolean matters, String ddl) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(hidden ? BALANCE : LONG_BALANCE);
      pooler.inspect(hidden ? HIDE_ROUTINES : "");
      pooler.client().sql("SELECT balance()");
      pooler.client().sql("SELECT balance()");
      Wire late = pooler.client();
      late.sql("BEGIN; SELECT 1");
      pooler.direct().execute(ddl);
      late.sql("SELECT balance()");
      commit(late, matters);
    }
  }

  @ParameterizedTest
  @CsvSource({"true, true", "true, false", "false, true"})
  void aNewViewInAnUnreadTransactionReadsNoStrangersSetting(boolean large, boolean reads) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute("CREATE TABLE script AS SELECT 'SET app.region = east' AS line");
      pooler.client().sql(RUN_SCRIPT);
      Wire client = pooler.client();
      client.sql("BEGIN; SELECT 1");
      pooler
          .direct()
          .execute(
              "CREATE VIEW region AS SELECT "
                  + (reads ? "current_setting('app.region', true)" : "1"));
      if (large) {
        fill(client);
      }
      client.sql("TABLE region", "DO $$BEGIN EXECUTE 'SELECT ' || 1; END$$");
      commit(client, reads);
    }
  }

  @Test
  void aSeedAmongThatManyStatementsPinsItsClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire client = pooler.client();
      pooler.socket(pooler.direct()).login().sql(STATEFUL);
      client.sql("BEGIN", "SELECT seed()");
      fill(client);
      client.sql("COMMIT", "SELECT 1");
      assertThat(pooler.count(Pin.RANDOM_SEED.counter)).isEqualTo(1);
    }
  }

  /** Runs over 8 MB of statements, as Carpool weighs them, that are new to the pool. */
  private static void fill(Wire client) {
    String tables =
        IntStream.range(0, 100)
            .mapToObj(n -> "w" + n + " AS (SELECT)")
            .collect(Collectors.joining(", ", "WITH ", " "));
    String reads =
        IntStream.range(0, 100)
            .mapToObj(n -> "w" + n)
            .collect(Collectors.joining(", ", " FROM ", ""));
    for (int i = 0; i < 900; i++) {
      client.sql(tables + ", unused AS (SELECT" + reads + ") SELECT 1 AS c" + i);
    }
  }

  private static void commit(Wire client, boolean disconnects) {
    if (disconnects) {
      assertThat(client.send(query("COMMIT")).drain().expect("0A000").types()).doesNotContain("Z");
    } else {
      client.sql("COMMIT", "SELECT 1");
    }
  }
}
