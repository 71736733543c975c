package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A BEGIN that Carpool answers, and sends with the first statement, is still a BEGIN. */
class DeferredBeginTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "BEGIN",
        "start /* x */ transaction read only;",
        "BEGIN ISOLATION LEVEL REPEATABLE READ, READ WRITE",
        "BEGIN nonsense"
      })
  void everyProtocolGetsItsOwnReplies(String begin) {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.send(parse("b", begin), sync()).until("Z");
          for (int round = 0; round < 2; round++) {
            for (byte[] request :
                List.of(
                    query(begin),
                    join(run(begin), sync()),
                    join(call("b"), sync()),
                    join(call("b", "extra"), sync()))) {
              a.send(request).until("Z");
              a.send(call(""), sync()).until("Z");
              a.sql("ROLLBACK");
              a.send(request).until("Z");
              a.send(query("SHOW transaction_isolation; SHOW transaction_read_only; SAVEPOINT p"))
                  .until("Z");
              a.sql("COMMIT");
            }
          }
        });
  }

  @Test
  void itGoesInOneBatchWithTheFirstStatement() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      a.sql("BEGIN", "COMMIT");
      Wire holder = pooler.holder();
      a.sql("BEGIN");
      pooler.enqueue(
          a, query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SHOW transaction_isolation"));
      holder.sql("COMMIT");
      assertThat(a.ready().value()).isEqualTo("serializable");
    }
  }

  @Test
  void aloneItStillStartsTheTransactionsClock() {
    sameAsDirect(
        s -> {
          Wire a = s.client("application_name", "lone");
          a.sql("BEGIN", "COMMIT", "BEGIN");
          s.awaitBackends(1, "application_name = 'lone' AND state = 'idle in transaction'");
          String later = s.inspect("SELECT clock_timestamp()").value();
          assertThat(a.batch(run("SELECT now() < $1", later)).value()).isEqualTo("t");
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aFirstStatementThatGetsNoConnectionFailsTheTransaction(boolean cancelled) {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start(
            "max_pool_size: 1", "query_wait_timeout: " + (cancelled ? "1m" : "300ms"))) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      Wire a = pooler.client();
      eventually().until(() -> a.send(query("BEGIN")).until("Z").errors().isEmpty());
      a.sql("COMMIT");
      Wire holder = pooler.holder();
      a.sql("BEGIN");
      pooler.enqueue(a, query("INSERT INTO t VALUES (1)"));
      if (cancelled) {
        a.cancel();
      }
      assertThat(a.ready(cancelled ? "57014" : "53300").all('Z').get(0).body()).isEqualTo("E");
      holder.sql("COMMIT");
      a.fails("25P02", "INSERT INTO t VALUES (2)");
      assertThat(a.sql("COMMIT").all('C').get(0).body()).startsWith("ROLLBACK");
      assertThat(a.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void itOutlivesTheConnectionThatItWasFirstSentOn() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      Wire a = pooler.client();
      a.sql("BEGIN READ ONLY", "COMMIT");
      tap.cut("'first'");
      a.send(query("BEGIN READ ONLY"), query("SELECT 'first'")).ready();
      assertThat(a.ready().all('Z').get(0).body()).isEqualTo("T");
      assertThat(a.value("SHOW transaction_read_only")).isEqualTo("on");
    }
  }

  @Test
  void aFailedFirstRequestThatWouldHaveCommittedLeavesTheTransactionOpen() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("BEGIN", "COMMIT");
          a.sql("BEGIN");
          a.fails("22023", "SET work_mem = 'bad'; COMMIT");
          a.batch(run("ROLLBACK"));
        });
  }

  @Test
  void aLoneBeginOpensAConnectionForItsClock() {
    try (EmbeddedCarpool p = EmbeddedCarpool.start()) {
      Wire a = p.client();
      a.sql("BEGIN", "COMMIT");
      p.holder();
      a.sql("BEGIN");
      Eventually.pause(1000);
      assertThat(
              Double.parseDouble(a.value("SELECT extract(epoch FROM clock_timestamp() - now())")))
          .isGreaterThan(0.8);
    }
  }
}
