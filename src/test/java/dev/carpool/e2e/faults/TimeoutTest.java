package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.frontend.ClientConnection;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Each time limit measures its own interval, and no other. */
class TimeoutTest {
  @Test
  void queryTimeoutCancelsAQueryButNotAnIdleTransaction() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("query_timeout: 500ms")) {
      Wire idle = pooler.holder();
      Wire slow = pooler.client();
      assertThat(slow.fails("57014", "SELECT pg_sleep(60)").errorText()).contains("query_timeout");
      slow.sql("SELECT 1");
      idle.sql("SELECT 1", "COMMIT");
    }
  }

  @Test
  void idleTimeCountsFromTheLastReplyAndEndsInARollback() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("idle_transaction_timeout: 500ms", "max_pool_size: 1")) {
      Wire bystander = pooler.client();
      Wire client = pooler.client();
      client.sql("CREATE TABLE t (n int)", "BEGIN", "SELECT pg_sleep(0.7)");
      client.sql("INSERT INTO t VALUES (1)");
      client.drain().expect("25P03");
      assertThat(bystander.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void anUnfinishedBatchIsAnIdleTransaction() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("idle_transaction_timeout: 300ms", "max_pool_size: 1")) {
      Wire bystander = pooler.client();
      bystander.sql("CREATE TABLE t (n int)");
      pooler.client().send(run("INSERT INTO t VALUES (1)"), flush()).drain().expect("25P03");
      pooler.client().send(run("INSERT INTO t VALUES (2)")).drain().expect("25P03");
      assertThat(bystander.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  @Test
  void queryTimeoutEndsTheWaitForAServerThatHasGoneSilent() throws IOException {
    try (Database db = Postgres.shared().createDatabase();
        Cable cable = new Cable(Postgres.shared());
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(db, "backend: " + cable.address(), "query_timeout: 300ms")) {
      Wire client = pooler.holder();
      cable.cut();
      assertThat(client.send(query("SELECT 1")).drain().expect("57014").errorText())
          .contains("query_timeout");
    }
  }

  @Test
  void capacityReturnsInFullAfterHandOffsRaceTheWaitTimeout() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 2", "query_wait_timeout: 20ms")) {
      pooler.direct().execute("CREATE TABLE t (n int)");
      List<Wire> clients = pooler.clients(12);
      int[] stored = new int[clients.size()];
      Parallel.run(
          clients.size(),
          index -> {
            for (int round = 0; round < 15; round++) {
              Wire client = clients.get(index);
              ServerMessages reply =
                  client.send(query("INSERT INTO t SELECT 1 FROM pg_sleep(0.01)")).until("Z");
              assertThat(reply.errors()).isSubsetOf("53300");
              stored[index] += reply.errors().isEmpty() ? 1 : 0;
            }
          });
      assertThat(pooler.count(ClientConnection.WAIT_TIMEOUTS)).isPositive();
      pooler.holder();
      assertThat(pooler.holder().value("SELECT count(*) FROM t"))
          .isEqualTo("" + Arrays.stream(stored).sum());
    }
  }

  @Test
  void transactionTimeoutEndsABusyAnIdleAndALoneStatementsTransaction() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("transaction_timeout: 500ms")) {
      Wire bystander = pooler.client();
      bystander.sql("CREATE TABLE t (n int)", "BEGIN", "COMMIT");
      Wire idle = pooler.client();
      idle.sql("BEGIN", "INSERT INTO t VALUES (1)");
      Wire lone = pooler.client().send(query("INSERT INTO t SELECT 2 FROM pg_sleep(60)"));
      Wire busy = pooler.client();
      busy.sql("BEGIN");
      for (int i = 0; i < 100; i++) {
        busy.send(query("SELECT pg_sleep(0.1)"));
      }
      for (Wire client : List.of(idle, lone, busy)) {
        client.drain().expect("25P04");
      }
      pooler.awaitBackends(0, "xact_start IS NOT NULL");
      assertThat(bystander.value("SELECT count(*) FROM t")).isEqualTo("0");
    }
  }

  /** The oracle is PostgreSQL's own setting of that name. */
  @ParameterizedTest
  @CsvSource({
    "COMMIT AND CHAIN, true",
    "rollback work and chain, true",
    "COMMIT; BEGIN, true",
    "ROLLBACK; BEGIN, true",
    "SELECT 1; ROLLBACK AND CHAIN, true",
    "SAVEPOINT s; ROLLBACK WORK TO s, false",
    "SAVEPOINT s; ROLLBACK TO s, false"
  })
  void transactionTimeoutStartsAgainWithEachTransaction(String step, boolean survives) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("transaction_timeout: 1500ms")) {
      var clients = new ArrayList<>(List.of(pooler.client()));
      if (Postgres.shared().version() >= 17) {
        clients.add(pooler.socket(pooler.direct()).login("transaction_timeout", "1500ms"));
      }
      for (Wire client : clients) {
        client.send(query("BEGIN"));
        for (int i = 0; i < 12; i++) {
          client.send(query("SELECT pg_sleep(0.25)"), query(step));
        }
        client.send(query("SELECT 'survived'"));
      }
      for (Wire client : clients) {
        assertThat(client.drain().expect("25P04").column().contains("survived"))
            .isEqualTo(survives);
      }
    }
  }

  @Test
  void transactionTimeoutCountsFromABeginThatNoServerHasSeen() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("transaction_timeout: 500ms", "max_pool_size: 1")) {
      Wire client = pooler.client();
      client.sql("BEGIN", "COMMIT");
      pooler.client().sql("SELECT pg_advisory_lock(1)");
      client.sql("BEGIN");
      client.drain().expect("25P04");
    }
  }
}
