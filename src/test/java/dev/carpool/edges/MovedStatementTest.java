package dev.carpool.edges;

import static dev.carpool.fixture.Oracle.sameAsDirect;

import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** A prepared statement means the same after its client has moved to another backend. */
class MovedStatementTest {

  @Test
  void aRoutineExecutesWhatItsClientPrepared() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE p AS SELECT 1");
          s.swap();
          a.sql("DO $$BEGIN EXECUTE 'EXECUTE p'; END$$");
        });
  }
}
