package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static dev.carpool.fixture.Wire.PROTOCOL_3_0;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.Restore;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Stage;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Settings and roles follow their client, pin nothing, and reach nobody else. */
class CarriedSettingsTest {
  private static final String WORK_MEM = "SHOW work_mem";

  /** A custom setting that a backend has seen reads '' where a fresh one has NULL. */
  static final String TENANT = "SELECT coalesce(current_setting('app.tenant', true), '')";

  private static final String WHO = "SELECT session_user || '/' || current_user";

  /** Returns a role that the clients' user may become. */
  private static String grantedRole(Stage s) {
    String role = s.direct().name() + "_granted";
    if (s.inspect("SELECT to_regrole('" + role + "')").value() == null) {
      s.inspect("CREATE ROLE " + role + " ROLE " + s.direct().user());
    }
    return role;
  }

  @Test
  void setAndResetAreTransactional() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("SET search_path = ''", "BEGIN", "RESET search_path", "ROLLBACK");
          assertThat(s.everywhere(a, "SHOW search_path")).isEqualTo("\"\"");
          a.sql("BEGIN", "SELECT 1", "SET work_mem = '9MB'", "COMMIT");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("9MB");
          a.sql(
              "BEGIN",
              "SET work_mem = '10MB'",
              "SAVEPOINT p",
              "SET work_mem = '11MB'",
              "ROLLBACK TO p",
              "COMMIT");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("10MB");
          a.fails("22012", "SET work_mem = '12MB'; SELECT 1/0");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("10MB");
          a.fails("22012", "SET work_mem = '13MB'; COMMIT; SELECT 1/0");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("13MB");
          a.sql(
              "BEGIN",
              "SET work_mem = '14MB'",
              "COMMIT AND CHAIN",
              "SET work_mem = '15MB'",
              "ROLLBACK");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("14MB");
        });
  }

  @Test
  void localSettingsEndWithTheirTransaction() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql(
              "BEGIN",
              "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ ONLY",
              "SET LOCAL work_mem = '9MB'",
              "SELECT set_config('app.tenant', 'a', true)",
              "COMMIT");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("4MB");
          assertThat(s.everywhere(a, TENANT)).isEmpty();
          assertThat(s.everywhere(a, "SHOW transaction_isolation")).isEqualTo("read committed");
        });
  }

  @Test
  void everyFormOfSetIsCarried() {
    String shown =
        "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings WHERE name"
            + " IN ('work_mem', 'lock_timeout', 'TimeZone', 'search_path', 'client_encoding',"
            + " 'xmloption', 'default_transaction_read_only', 'standard_conforming_strings',"
            + " 'random_page_cost')";
    sameAsDirect(
        s -> {
          Wire a = s.client();
          for (String statement :
              List.of(
                  "/* first */ -- and\n sEt SESSION \"work_mem\" TO '5MB'",
                  "SELECT 1; SET work_mem = '6MB'; SET lock_timeout = 7000",
                  "SELECT pg_catalog.\"set_config\"('WORK_MEM', '7MB', false)",
                  "UPDATE pg_settings SET setting = '8192' WHERE name = 'work_mem'",
                  "SET TIME ZONE INTERVAL '-03:30' HOUR TO MINUTE",
                  "SET SCHEMA 'a b'",
                  "SET NAMES 'LATIN1'",
                  "SET XML OPTION DOCUMENT",
                  "SET random_page_cost = 1.25",
                  "SET standard_conforming_strings = off; SET escape_string_warning = off",
                  "SELECT 'a\\''; SET work_mem = '9MB'; --'",
                  "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
                  "SET work_mem TO DEFAULT",
                  "RESET TIME ZONE")) {
            // A form that Carpool cannot follow may pin instead, so each gets a client of its own.
            boolean mayPin = statement.startsWith("UPDATE");
            Wire client = mayPin ? s.client() : a;
            if (mayPin) {
              s.widen();
            }
            client.sql(statement);
            s.everywhere(client, shown);
            if (mayPin) {
              client.close();
              s.narrow();
            }
          }
        });
  }

  @Test
  void setConfigWithABoundValueOrNameIsCarried() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SELECT set_config('app.tenant', $1, false)"));
          s.swap();
          a.batch(call("s", "it's; \\ \"odd\""));
          assertThat(s.everywhere(a, TENANT)).isEqualTo("it's; \\ \"odd\"");
          a.batch(run("SELECT set_config($1, $2, $3)", "app.tenant", "bound", "false"));
          s.widen();
          assertThat(s.everywhere(a, TENANT)).isEqualTo("bound");
        });
  }

  @Test
  void anInvalidSetFailsAtOnceAndKeepsTheOldValue() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("SET lock_timeout = '7s'");
          a.fails("22023", "SET lock_timeout TO sdf");
          a.fails("42704", "SET no_such_setting = 1");
          a.fails("42501", "SET log_statement = 'all'");
          assertThat(s.everywhere(a, "SHOW lock_timeout")).isEqualTo("7s");
        });
  }

  @Test
  void aRestoreIsNotUndoneByTheClientsError() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("SET work_mem = '9MB'");
          s.swap();
          a.send(run("SELECT 1/0"), sync(), run(WORK_MEM), sync());
          a.ready("22012");
          assertThat(a.ready().value()).isEqualTo("9MB");
          s.swap();
          a.batch(run("VACUUM pg_catalog.pg_am"));
          s.swap();
          a.sql("BEGIN ISOLATION LEVEL REPEATABLE READ", "ROLLBACK");
          assertThat(a.value(WORK_MEM)).isEqualTo("9MB");
        });
  }

  @Test
  void aRoleIsCarriedSurvivesResetAllAndEndsWithItsClient() {
    sameAsDirect(
        s -> {
          String role = grantedRole(s);
          Wire a = s.client();
          a.sql("SET ROLE " + role, "RESET ALL");
          assertThat(s.everywhere(a, WHO)).endsWith("/" + role);
          a.sql("SELECT pg_advisory_lock(1)");
          a.close();
          assertThat(s.client().value("SELECT current_user")).isEqualTo(s.direct().user());
        });
  }

  @Test
  void sessionAuthorizationIsCarriedWithSettingsThatOnlyASuperuserMaySet() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              Wire a = s.client();
              a.sql(
                  "SET session_replication_role = replica",
                  "SET SESSION AUTHORIZATION pg_monitor",
                  "SET ROLE pg_read_all_stats");
              assertThat(s.everywhere(a, WHO)).isEqualTo("pg_monitor/pg_read_all_stats");
              assertThat(s.everywhere(a, "SHOW session_replication_role")).isEqualTo("replica");
              a.sql("RESET SESSION AUTHORIZATION");
              assertThat(s.everywhere(a, WHO)).isEqualTo("postgres/postgres");
            });
  }

  @Test
  void aStatementNeverRunsAsTheWrongRoleWhenTheRestoreFails() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      String role = Postgres.shared().createRole();
      pooler.inspect("GRANT " + role + " TO " + pooler.direct().user());
      Wire a = pooler.client();
      a.sql("CREATE TABLE t (n int)", "SET ROLE " + role);
      Wire b = pooler.client();
      b.sql("SELECT 1");
      pooler.inspect("REVOKE " + role + " FROM " + pooler.direct().user());

      a.send(query("INSERT INTO t VALUES (1)"), run("INSERT INTO t VALUES (2)"), sync());
      assertThat(a.until("Z").errors()).isNotEmpty();
      assertThat(a.until("Z").types()).doesNotContain("C");
      assertThat(b.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void startupParametersAndOptionsAreHonouredAsData() {
    sameAsDirect(
        s -> {
          Wire a =
              s.client(
                  "application_name", "it's; SELECT \\ 1",
                  "search_path", "public, \"$user\", \"a,b\"",
                  "datestyle", "German",
                  "app.empty", "",
                  "options", "-c work_mem=9MB --lock-timeout=7s -capp.tenant=two\\ words");
          for (String name :
              List.of("application_name", "search_path", "DateStyle", "work_mem", "lock_timeout")) {
            s.everywhere(a, "SHOW " + name);
          }
          assertThat(a.value("SHOW app.empty")).isEmpty();
          assertThat(s.everywhere(a, TENANT)).isEqualTo("two words");
        });
  }

  @Test
  void aBadStartupParameterIsRefusedAtLogin() {
    sameAsDirect(
        s -> {
          s.actor().startup(PROTOCOL_3_0, "work_mem", "lots").expect("22023");
          s.actor().startup(PROTOCOL_3_0, "no_such_setting", "1").expect("42704");
          s.actor().startup(PROTOCOL_3_0, "options", "-c log_statement=all").expect("42501");
          s.client().sql("SELECT 1");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"RESET ALL", "DISCARD ALL", "RESET work_mem; SET application_name TO DEFAULT"})
  void resetReturnsToTheClientsOwnStartupValues(String reset) {
    sameAsDirect(
        s -> {
          Wire a = s.client("application_name", "a", "work_mem", "9MB");
          Wire b = s.client();
          for (Wire client : List.of(a, b)) {
            client.sql("SET application_name = changed", "SET work_mem = '10MB'", reset, WORK_MEM);
          }
          assertThat(a.parameter("application_name")).isEqualTo("a");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("9MB");
          assertThat(s.everywhere(b, WORK_MEM)).isEqualTo("4MB");
        });
  }

  @Test
  void resetTakesEffectWithinOneQuery() {
    sameAsDirect(
        s -> {
          Wire a = s.client("work_mem", "9MB");
          assertThat(a.value("SET work_mem = '10MB'; RESET work_mem; SHOW work_mem"))
              .isEqualTo("9MB");
          assertThat(a.value("RESET ALL; SHOW work_mem")).isEqualTo("9MB");
          a.sql("RESET ALL; SET work_mem = '11MB'");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("11MB");
          a.fails("22012", "RESET ALL; SELECT 1/0");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("11MB");
        });
  }

  @Test
  void anErrorBehindAResetPointsIntoTheClientsOwnText() {
    sameAsDirect(s -> s.client("work_mem", "9MB").fails("42703", "RESET ALL; SELECT nope"));
  }

  @Test
  void resetTakesEffectWithinABatchAndWithinATransaction() {
    sameAsDirect(
        s -> {
          Wire a = s.client("work_mem", "9MB");
          assertThat(a.batch(run("SET work_mem = '10MB'"), run("RESET ALL"), run(WORK_MEM)).value())
              .isEqualTo("9MB");
          a.batch(run("RESET work_mem"));
          a.batch(call(""));
          a.sql(
              "SET work_mem = '10MB'",
              "BEGIN",
              "RESET work_mem",
              "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE");
          assertThat(a.value(WORK_MEM)).isEqualTo("9MB");
          a.sql("ROLLBACK", "BEGIN", "SET LOCAL work_mem TO DEFAULT");
          assertThat(a.value(WORK_MEM)).isEqualTo("9MB");
          a.sql("COMMIT");
          assertThat(s.everywhere(a, WORK_MEM)).isEqualTo("10MB");
        });
  }

  @Test
  void aSettingInAnotherSpellingIsNotRestoredForEveryTransaction() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a =
          pooler.client("DateStyle", "iso", "TimeZone", "asia/tokyo", "client_encoding", "utf-8");
      a.sql("SELECT 1");
      assertThat(pooler.growth(Restore.RESTORES, () -> a.sql("SELECT 1", "SELECT 2", "SELECT 3")))
          .isZero();
      assertThat(a.parameter("TimeZone")).isEqualTo("Asia/Tokyo");
    }
  }

  @Test
  void aNewRoleDefaultReachesNewClientsOnly() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire old = pooler.client();
      old.sql("ALTER ROLE CURRENT_USER SET TimeZone = 'Asia/Tokyo'");
      eventually()
          .pollInterval(Duration.ofMillis(200))
          .untilAsserted(
              () -> {
                try (Wire fresh = pooler.client()) {
                  assertThat(fresh.parameter("TimeZone")).isEqualTo("Asia/Tokyo");
                  assertThat(fresh.value("SHOW TimeZone")).isEqualTo("Asia/Tokyo");
                }
              });
      assertThat(old.value("SHOW TimeZone")).isEqualTo("UTC");
    }
  }

  @Test
  void aThousandClientsWithTwoHundredSearchPathsRunOnAPoolOfTwenty() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 20")) {
      pooler
          .direct()
          .execute(
              IntStream.range(0, 200)
                  .mapToObj(i -> "CREATE SCHEMA s" + i + " CREATE VIEW t AS SELECT " + i + " AS n")
                  .collect(joining(";")));
      List<Wire> clients =
          IntStream.range(0, 1000)
              .mapToObj(
                  i -> i < 500 ? pooler.client("search_path", "s" + i % 200) : pooler.client())
              .toList();
      Parallel.run(
          40,
          thread -> {
            for (int i = 500 + thread; i < 1000; i += 40) {
              clients.get(i).sql("SET search_path = s" + i % 200);
            }
          });
      Parallel.run(
          40,
          thread -> {
            for (int i = thread; i < 1000; i += 40) {
              assertThat(clients.get(i).value("SELECT n FROM t")).isEqualTo("" + i % 200);
            }
          });
      assertThat(pooler.count(PoolFiller.OPENED)).isLessThanOrEqualTo(20);
    }
  }
}
