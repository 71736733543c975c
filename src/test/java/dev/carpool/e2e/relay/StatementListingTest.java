package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;

import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** pg_prepared_statements lists a client's own statements, wherever it asks. */
class StatementListingTest {
  private static final String LIST =
      "SELECT name, statement, parameter_types, from_sql FROM pg_prepared_statements ORDER BY 1";

  @Test
  void inABlockABatchOrAPipeline() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire a = s.client();
          a.batch(parse("one", "SELECT $1::int"), parse("list", LIST), parse("begin", "BEGIN"));
          a.sql("PREPARE two AS TABLE t", "PREPARE listing AS " + LIST);
          s.swap();
          a.sql("BEGIN", LIST, "EXECUTE listing", "COMMIT", "BEGIN; " + LIST + "; COMMIT");
          s.swap();
          a.batch(call("begin"), call("one", "1"), call("list"), run(LIST), run("COMMIT"));
          s.swap();
          a.batch(
              run("INSERT INTO t VALUES (1)"),
              parse("three", "SELECT 3"),
              call("three"),
              run(LIST));
          a.fails("22012", run("INSERT INTO t VALUES (2)"), call("list"), run("SELECT 1 / 0"));
          a.send(call("one", "1"), sync(), call("list"), sync(), query(LIST));
          a.ready();
          a.ready();
          a.ready();
          a.fails("22012", run("BEGIN"), run("SELECT 1 / 0"), run(LIST));
          a.fails("25P02", LIST);
          a.sql("ROLLBACK", "TABLE t");
          s.client().sql("BEGIN", LIST, "COMMIT");
        });
  }

  @Test
  void aStatementThatNoLongerParsesAbortsNothing() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)", "CREATE TABLE gone ()");
          String list = "SELECT name FROM pg_prepared_statements WHERE name !~ 'stale' ORDER BY 1";
          Wire a = s.client();
          a.batch(parse("stale", "TABLE gone"), parse("fine", "SELECT 1"));
          a.sql("PREPARE stale_too AS TABLE gone", "DROP TABLE gone");
          s.swap();
          a.sql("BEGIN", "INSERT INTO t VALUES (1)", "DECLARE c CURSOR FOR TABLE t", list);
          a.sql("FETCH c", "COMMIT");
          s.swap();
          a.batch(run("INSERT INTO t VALUES (2)"), run(list));
          a.batch(run(list));
          a.sql("TABLE t");
        });
  }
}
