package dev.carpool.e2e.state;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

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
}
