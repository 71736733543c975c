package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.functionCall;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.Restore;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.tracking.StateCapture;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** State that a statement changes without saying so. */
class HiddenStateTest {
  private static final String FUNCTIONS =
      """
      CREATE FUNCTION enter(v text) RETURNS boolean LANGUAGE plpgsql
        AS $$ BEGIN PERFORM set_config('app.tenant', v, false); RETURN true; END $$;
      CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM enter('a'); RETURN NEW; END $$;
      CREATE TABLE t (v text PRIMARY KEY);
      INSERT INTO t VALUES ('a')
      """;

  @ParameterizedTest(name = "{0}")
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
              function         | SELECT                                                             | SELECT enter('a')
              nested function  | CREATE FUNCTION f() RETURNS boolean STABLE RETURN enter('a')       | SELECT f()
              procedure        | CREATE PROCEDURE p() LANGUAGE sql AS $$ SET app.tenant = 'a' $$    | CALL p()
              DO block         | SELECT                                                             | DO $$ BEGIN SET app.tenant = 'a'; END $$
              dynamic SQL      | SELECT                                                             | DO $$ BEGIN EXECUTE format('SET app.tenant = %L', 'a'); END $$
          dynamic name     | SELECT                                                             | DO $$ BEGIN EXECUTE format('SET app.%I = a', 'tenant'); END $$
              computed name    | SELECT                                                             | SELECT set_config(concat('app.ten', 'ant'), 'a', false)
              query as text    | SELECT                                                             | SELECT query_to_xml('SELECT enter(''a'')', true, true, '') IS NULL
              view             | CREATE VIEW w AS SELECT enter('a'); CREATE VIEW x AS TABLE w       | TABLE x
              trigger          | CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write()    | INSERT INTO t VALUES ('b')
              cascade          | CREATE TABLE u (v text REFERENCES t ON DELETE CASCADE); INSERT INTO u VALUES ('a'); CREATE TRIGGER g BEFORE DELETE ON u EXECUTE FUNCTION on_write() | DELETE FROM t
              partition        | CREATE TABLE u (n int) PARTITION BY LIST (n); CREATE TABLE u1 PARTITION OF u DEFAULT; CREATE TRIGGER g BEFORE INSERT ON u1 FOR EACH ROW EXECUTE FUNCTION on_write() | INSERT INTO u VALUES (1)
              policy           | ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (enter(v)) | SELECT v FROM t
              default          | ALTER TABLE t ADD b boolean; ALTER TABLE t ALTER b SET DEFAULT enter('a') | INSERT INTO t (v) VALUES ('b')
              constraint       | ALTER TABLE t ADD CHECK (enter('a')) NOT VALID                     | UPDATE t SET v = 'b'
              domain           | CREATE DOMAIN d text CHECK (enter(VALUE))                          | SELECT 'a'::d
              rule             | CREATE RULE r AS ON UPDATE TO t DO ALSO SELECT enter('a')          | UPDATE t SET v = 'a'
              operator         | CREATE OPERATOR @@@@ (RIGHTARG = text, FUNCTION = enter)           | SELECT @@@@ v FROM t
              field notation   | CREATE FUNCTION entered(t) RETURNS boolean RETURN enter($1.v)      | SELECT t.entered FROM t
          """)
  void aSettingChangedOutOfSightFollowsItsClientAlone(
      String route, String setUp, String statement) {
    sameAsDirect(
        s -> {
          s.given(FUNCTIONS, setUp);
          s.widen();
          Wire a = s.client();
          a.sql(statement);
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).as(route).isEqualTo("a");
        });
  }

  @Test
  void aFunctionsLockAndTempTableBelongToItsCaller() {
    sameAsDirect(
        s -> {
          s.given(
              """
              CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql
                AS $$ BEGIN PERFORM pg_advisory_lock(1); CREATE TEMP TABLE t AS SELECT 1; END $$
              """);
          s.widen();
          Wire a = s.client();
          a.batch(run("SELECT f()"));
          Wire b = s.client();
          assertThat(b.value("SELECT pg_try_advisory_lock(1)")).isEqualTo("f");
          b.fails("42P01", "TABLE t");
          s.swap();
          assertThat(a.value("TABLE t")).isEqualTo("1");
        });
  }

  @Test
  void aSettingChangedByAFunctionCallMessageFollowsItsClient() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client();
          int setConfig = Integer.parseInt(a.value("SELECT 'set_config'::regproc::oid"));
          a.send(functionCall(setConfig, "app.tenant", "a", "false")).ready();
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  @Test
  void aFunctionReplacedThroughCarpoolIsNoticedAtOnce() {
    sameAsDirect(
        s -> {
          s.given(FUNCTIONS, "CREATE FUNCTION f() RETURNS boolean RETURN true");
          Wire a = s.client();
          a.batch(parse("s", "SELECT f()"), call("s"));
          s.client().sql("CREATE OR REPLACE FUNCTION f() RETURNS boolean RETURN enter('a')");
          s.widen();
          a.batch(call("s"));
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  @Test
  void aTriggerCreatedAndFiredInOneTransactionIsNoticed() {
    sameAsDirect(
        s -> {
          s.given(FUNCTIONS);
          s.widen();
          Wire a = s.client();
          a.sql(
              "INSERT INTO t VALUES ('b')",
              "BEGIN",
              "CREATE TRIGGER g BEFORE INSERT ON t EXECUTE FUNCTION on_write()",
              "INSERT INTO t VALUES ('c')",
              "COMMIT");
          assertThat(s.everywhere(a, CarriedSettingsTest.TENANT)).isEqualTo("a");
        });
  }

  @Test
  void anInertTransactionCostsNoExtraRoundTrip() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      pooler.direct().execute("CREATE TABLE t (n int PRIMARY KEY, v text)");
      List<Wire> clients = pooler.clients(2);
      clients.forEach(client -> client.batch(parse("s", "SELECT v FROM t WHERE n = $1")));
      Runnable work =
          () -> {
            for (Wire client : clients) {
              client.sql("BEGIN", "UPDATE t SET v = lower(v) WHERE n = 1", "COMMIT");
              client.batch(run("DELETE FROM t WHERE n = $1", "1"));
              client.batch(call("s", "1"));
            }
          };
      work.run();
      // BEGIN goes with the first statement, and the check for DDL in the last one's batch.
      eventually()
          .untilAsserted(
              () -> {
                tap.take();
                work.run();
                assertThat(
                        new ServerMessages(tap.take().stream().map(Tap.Sent::message).toList())
                            .types())
                    .isEqualTo(("BEQ" + "PBDEBES" + "PBDEBECS" + "BEBECS").repeat(2));
              });
      assertThat(pooler.growth(StateCapture.PROBES, work) + pooler.growth(Restore.SCRUBS, work))
          .isZero();
    }
  }
}
