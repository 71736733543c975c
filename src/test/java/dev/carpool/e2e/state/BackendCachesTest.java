package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.Restore;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a backend compiles or plans for one client serves no client for whom it would be wrong. */
class BackendCachesTest {
  private static final String SECRET =
      """
      CREATE SCHEMA secret; CREATE TABLE secret.t AS SELECT 'hidden' v; GRANT SELECT ON secret.t TO PUBLIC;
      CREATE FUNCTION peek() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN (TABLE secret.t); END$$
      """;
  private static final String TENANTS =
      """
      CREATE SCHEMA east; CREATE TABLE east.account (balance int, credit int);
      CREATE SCHEMA west; CREATE TABLE west.account (credit int, balance text);
      INSERT INTO east.account (balance, credit) VALUES (10, 500);
      INSERT INTO west.account (balance, credit) VALUES ('twenty', 900);
      SET search_path = east, public;
      """;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "r account%ROWTYPE; BEGIN SELECT * INTO r FROM account; RETURN r.balance",
        "r account; BEGIN SELECT * INTO r FROM account; RETURN r.balance",
        "b account.balance%TYPE; BEGIN SELECT balance INTO b FROM account; RETURN b"
      })
  void aVariablesTypeFollowsTheCallersSearchPath(String body) {
    sameAsDirect(
        s -> {
          s.given(
              TENANTS
                  + "CREATE FUNCTION public.balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE "
                  + body
                  + "; END$$");
          Wire east = s.client("search_path", "east, public");
          Wire west = s.client();
          Wire local = s.client();
          west.sql("SET search_path = west, public");
          for (int round = 0; round < 2; round++) {
            assertThat(east.value("SELECT balance()")).isEqualTo("10");
            west.sql("BEGIN", "SELECT 1");
            assertThat(west.value("SELECT balance()")).isEqualTo("twenty");
            west.sql("COMMIT");
            local.sql(
                "BEGIN", "SET LOCAL search_path = east, public", "SELECT balance()", "COMMIT");
          }
        });
  }

  private static final String ROW_BALANCE =
      "CREATE FUNCTION public.balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE r account%ROWTYPE; BEGIN SELECT * INTO r FROM account; RETURN r.balance; END$$";
  private static final String GO_WEST = "SET LOCAL search_path = west, public";

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aLocalPathGetsItsOwnTypes(boolean answeredAtOnce) {
    sameAsDirect(
        s -> {
          s.given(TENANTS + ROW_BALANCE);
          Wire local = s.client("search_path", "east, public");
          local.sql("BEGIN", answeredAtOnce ? GO_WEST : "SELECT 1", "COMMIT");
          s.client("search_path", "east, public").sql("SELECT balance()", "SELECT balance()");
          local.send(query("BEGIN"), query(GO_WEST)).ready();
          local.ready();
          assertThat(local.value("SELECT balance()")).isEqualTo("twenty");
          local.sql("COMMIT");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT balance()", "SELECT run('balance')"})
  void aPathThatChangesInMidTransactionFailsOnceRatherThanMeetAStrangersTypes(String call) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(TENANTS + ROW_BALANCE, DISPATCH);
      Wire local = pooler.client("search_path", "east, public");
      local.sql(call);
      pooler.client("search_path", "east, public").sql("SELECT balance()", "SELECT balance()");
      local.sql("BEGIN; SELECT 1", GO_WEST);
      local.fails("0A000", call);
      local.sql("ROLLBACK", "BEGIN; SELECT 1", GO_WEST);
      assertThat(local.value(call)).isEqualTo("twenty");
    }
  }

  @Test
  void tenantsWithTheirOwnCopiesOfARoutineShareABackend() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      String function =
          "CREATE FUNCTION %s.balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE r account; BEGIN SELECT * INTO r FROM account; RETURN r.balance; END$$";
      pooler
          .direct()
          .execute(
              TENANTS,
              DISPATCH,
              function.formatted("east"),
              function.formatted("west").replace("END", "NULL; END"));
      Wire east = pooler.client("search_path", "east");
      Wire west = pooler.client("search_path", "west");
      for (int round = 0; round < 3; round++) {
        for (String call : List.of("SELECT balance()", "SELECT public.run('balance')")) {
          assertThat(east.value(call) + west.value(call)).isEqualTo("10twenty");
        }
      }
      assertThat(pooler.count(PoolFiller.OPENED)).isEqualTo(1);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      TimeZone  | Asia/Tokyo | America/Lima | extract(epoch FROM '2020-01-01'::timestamptz)
      DateStyle | ISO, DMY   | ISO, MDY     | '01/02/2020'::date
      """)
  void aRoutinesLiteralsFollowTheCallersSettings(
      String name, String one, String other, String expression) {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION f() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN "
                  + expression
                  + "; END$$");
          Wire a = s.client(name, one);
          Wire b = s.client(name, other);
          Wire c = s.client(name, other);
          assertThat(a.value("SELECT f()")).isNotEqualTo(b.value("SELECT f()"));
          a.sql("SELECT f()");
          c.sql("BEGIN", "SET LOCAL " + name + " = '" + one + "'", "SELECT f()", "COMMIT");
          b.sql("SELECT f()");
        });
  }

  @Test
  void aFoldedFunctionGivesNoTenantAnothersRows() {
    sameAsDirect(
        s -> {
          s.given(
              """
              CREATE TABLE note AS VALUES ('east'), ('west');
              CREATE FUNCTION tenant() RETURNS text LANGUAGE sql IMMUTABLE AS $$SELECT current_setting('app.tenant')$$;
              ALTER TABLE note ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
              CREATE POLICY own ON note USING (column1 = tenant())
              """);
          Map<String, Wire> clients = new TreeMap<>();
          for (String tenant : List.of("east", "west")) {
            clients.put(tenant, s.client("app.tenant", tenant));
            clients.get(tenant).batch(parse("s", "TABLE note"));
          }
          for (int round = 0; round < 3; round++) {
            clients.forEach(
                (tenant, client) -> assertThat(client.batch(call("s")).value()).isEqualTo(tenant));
          }
        });
  }

  @Test
  void aClockLiteralInARoutineIsReadAfreshForEachClient() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION stamp() RETURNS timestamptz LANGUAGE plpgsql AS $$BEGIN RETURN 'now'::timestamptz; END$$");
          for (int i = 0; i < 2; i++) {
            assertThat(s.client().value("SELECT stamp() = now()")).isEqualTo("t");
          }
        });
  }

  @Test
  void aTempTableHidesAnotherFromARoutineThatAStrangerHasRun() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE TABLE staging (n int); CREATE FUNCTION stage(int) RETURNS void LANGUAGE plpgsql AS $$BEGIN INSERT INTO staging VALUES ($1); END$$");
          s.client().sql("CREATE TEMP TABLE scratch () ON COMMIT DROP", "SELECT stage(1)");
          assertThat(
                  s.client()
                      .sql("CREATE TEMP TABLE staging (n int)", "SELECT stage(2)", "TABLE staging")
                      .column())
              .containsExactly("2");
        });
  }

  @Test
  void clientsWithEqualSettingsKeepEachOthersPlans() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              "CREATE FUNCTION f() RETURNS date LANGUAGE plpgsql AS $$BEGIN RETURN '2020-01-02'; END$$");
      pooler.clients(3).forEach(client -> client.sql("SELECT f()"));
      assertThat(pooler.count(Restore.PLAN_DISCARDS)).isZero();
      pooler.client("TimeZone", "Asia/Tokyo").sql("SELECT f()");
      assertThat(pooler.count(Restore.PLAN_DISCARDS)).isEqualTo(1);
    }
  }

  @Test
  void aRoutinesPlanDoesNotLendAnotherRoleItsSchemas() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(SECRET);
              s.client().sql("SELECT peek()");
              Wire b = s.client();
              b.sql("SET ROLE pg_monitor");
              b.send(query("SELECT peek()")).until("Z");
            });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SET LOCAL ROLE %s",
        "SELECT set_config('role', '%s', true)",
        "SELECT set_config('role', lower('%s'), true)"
      })
  void norUnderALocalRole(String become) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(SECRET);
              Wire low = s.client();
              for (String before : List.of("SELECT 1", become.formatted("pg_read_all_data"))) {
                s.client().sql("BEGIN", before, "SELECT peek()", "COMMIT");
                low.sql("BEGIN", become.formatted("pg_monitor"));
                low.fails("42501", "SELECT peek()");
                low.sql("ROLLBACK");
              }
            });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SECURITY DEFINER AS $$BEGIN RETURN peek(); END$$",
        "SECURITY DEFINER AS $$BEGIN EXECUTE 'SELECT pe' || 'ek()'; RETURN 1; END$$",
        "SET role = pg_read_all_data AS $$BEGIN RETURN peek(); END$$",
        "AS $$BEGIN SET LOCAL ROLE pg_read_all_data; RETURN peek(); END$$"
      })
  void norThoseOfAWrappersRole(String wrapper) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(SECRET, "CREATE FUNCTION wrap() RETURNS text LANGUAGE plpgsql " + wrapper);
              Wire a = s.client();
              Wire b = s.client();
              a.sql("SET ROLE pg_monitor");
              b.sql("SET ROLE pg_monitor");
              for (int i = 0; i < 3; i++) {
                a.sql("SELECT wrap()");
                b.fails("42501", "SELECT peek()");
              }
            });
  }

  @Test
  void norUnderARoleThatANewRoutineHasSet() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(
                  SECRET,
                  "CREATE FUNCTION become() RETURNS void LANGUAGE plpgsql AS $$BEGIN SET LOCAL ROLE pg_monitor; END$$");
              for (int i = 0; i < 2; i++) {
                s.client().sql("SELECT peek()");
                Wire low = s.client();
                low.sql("BEGIN", "SELECT become()");
                low.fails("42501", "SELECT peek()");
                low.sql("ROLLBACK");
              }
            });
  }

  @Test
  void commonDefinersAndNewStatementsDiscardNoPlans() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              """
      CREATE TABLE a (); CREATE TABLE b (); CREATE TABLE member (id text);
      CREATE FUNCTION uid() RETURNS text LANGUAGE sql STABLE AS $$SELECT current_setting('app.uid', true)$$;
      CREATE FUNCTION allowed() RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
      AS $$BEGIN RETURN EXISTS (SELECT FROM public.member m WHERE m.id = public.uid()); END$$
      """);
      pooler.client().sql("TABLE member");
      pooler.client().sql("BEGIN", "TABLE a", "TABLE b", "COMMIT");
      pooler.clients(3).forEach(client -> client.sql("SELECT allowed()"));
      assertThat(pooler.count(Restore.PLAN_DISCARDS)).isZero();
    }
  }

  @Test
  void localRolesThatComeBackKeepTheirPlans() {
    try (Database database = Postgres.shared().createDatabase();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(database.asSuperuser(), "max_pool_size: 1")) {
      pooler.direct().execute(SECRET, "GRANT USAGE ON SCHEMA secret TO PUBLIC");
      List<Wire> clients = pooler.clients(3);
      Runnable work =
          () -> {
            for (int i = 0; i < 12; i++) {
              Wire client = clients.get(i % 3);
              client.sql("BEGIN");
              client.batch(
                  run(
                      "SELECT set_config('role', $1, true)",
                      i % 2 == 0 ? "pg_monitor" : "pg_read_all_data"));
              client.sql("SELECT peek()", "COMMIT");
            }
          };
      work.run();
      assertThat(pooler.growth(Restore.PLAN_DISCARDS, work)).isZero();
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"account.balance", "public.account.balance"})
  void aNewClientGetsAColumnsNewType(String column) {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE TABLE account (balance int); INSERT INTO account VALUES (10)",
              "CREATE FUNCTION balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE b "
                  + column
                  + "%TYPE; BEGIN SELECT balance INTO b FROM account; RETURN b; END$$");
          try (Wire first = s.client()) {
            first.sql("SELECT balance()", "SELECT balance()");
          }
          s.given(
              "ALTER TABLE account ALTER balance TYPE numeric",
              "UPDATE account SET balance = 10.75");
          assertThat(s.client().value("SELECT balance()")).isEqualTo("10.75");
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void typesCompiledBeforeASecondTenantOrUnderAWrappersPathStayAway(boolean later) {
    sameAsDirect(
        s -> {
          String west =
              "CREATE SCHEMA west; CREATE TABLE west.account (credit int, balance int); INSERT INTO west.account VALUES (900, 20)";
          s.given(
              "CREATE SCHEMA east; CREATE TABLE east.account (balance int, credit int); INSERT INTO east.account VALUES (10, 500); SET search_path = east",
              "CREATE FUNCTION public.balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE r account%ROWTYPE; BEGIN SELECT * INTO r FROM account; RETURN r.balance; END$$",
              "CREATE FUNCTION public.of_east() RETURNS text LANGUAGE sql SET search_path = east AS 'SELECT public.balance()'");
          if (later) {
            s.client("search_path", "east")
                .sql("SELECT public.balance()", "SELECT public.balance()");
            s.given(west);
          } else {
            s.given(west);
            s.client("search_path", "west").sql("SELECT public.of_east()");
          }
          assertThat(s.client("search_path", "west").value("SELECT public.balance()"))
              .isEqualTo("20");
        });
  }

  @Test
  void theClientThatCompiledARoutineKeepsItsTypes() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE TABLE account (balance int); INSERT INTO account VALUES (10)",
              "CREATE FUNCTION balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE b account.balance%TYPE; BEGIN SELECT balance INTO b FROM account; RETURN b; END$$");
          s.client()
              .sql(
                  "SELECT balance()",
                  "ALTER TABLE account ALTER balance TYPE numeric",
                  "UPDATE account SET balance = 10.75",
                  "SELECT balance()");
        });
  }

  private static final String BALANCE =
      """
      CREATE DOMAIN amount int; CREATE TABLE account (balance int, note int); INSERT INTO account VALUES (10);
      CREATE FUNCTION balance() RETURNS text LANGUAGE plpgsql SET search_path = public
      AS $$DECLARE b account.balance%TYPE; a public.amount; r account%ROWTYPE; BEGIN SELECT balance INTO b FROM account; RETURN b; END$$
      """;

  private static final String WIDEN =
      "ALTER TABLE account ALTER balance TYPE numeric; UPDATE account SET balance = 10.75";

  @Test
  void anEarlierClientGetsAColumnsNewType() {
    sameAsDirect(
        s -> {
          s.given(BALANCE);
          Wire late = s.client();
          s.client().sql("SELECT balance()", "SELECT balance()");
          s.client().sql("SELECT balance()", "SELECT balance()");
          s.given(WIDEN);
          Eventually.pause(60);
          assertThat(late.value("SELECT balance()")).isEqualTo("10.75");
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "true  | " + WIDEN,
        "true  | ALTER DOMAIN amount RENAME TO old; CREATE DOMAIN amount numeric",
        "false | ALTER TABLE account ADD more int, DROP note",
        "false | CREATE SCHEMA tenant; CREATE TABLE tenant.account (balance text)"
      })
  void aTypeThatChangesInMidTransactionIsNeverUsedSilently(boolean matters, String ddl) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(BALANCE);
      pooler.client().sql("SELECT balance()");
      pooler.client().sql("SELECT balance()");
      Wire late = pooler.client();
      late.sql("BEGIN; SELECT 1");
      pooler.direct().execute(ddl);
      late.sql("SELECT balance()");
      late.send(query("COMMIT"));
      if (matters) {
        assertThat(late.drain().expect("0A000").types()).doesNotContain("Z");
      } else {
        late.ready();
        assertThat(late.value("SELECT balance()")).isEqualTo("10");
      }
    }
  }

  @Test
  void aTypeThatChangesBehindABackendsFirstCallReachesNobodyElse() {
    sameAsDirect(
        s -> {
          s.given(BALANCE);
          Wire first = s.client();
          first.sql("BEGIN", "SAVEPOINT p", "SELECT balance()", "ROLLBACK TO p");
          s.given(WIDEN);
          first.sql("COMMIT");
          assertThat(s.client().value("SELECT balance()")).isEqualTo("10.75");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "BEGIN;" + WIDEN + "|SELECT balance()|COMMIT",
        "DROP FUNCTION balance; DROP TABLE account; DROP DOMAIN amount;"
            + BALANCE
            + "; SELECT balance()",
        "SELECT pg_try_advisory_lock(1)|" + WIDEN + "|SELECT balance()",
        "SELECT pg_advisory_lock(1)|BEGIN|" + WIDEN + "|SELECT balance()|COMMIT",
        "CREATE TABLE version ()|BEGIN|TABLE version|" + WIDEN + "|SELECT balance()|COMMIT",
        "BEGIN; SELECT 1|ALTER TABLE account ADD more int|SELECT balance()|COMMIT",
        "SELECT pg_advisory_lock(1)|"
            + WIDEN
            + "|CREATE VIEW v AS SELECT balance()|GRANT ALL ON FUNCTION balance() TO PUBLIC"
      })
  void aMigrationSurvivesItsOwnChangeOfAType(String steps) {
    sameAsDirect(
        s -> {
          s.given(BALANCE);
          s.client().sql("SELECT balance()");
          s.client().sql("SELECT balance()");
          s.client().sql(steps.split("\\|", -1));
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT 1", "BEGIN|SELECT 1|COMMIT"})
  void soDoesOneWhoseBeginWasSentAlone(String earlier) {
    sameAsDirect(
        s -> {
          s.given(BALANCE);
          s.client().sql(earlier.split("\\|", -1));
          s.client().sql("SELECT balance()");
          s.client().sql("SELECT balance()");
          Wire migration = s.client();
          migration.sql("BEGIN");
          Eventually.pause(100);
          migration.sql(WIDEN, "SELECT balance()", "COMMIT");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {WIDEN, "ALTER DOMAIN amount RENAME TO old; CREATE DOMAIN amount numeric"})
  void anUnforeseenMigrationFailsBeforeItCommitsAndItsRetryWorks(String ddl) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(BALANCE);
      pooler.client().sql("SELECT balance()");
      pooler.client().sql("SELECT balance()");
      Wire migration = pooler.client();
      migration.sql("BEGIN; SELECT 1", ddl);
      migration.fails("0A000", "SELECT balance()");
      migration.sql("ROLLBACK");
      assertThat(pooler.client().value("SELECT balance()")).isEqualTo("10");
      pooler.client().sql("BEGIN; SELECT 1", ddl, "SELECT balance()", "COMMIT", "SELECT 1");
    }
  }

  @Test
  void anApplicationsAdvisoryLocksUseUpFewBackends() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(BALANCE);
      List<Wire> workers = pooler.clients(2);
      for (int i = 0; i < 20; i++) {
        workers
            .get(i % 2)
            .sql("SELECT pg_advisory_lock(1)", "SELECT balance()", "SELECT pg_advisory_unlock(1)");
      }
      // The first, one after a call that had no verdict, and the ration.
      assertThat(pooler.count(PoolFiller.OPENED)).isLessThanOrEqualTo(12);
    }
  }

  private static final String DISPATCH =
      "CREATE FUNCTION public.run(f text) RETURNS text LANGUAGE plpgsql AS $$DECLARE v text; BEGIN EXECUTE format('SELECT %I()', f) INTO v; RETURN v; END$$";

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void anUnseenRoutinesTypesFollowTheCallersSearchPath(boolean hidden) {
    sameAsDirect(
        s -> {
          s.given(TENANTS, DISPATCH);
          Wire east = s.client("search_path", "east, public");
          east.sql("SELECT run('now') IS NULL");
          s.given(
              "SET search_path = east",
              "CREATE FUNCTION public.balance() RETURNS text LANGUAGE plpgsql AS $$DECLARE r account%ROWTYPE; BEGIN SELECT * INTO r FROM account; RETURN r.balance; END$$");
          if (hidden) {
            s.inspect("REVOKE SELECT ON pg_proc FROM PUBLIC");
          }
          Wire west = s.client("search_path", "west, public");
          for (int round = 0; round < 2; round++) {
            assertThat(east.value("SELECT run('balance')") + west.value("SELECT run('balance')"))
                .isEqualTo("10twenty");
          }
        });
  }

  @Test
  void anUnseenRoutineGetsAColumnsNewType() {
    sameAsDirect(
        s -> {
          s.given(BALANCE, DISPATCH);
          s.client().sql("SELECT run('balance')");
          s.client().sql("SELECT run('balance')");
          s.given(WIDEN);
          assertThat(s.client().value("SELECT run('balance')")).isEqualTo("10.75");
        });
  }

  @Test
  void unseenCodeCostsNoBackendsWhileTypesStay() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(BALANCE, DISPATCH);
      Runnable work =
          () ->
              pooler
                  .clients(3)
                  .forEach(
                      client ->
                          client.sql(
                              "SELECT run('balance')",
                              "ANALYZE account",
                              "CREATE TEMP TABLE scratch ()",
                              "DROP TABLE scratch"));
      work.run();
      assertThat(pooler.growth(PoolFiller.OPENED, work)).isZero();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "run('balance') | " + WIDEN,
        "balance()      | CREATE TABLE early.account AS SELECT 10.75 balance",
        "run('balance') | CREATE TABLE early.account AS SELECT 10.75 balance"
      })
  void anUnseenOrHiddenTypeIsNeverUsedSilently(String call, String ddl) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              BALANCE,
              DISPATCH,
              "CREATE SCHEMA early; ALTER FUNCTION balance SET search_path = early, public");
      pooler.client().sql("SELECT " + call);
      pooler.client().sql("SELECT " + call);
      Wire late = pooler.client();
      late.sql("BEGIN; SELECT 1");
      pooler.direct().execute(ddl);
      late.sql("SELECT " + call);
      late.send(query("COMMIT"));
      assertThat(late.drain().expect("0A000").types()).doesNotContain("Z");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"ROLLBACK TO p", "; /* ; */ ROLLBACK; SET LOCAL ROLE pg_monitor"})
  void anotherRolesPlanIsNotLentBehindARollback(String rollback) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(SECRET);
              s.client().fails("22012", "SELECT 1 / 0");
              s.client().sql("BEGIN", "SET LOCAL ROLE pg_read_all_data", "SELECT peek()", "COMMIT");
              Wire low = s.client();
              low.sql("BEGIN", "SET LOCAL ROLE pg_monitor", "SAVEPOINT p");
              low.fails("22012", "SELECT 1 / 0");
              low.fails("42501", rollback + ";PREPARE q AS SELECT 2; EXECUTE q; SELECT peek()");
              low.sql("ROLLBACK", "EXECUTE q");
            });
  }

  @Test
  void aMigrationThatReadsFirstFiresATriggerWithTheNewType() {
    sameAsDirect(
        s -> {
          s.given(
              BALANCE,
              "CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql AS $$DECLARE b account.balance%TYPE := new.balance; BEGIN new.balance := b; RETURN new; END$$",
              "CREATE TRIGGER copy BEFORE UPDATE ON account FOR EACH ROW EXECUTE FUNCTION copy()");
          Wire application = s.client();
          application.sql("BEGIN", "SELECT 1", "COMMIT", "UPDATE account SET balance = 1");
          application.sql("UPDATE account SET balance = 2");
          s.client().sql("UPDATE account SET balance = 3", "UPDATE account SET balance = 4");
          Wire migration = s.client();
          migration.send(query("BEGIN"), query("TABLE account")).ready();
          migration.ready();
          migration.sql(
              "ALTER TABLE account ALTER balance TYPE numeric",
              "UPDATE account SET balance = 10.75",
              "COMMIT");
          assertThat(migration.value("SELECT balance FROM account")).isEqualTo("10.75");
        });
  }

  private static final String IN_WEST =
      "CREATE FUNCTION public.in_west() RETURNS text LANGUAGE plpgsql AS $$BEGIN "
          + GO_WEST
          + "; RETURN balance(); END$$";

  @ParameterizedTest
  @ValueSource(
      strings = {"SELECT in_west()", "SELECT run('in_west')", GO_WEST + "; SELECT run('balance')"})
  void aPathThatChangesOutOfSightGetsItsOwnTypesAndKeepsThem(String call) {
    sameAsDirect(
        s -> {
          s.given(TENANTS + ROW_BALANCE, DISPATCH, IN_WEST);
          for (int round = 0; round < 2; round++) {
            assertThat(s.client("search_path", "east, public").value("SELECT balance()"))
                .isEqualTo("10");
            assertThat(s.client("search_path", "east, public").value(call)).isEqualTo("twenty");
          }
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        GO_WEST + "|SELECT run('balance')",
        "SELECT run('in_west')",
        "SELECT in_west()",
        "SELECT go_west()|SELECT balance()"
      })
  void inMidTransactionThatFailsOnce(String steps) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              TENANTS + ROW_BALANCE,
              DISPATCH,
              IN_WEST,
              "CREATE FUNCTION public.go_west() RETURNS void LANGUAGE sql AS '" + GO_WEST + "'");
      pooler.client("search_path", "east, public").sql("SELECT balance()", "SELECT balance()");
      Wire first = pooler.client("search_path", "east, public");
      first.sql("BEGIN; SELECT 1");
      Stream.of((steps + "|COMMIT").split("\\|", -1)).forEach(step -> first.send(query(step)));
      assertThat(first.drain().errors()).endsWith("0A000");

      pooler.client("search_path", "east, public").sql("SELECT balance()", "SELECT balance()");
      Wire retry = pooler.client("search_path", "east, public");
      retry.sql("BEGIN; SELECT 1");
      assertThat(retry.sql(steps.split("\\|", -1)).value()).isEqualTo("twenty");
      retry.sql("COMMIT");
    }
  }

  @Test
  void aNewStatementThatChangesItsRoleBorrowsNoPlan() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(
                  SECRET,
                  "CREATE FUNCTION low() RETURNS text LANGUAGE plpgsql AS $$BEGIN SET LOCAL ROLE pg_monitor; RETURN peek(); END$$");
              s.client().sql("SELECT peek()", "SELECT peek()");
              s.client().fails("42501", "SELECT low()");
            });
  }
}
