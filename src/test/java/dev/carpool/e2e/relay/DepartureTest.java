package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.*;
import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Eventually;
import dev.carpool.fixture.Wire;
import dev.carpool.pool.PoolFiller;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;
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

  /** Of these sizes, some end just past what the kernel's buffers towards the client hold. */
  @Test
  void aSlowReaderThatHasSaidGoodbyeGetsItsWholeResult() throws InterruptedException {
    try (EmbeddedCarpool wide = EmbeddedCarpool.start("max_pool_size: 20")) {
      Map<Integer, Wire> readers = new TreeMap<>();
      for (int rows = 25; rows < 45; rows++) {
        String sql = "SELECT repeat('x', 100000) FROM generate_series(1, " + rows + ")";
        readers.put(rows, wide.client().send(query(sql), terminate()));
      }
      Thread.sleep(13_000);
      readers.forEach(
          (rows, reader) ->
              assertThat(reader.drain().types()).isEqualTo("T" + "D".repeat(rows) + "CZ"));
    }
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

  @Test
  void aWriteBehindARollbackFinishes() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire a = s.client();
          a.sql("BEGIN", "SELECT 1");
          a.send(query("ROLLBACK; INSERT INTO t SELECT 1 FROM pg_sleep(1)"), terminate()).close();

          eventually().until(() -> s.inspect("SELECT count(*) FROM t").value(), "1"::equals);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"named", "execute", "nosync"})
  void aWriteThatNeedsHelpOrHasNoSyncFinishes(String how) {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire a = s.client();
          String insert = "INSERT INTO t VALUES (1) RETURNING n";
          a.batch(parse("s", insert), describeStatement("s"));
          a.sql("PREPARE q AS " + insert);
          s.swap();
          switch (how) {
            case "named" -> a.send(call("s"), sync(), terminate());
            case "execute" -> a.send(query("EXECUTE q"), terminate());
            default ->
                a.send(
                    run("BEGIN"),
                    run("INSERT INTO t SELECT 1 FROM pg_sleep(0.2)"),
                    run("COMMIT"),
                    terminate());
          }
          a.close();

          eventually().until(() -> s.inspect("SELECT count(*) FROM t").value(), "1"::equals);
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"named", "unnamed", "sql"})
  void aQueuedWriteThatMustBeParsedAgainFinishes(String how) {
    try (EmbeddedCarpool p = EmbeddedCarpool.start("max_pool_size: 1")) {
      p.direct().execute("CREATE TABLE t (n int)");
      Wire a = p.client();
      String insert = "INSERT INTO t VALUES (1) RETURNING n";
      String name = how.equals("unnamed") ? "" : "s";
      if (how.equals("sql")) {
        a.sql("PREPARE s AS " + insert);
      } else {
        a.batch(parse(name, insert), describeStatement(name));
      }
      Eventually.pause(100);
      try (Wire other = p.client()) {
        other.sql("DISCARD ALL");
      }
      Wire holder = p.holder();
      p.enqueue(
          a,
          switch (how) {
            case "sql" -> join(bind("s"), execute(), sync());
            case "named" -> join(call("s"), sync());
            default -> join(call(""), sync());
          });
      a.send(terminate()).close();
      Eventually.pause(100);
      holder.sql("COMMIT");

      eventually().until(() -> p.inspect("SELECT count(*) FROM t").value(), "1"::equals);
    }
  }
}
