package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * A server that hides its catalogs from ordinary roles is slower through Carpool, and no different.
 */
class HardenedServerTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT ON pg_settings",
        "SELECT ON pg_database",
        "SELECT ON pg_db_role_setting, pg_roles",
        "SELECT ON pg_proc",
        "SELECT ON ALL TABLES IN SCHEMA pg_catalog",
        "EXECUTE ON FUNCTION set_config",
        "USAGE ON SCHEMA information_schema",
        "EXECUTE ON FUNCTION pg_filenode_relation"
      })
  void stateFollowsItsClient(String privilege) {
    new Oracle()
        .poolSize(1)
        .compare(
            s -> {
              s.given(
                  "CREATE TABLE t (n serial); CREATE FUNCTION enter() RETURNS void LANGUAGE plpgsql AS $$BEGIN SET work_mem = '9MB'; END$$");
              s.inspect("REVOKE " + privilege + " FROM PUBLIC");
              Wire a = s.client("TimeZone", "Asia/Tokyo");
              Wire b = s.client();
              a.sql(
                  "SET search_path = \"$user\", \"Two \"\"Words\", public",
                  "SET app.tenant = E'o\\'brien'",
                  "SELECT enter()",
                  "INSERT INTO t DEFAULT VALUES");
              for (Wire client : List.of(b, a, s.client(), a)) {
                client.sql(
                    "SELECT count(*) FROM t",
                    "SHOW search_path; SHOW work_mem; SHOW TimeZone",
                    "SELECT current_setting('app.tenant', true)");
              }
              a.sql("RESET ALL");
              b.sql("SHOW work_mem");
              assertThat(a.sql("SHOW TimeZone; SHOW app.tenant").column())
                  .containsExactly("Asia/Tokyo", "");
              a.sql("CREATE TEMP TABLE mine ()", "TABLE mine");
              a.close();
              b.fails("42P01", "TABLE mine");
            });
  }

  @Test
  void statementsAndSignalsDoWithoutSetConfig() {
    new Oracle()
        .compare(
            s -> {
              s.inspect("REVOKE EXECUTE ON FUNCTION set_config FROM PUBLIC");
              Wire a = s.client("DateStyle", "ISO, DMY");
              a.batch(parse("s", "SELECT '01/02/2020'::date"));
              a.sql("SET DateStyle = 'ISO, MDY'");
              s.swap();
              a.batch(call("s"), run("SHOW DateStyle"));
              s.widen();
              Wire sleeper = s.client().send(query("SELECT pg_sleep(30)"));
              s.awaitBlocked(1);
              a.batch(run("SELECT pg_cancel_backend($1)", String.valueOf(sleeper.processId())));
              sleeper.ready("57014");
            });
  }
}
