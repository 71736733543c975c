package dev.carpool.e2e.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.util.HashSet;
import java.util.Set;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What a login event trigger leaves, every client has. */
class LoginTriggerTest {
  private static final String SHOW =
      "SELECT current_setting('app.tenant', true), current_setting('TimeZone'), current_setting('transaction_read_only')";

  @BeforeEach
  void needsLoginTriggers() {
    assumeTrue(Postgres.shared().version() >= 17);
  }

  @Test
  void itsSettingsOutlastOtherClientsAndGoWithReset() {
    withTrigger(
        "PERFORM enter(); SET TimeZone = 'Asia/Tokyo'; SET default_transaction_read_only = on",
        s -> {
          Wire first = s.client();
          first.sql(SHOW, "SELECT enter()");
          Wire second = s.client("TimeZone", "America/Lima");
          second.sql(SHOW, "SELECT enter()", "RESET ALL", SHOW);
          Wire third = s.client();
          assertThat(third.value(SHOW)).isEqualTo("42");
          third.fails("25006", "CREATE TABLE t ()");
          first.sql(SHOW, "DISCARD ALL", SHOW);
          third.sql(SHOW);
        });
  }

  @Test
  void eachClientHasItsOwnTempTable() {
    withTrigger(
        "CREATE TEMP TABLE mine (n int)",
        s -> {
          for (int i = 0; i < 2; i++) {
            try (Wire client = s.client()) {
              assertThat(client.sql("INSERT INTO mine VALUES (1)", "TABLE mine").column())
                  .hasSize(1);
            }
          }
        });
  }

  @Test
  void aValueThatDiffersForEachSessionIsNotCopied() {
    withTrigger(
        "PERFORM set_config('app.id', gen_random_uuid()::text, false)",
        s -> {
          Set<String> ids = new HashSet<>();
          for (int i = 0; i < 3; i++) {
            try (Wire client = s.socket(s.front()).login()) {
              ids.add(client.value("SHOW app.id"));
            }
          }
          assertThat(ids).hasSize(3);
        });
  }

  private static void withTrigger(String body, Oracle.Script script) {
    new Oracle()
        .poolSize(1)
        .compare(
            s -> {
              s.inspect(
                  "CREATE FUNCTION enter() RETURNS void LANGUAGE plpgsql AS $$BEGIN SET app.tenant = 42; END$$",
                  "CREATE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN "
                      + body
                      + "; END$$",
                  "CREATE EVENT TRIGGER greet ON login EXECUTE FUNCTION greet()");
              script.play(s);
            });
  }

  @Test
  void aClientFromBeforeTheTriggerFitsTheNewConnections() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      Wire client = pooler.client();
      client.sql("INSERT INTO t VALUES (1)", "SELECT 1");
      pooler.inspect(
          "CREATE FUNCTION hello() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN SET app.region = 'eu'; END$$",
          "CREATE EVENT TRIGGER hello ON login EXECUTE FUNCTION hello()");
      pooler.kill("true");
      Eventually.pause(300);
      client.sql("INSERT INTO t VALUES (1)");
      assertThat(pooler.count(PoolFiller.OPENED)).isLessThan(5);
    }
  }
}
