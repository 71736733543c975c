package dev.carpool.e2e.state;

import static dev.carpool.fixture.Oracle.sameAsDirect;

import dev.carpool.fixture.Stage;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Answering currval and lastval from kept values changes nothing else. */
class KeptSequenceValueTest {
  private static Wire clientWithKeptValues(Stage s) {
    s.given(
        "CREATE TABLE t (id serial)", "CREATE PROCEDURE take(bigint) LANGUAGE sql AS 'SELECT 1'");
    Wire a = s.client();
    a.sql("INSERT INTO t DEFAULT VALUES", "SELECT lastval()", "INSERT INTO t DEFAULT VALUES");
    return a;
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT * FROM lastval()",
        "SELECT * FROM t, currval('t_id_seq')",
        "CALL take(lastval())",
        "PREPARE p(bigint) AS SELECT $1; EXECUTE p(lastval())",
        "SELECT pg_catalog.lastval(), currval('t_id_seq')::text",
        "CREATE VIEW v AS SELECT lastval(); SELECT pg_get_viewdef('v')"
      })
  void theCallWorksWhereverItStands(String statement) {
    sameAsDirect(
        s ->
            clientWithKeptValues(s)
                .sql(statement, statement.startsWith("SELECT") ? statement : ""));
  }

  @Test
  void aKeptValueEndsWithItsSequence() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.fails("55000", "SELECT lastval()");
          a.sql("CREATE SEQUENCE s", "SELECT nextval('s')", "SELECT lastval()", "DROP SEQUENCE s");
          a.fails("55000", "SELECT lastval()");
        });
  }

  @Test
  void aKeptValueEndsWithAnothersDdl() {
    sameAsDirect(
        s -> {
          Wire a = clientWithKeptValues(s);
          s.swap();
          s.given("REVOKE ALL ON SEQUENCE t_id_seq FROM CURRENT_USER");
          a.fails("42501", "SELECT currval('t_id_seq')");
          s.given("DROP TABLE t");
          a.fails("55000", "SELECT lastval()");
        });
  }

  @Test
  void aPreparedCallFollowsLaterInserts() {
    sameAsDirect(
        s ->
            clientWithKeptValues(s)
                .sql("PREPARE p AS SELECT lastval()", "INSERT INTO t DEFAULT VALUES", "EXECUTE p"));
  }

  @Test
  void discardSequencesForgetsThem() {
    sameAsDirect(
        s -> {
          Wire a = clientWithKeptValues(s);
          a.sql("DISCARD SEQUENCES");
          a.fails("55000", "SELECT lastval()");
        });
  }

  @Test
  void aValueThatMayNotBeReadDoesNotLeaveAnOlderOne() {
    sameAsDirect(
        s -> {
          s.inspect(
              "CREATE TABLE theirs (id int GENERATED ALWAYS AS IDENTITY (START 100))",
              "GRANT INSERT ON theirs TO PUBLIC");
          Wire a = clientWithKeptValues(s);
          a.sql("INSERT INTO theirs DEFAULT VALUES");
          a.fails("42501", "SELECT lastval()");
        });
  }

  @Test
  void currvalFollowsNextvalFromRowToRow() {
    sameAsDirect(
        s -> {
          s.given("CREATE SEQUENCE other");
          String pairs = "SELECT nextval('other'), currval('other') FROM generate_series(1, 3)";
          clientWithKeptValues(s).sql(pairs, pairs);
        });
  }
}
