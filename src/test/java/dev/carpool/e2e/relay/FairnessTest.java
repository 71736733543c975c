package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.query;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Who gets a pool's one connection. The noisy tenant's waiters open transactions that nobody ends,
 * so a client that is served after any of them is never served.
 */
class FairnessTest {
  private static final String READ = "SELECT 1";

  @AutoClose
  private final EmbeddedCarpool pooler =
      EmbeddedCarpool.start("max_pool_size: 1", "query_wait_timeout: 10s");

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SET application_name = quiet",
        "SET search_path = quiet",
        "SET app.tenant = 2",
        "SET ROLE pg_monitor"
      })
  void aQuietTenantGoesAheadOfANoisyOnesQueue(String identity) {
    pooler.inspect("GRANT pg_monitor TO " + pooler.direct().user());
    Wire quiet = pooler.client();
    quiet.sql(identity);
    Wire holder = crowd();
    pooler.enqueue(quiet, query("SELECT txid_current() > 0"));
    holder.sql("COMMIT");
    assertThat(quiet.ready().value()).isEqualTo("t");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SET LOCAL search_path = quiet",
        "SELECT set_config('app.tenant', '2', true)",
        "SET LOCAL ROLE pg_monitor"
      })
  void aTenantMayNameItselfForOneTransaction(String identity) {
    pooler.inspect("GRANT pg_monitor TO " + pooler.direct().user());
    Wire quiet = pooler.client();
    quiet.sql("BEGIN", identity, READ, "COMMIT");
    Wire holder = crowd();
    pooler.enqueue(quiet, query("BEGIN"), query(identity), query(READ));
    holder.sql("COMMIT");
    quiet.ready();
    quiet.ready();
    assertThat(quiet.ready().value()).isEqualTo("1");
  }

  @Test
  void aSharedReadDoesNotWaitBehindAnotherTenantsRead() {
    Wire noisy = pooler.client();
    Wire quiet = pooler.client("application_name", "quiet");
    for (int i = 0; i < 20; i++) {
      noisy.sql(READ);
    }
    Wire holder = crowd();
    pooler.enqueue(noisy, query(READ));
    pooler.enqueue(quiet, query(READ));
    holder.sql("COMMIT");
    assertThat(quiet.ready().value()).isEqualTo("1");
  }

  /** Gives the client that has the connection. */
  private Wire crowd() {
    Wire holder = pooler.holder();
    // In a pool of short transactions, a waiter may be passed over for one that fits better.
    holder.sql("SELECT pg_sleep(0.02)");
    pooler.clients(5).forEach(client -> pooler.enqueue(client, query("BEGIN; SELECT 2")));
    return holder;
  }
}
