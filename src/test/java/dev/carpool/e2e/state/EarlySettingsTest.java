package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.bindBinary;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.describePortal;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import dev.carpool.tracking.StateCapture;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A setting that cannot fail is answered at once, and takes effect with the next statement. */
class EarlySettingsTest {
  private static final String VIEW =
      "CREATE VIEW tenant AS SELECT current_setting('app.tenant', true) AS id";
  private static final String READ =
      "SELECT id, current_setting('search_path'), current_setting('lock_timeout'), current_setting('application_name') FROM tenant";
  private static final String[] TEACH = {
    "SELECT id FROM tenant", "SELECT id FROM tenant", "SET app.tenant = 0",
        "SET search_path = public", "SET lock_timeout = 0",
    "SET application_name = x", "BEGIN", "COMMIT", "BEGIN ISOLATION LEVEL REPEATABLE READ", "COMMIT"
  };

  private static final List<String> NAMES =
      List.of(
          "app.tenant",
          "APP.\"Tenant\"",
          "app . tenant",
          "search_path",
          "lock_timeout",
          "application_name");
  private static final List<String> VALUES =
      List.of(
          "7",
          "007",
          "1.50",
          "-1",
          "2000",
          "'5s'",
          "'9 min'",
          "999999999",
          "''",
          "'it''s'",
          "'a'\n'b'",
          "E'\\x41'",
          "on",
          "Abc",
          "\"A b\"",
          "user",
          "left",
          "'left'",
          "default",
          "null",
          "public, \"$user\"",
          "'a,b'",
          "'a b'",
          "'\"'",
          "'public , a'",
          "'\u00e9'",
          "'open",
          "1 /* open",
          "1 /* shut */",
          "$1",
          "1e3");

  @Test
  void everySpellingMeansWhatItDoesDirectly() {
    sameAsDirect(
        s -> {
          s.given(VIEW);
          Wire a = s.client();
          a.sql(TEACH);
          Random random = new Random(14);
          for (int i = 0; i < 400; i++) {
            String name = NAMES.get(random.nextInt(NAMES.size()));
            String value = VALUES.get(random.nextInt(VALUES.size()));
            boolean block = random.nextBoolean();
            boolean local = random.nextInt(5) > 0 == block;
            String set =
                "SET "
                    + (local ? "LOCAL " : "")
                    + name
                    + (random.nextBoolean() ? " = " : " TO ")
                    + value;
            String call = "SELECT set_config('%s', %s::text, %s)".formatted(name, value, local);
            String bound = "select pg_catalog.set_config($1, $2, " + local + ") AS \"A\"";
            byte[] request =
                switch (random.nextInt(7)) {
                  case 0 -> query(set);
                  case 1 -> join(run(set), sync());
                  case 2 -> query(call);
                  case 3 ->
                      query(call + ", set_config('app.tenant', 'b', " + local + ") as other;");
                  case 4 -> join(run(bound, name, value), sync());
                  case 5 ->
                      join(
                          parse("", bound, 1043),
                          bindBinary("", name, value),
                          describePortal(""),
                          execute("", random.nextInt(3)),
                          sync());
                  default -> join(run(bound, name, value, "extra"), sync());
                };
            s.note(name + " " + value);
            if (block) {
              a.sql("BEGIN");
            }
            a.send(request).until("Z");
            if (random.nextInt(4) > 0) {
              a.send(query(READ.replace("tenant", "public.tenant"))).until("Z");
            }
            if (block) {
              a.sql(random.nextBoolean() ? "COMMIT" : "ROLLBACK");
            }
          }
        });
  }

  @Test
  void itNeedsNoServerConnection() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(VIEW);
      Wire a = pooler.client();
      a.sql(TEACH);
      a.batch(run("SELECT set_config('app.tenant', $1, true)", "0"));
      Wire holder = pooler.client();
      holder.sql("BEGIN; SET LOCAL app.tenant = 1");
      a.sql(
          "SET app.tenant = 'mine'",
          "SET search_path TO a, public",
          "BEGIN",
          "SET LOCAL lock_timeout = '2s'");
      assertThat(a.batch(run("SELECT set_config('app.tenant', $1, true)", "42")).value())
          .isEqualTo("42");
      holder.sql("COMMIT");
      assertThat(a.sql(READ).all('D').get(0).values())
          .containsExactly("42", "a, public", "2s", "x");
      a.sql("COMMIT");
      assertThat(a.sql(READ).all('D').get(0).values())
          .containsExactly("mine", "a, public", "0", "x");
    }
  }

  @Test
  void onlyACallTakesTheTransactionsSnapshot() {
    sameAsDirect(
        s -> {
          s.given(VIEW, "CREATE TABLE t (n int)");
          Wire a = s.client();
          a.sql(TEACH);
          for (int i = 0; i < 3; i++) {
            for (String set :
                List.of("SET LOCAL app.tenant = 1", "SELECT set_config('app.tenant', '1', true)")) {
              a.sql("BEGIN", set);
              a.send(query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")).until("Z");
              a.sql("ROLLBACK", "BEGIN ISOLATION LEVEL REPEATABLE READ", set);
              s.given("INSERT INTO t VALUES (1)");
              a.sql("SELECT count(*) FROM t", "COMMIT");
            }
          }
        });
  }

  @Test
  void anExtensionStillChecksItsOwnSetting() {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(
                  "CREATE EXTENSION pg_trgm",
                  "CREATE VIEW v AS SELECT similarity('a', 'b'), current_setting('pg_trgm.similarity_threshold')");
              Wire a = s.client();
              a.sql("SET pg_trgm.similarity_threshold = 0.5", "TABLE v", "TABLE v");
              a.fails("22023", "SET pg_trgm.similarity_threshold = 7");
            });
  }

  @Test
  void shortLivedTenantsUseUpNoBackends() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(VIEW);
      pooler.client().sql(TEACH);
      assertThat(
              pooler.growth(
                  PoolFiller.OPENED,
                  () -> {
                    for (int i = 0; i < 10; i++) {
                      try (Wire client = pooler.client()) {
                        assertThat(
                                client
                                    .sql(
                                        "BEGIN",
                                        "SET LOCAL lock_timeout = 5000",
                                        "SET LOCAL app.tenant = " + i,
                                        "SELECT id FROM tenant")
                                    .value())
                            .isEqualTo("" + i);
                        client.sql("COMMIT");
                      }
                    }
                  }))
          .isLessThan(2);
    }
  }

  @Test
  void aValueThatTheServerReportsNeedsNoProbe() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      assertThat(
              pooler.growth(
                  StateCapture.PROBES, () -> a.sql("SET TIME ZONE 'asia/tokyo'", "SELECT")))
          .isZero();
      assertThat(pooler.client().value("SHOW timezone")).isNotEqualTo("Asia/Tokyo");
      assertThat(a.value("SHOW timezone")).isEqualTo("Asia/Tokyo");
    }
  }

  @Test
  void theFirstReadBehindItSurvivesALostConnection() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      pooler.direct().execute(VIEW);
      Wire a = pooler.client();
      a.sql(TEACH);
      tap.cut("FROM tenant");
      assertThat(a.sql("BEGIN", "SET LOCAL app.tenant = 7", "SELECT id FROM tenant").value())
          .isEqualTo("7");
    }
  }

  @Test
  void aSettingIsPreparedAsItIsDirectly() {
    sameAsDirect(
        s -> {
          s.given(VIEW);
          Wire a = s.client();
          a.sql(TEACH);
          int count = 0;
          for (String sql :
              List.of(
                  "SELECT set_config('app.tenant', $1::text, true)",
                  "select set_config('role', 'none', true) AS r, set_config($2, $1, true)",
                  "SELECT set_config('app.tenant', $2, true)",
                  "SET LOCAL app.tenant = 5",
                  "SET LOCAL no_such = 5")) {
            for (int[] types : new int[][] {{}, {1043}, {0, 25}, {23}}) {
              for (String name : List.of("", "s" + count++, "s0")) {
                a.sql("BEGIN", "ROLLBACK", "BEGIN");
                a.send(parse(name, sql, types), describeStatement(name), flush()).until("TnE");
                a.send(describeStatement(name), sync()).until("Z");
                a.send(call(name, "app.tenant"), sync()).until("Z");
                a.send(query(READ)).until("Z");
                a.sql("ROLLBACK");
              }
            }
          }
          a.sql("SELECT name, statement, parameter_types FROM pg_prepared_statements ORDER BY 1");
        });
  }

  @Test
  void tenantsThatPrepareTheirSettingUseUpNoBackends() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(VIEW);
      pooler.client().sql(TEACH);
      long opened = 0;
      for (int i = 0; i < 10; i++) {
        opened = i == 3 ? pooler.count(PoolFiller.OPENED) : opened;
        try (Wire client = pooler.client()) {
          client.batch(parse("b", "BEGIN"), parse("r", "SELECT id FROM tenant"));
          client.batch(call("b"));
          client.batch(
              parse("s", "SELECT set_config('app.tenant', $1, true)"), describeStatement("s"));
          client.batch(call("s", "" + i));
          assertThat(client.batch(call("r")).value()).isEqualTo("" + i);
          client.sql("COMMIT");
        }
      }
      assertThat(pooler.count(PoolFiller.OPENED)).isEqualTo(opened);
    }
  }

  @Test
  void aMalformedMessageOfADeferredTransactionFailsAsItDoesDirectly() {
    sameAsDirect(
        s -> {
          s.given(VIEW);
          Wire a = s.client();
          a.sql(TEACH);
          String parse = "s\0SET LOCAL app.tenant = 5\0";
          for (String types : List.of("\0\1", "\0\0x")) {
            a.sql("BEGIN");
            a.send(message('P', (parse + types).getBytes(ISO_8859_1)), sync()).until("Z");
            a.sql("ROLLBACK");
          }
          a.sql("BEGIN");
          a.send(message('S', new byte[1])).until("Z");
          a.sql("ROLLBACK");
        });
  }

  @Test
  void theParseOfACallFixesTheIsolationLevel() {
    sameAsDirect(
        s -> {
          s.given(VIEW);
          Wire a = s.client();
          a.sql(TEACH);
          for (String sql :
              List.of("SELECT set_config('app.tenant', $1, true)", "SET LOCAL app.tenant = 5")) {
            a.sql("SELECT set_config('app.tenant', '1', true)", "BEGIN");
            a.batch(parse("", sql));
            a.send(query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")).until("Z");
            a.sql("ROLLBACK");
          }
        });
  }

  @Test
  void aRequestThatOnlyPreparesCannotSeeAnothersSetting() {
    new Oracle()
        .uncrowded()
        .compare(
            s -> {
              Wire a = s.client();
              Wire b = s.client();
              a.sql("SET app.\"Secret\" = 1", "SELECT 1");
              b.send(parse("s", "SHOW app.secret"), describeStatement("s"), sync()).until("Z");
            });
  }

  @Test
  void aRequestThatOnlyPreparesAnExecuteCannotSeeAnothersSetting() {
    new Oracle()
        .uncrowded()
        .compare(
            s -> {
              s.given("CREATE DOMAIN d AS int CHECK (current_setting('app.secret', true) IS NULL)");
              Wire a = s.client();
              Wire b = s.client();
              b.sql("PREPARE p AS SELECT '{1}'::d[]");
              a.sql("SET app.secret = 1", "SELECT 1");
              b.send(parse("s", "EXECUTE p"), describeStatement("s"), sync()).until("Z");
            });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "varchar | 1043 | SET search_path = public | SET LOCAL lock_timeout = 0",
        "varchar | 0 | SET search_path = public | SET LOCAL lock_timeout = 0",
        "text | 0 | SET search_path = public | SET LOCAL lock_timeout = 0",
        "text | 0 | SET search_path = public, PG_CATALOG | SET LOCAL lock_timeout = 0",
        "text | 0 | SET search_path = public | SET LOCAL search_path = public, pg_catalog"
      })
  void aUsersOwnSetConfigIsCalledOnceItExists(String type, int declared, String set, String local) {
    String own =
        "CREATE FUNCTION public.set_config(text, %s, bool) RETURNS int LANGUAGE sql AS 'SELECT 42'";
    sameAsDirect(
        s -> {
          s.given(VIEW);
          Wire a = s.client();
          a.sql(TEACH);
          a.sql(set);
          String sql = "SELECT set_config('app.tenant', $1, true)";
          for (int round = 0; round < 5; round++) {
            if (round == 3) {
              s.given(own.formatted(type));
            }
            a.sql("BEGIN", local);
            a.batch(parse("", sql, declared), describeStatement(""));
            a.batch(call("", "5"));
            a.sql(READ, "COMMIT");
          }
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "pg_catalog.set_config('app.tenant', $1, false)",
        "set_config('app.tenant', $1::text, false)"
      })
  void aVarcharThatCanChooseNoOtherFunctionIsAnsweredAtOnce(String call) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(VIEW);
      Wire a = pooler.client();
      a.sql(TEACH);
      a.batch(parse("s", "SELECT " + call, 1043), call("s", "0"));
      a.sql(READ);
      pooler.client().sql("BEGIN; SET LOCAL app.tenant = 1");
      assertThat(a.batch(call("s", "42")).value()).isEqualTo("42");
    }
  }
}
