package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Settings whose handling depends on the backend's past or on the transaction's. */
class SettingEdgesTest {
  @Test
  void resetTakesNoSnapshot() {
    sameAsDirect(
        s ->
            s.client("search_path", "a, b")
                .sql(
                    "BEGIN",
                    "RESET search_path",
                    "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
                    "COMMIT"));
  }

  @Test
  void tempBuffersCanBeSetAfterAnotherClientsTempTable() {
    sameAsDirect(
        s -> {
          s.client().sql("BEGIN; CREATE TEMP TABLE x ON COMMIT DROP AS SELECT 1; COMMIT");
          s.client().sql("SET temp_buffers = '16MB'");
        });
  }

  @Test
  void aNameOutsideAsciiStaysWithItsClient() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          s.widen();
          a.sql("SET app.\u00c3\u00a9 = 'mine'");
          String read = "SELECT coalesce(current_setting('app.\u00c3\u00a9', true), '')";
          s.client().sql(read);
          a.sql(read);
        });
  }

  @Test
  void aRoutineThatIsDroppedInTheSameTransactionLeavesItsSetting() {
    sameAsDirect(
        s -> {
          s.given("CREATE FUNCTION f() RETURNS text RETURN set_config('work_mem', '7MB', false)");
          Wire a = s.client();
          a.sql("BEGIN", "SELECT f()", "DROP FUNCTION f", "COMMIT");
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aQueryIsReadUnderTheQuotingThatWasSetAheadOfIt() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.send(
              query("SET standard_conforming_strings = off"),
              query("SELECT '\\'', set_config($$work_mem$$, $$7MB$$, false) --'"));
          a.ready();
          a.ready();
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aDeferrableDefaultWaitsForNobodyUntilItReads() {
    sameAsDirect(
        s -> {
          Wire writer = s.socket(s.direct()).login();
          writer.sql("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1");
          s.client()
              .sql(
                  "SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ"
                      + " ONLY, DEFERRABLE",
                  "SHOW work_mem");
          writer.sql("COMMIT");
        });
  }

  @Test
  void aSettingThatCannotBeRestoredEndsOnlyItsClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      Wire b = pooler.client();
      a.sql(
          "CREATE TEXT SEARCH CONFIGURATION mine (COPY = simple)",
          "SET default_text_search_config = mine");
      b.sql("DROP TEXT SEARCH CONFIGURATION mine", "CREATE TABLE t (n int)");
      assertThat(a.send(query("INSERT INTO t VALUES (1)")).drain().errorText())
          .contains("cannot restore", "default_text_search_config");
      assertThat(b.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }
}
