package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** currval and lastval give the client's own latest value, or an error. */
class SequenceTest {
  private static final String TABLE = "CREATE TABLE t (id serial, who int)";
  private static final String INSERT = "INSERT INTO t (who) VALUES (0) RETURNING id";

  private static void assertOwnOrError(Wire client, String call, String own) {
    ServerMessages reply = client.send(query(call)).until("Z");
    assertThat(reply.errors().isEmpty() ? reply.value() : reply.errors().get(0)).isIn(own, "55000");
  }

  @Test
  void aClientGoesBackToItsConnectionIfNobodyHasUsedIt() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3")) {
      pooler.direct().execute(TABLE);
      List<Wire> holders = List.of(pooler.holder(), pooler.holder());
      Wire a = pooler.client();
      String id = a.value(INSERT);
      holders.forEach(holder -> holder.sql("COMMIT"));
      assertThat(a.value("SELECT lastval()")).isEqualTo(id);
      assertThat(a.value("SELECT currval('t_id_seq')")).isEqualTo(id);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT lastval()", "SELECT currval('t_id_seq')", "SELECT latest()"})
  void theValueIsNeverAnothersOrAStaleOne(String call) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      pooler.direct().execute(TABLE, "CREATE FUNCTION latest() RETURNS bigint RETURN lastval()");
      Wire a = pooler.client();
      Wire b = pooler.client();
      Wire holder = pooler.holder();
      String id = a.value(INSERT);
      b.value(INSERT);
      assertOwnOrError(a, call, id);
      pooler.client().fails("55000", call);

      a.value(INSERT);
      Wire second = pooler.holder();
      holder.sql("COMMIT");
      id = a.value(INSERT);
      holder.sql("BEGIN; SELECT 1");
      second.sql("COMMIT");
      assertOwnOrError(a, call, id);
    }
  }

  @Test
  void insideATransactionAndAfterDiscardItIsAsDirect() {
    sameAsDirect(
        s -> {
          s.given(TABLE);
          Wire a = s.client();
          assertThat(a.sql("BEGIN", INSERT, "SELECT lastval()").value()).isEqualTo("1");
          a.sql("COMMIT", "DISCARD SEQUENCES");
          a.fails("55000", "SELECT lastval()");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT lastval()", "SELECT currval('t_id_seq')"})
  void onceAPoolHasSeenTheCallItWorksUnderLoad(String call) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3")) {
      pooler.direct().execute(TABLE);
      pooler.client().sql(INSERT, call);
      Parallel.run(
          12,
          index -> {
            Wire client = pooler.client();
            for (int i = 0; i < 25; i++) {
              String id = index % 2 == 0 ? client.value(INSERT) : client.batch(run(INSERT)).value();
              if (i % 5 != 0) {
                assertThat(client.value(call)).isEqualTo(id);
              }
            }
          });
    }
  }
}
