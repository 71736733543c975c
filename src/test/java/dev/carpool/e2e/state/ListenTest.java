package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

/** LISTEN is carried on a connection that all listeners share. */
class ListenTest {
  @Test
  void anIdleListenerIsNotifiedWithTheSendersPidAndHoldsNoConnection() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          a.sql("LISTEN \"Mixed Case\"", "LISTEN Folded");
          b.sql("NOTIFY \"Mixed Case\", 'one'", "SELECT pg_notify('folded', 'two')");
          String sender = s.inspect("NOTIFY folded; SELECT pg_backend_pid()").value();
          assertThat(List.of(a.notified(), a.notified()))
              .containsExactly("Mixed Case:one", "folded:two");
          assertThat(a.notification().number()).hasToString(sender);
          assertThat(b.sql("SELECT 1").types()).isEqualTo("TDCZ");
        });
  }

  @Test
  void notificationsWaitForTheSendersCommitAndTheListenersTransaction() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire witness = s.client();
          witness.sql("LISTEN c");
          a.sql("LISTEN c", "BEGIN", "SELECT 1");
          s.inspect("BEGIN; NOTIFY c, 'undone'; ROLLBACK", "NOTIFY c, 'kept'");
          assertThat(witness.notified()).isEqualTo("c:kept");
          assertThat(a.sql("SELECT 2").types()).isEqualTo("TDCZ");
          a.sql("COMMIT");
          assertThat(a.notified()).isEqualTo("c:kept");
        });
  }

  @Test
  void listenAndUnlistenAreTransactional() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("LISTEN kept; LISTEN dropped", "BEGIN; LISTEN undone; UNLISTEN kept; ROLLBACK");
          a.batch(run("UNLISTEN dropped"), run("LISTEN last"));
          s.swap();
          s.inspect("NOTIFY undone; NOTIFY dropped; NOTIFY kept; NOTIFY last");
          assertThat(List.of(a.notified(), a.notified())).containsExactly("kept:", "last:");
          a.sql("UNLISTEN *", "LISTEN discarded", "DISCARD ALL", "LISTEN last");
          s.inspect("NOTIFY kept; NOTIFY discarded; NOTIFY last");
          assertThat(a.notified()).isEqualTo("last:");
        });
  }

  @Test
  void aClientHearsItsOwnNotificationExactlyOnce() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("LISTEN c; NOTIFY c, 'one'");
          assertThat(a.notified()).isEqualTo("c:one");
          assertThat(a.sql("NOTIFY c, 'two'").types()).isEqualTo("CAZ");
          s.inspect("NOTIFY c, 'three'");
          assertThat(List.of(a.notified(), a.notified())).containsExactly("c:two", "c:three");
        });
  }

  @Test
  void listenInsideADoBlockIsCarried() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client();
          a.sql("DO $$ BEGIN LISTEN c; END $$");
          Wire b = s.client();
          assertThat(b.sql("NOTIFY c, 'x'").types()).isEqualTo("CZ");
          assertThat(a.notified()).isEqualTo("c:x");
        });
  }

  @Test
  void aListenerSeesItsOwnChannelsAndNobodyElses() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("LISTEN c");
          assertThat(s.everywhere(a, "SELECT array(SELECT pg_listening_channels())"))
              .isEqualTo("{c}");
        });
  }

  @Test
  void aChannelNameMeansNothingInAnotherDatabase() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start();
        Database other = Postgres.shared().createDatabase()) {
      Wire here = pooler.client();
      Wire there = pooler.socket(other.via(pooler.front().port())).login();
      here.sql("LISTEN c");
      there.sql("LISTEN c");
      other.execute("NOTIFY c, 'there'");
      assertThat(there.notified()).isEqualTo("c:there");
      pooler.inspect("NOTIFY c, 'here'");
      assertThat(here.notified()).isEqualTo("c:here");
    }
  }

  @Test
  void aThousandListenersShareOneConnectionAndHearEverythingInOrder() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      List<Wire> listeners = pooler.clients(1000);
      listeners.forEach(listener -> listener.sql("LISTEN c"));
      assertThat(pooler.backends("true"))
          .as("the pool's one, and two of Carpool's own")
          .isLessThanOrEqualTo(3);
      pooler.client().sql("SELECT pg_notify('c', n::text) FROM generate_series(0, 4) n");
      for (Wire listener : listeners) {
        for (int i = 0; i < 5; i++) {
          assertThat(listener.notified()).isEqualTo("c:" + i);
        }
      }
    }
  }

  @Test
  void nothingSentAfterListenReturnedIsMissedOrRepeated() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      var begun = new AtomicInteger();
      var listening = new CountDownLatch(4);
      Parallel.run(
          5,
          index -> {
            if (index == 4) {
              while (listening.getCount() > 0 && !Thread.interrupted()) {
                int n = begun.incrementAndGet();
                pooler.inspect(
                    "SELECT pg_notify('c' || i, '" + n + "') FROM generate_series(0, 1) i");
              }
              return;
            }
            for (int round = 0; round < 15; round++) {
              try (Wire a = pooler.client()) {
                a.sql("LISTEN c" + index % 2);
                int firstOwed = begun.get() + 1;
                int heard = Integer.parseInt(a.notified().substring(3));
                assertThat(heard).isLessThanOrEqualTo(firstOwed);
                while (heard < firstOwed + 5) {
                  heard++;
                  assertThat(a.notified()).endsWith(":" + heard);
                }
              }
            }
            listening.countDown();
          });
    }
  }

  @Test
  void losingTheSharedConnectionDisconnectsListenersWithAReason() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire listener = pooler.client();
      Wire other = pooler.client();
      listener.sql("LISTEN c");
      pooler.kill("true");
      assertThat(listener.drain().all('E'))
          .singleElement()
          .matches(error -> error.field('V').equals("FATAL"));
      pooler.awaitBackends(0, "true");
      other.sql("LISTEN c", "NOTIFY c");
      assertThat(other.notified()).isEqualTo("c:");
    }
  }
}
