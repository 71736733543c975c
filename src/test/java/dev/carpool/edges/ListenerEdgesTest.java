package dev.carpool.edges;

import static dev.carpool.fixture.Requests.query;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Pooler;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** Listeners that change, or are lost, at awkward moments. */
class ListenerEdgesTest {

  @Test
  void aListenerLostWhileItsStateIsReadIsUnsubscribed() {
    try (Pooler pooler = Pooler.start()) {
      Wire a = pooler.client();
      a.sql("LISTEN news");
      Wire locker = pooler.socket(pooler.direct().asSuperuser()).login();
      locker.sql("BEGIN; LOCK pg_cursors");
      a.send(query("DECLARE c CURSOR WITH HOLD FOR SELECT 1"));
      pooler.awaitBlocked(1);
      pooler.kill("wait_event_type = 'Lock'");
      assertThat(a.drain().errors()).containsExactly("57P01");
      locker.sql("ROLLBACK");
      pooler.awaitBackends(0, "application_name = 'carpool: listen'");
    }
  }
}
