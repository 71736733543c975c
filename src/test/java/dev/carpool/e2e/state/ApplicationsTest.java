package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.bindBinary;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.describePortal;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.run;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Wire;
import java.sql.Connection;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** What applications do that transaction pooling is known to break, on a busy pool of four. */
class ApplicationsTest {
  @AutoClose private final EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 4");

  /** Runs copies of an application while other clients keep the server connections moving. */
  private void underTraffic(int copies, Parallel.Task application) {
    var running = new CountDownLatch(copies);
    Parallel.run(
        copies + 4,
        index -> {
          if (index < copies) {
            application.run(index);
            running.countDown();
            return;
          }
          Wire noise = pooler.client();
          while (running.getCount() > 0 && !Thread.interrupted()) {
            assertThat(
                    noise
                        .sql(
                            "BEGIN",
                            "SELECT pg_sleep(0.002)",
                            "COMMIT",
                            "SELECT concat_ws(' ', current_setting('transaction_isolation'),"
                                + " current_schema, current_setting('statement_timeout'))")
                        .value())
                .isEqualTo("read committed public 0");
          }
        });
  }

  @Test
  void rowLevelSecurityShowsEachTenantItsOwnRows() {
    pooler
        .direct()
        .execute(
            "CREATE TABLE t AS SELECT n::text AS tenant FROM generate_series(0, 9) n",
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            "CREATE POLICY own ON t USING (tenant = current_setting('app.tenant'))");
    underTraffic(
        10,
        tenant -> {
          Wire client = pooler.client();
          client.sql("SET app.tenant = '" + tenant + "'");
          for (int i = 0; i < 100; i++) {
            assertThat(client.sql("SELECT tenant FROM t").column()).containsExactly("" + tenant);
          }
        });
  }

  @Test
  void pdoFreesItsInsertBeforeCommitAndTheRowIsStored() {
    pooler.direct().execute("CREATE TABLE t (n int)");
    underTraffic(
        1,
        unused -> {
          Wire pdo = pooler.client();
          for (int i = 0; i < 50; i++) {
            String name = "pdo_stmt_%08x".formatted(i);
            pdo.sql("BEGIN");
            pdo.batch(parse(name, "INSERT INTO t VALUES ($1)"));
            pdo.batch(bind(name, "1"), describePortal(""), execute());
            assertThat(pdo.sql("DEALLOCATE " + name, "COMMIT").all('C').get(0).body())
                .startsWith("COMMIT");
          }
        });
    assertThat(pooler.inspect("SELECT count(*) FROM t").value()).isEqualTo("50");
  }

  @Test
  void pdoLastInsertIdIsTheClientsOwn() {
    pooler.direct().execute("CREATE TABLE t (id serial)");
    pooler.client().sql("INSERT INTO t DEFAULT VALUES", "SELECT LASTVAL()");
    underTraffic(
        4,
        unused -> {
          Wire pdo = pooler.client();
          for (int i = 0; i < 50; i++) {
            String name = "pdo_stmt_%08x".formatted(i);
            pdo.batch(parse(name, "INSERT INTO t DEFAULT VALUES RETURNING id"));
            String id = pdo.batch(call(name)).value();
            assertThat(pdo.sql("DEALLOCATE " + name, "SELECT LASTVAL()").value()).isEqualTo(id);
          }
        });
  }

  @Test
  void jdbcIsolationReadOnlySchemaAndTimeoutHoldInEveryTransaction() {
    pooler.direct().execute("CREATE SCHEMA app");
    String facts =
        "SELECT concat_ws(' ', current_setting('transaction_isolation'),"
            + " current_setting('transaction_read_only'), current_schema,"
            + " current_setting('statement_timeout'))";
    underTraffic(
        2,
        index -> {
          try (Connection jdbc =
              pooler
                  .front()
                  .open(
                      "currentSchema",
                      "app",
                      "options",
                      "-c statement_timeout=50s",
                      "readOnlyMode",
                      "always")) {
            jdbc.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
            jdbc.setReadOnly(true);
            jdbc.setAutoCommit(index == 0);
            for (int i = 0; i < 50; i++) {
              assertThat(Jdbc.query(jdbc, facts)).isEqualTo("serializable on app 50s");
              if (index != 0) {
                jdbc.commit();
              }
            }
          }
        });
  }

  @Test
  void anAdvisoryLockHasOneHolder() {
    underTraffic(
        1,
        unused -> {
          Wire first = pooler.client();
          Wire second = pooler.client();
          for (int i = 0; i < 100; i++) {
            assertThat(first.value("SELECT pg_try_advisory_lock(7)")).isEqualTo("t");
            assertThat(second.value("SELECT pg_try_advisory_lock(7)")).isEqualTo("f");
            assertThat(first.value("SELECT pg_advisory_unlock(7)")).isEqualTo("t");
          }
        });
  }

  @Test
  void nodePostgresHearsEveryNotification() {
    underTraffic(
        1,
        unused -> {
          Wire listener = pooler.client("client_encoding", "UTF8");
          Wire sender = pooler.client();
          listener.sql("LISTEN jobs");
          for (int i = 0; i < 50; i++) {
            sender.batch(run("SELECT pg_notify($1, $2)", "jobs", "" + i));
            assertThat(listener.notified()).isEqualTo("jobs:" + i);
          }
        });
  }

  @Test
  void newAsyncpgConnectionsSeeAnAddedColumn() {
    pooler.direct().execute("CREATE TABLE t AS SELECT 1 AS c1");
    underTraffic(
        1,
        unused -> {
          for (int i = 0; i < 40; i++) {
            if (i == 10) {
              pooler.inspect("ALTER TABLE t ADD c2 int");
            }
            try (Wire asyncpg = pooler.client("client_encoding", "'utf-8'")) {
              String name = "__asyncpg_stmt_1__";
              asyncpg
                  .send(parse(name, "SELECT * FROM t"), describeStatement(name), flush())
                  .until("TE")
                  .expect();
              assertThat(asyncpg.batch(bindBinary(name), execute()).all('D').get(0).values())
                  .hasSize(i < 10 ? 1 : 2);
              asyncpg.sql("SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;");
            }
          }
        });
  }
}
