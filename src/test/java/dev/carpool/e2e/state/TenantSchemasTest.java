package dev.carpool.e2e.state;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.session.Pin;
import dev.carpool.tracking.StateCapture;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A routine with more copies than one look-up fetches still has its state carried or pinned. */
class TenantSchemasTest {
  private static final String TENANTS =
      """
      DO $do$BEGIN FOR n IN 100..399 LOOP
        EXECUTE format('CREATE SCHEMA t%s; CREATE FUNCTION t%1$s.post() RETURNS void LANGUAGE plpgsql AS
          $$BEGIN SET work_mem = ''%1$sMB''; PERFORM set_config(''app.tenant'', ''%1$s'', false); /* %s */ END$$',
          n, repeat('x', 10000));
      END LOOP; END$do$
      """;

  private static final String SEEDED =
      "CREATE SCHEMA seeded; GRANT USAGE ON SCHEMA seeded TO PUBLIC; CREATE FUNCTION seeded.post() RETURNS void LANGUAGE sql AS 'SELECT setseed(0.5)'";

  @AutoClose private final EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2");

  @BeforeEach
  void createTenants() {
    pooler.direct().execute(TENANTS);
  }

  @Test
  void settingsFollowEachTenant() {
    for (int tenant : new int[] {100, 250, 399}) {
      compare(
          "SELECT t" + tenant + ".post()",
          "SELECT concat(current_setting('work_mem'), current_setting('app.tenant'))");
    }
  }

  @Test
  void aCopyThatDiffersFromTheRestIsRead() {
    pooler
        .direct()
        .execute(
            "CREATE OR REPLACE FUNCTION t399.post() RETURNS void LANGUAGE sql AS 'SELECT setseed(0.5) /* "
                + "x".repeat(20_000)
                + " */'");
    compare("SELECT t399.post()", "SELECT random()");
  }

  private void compare(String call, String state) {
    Wire direct = pooler.socket(pooler.direct()).login();
    Wire client = pooler.client();
    direct.sql(call);
    client.sql(call, "SELECT 1");
    assertThat(pooler.client().value("SELECT current_setting('work_mem'), random()"))
        .isEqualTo("4MB");
    assertThat(client.value(state)).isEqualTo(direct.value(state));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "PERFORM setseed(0.5)",
        "PERFORM * FROM seeded",
        "PERFORM set_config(concat('app.', 'x'), 'y', false)",
        "EXECUTE 'SET app.' || 'x = y'"
      })
  void aCopyThatWasNotReadStillPins(String statement) {
    pooler
        .direct()
        .execute(
            statement.contains("seeded") ? "CREATE VIEW seeded AS SELECT setseed(0.5)::text" : "",
            "CREATE OR REPLACE FUNCTION t399.post() RETURNS void LANGUAGE plpgsql AS $$BEGIN "
                + statement
                + "; /* "
                + "x".repeat(1_100_000)
                + " */ END$$");
    Wire client = pooler.client();
    client.sql(
        "BEGIN", "SET LOCAL search_path = t399, public", "SELECT post()", "COMMIT", "SELECT 1");
    assertThat(pinsForGood()).isBetween(1L, 2L);
  }

  @Test
  void copiesThatWereNotReadPinNobodyIfNoCodeCould() {
    pooler
        .client()
        .sql("BEGIN", "SET LOCAL search_path = t399", "SELECT post()", "COMMIT", "SELECT 1");
    assertThat(pinsForGood()).isZero();
  }

  @ParameterizedTest
  @CsvSource({
    "t100, post(), 0",
    "public, t100.post(), 0",
    "t101, post(), 1",
    "t100, t101.post(), 1",
    "t100, via(), 1"
  })
  void onlyTheCopyOnThePathPins(String path, String call, int pins) {
    pooler
        .direct()
        .execute(
            "CREATE OR REPLACE FUNCTION t101.post() RETURNS void LANGUAGE sql AS 'SELECT setseed(0.5)'",
            "CREATE FUNCTION t100.via() RETURNS void LANGUAGE sql SET search_path = t101 AS 'SELECT post()'");
    pooler
        .client()
        .sql("SET search_path = " + path, "BEGIN", "SELECT " + call, "COMMIT", "SELECT 1");
    assertThat(pinsForGood()).isEqualTo(pins);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "ALTER SCHEMA calm RENAME TO old; ALTER SCHEMA t101 RENAME TO calm",
        "CREATE OR REPLACE FUNCTION calm.post() RETURNS void LANGUAGE sql AS 'SET work_mem = $$101MB$$'"
      })
  void aCopyThatLeavesNothingNeedsNoProbeUntilItChanges(String change) {
    Wire client = callerOfCalmCopy();
    pooler.direct().execute(change);
    client.sql("SELECT post()", "SELECT 1");
    assertThat(pooler.holder().value("SHOW work_mem")).isEqualTo("4MB");
    assertThat(client.value("SHOW work_mem")).isEqualTo("101MB");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SET LOCAL search_path = t101",
        "SET LOCAL SCHEMA 't101'",
        "DO $$BEGIN PERFORM set_config('Search_Path', 't101', true); END$$"
      })
  void aPathForOneTransactionIsNotTheSessions(String change) {
    Wire client = callerOfCalmCopy();
    client.sql("BEGIN", change, "SELECT post()", "COMMIT", "SELECT 1");
    assertThat(pooler.holder().value("SHOW work_mem")).isEqualTo("4MB");
    assertThat(client.value("SHOW work_mem")).isEqualTo("101MB");
  }

  @Test
  void schemasThatAreSwappedBackDuringATransactionLeaveNoStateBehind() {
    Wire client = callerOfCalmCopy();
    Runnable call = () -> client.sql("BEGIN", "SELECT post()", "COMMIT", "SELECT 1");
    // At first the backend's own reading of the routine causes a probe.
    for (int round = 0; round < 4; round++) {
      eventually().until(() -> pooler.growth(StateCapture.PROBES, call) == 0);
      pooler.direct().execute("ALTER SCHEMA calm RENAME TO old; ALTER SCHEMA t101 RENAME TO calm");
      client.sql("BEGIN", "SELECT post()");
      pooler.direct().execute("ALTER SCHEMA calm RENAME TO t101; ALTER SCHEMA old RENAME TO calm");
      client.sql("COMMIT", "SELECT 1");
      try (Wire other = pooler.client()) {
        other.sql("SET app.tenant = 1");
        assertThat(other.value("SHOW work_mem")).isEqualTo("4MB");
      }
      client.sql("RESET work_mem");
    }
  }

  @Test
  void aSchemaThatJoinsThePathAndLeavesItIsNoticed() {
    Wire client = callerOfCalmCopy("front, calm");
    // The backend has both routines in its cache, so that it reads neither anew.
    client.sql("SELECT 't101.post'::regproc", "BEGIN", "SELECT t101.post()", "ROLLBACK");
    settle(client);
    pooler.direct().execute("ALTER SCHEMA t101 RENAME TO front");
    client.sql("BEGIN", "SELECT post()");
    pooler.direct().execute("ALTER SCHEMA front RENAME TO t101");
    assertThat(pooler.growth(StateCapture.PROBES, () -> client.sql("COMMIT", "SELECT 1"))).isOne();
    assertThat(client.value("SHOW work_mem")).isEqualTo("101MB");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "ALTER SCHEMA seeded RENAME TO front | ALTER SCHEMA front RENAME TO seeded",
        "ALTER SCHEMA seeded RENAME TO front | REVOKE USAGE ON SCHEMA front FROM PUBLIC",
        "ALTER SCHEMA seeded RENAME TO front; REVOKE USAGE ON SCHEMA front FROM PUBLIC;"
            + " GRANT USAGE ON SCHEMA front TO ROLE; GRANT ROLE TO USER | REVOKE ROLE FROM USER"
      })
  void aSeedFromASchemaThatHasLeftThePathPins(String join, String leave) {
    String role = Postgres.shared().createRole();
    UnaryOperator<String> named =
        sql -> sql.replace("ROLE", role).replace("USER", pooler.direct().user());
    Wire client = callerOfCalmCopy("front, calm");
    pooler.inspect(SEEDED);
    client.sql("SELECT post()", "SELECT 1");
    assertThat(pinsForGood()).isZero();
    pooler.inspect(named.apply(join));
    Wire direct = pooler.socket(pooler.direct()).login();
    direct.sql("SET search_path = front, calm", "SELECT post()");
    client.sql("BEGIN", "SELECT post()");
    pooler.inspect(named.apply(leave));
    client.sql("COMMIT", "SELECT 1");
    pooler.holder().sql("SELECT random()");
    assertThat(client.value("SELECT random()")).isEqualTo(direct.value("SELECT random()"));
  }

  @Test
  void changesToOtherSchemasPinNobody() {
    pooler.inspect(SEEDED);
    Wire client = callerOfCalmCopy("front, calm");
    client.sql("BEGIN", "SELECT post()");
    pooler.inspect(
        "DO $$BEGIN FOR n IN 100..399 LOOP EXECUTE format('GRANT USAGE ON SCHEMA t%s TO PUBLIC', n); END LOOP; END$$",
        SEEDED.replace("seeded", "newer"));
    client.sql("COMMIT", "SELECT post()", "SELECT 1");
    assertThat(pinsForGood()).isZero();
  }

  private Wire callerOfCalmCopy() {
    return callerOfCalmCopy("calm");
  }

  private Wire callerOfCalmCopy(String path) {
    pooler
        .direct()
        .execute(
            "CREATE SCHEMA calm; CREATE TABLE calm.log (id serial)",
            "CREATE FUNCTION calm.post() RETURNS void LANGUAGE sql AS 'INSERT INTO calm.log DEFAULT VALUES'");
    Wire client = pooler.client();
    client.sql("SET search_path = " + path);
    settle(client);
    return client;
  }

  private void settle(Wire client) {
    Runnable calls =
        () -> client.sql("SELECT post()", "BEGIN", "SELECT post()", "COMMIT", "SELECT 1");
    eventually().until(() -> pooler.growth(StateCapture.PROBES, calls) == 0);
  }

  private long pinsForGood() {
    return pooler.count(Pin.RANDOM_SEED.counter)
        + pooler.count(Pin.COMPUTED_SETTING.counter)
        + pooler.count(Pin.PROBE_FAILED.counter) * 10;
  }

  @ParameterizedTest
  @ValueSource(strings = {"SET LOCAL ROLE %s", "SET LOCAL SESSION AUTHORIZATION %s"})
  void aRoleForOneTransactionChangesThePath(String change) {
    String role = Postgres.shared().createRole();
    pooler
        .direct()
        .execute(
            "ALTER SCHEMA t101 RENAME TO " + role,
            "GRANT USAGE ON SCHEMA " + role + " TO PUBLIC",
            "CREATE FUNCTION public.post() RETURNS void LANGUAGE sql AS 'NOTIFY x'");
    Wire client = pooler.socket(pooler.front().asSuperuser()).login();
    Runnable calls = () -> client.sql("BEGIN", "SELECT post()", "COMMIT", "SELECT 1");
    eventually().until(() -> pooler.growth(StateCapture.PROBES, calls) == 0);
    client.sql("BEGIN", change.formatted(role), "SELECT post()", "COMMIT", "SELECT 1");
    assertThat(pooler.socket(pooler.front().asSuperuser()).login().value("SHOW work_mem"))
        .isEqualTo("4MB");
    assertThat(client.value("SHOW work_mem")).isEqualTo("101MB");
  }
}
