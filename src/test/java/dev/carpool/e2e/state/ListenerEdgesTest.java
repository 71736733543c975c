package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Listeners that change, or are lost, at awkward moments. */
class ListenerEdgesTest {
  @Test
  void aListenerIsToldWhenANotificationCannotFollowItsNewEncoding() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire a = pooler.client();
      a.sql("LISTEN news", "SET client_encoding = 'LATIN1'");
      pooler.inspect("SELECT pg_notify('news', 'plain')");
      assertThat(a.notified()).isEqualTo("news:plain");
      pooler.inspect("SELECT pg_notify('news', chr(233))");
      assertThat(a.drain().errorText()).contains("client_encoding");
    }
  }

  @Test
  void aListenerLostWhileItsStateIsReadIsUnsubscribed() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire a = pooler.client();
      a.sql("LISTEN news");
      Wire locker = pooler.socket(pooler.direct().asSuperuser()).login();
      locker.sql("BEGIN; LOCK pg_depend");
      a.send(query("DISCARD TEMP"));
      pooler.awaitBlocked(1);
      pooler.kill("wait_event_type = 'Lock'");
      assertThat(a.drain().errors()).containsExactly("57P01");
      locker.sql("ROLLBACK");
      pooler.awaitBackends(0, "application_name = 'carpool: listen'");
    }
  }

  @Test
  void aBusyListenerOutlivesTheServersIdleTimeout() {
    sameAsDirect(
        s -> {
          Wire a = s.client("idle_session_timeout", "0");
          s.inspect("ALTER DATABASE " + s.direct().name() + " SET idle_session_timeout = '1s'");
          a.sql("LISTEN news", "SELECT pg_sleep(1.5)", "NOTIFY news");
          a.notification();
        });
  }

  @Test
  void theLastListenerMayNotifyAsItLeaves() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire a = pooler.client();
      for (int i = 0; i < 3000; i++) {
        a.sql("LISTEN news", "UNLISTEN news; NOTIFY news");
      }
    }
  }
}
