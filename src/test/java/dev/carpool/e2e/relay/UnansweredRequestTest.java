package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Requests whose answer never comes, or is never read. */
class UnansweredRequestTest {
  @Test
  void aSlowWriteAheadOfTerminateIsCommitted() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      pooler.client().send(query("INSERT INTO t SELECT 1 FROM pg_sleep(1)"), terminate()).close();
      eventually().until(() -> pooler.inspect("SELECT count(*) FROM t").value().equals("1"));
    }
  }

  @Test
  void aTransactionIsIdleAfterACopyThatIgnoredASync() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("idle_transaction_timeout: 1")) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      Wire a = pooler.holder();
      a.send(run("COPY t FROM STDIN"), sync()).until("G");
      a.batch(copyData("1\n"), copyDone());
      assertThat(a.drain().errors()).containsExactly("25P03");
    }
  }
}
