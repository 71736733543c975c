package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static dev.carpool.fixture.Wire.PROTOCOL_3_0;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.frontend.ClientConnection;
import org.junit.jupiter.api.Test;

/** A cancel request ends its sender's statement and no other. */
class CancelTest {
  private static final String SLEEP = "SELECT pg_sleep(30)";

  @Test
  void aRunningStatementIsCancelledWhileThePoolIsFull() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.send(query(SLEEP));
          s.awaitBlocked(1);
          a.cancel();
          a.ready("57014");
          a.send(run("BEGIN"), run(SLEEP), run("SELECT 'skipped'"), sync());
          s.awaitBlocked(1);
          assertThat(s.socket(s.front()).send(a.cancelRequest(), terminate()).readByte())
              .isEqualTo(-1);
          a.ready("57014");
          a.sql("ROLLBACK");
        });
  }

  @Test
  void anIdleClientOrAWrongKeyCancelsNothing() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          a.sql("SELECT 1");
          s.inspect("SELECT pg_advisory_lock(1)");
          b.send(query("SELECT pg_advisory_xact_lock(1)"));
          s.awaitBlocked(1);
          a.cancel();
          byte[] wrong = b.cancelRequest();
          wrong[wrong.length - 1]++;
          assertThat(s.socket(s.front()).send(wrong).readByte()).isEqualTo(-1);
          s.inspect("SELECT pg_advisory_unlock(1)");
          b.ready();
          assertThat(a.sql("SELECT 2").types()).isEqualTo("TDCZ");
        });
  }

  @Test
  void aQueuedRequestIsCancelledAndNeverRuns() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      Wire a = pooler.client();
      a.sql("CREATE TABLE t (n int)");
      Wire holder = pooler.holder();
      pooler.enqueue(a, query("INSERT INTO t VALUES (1)")).cancel();
      assertThat(a.ready("57014").types()).isEqualTo("EZ");
      pooler
          .enqueue(a, parse("s", "INSERT INTO t VALUES (2)"), call("s"), call("s"), sync())
          .cancel();
      assertThat(a.ready("57014").types()).isEqualTo("EZ");

      holder.sql("COMMIT");
      a.fails("26000", call("s"));
      assertThat(a.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void aCancelInFlightNeverHitsTheNextClient() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      Wire a = pooler.client();
      Wire b = pooler.client();
      pooler.inspect("SELECT pg_advisory_lock(1)");
      a.send(query("SELECT pg_advisory_xact_lock(1)"));
      pooler.awaitBlocked(1);
      tap.holdCancels();
      pooler.socket(pooler.front()).send(a.cancelRequest());
      tap.awaitHeld();
      pooler.enqueue(b, query("SELECT 'b', pg_sleep(0.3)"));
      pooler.inspect("SELECT pg_advisory_unlock(1)");
      a.ready();
      tap.release();
      assertThat(b.ready().value()).isEqualTo("b");
    }
  }

  @Test
  void aCancelDuringARestoreLosesNeitherTheClientNorItsSettings() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      Wire a = pooler.client();
      a.sql("SET app.tenant = 'restored'");
      pooler.client().sql("SELECT 1");
      tap.hold("app.tenant");
      a.send(query("SELECT pg_sleep(0.5)"));
      tap.awaitHeld();
      pooler.socket(pooler.front()).send(a.cancelRequest());
      eventually().until(() -> pooler.count(ClientConnection.CANCELS) == 1);
      tap.release();
      assertThat(a.until("Z").errors()).isSubsetOf("57014");
      assertThat(a.value("SHOW app.tenant")).isEqualTo("restored");
    }
  }

  @Test
  void cancelsRacingWithCompletionReachNoOtherClient() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      Parallel.run(
          4,
          index -> {
            Wire client = pooler.client("app.me", "" + index);
            for (int i = 0; i < 60; i++) {
              client.send(query("SELECT current_setting('app.me'), pg_sleep(0.001)"));
              if (index < 2) {
                client.cancel();
                ServerMessages reply = client.until("Z");
                assertThat(reply.types()).matches("TDCZ|T?D?EZ");
                assertThat(reply.errors()).isSubsetOf("57014");
                assertThat(reply.column()).isSubsetOf("" + index);
              } else {
                assertThat(client.ready().value()).isEqualTo("" + index);
              }
            }
          });
    }
  }

  @Test
  void aCancelFindsItsClientOnAnyPoolerWithEitherKeyLength() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("poolers: 3")) {
      for (int i = 0; i < 8; i++) {
        Wire a = pooler.socket(pooler.front());
        a.startup(PROTOCOL_3_0 + i % 2 * 2).expect();
        assertThat(a.cancelRequest().length > 16)
            .as("a long key")
            .isEqualTo(i % 2 == 1 && Postgres.shared().version() >= 18);
        a.send(query(SLEEP));
        pooler.awaitBlocked(1);
        a.cancel();
        a.ready("57014");
      }
    }
  }
}
