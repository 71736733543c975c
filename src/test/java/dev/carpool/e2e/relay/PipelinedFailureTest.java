package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;

import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** An error in one pipelined batch does not reach the batches behind it. */
class PipelinedFailureTest {
  @Test
  void aWriteRunsBehindAStatementThatNoLongerParses() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE gone (n int)", "CREATE TABLE t (n int)");
          Wire a = s.client();
          a.batch(parse("stale", "INSERT INTO gone VALUES (1)"));
          a.sql("PREPARE put AS INSERT INTO t VALUES (1)", "DROP TABLE gone");
          s.swap();
          a.send(call("stale"), sync(), query("EXECUTE put"));
          a.until("Z");
          a.ready();
          a.sql("SELECT count(*) FROM t");
        });
  }

  @Test
  void aReadRunsBehindAStatementThatNoLongerParses() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE gone (n int)");
          Wire a = s.client();
          a.batch(parse("stale", "INSERT INTO gone VALUES (1)"), parse("get", "SELECT 1"));
          s.given("DROP TABLE gone");
          s.swap();
          a.send(call("stale"), sync(), call("get"), sync());
          a.until("Z");
          a.ready();
        });
  }

  @Test
  void aStatementThatWasSkippedOnceRunsInTheNextBatch() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire a = s.client();
          a.batch(parse("put", "INSERT INTO t VALUES (1)"));
          s.swap();
          a.send(run("SELECT 1 / 0"), call("put"), sync(), call("put"), sync());
          a.ready("22012");
          a.ready();
        });
  }
}
