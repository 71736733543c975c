package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.util.Arrays;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What becomes of the work of a client that leaves without waiting for its answer. */
class DepartureTest {
  private static final String SCHEMA =
      """
      CREATE TABLE t (n int);
      CREATE PROCEDURE job() LANGUAGE sql AS 'INSERT INTO t SELECT 1 FROM pg_sleep(1)';
      CREATE FUNCTION work() RETURNS void LANGUAGE sql AS 'INSERT INTO t SELECT 1 FROM pg_sleep(1)';
      CREATE VIEW busy AS SELECT work()::text
      """;

  @AutoClose private final EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1");

  @BeforeEach
  void createSchema() {
    pooler.direct().execute(SCHEMA);
  }

  @ParameterizedTest
  @CsvSource(
      quoteCharacter = '`',
      value = {
        "CALL job(),true",
        "SELECT work(),true",
        "TABLE busy,true",
        "SELECT work(),false",
        "BEGIN; SELECT work(); COMMIT,false"
      })
  void whatMayCommitRunsToItsEnd(String sql, boolean saysGoodbye) {
    Wire a = pooler.client().send(query(sql));
    pooler.awaitBlocked(1);
    a.send(saysGoodbye ? terminate() : new byte[0]).close();
    assertThat(pooler.client().value("SELECT count(*) FROM t")).isEqualTo("1");
  }

  @Test
  void aCommitBehindASlowReadIsStillRun() {
    Wire a = pooler.client();
    a.sql("BEGIN", "INSERT INTO t VALUES (1)");
    a.send(query("SELECT pg_sleep(1)"), query("COMMIT"), terminate()).close();
    assertThat(pooler.client().value("SELECT count(*) FROM t")).isEqualTo("1");
  }

  @ParameterizedTest
  @CsvSource(
      quoteCharacter = '`',
      value = {
        "SELECT 1,SELECT pg_sleep(600) FROM pg_am",
        "BEGIN,INSERT INTO t SELECT 1 FROM pg_sleep(600)"
      })
  void whatCannotIsCancelled(String first, String slow) {
    Wire a = pooler.client();
    a.sql(first);
    a.send(query(slow), terminate()).close();
    assertThat(pooler.client().value("SELECT count(*) FROM t")).isEqualTo("0");
  }

  @ParameterizedTest
  @ValueSource(strings = {"simple", "extended", "at once", "mid-message", "silent"})
  void anUnfinishedCopyEnds(String how) {
    String copy = "COPY t FROM STDIN";
    Wire a = pooler.client().send(how.equals("extended") ? join(run(copy), sync()) : query(copy));
    if (!how.equals("at once")) {
      a.until("G");
    }
    byte[] row = copyData("1\n");
    a.send(
            row,
            how.equals("mid-message")
                ? Arrays.copyOf(row, 6)
                : how.equals("silent") ? new byte[0] : terminate())
        .close();
    assertThat(pooler.client().value("SELECT count(*) FROM t")).isEqualTo("0");
  }

  @Test
  void aFinishedCopyCommits() {
    pooler
        .client()
        .send(query("COPY t FROM STDIN"), copyData("1\n"), copyDone(), terminate())
        .close();
    eventually().until(() -> pooler.inspect("SELECT count(*) FROM t").value().equals("1"));
  }

  @Test
  void aClientThatLeavesOnItsAnswerCostsNoConnection() {
    for (int i = 0; i < 20; i++) {
      Wire a = pooler.client();
      a.sql("INSERT INTO t VALUES (1)");
      a.send(i % 2 == 0 ? terminate() : new byte[0]).close();
    }
    assertThat(pooler.count(PoolFiller.OPENED)).isEqualTo(1);
  }
}
