package dev.carpool.edges;

import static dev.carpool.fixture.Oracle.sameAsDirect;

import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Settings whose handling depends on the backend's past or on the transaction's. */
class SettingEdgesTest {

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
}
