package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.INT4;
import static dev.carpool.fixture.ClientMessages.TEXT;
import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.bindPortal;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.closePortal;
import static dev.carpool.fixture.ClientMessages.closeStatement;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Message;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Prepared statements follow their client from one server connection to the next. */
class PreparedStatementTest {
  @Test
  void manyClientsUseOneNameForDifferentStatements() {
    sameAsDirect(
        s -> {
          List<Wire> clients = s.clients(5);
          for (int i = 0; i < 5; i++) {
            clients.get(i).batch(parse("s", "SELECT " + i + " + $1"));
          }
          s.swap();
          for (int i = 0; i < 5; i++) {
            assertThat(clients.get(i).batch(describeStatement("s"), call("s", "10")).value())
                .isEqualTo("1" + i);
          }
        });
  }

  @Test
  void theUnnamedStatementSurvivesSync() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          a.batch(parse("", "SELECT 'a' || $1"), describeStatement(""));
          b.batch(run("SELECT 'b' || $1", "1"));
          assertThat(a.batch(call("", "1")).value()).isEqualTo("a1");
          s.swap();
          assertThat(a.batch(call("", "2")).value()).isEqualTo("a2");
          assertThat(b.batch(call("", "2")).value()).isEqualTo("b2");
          s.client().fails("26000", call("", "3"));
        });
  }

  @Test
  void theUnnamedStatementFollowsStreamOrder() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(run("CREATE TABLE t AS SELECT 1 AS n"), run("SELECT * FROM t"));
          a.sql("SELECT 2");
          a.fails("26000", call(""));
          a.batch(parse("", "SELECT 3"));
          a.fails("42601", parse("", "SELEC"));
          s.swap();
          a.fails("26000", call(""));
          a.batch(parse("", "SELECT 4"), closeStatement(""));
          a.fails("26000", call(""));
        });
  }

  @Test
  void theUnnamedStatementSurvivesTheProbeThatFollowsASet() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(run("SELECT set_config('work_mem', $1, false)", "9MB"));
          a.batch(call("", "10MB"));
          assertThat(s.everywhere(a, "SHOW work_mem")).isEqualTo("10MB");
        });
  }

  @Test
  void aParseThatFailedOrWasSkippedLeavesItsNameFree() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.fails("42P01", parse("s", "TABLE t"));
          a.fails("26000", call("s"));
          a.sql("CREATE TABLE t AS SELECT 7");
          a.fails("22012", run("SELECT 1/0"), parse("s", "TABLE t"));
          a.fails("26000", call("s"));
          a.send(
              parse("x", "SELEC"),
              parse("s", "TABLE t"),
              sync(),
              parse("s", "TABLE t"),
              call("s"),
              sync());
          a.ready("42601");
          assertThat(a.ready().value()).isEqualTo("7");
        });
  }

  @Test
  void aSkippedCloseOrBindChangesNothing() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SELECT 1"));
          s.swap();
          a.send(run("SELECT 1/0"), call("s"), closeStatement("s"), sync(), call("s"), sync());
          a.ready("22012");
          assertThat(a.ready().value()).isEqualTo("1");
        });
  }

  @Test
  void aStatementOutlivesTheTransactionThatRolledBack() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("BEGIN", "PREPARE q AS SELECT 2");
          a.batch(parse("s", "SELECT 1"));
          a.sql("ROLLBACK");
          s.swap();
          assertThat(a.batch(call("s"), call("q")).column()).containsExactly("1", "2");
        });
  }

  @Test
  void evictionIsInvisible() {
    new Oracle()
        .with("max_prepared_statements: 1")
        .compare(
            s -> {
              Wire a = s.client();
              a.batch(
                  parse("a", "SELECT generate_series(1, 3)"),
                  bind("a"),
                  parse("c", "SELECT 'c'"),
                  execute());
              a.send(
                      bindPortal("p", "a"),
                      execute("p", 1),
                      call("c"),
                      parse("d", "SELECT 'd'"),
                      flush())
                  .until("1");
              assertThat(a.batch(execute("p", 0), call("d")).column())
                  .containsExactly("2", "3", "d");
              a.fails("22012", run("SELECT 1/0"), call("a"), call("c"));
              s.swap();
              a.batch(call("c"), call("d"), call("a"), call("c"));
            });
  }

  @Test
  void aServerConnectionKeepsNoMoreThanMaxPreparedStatements() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(tap, "max_pool_size: 1", "max_prepared_statements: 5")) {
      Wire a = pooler.client();
      for (int i = 0; i < 50; i++) {
        a.batch(parse("s" + i, "SELECT 4200 + " + i), call("s" + i));
      }
      assertThat(a.batch(call("s0")).value()).isEqualTo("4200");
      Set<String> kept = new HashSet<>();
      for (Tap.Sent sent : tap.take()) {
        Message message = sent.message();
        if (message.type() == 'P' && message.body().contains("4200")) {
          kept.add(message.strings(0).get(0));
        } else if (message.type() == 'C') {
          kept.remove(message.strings(1).get(0));
        }
      }
      assertThat(kept).hasSizeBetween(1, 5);
    }
  }

  @Test
  void helpersThatAnErrorSkipsLeaveNothingToClose() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_pool_size: 1")) {
      Wire a = pooler.client("work_mem", "5MB");
      for (int i = 0; i < 100; i++) {
        a.fails("22012", run("SELECT 1 / 0"), run("RESET work_mem"));
      }
      tap.take();
      a.batch(parse("s", "SELECT 1"), call("s"), run("RESET work_mem"));
      assertThat(tap.take()).filteredOn(sent -> sent.message().type() == 'C').hasSizeLessThan(50);
    }
  }

  @Test
  void helpersThatFailDoNotPileUpOnTheServer() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler
          .direct()
          .execute(
              "CREATE TABLE gone ()",
              "CREATE VIEW listed AS SELECT count(*) FROM pg_prepared_statements"
                  + " WHERE statement LIKE 'PREPARE stale%'");
      Wire a = pooler.client();
      Wire b = pooler.client();
      a.sql("PREPARE stale AS TABLE gone");
      b.sql("PREPARE stale AS SELECT 1", "DEALLOCATE stale", "DROP TABLE gone");
      for (int i = 0; i < 20; i++) {
        a.fails("42P01", "EXECUTE stale");
      }
      assertThat(b.value("TABLE listed")).isIn("0", "1");
    }
  }

  @Test
  void pgBouncersZeroPinsNobody() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("max_pool_size: 1", "max_prepared_statements: 0")) {
      List<Wire> clients = pooler.clients(3);
      clients.forEach(c -> c.batch(parse("s", "SELECT " + c.processId())));
      for (Wire client : clients) {
        assertThat(client.batch(call("s")).value()).isEqualTo("" + client.processId());
      }
    }
  }

  @Test
  void lookalikeStatementsStayApart() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(
              parse("Aa", "SELECT 'Aa'"),
              parse("BB", "SELECT 'BB'"),
              parse("int", "SELECT $1", INT4),
              parse("text", "SELECT $1", TEXT));
          s.swap();
          assertThat(
                  a.batch(call("Aa"), call("BB"), call("int", "007"), call("text", "007")).column())
              .containsExactly("Aa", "BB", "7", "007");
        });
  }

  @Test
  void aStatementKeepsTheMeaningItHadAtParse() {
    sameAsDirect(
        s -> {
          String sql = "SELECT extract(month FROM '01/02/2020'::date)";
          Wire american = s.client("DateStyle", "ISO, MDY");
          Wire european = s.client("DateStyle", "ISO, DMY");
          american.batch(parse("s", sql), call("s"));
          assertThat(european.batch(parse("s", sql), call("s")).value()).isEqualTo("2");
          european.sql("SET DateStyle = 'ISO, MDY'");
          s.swap();
          assertThat(american.batch(call("s")).value()).isEqualTo("1");
          assertThat(european.batch(call("s")).value()).isEqualTo("2");
          assertThat(european.value("SHOW DateStyle")).isEqualTo("ISO, MDY");
        });
  }

  @Test
  void aSetEarlierInTheSameTransactionCountsAtParse() {
    sameAsDirect(
        s -> {
          String sql = "SELECT extract(month FROM '01/02/2020'::date)";
          Wire a = s.client();
          Wire b = s.client();
          b.batch(parse("s", sql), call("s"));
          a.sql("BEGIN", "SET LOCAL DateStyle = 'ISO, DMY'");
          assertThat(a.batch(parse("s", sql), call("s")).value()).isEqualTo("2");
          a.sql("COMMIT");
          assertThat(b.batch(call("s")).value()).isEqualTo("1");
          assertThat(a.batch(call("s")).value()).isEqualTo("2");
        });
  }

  @Test
  void oneTextReadsEachClientsOwnSchema() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE SCHEMA x",
              "CREATE SCHEMA y",
              "CREATE TABLE x.t AS SELECT 1 AS n",
              "CREATE TABLE y.t AS SELECT 'y' AS v, 2 AS n");
          Wire x = s.client("search_path", "x");
          Wire y = s.client("search_path", "y");
          x.batch(parse("s", "TABLE t"));
          y.batch(parse("s", "TABLE t"));
          s.swap();
          assertThat(x.batch(call("s")).value()).isEqualTo("1");
          assertThat(y.batch(call("s")).value()).isEqualTo("y");
        });
  }

  @Test
  void aFreshParseSeesNewColumnsAndAnOldHandleNeverDoes() {
    sameAsDirect(
        s -> {
          Wire old = s.client();
          old.sql("CREATE TABLE t AS SELECT 1 AS n");
          old.batch(parse("s", "SELECT * FROM t"), describeStatement("s"), call("s"));
          old.sql("ALTER TABLE t ADD m int DEFAULT 2");
          old.fails("0A000", call("s"));
          Wire fresh = s.client();
          fresh.batch(parse("s", "SELECT * FROM t"), describeStatement("s"), call("s"));
          old.fails("0A000", call("s"));
          s.swap();
          old.fails("0A000", call("s"));
          assertThat(fresh.batch(call("s")).all('D').get(0).values()).containsExactly("1", "2");
        });
  }

  @Test
  void inferredParameterTypesAreThoseOfTheClientsOwnParse() {
    sameAsDirect(
        s -> {
          String sql = "INSERT INTO t VALUES ($1)";
          Wire old = s.client();
          old.sql("CREATE TABLE t (v int)");
          old.batch(parse("s", sql), call("s", "1"));
          old.sql("ALTER TABLE t ALTER v TYPE text");
          s.client().batch(parse("s", sql), call("s", "007"));
          s.swap();
          old.batch(describeStatement("s"), call("s", "008"));
          assertThat(old.sql("SELECT v FROM t ORDER BY v").column())
              .containsExactly("007", "1", "8");
        });
  }

  @Test
  void theLiteralNowIsReadAtEachParse() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          String sql = "SELECT 'now'::timestamptz = now()";
          for (String name : List.of("", "", "s", "t")) {
            assertThat(a.batch(parse(name, sql), call(name)).value()).isEqualTo("t");
          }
        });
  }

  @Test
  void sqlAndProtocolStatementsShareOneNamespace() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("proto", "SELECT $1::int + 1"));
          a.sql("PREPARE \"Sql\" (int) AS SELECT $1 + 2");
          s.swap();
          assertThat(a.value("EXECUTE proto(1)")).isEqualTo("2");
          assertThat(a.batch(call("Sql", "1")).value()).isEqualTo("3");
          a.fails("42P05", "PREPARE proto AS SELECT 1");
          a.fails("42P05", parse("Sql", "SELECT 1"));
          s.client().fails("26000", "EXECUTE \"Sql\"(1)");
          s.swap();
          a.batch(run("EXECUTE \"Sql\"(5)"));
          a.sql("EXPLAIN (COSTS OFF) EXECUTE proto(1)", "CREATE TABLE t AS EXECUTE \"Sql\"(1)");
          s.swap();
          a.sql("DEALLOCATE PREPARE proto; PREPARE proto AS SELECT 9; EXECUTE proto");
          a.batch(closeStatement("Sql"));
          s.swap();
          a.fails("26000", "DEALLOCATE \"Sql\"");
          assertThat(a.batch(call("proto")).value()).isEqualTo("9");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"DEALLOCATE ALL", "DISCARD ALL"})
  void droppingAllStatementsAffectsOnlyItsClient(String statement) {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          Wire b = s.client();
          b.batch(parse("s", "SELECT 1"), call("s"));
          for (byte[] request : List.of(query(statement), join(run(statement), sync()))) {
            a.batch(parse("s", "SELECT 1"), call("s"));
            a.send(request).ready();
            a.fails("26000", call("s"));
            assertThat(b.batch(call("s")).value()).isEqualTo("1");
          }
        });
  }

  @Test
  void nameMistakesAreAnsweredAsPostgresqlDoes() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("x", "SELECT 1"));
          s.swap();
          s.note(a.fails("42P05", parse("x", "SELECT 2")).errorText());
          s.note(a.fails("26000", call("nope")).errorText());

          a.fails("26000", describeStatement("nope"));
          a.batch(closeStatement("nope"), closePortal("x"));
          assertThat(a.batch(call("x")).value()).isEqualTo("1");
          a.sql("BEGIN");
          a.fails("42P05", parse("x", "SELECT 2"));
          a.fails("25P02", "SELECT 1");
          a.sql("ROLLBACK");
        });
  }

  @Test
  void anErrorNamesTheStatementAsItsClientDid() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("x", "SELECT 1"));
          s.note(a.fails("08P01", call("x", "surplus")).errorText());
        });
  }

  @Test
  void aStatementWithNoRowsCanBeDescribedInAFailedTransaction() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SET work_mem = '9MB'"));
          s.swap();
          a.fails("22012", "BEGIN; SELECT 1/0");
          assertThat(a.batch(describeStatement("s")).types()).isEqualTo("tnZ");
        });
  }

  @Test
  void closedPortalsOfCommandsCountTowardsNoLimit() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("BEGIN");
          a.batch(parse("s", "RESET work_mem"));
          byte[][] pairs = new byte[1100][];
          Arrays.setAll(pairs, i -> join(bindPortal("p" + i, "s"), closePortal("p" + i)));
          a.batch(pairs);
          a.sql("COMMIT");
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aPortalsCommandIsFollowedUntilItsCloseSucceeds(boolean skipped) {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE kept AS SELECT 1", "BEGIN");
          a.batch(parse("s", "DEALLOCATE kept"), bindPortal("p", "s"));
          if (skipped) {
            a.sql("SAVEPOINT x");
            a.fails("22012", run("SELECT 1/0"), closePortal("p"));
            a.sql("ROLLBACK TO x");
          } else {
            a.batch(closePortal("p"));
            a.sql("DECLARE p CURSOR FOR SELECT 2");
          }
          a.batch(execute("p", 0));
          a.sql("COMMIT");
          s.swap();
          a.send(query("EXECUTE kept")).until("Z");
        });
  }

  @Test
  void aKnownStatementIsRefusedInAFailedTransaction() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SELECT 1"), call("s"), parse("undo", "ROLLBACK"));
          for (int i = 0; i < 2; i++) {
            a.fails("22012", "BEGIN; SELECT 1/0");
            a.fails("25P02", parse("again", "SELECT 1"));
            a.fails("25P02", call("s"));
            a.batch(call("undo"));
            a.fails("26000", call("again"));
            s.swap();
          }
        });
  }
}
