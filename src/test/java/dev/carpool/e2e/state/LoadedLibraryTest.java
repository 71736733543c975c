package dev.carpool.e2e.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import dev.carpool.session.Pin;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A library that SQL in a table loads stays with its client, and no other library pins. */
class LoadedLibraryTest {
  private static final String SCRIPT =
      """
      CREATE TABLE script AS SELECT $$%s$$::text AS line;
      CREATE FUNCTION run() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
        AS $$BEGIN EXECUTE (SELECT line FROM script); END$$
      """;
  private static final String HIDE = "REVOKE SELECT ON ALL TABLES IN SCHEMA pg_catalog FROM PUBLIC";
  private static final String LOAD = SCRIPT.formatted("LOAD 'auto_explain'");
  private static final String SETTING =
      "SELECT count(*) FROM pg_show_all_settings() WHERE name ~ '^auto_explain'";

  @ParameterizedTest
  @ValueSource(strings = {"", HIDE})
  void itsClientKeepsItAndNoOtherGetsIt(String hide) {
    new Oracle()
        .uncrowded()
        .compare(
            s -> {
              s.inspect(LOAD, hide);
              Wire a = s.client();
              a.sql("SELECT run()", "SELECT 1");
              s.client().sql("BEGIN", SETTING);
              a.sql(SETTING);
            });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT run()", "BEGIN; SELECT run()"})
  void itLeavesWithItsClient(String call) {
    new Oracle()
        .poolSize(1)
        .compare(
            s -> {
              s.inspect(LOAD);
              Wire a = s.client();
              a.sql(call);
              a.close();
              s.client().sql("SET auto_explain.log_format = unchecked", SETTING);
            });
  }

  @ParameterizedTest
  @CsvSource({"auth_delay, '', 1", "tcn, '', 0", "auth_delay, pg_get_loaded_modules, 0"})
  void anyLibraryThatNoExtensionHasPinsWherePostgresListsThem(
      String library, String revoked, int pins) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      assumeTrue(
          pooler
              .inspect("SELECT to_regproc('pg_get_loaded_modules') IS NULL")
              .column()
              .contains("f"));
      pooler.inspect(
          SCRIPT.formatted("LOAD '" + library + "'"),
          revoked.isEmpty() ? "" : "REVOKE EXECUTE ON FUNCTION " + revoked + " FROM PUBLIC");
      pooler.client().sql("SELECT run()", "SELECT 1");
      assertThat(pooler.count(Pin.LOADED_LIBRARY.counter)).isEqualTo(pins);
      assertThat(pooler.count(Pin.PROBE_FAILED.counter)).isZero();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "CREATE EXTENSION pg_trgm  | SELECT similarity('a', 'b')",
        "CREATE EXTENSION intarray | SELECT icount('{1}')",
        "CREATE EXTENSION intarray; " + HIDE + "| SELECT icount('{1}')",
        "SELECT | CREATE EXTENSION pg_trgm; DROP EXTENSION pg_trgm",
        "SELECT | CREATE EXTENSION intarray; DROP EXTENSION intarray",
        "SELECT | SELECT convert('a', 'UTF8', 'LATIN2'), to_tsvector('english', 'words')",
        "SELECT | SET LOCAL jit_above_cost = 0; SELECT count(*) FROM script",
        "SELECT | SET auto_explain.log_min_duration = 0",
        "ALTER DATABASE %s SET session_preload_libraries = auto_explain, auth_delay | SELECT"
      })
  void whatTheBackendLoadsByItselfPinsNobody(String given, String line) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      pooler.inspect(SCRIPT.formatted(line), given.formatted(pooler.direct().name()));
      pooler.client().sql("SELECT run()", "SELECT run()", "SELECT 1");
      assertThat(pooler.count(Pin.LOADED_LIBRARY.counter)).isZero();
      assertThat(pooler.count(Pin.PROBE_FAILED.counter)).isZero();
    }
  }
}
