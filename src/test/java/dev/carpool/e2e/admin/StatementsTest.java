package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.LogCapture;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What SHOW STATEMENTS and the slow log say of statements that really ran. */
class StatementsTest {
  @AutoClose
  private final EmbeddedCarpool pooler =
      EmbeddedCarpool.start("admin_users: " + Postgres.SUPERUSER, "log_min_duration_statement: 0");

  @AutoClose private final LogCapture log = new LogCapture("dev.carpool.pooler.SlowLog");

  private final Wire console = pooler.console();

  /** A wire has one char for each byte. */
  private static String bytes(String text) {
    return new String(text.getBytes(UTF_8), ISO_8859_1);
  }

  private Map<String, String> row(String start) {
    return Site.show(console, "STATEMENTS").stream()
        .filter(row -> row.get("statement").startsWith(bytes(start)))
        .findFirst()
        .orElse(Map.of());
  }

  private void assertHandled(String sql, String start, String expected) {
    Wire client = pooler.client();
    client.sql(bytes(sql), bytes(sql));
    eventually()
        .untilAsserted(
            () ->
                assertThat(row(start).get("handling") + ": " + row(start).get("why"))
                    .startsWith(bytes(expected)));
    client.close();
  }

  @Test
  void eachHandlingNamesItsRoutineOrSetting() {
    pooler
        .direct()
        .execute(
            """
        CREATE TABLE журнал (n int); CREATE TABLE t (n int);
        CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
          $$ BEGIN PERFORM set_config('app.by', 'secret', false); RETURN new; END $$;
        CREATE TRIGGER audit BEFORE INSERT ON журнал FOR EACH ROW EXECUTE FUNCTION audit();
        CREATE FUNCTION run(q text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE q; END $$;
        CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS 'UPDATE t SET n = n + 1';
        CREATE FUNCTION grab() RETURNS bool LANGUAGE sql AS 'SELECT pg_try_advisory_lock(7)';
        CREATE VIEW v AS SELECT bump()::text
        """);
    assertHandled(
        "INSERT INTO журнал VALUES (1)",
        "INSERT INTO журнал",
        "probes: audit(), reached through relation журнал, sets app.by for the session");
    assertHandled(
        "SELECT grab()",
        "SELECT grab",
        "pins: grab() takes or releases a session advisory lock (advisory_lock)");
    assertHandled("SELECT setseed(0.5)", "SELECT setseed", "pins: setseed() seeds");
    assertHandled("TABLE v", "TABLE v", "alone: bump(), reached through relation v, writes");
    assertHandled("SELECT pg_sleep(0)", "SELECT pg_sleep", "alone: pg_sleep() ");
    assertHandled(
        "SELECT pg_export_snapshot()", "SELECT pg_export", "alone: pg_export_snapshot() locks");
    assertHandled("UPDATE t SET n = 2", "UPDATE", "alone: it writes");
    assertHandled(
        "SET work_mem = '9MB'", "SET work_mem", "probes: it sets work_mem for the session");
    assertHandled("SELECT run('SET secret.name = 1')", "SELECT run", "probes: run() runs");
    assertHandled(
        "SELECT run('SELECT 1') AS a",
        "SELECT run(?) AS a",
        "probes: run() runs code that Carpool cannot read");
    Wire client = pooler.client();
    client.sql("BEGIN", "SELECT 1 AS inside", "COMMIT");
    assertThat(row("SELECT ? AS inside")).containsEntry("why", "it runs inside a transaction");
    assertThat(Site.show(console, "STATEMENTS").toString()).doesNotContain("secret", "9MB");
  }

  @Test
  void callsErrorsAndIdleTimeGoToTheirStatement() {
    Wire client = pooler.client();
    client.sql("SELECT 4 / 2", "SELECT 6 / 3");
    client.fails("22012", "SELECT 1 / 0");
    client.send(parse("later", "SELECT 'only parsed'"), sync()).ready();
    assertThat(row("SELECT ? / ?")).containsEntry("calls", "3").containsEntry("errors", "1");

    client.sql("BEGIN", "SELECT 1 AS forgotten");
    pooler.client().sql("SELECT pg_sleep(0.1)");
    client.sql("COMMIT");
    assertThat(Double.parseDouble(row("SELECT pg_sleep").get("seconds")))
        .isGreaterThanOrEqualTo(0.1);
    Map<String, String> idle = row("SELECT ? AS forgotten");
    assertThat(
            Double.parseDouble(idle.get("held_seconds")) - Double.parseDouble(idle.get("seconds")))
        .isGreaterThan(0.09);
  }

  @Test
  void aStatementThatLosesItsBackendIsAnError() {
    pooler.client().send(query("SELECT pg_sleep(60)"));
    eventually()
        .until(
            () ->
                !"0"
                    .equals(
                        pooler
                            .direct()
                            .query(
                                "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")));
    eventually()
        .untilAsserted(() -> assertThat(row("SELECT pg_sleep")).containsEntry("errors", "1"));
  }

  @Test
  void sharedReadsAreCounted() {
    List<Wire> clients = pooler.clients(8);
    eventually()
        .untilAsserted(
            () -> {
              clients.forEach(client -> client.send(query("SELECT 1 AS read")));
              clients.forEach(Wire::ready);
              assertThat(row("SELECT ? AS read"))
                  .containsEntry("handling", "shares")
                  .containsEntry("why", "it is a plain read");
            });
  }

  @Test
  void aFloodOfShapesKeepsTheHeavyOneAndTheLogIsBounded() {
    Wire client = pooler.client();
    client.sql("SELECT pg_sleep(0.2), 'secret'");
    for (int i = 0; i < 1200; i++) {
      client.sql(
          "SELECT "
              + Integer.toBinaryString(i).replace("0", "NULL,").replace("1", "true,")
              + "false");
    }
    assertThat(row("SELECT pg_sleep")).containsEntry("calls", "1");
    assertThat(Site.show(console, "STATEMENTS")).hasSize(500);
    assertThat(Site.show(console, "MEMORY"))
        .filteredOn(row -> row.get("holding").equals("statement_counts"))
        .singleElement()
        .satisfies(
            row -> assertThat(Long.parseLong(row.get("bytes"))).isBetween(300_000L, 1_100_000L));
    eventually()
        .untilAsserted(
            () ->
                assertThat(log.text())
                    .contains("ms: SELECT pg_sleep(?), ?", "more slow statements"));
    assertThat(log.text()).doesNotContain("secret");
    assertThat(log.text().lines().count()).isLessThan(1000);
  }

  @Test
  void carpoolsOwnConnectionsAreListed() {
    pooler.client().sql("LISTEN news");
    assertThat(Site.show(console, "SERVERS"))
        .extracting(row -> row.get("application_name"))
        .containsOnlyOnce("carpool: listen");
  }
}
