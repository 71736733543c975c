package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.catalog.Catalog;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.session.Pin;
import dev.carpool.stats.ServerCloseReason;
import java.io.IOException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** Carpool's own queries end in time, and a client's settings do not slow them. */
class OwnQueriesTest {
  @Test
  @Execution(ExecutionMode.CONCURRENT)
  void aClientWhoseStateCannotBeReadIsDisconnected() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire client = pooler.client();
      Wire bystander = pooler.client();
      client.sql("CREATE TEMP TABLE kept ()", "SELECT 1");
      Wire admin = lock(pooler, "pg_depend");
      client.sql("SET work_mem = 100");
      assertThat(client.drain().expect("08006").errorText()).contains("does not answer");
      admin.sql("COMMIT");
      bystander.sql("SELECT 1");
    }
  }

  @Test
  @Execution(ExecutionMode.CONCURRENT)
  void aLookupThatTimesOutPinsForNowAndIsNotRepeated() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      pooler
          .direct()
          .execute(
              "CREATE FUNCTION f() RETURNS text LANGUAGE plpgsql AS $$BEGIN SET work_mem = '7MB'; RETURN ''; END$$");
      Wire client = pooler.client();
      Wire other = pooler.client();
      lock(pooler, "pg_policy");
      client.sql("SELECT f()");
      assertThat(other.value("SHOW work_mem")).isNotEqualTo("7MB");
      assertThat(client.value("SHOW work_mem")).isEqualTo("7MB");
      assertThat(
              pooler.growth(
                  Catalog.LOOKUPS, () -> client.sql("SELECT f()", "SELECT f()", "SELECT 1")))
          .isZero();
      assertThat(pooler.count(ServerCloseReason.ABANDONED.counter)).isZero();
      assertThat(pooler.count(Pin.PROBE_FAILED.counter)).isOne();
    }
  }

  @Test
  @Execution(ExecutionMode.CONCURRENT)
  void aSilentListeningConnectionDisconnectsItsListeners()
      throws IOException, InterruptedException {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire client = pooler.client();
      client.sql("LISTEN news");
      String pid =
          pooler
              .direct()
              .query(
                  "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'carpool: listen'");
      signal("STOP", pid);
      try {
        client.send(query("NOTIFY news")).drain().expect("08006");
      } finally {
        signal("CONT", pid);
      }
    }
  }

  @Test
  void aClientsPlannerSettingsDoNotSlowALookup() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Database direct = pooler.direct();
      direct.execute(
          "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)",
          "DO $$BEGIN FOR n IN 1..50 LOOP EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%1$s)', n); END LOOP; END$$");
      Wire client = pooler.client();
      client.sql(
          "SET enable_indexscan = off; SET enable_bitmapscan = off; SET random_page_cost = 1e6");
      String scans = "SELECT pg_stat_get_xact_numscans('pg_depend'::regclass)";
      Wire plain = pooler.client();
      // The counts stay in the backend for a second, and then move to the shared statistics.
      String total = scans + " + pg_stat_get_numscans('pg_depend'::regclass)";
      long before = Long.parseLong(plain.value(total));
      client.sql("SELECT id FROM t WHERE id = 1");
      assertThat(Long.parseLong(plain.value(total)) - before).isLessThan(25);
    }
  }

  @Test
  void plansThatWereMadeUnderAClientsCostsAreNotKept() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      Wire other = pooler.client();
      pooler.client().sql("SET jit_above_cost = 1e9", "SELECT 1 + 1", "SELECT 1");
      for (int parses : new int[] {1, 0}) {
        tap.take();
        other.sql("SELECT 1 + 1", "SELECT 1");
        assertThat(tap.take())
            .filteredOn(sent -> sent.message().body().contains("SELECT ARRAY[pg_catalog.pg_stat"))
            .hasSize(parses);
      }
    }
  }

  private static Wire lock(EmbeddedCarpool pooler, String catalog) {
    Wire admin = pooler.socket(pooler.direct().asSuperuser()).login();
    admin.sql("BEGIN", "LOCK pg_catalog." + catalog);
    return admin;
  }

  private static void signal(String name, String pid) throws IOException, InterruptedException {
    assertThat(new ProcessBuilder("sh", "-c", "kill -" + name + " " + pid).start().waitFor())
        .isZero();
  }
}
