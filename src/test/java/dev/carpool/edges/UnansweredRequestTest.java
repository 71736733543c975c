package dev.carpool.edges;

import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Requests.copyData;
import static dev.carpool.fixture.Requests.copyDone;
import static dev.carpool.fixture.Requests.query;
import static dev.carpool.fixture.Requests.run;
import static dev.carpool.fixture.Requests.sync;
import static dev.carpool.fixture.Requests.terminate;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Pooler;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Requests whose answer never comes, or is never read. */
class UnansweredRequestTest {
  @Test
  void aSlowWriteAheadOfTerminateIsCommitted() {
    try (Pooler pooler = Pooler.start()) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      pooler.client().send(query("INSERT INTO t SELECT 1 FROM pg_sleep(1)"), terminate()).close();
      eventually().until(() -> pooler.inspect("SELECT count(*) FROM t").value().equals("1"));
    }
  }

  @Test
  void aTransactionIsIdleAfterACopyThatIgnoredASync() {
    try (Pooler pooler = Pooler.start("idle_transaction_timeout: 1")) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      Wire a = pooler.holder();
      a.send(run("COPY t FROM STDIN"), sync()).until("G");
      a.batch(copyData("1\n"), copyDone());
      assertThat(a.drain().errors()).containsExactly("25P03");
    }
  }
}
