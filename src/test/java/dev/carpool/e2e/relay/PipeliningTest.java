package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.bindPortal;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.closeStatement;
import static dev.carpool.fixture.ClientMessages.describePortal;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.functionCall;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Batches, portals and the order of replies. */
class PipeliningTest {
  @Test
  void everyBatchOfOneWriteIsAnsweredInOrder() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.send(
              run("SELECT 1"),
              sync(),
              run("SELECT 2, pg_sleep(0.05)"),
              sync(),
              run("SELECT 3"),
              sync());
          assertThat(List.of(a.ready().value(), a.ready().value(), a.ready().value()))
              .containsExactly("1", "2", "3");
          a.send(query("SET work_mem = '9MB'"), run("SHOW work_mem"), sync());
          a.ready();
          assertThat(a.ready().value()).isEqualTo("9MB");
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aPipelinedBeginKeepsItsConnection() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          s.widen();
          Wire a = s.client();
          a.send(query("SELECT 1"), run("BEGIN"), sync(), run("INSERT INTO t VALUES (1)"), sync());
          a.ready();
          a.ready();
          a.ready();
          assertThat(s.client().value("SELECT count(*) FROM t")).isEqualTo("0");
          assertThat(a.value("SELECT count(*) FROM t")).isEqualTo("1");
        });
  }

  @Test
  void aDeepPipelineIsAnsweredWhileItIsStillBeingSent() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SELECT $1::int, repeat('x', 2000)"));
          Parallel.run(
              2,
              side -> {
                for (int i = 0; i < 2000; i++) {
                  if (side == 0) {
                    a.send(call("s", "" + i), sync());
                  } else {
                    assertThat(a.ready().value()).isEqualTo("" + i);
                  }
                }
              });
        });
  }

  @Test
  void aBatchBegunBehindASyncSurvivesOtherClients() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client();
          a.send(run("SELECT 1"), sync(), parse("", "SELECT 'mine'")).ready();
          s.client().batch(run("SELECT 'theirs'"));
          assertThat(a.batch(call("")).value()).isEqualTo("mine");
        });
  }

  @Test
  void aQueryInsideAFailedBatchIsDiscarded() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("BEGIN", "SAVEPOINT x");
          a.send(run("SELECT 1/0"), query("RELEASE SAVEPOINT x")).until("E").expect("22012");
          assertThat(a.send(sync()).ready().types()).isEqualTo("Z");
          a.sql("ROLLBACK TO x", "COMMIT");
          s.client().sql("SELECT 1");
        });
  }

  @Test
  void aQueryInsideAnOpenBatchHarmsNoOtherClient() {
    sameAsDirect(
        s -> {
          // After this, PostgreSQL 18 says that it is idle but fails the session's next statement.
          try (Wire a = s.client()) {
            a.sql("SELECT 1", "SELECT 1");
            a.send(run("SELECT 1"), query("SELECT 1")).ready();
            a.batch();
          }
          assertThat(s.client().value("SELECT 2")).isEqualTo("2");
        });
  }

  @Test
  void anImplicitTransactionCommitsAtTheClientsSync() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
          Wire a = s.client();
          a.send(parse("", "INSERT INTO t VALUES (1)"), describeStatement(""), flush()).until("n");
          a.send(call(""), flush()).until("C");
          assertThat(s.inspect("SELECT count(*) FROM t").value()).isEqualTo("0");
          a.batch();
          assertThat(s.inspect("SELECT count(*) FROM t").value()).isEqualTo("1");

          a.send(call(""), flush()).until("C");
          a.send(sync()).ready("23505");
        });
  }

  @Test
  void aLaterErrorInTheBatchUndoesAnEarlierWrite() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire a = s.client();
          a.batch(parse("fail", "SELECT 1/$1::int"));
          s.swap();
          a.fails(
              "22012",
              run("INSERT INTO t VALUES (1)"),
              run("SET work_mem = '9MB'"),
              call("fail", "0"));
          assertThat(a.value("SELECT count(*) FROM t")).isEqualTo("0");
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aSuspendedPortalResumes() {
    sameAsDirect(
        s -> {
          s.widen();
          Wire a = s.client();
          Wire b = s.client();
          a.send(parse("", "SELECT generate_series(1, 5)"), bind(""), execute("", 2), flush())
              .until("s");
          b.batch(run("SELECT 1"));
          assertThat(a.send(execute("", 2), flush()).until("s").column()).containsExactly("3", "4");
          a.batch();
          a.fails("34000", execute());
        });
  }

  @Test
  void aNamedPortalLivesUntilItsTransactionEnds() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.batch(parse("s", "SELECT generate_series(1, 5)"));
          s.swap();
          a.sql("BEGIN");
          a.batch(bindPortal("p", "s"), execute("p", 2));
          assertThat(a.batch(describePortal("p"), execute("p", 2)).column())
              .containsExactly("3", "4");
          assertThat(a.value("FETCH p")).isEqualTo("5");
          a.sql("COMMIT");
          a.fails("34000", execute("p", 0));
        });
  }

  @Test
  void repliesKeepTheirPlaceWhenTheStatementIsAlreadyOnTheServer() {
    sameAsDirect(
        s -> {
          String sql = "SELECT repeat('x', $1::int)";
          s.client().batch(parse("s", sql), call("s", "1"));
          Wire a = s.client();
          assertThat(a.batch(parse("s", sql), describeStatement("s")).types()).isEqualTo("1tTZ");
          a.fails("22P02", parse("t", sql), call("t", "one"), parse("u", sql), closeStatement("s"));
          a.batch(call("s", "100000"), parse("u", sql), closeStatement("t"), call("u", "2"));
          assertThat(a.batch(parse("b", "BEGIN"), describeStatement("b")).types())
              .isEqualTo("1tnZ");
        });
  }

  @Test
  void functionCallsAreAnsweredWithNoSync() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          int divide = Integer.parseInt(a.value("SELECT 'int4div'::regproc::oid"));
          assertThat(a.send(functionCall(divide, "84", "2")).ready().types()).isEqualTo("VZ");
          a.send(functionCall(divide, "1", "0")).ready("22012");
          s.client().sql("SELECT 1");
        });
  }

  @Test
  void emptyAndLoneMessagesAreAnswered() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("", ";", "-- nothing", "/* /* nested */ */");
          a.batch();
          a.batch(flush());
          a.batch(run(""));
          a.batch(parse("empty", ""));
          s.swap();
          assertThat(a.batch(call("empty")).types()).isEqualTo("2IZ");
          a.send(flush());
          s.client().sql("SELECT 1");
        });
  }

  @Test
  void aClientGetsOnlyTheNoticesOfItsOwnStatements() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("SET client_min_messages = log", "SET debug_print_parse = on");
          s.swap();
          assertThat(a.sql("SELECT 1").types()).isEqualTo("NTDCZ");
          a.sql("DO $$ BEGIN RAISE NOTICE 'mine'; END $$", "SET work_mem = '9MB'");
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aParameterChangedByAServerReloadIsReported() {
    try (Cluster cluster = Postgres.cluster().start();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(cluster.createDatabase(), "max_pool_size: 1")) {
      Wire follower = pooler.client();
      Wire settled = pooler.client();
      settled.sql("SET TimeZone = 'Europe/Oslo'");
      cluster.configure("timezone", "Asia/Tokyo");
      cluster.reload();

      eventually().until(() -> follower.value("SHOW TimeZone"), "Asia/Tokyo"::equals);
      assertThat(follower.parameter("TimeZone")).isEqualTo("Asia/Tokyo");
      assertThat(settled.value("SHOW TimeZone")).isEqualTo("Europe/Oslo");
      assertThat(settled.parameter("TimeZone")).isEqualTo("Europe/Oslo");
    }
  }

  @Test
  void aClientThatLeavesInMidExchangeCommitsNothingAndFreesItsConnection() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          Wire b = s.client();
          try (Wire a = s.client()) {
            a.send(run("INSERT INTO t VALUES (1)"), flush()).until("C");
          }
          b.sql("SELECT 1");
          try (Wire a = s.client()) {
            a.send(parse("s", "SELECT 1"));
          }
          b.batch(parse("s", "SELECT 1"), call("s"));
          try (Wire a = s.client()) {
            a.sql("BEGIN", "INSERT INTO t VALUES (2)");
            a.send(terminate()).drain();
          }
          try (Wire a = s.client()) {
            a.send(query("BEGIN; INSERT INTO t VALUES (3); SELECT repeat('x', 20000000)"))
                .until("T");
          }
          try (Wire a = s.client()) {
            a.send(run("INSERT INTO t VALUES (4)"), flush()).until("C");
            a.send(join('Q', 1_000_000, "SELECT 'cut short"));
          }
          assertThat(b.value("SELECT count(*) FROM t")).isEqualTo("0");
        });
  }

  @Test
  void aWriteFollowedAtOnceByTerminateIsStored() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          s.client().send(query("INSERT INTO t SELECT 1 FROM pg_sleep(0.05)"), terminate()).drain();
          assertThat(s.client().value("SELECT count(*) FROM t")).isEqualTo("1");
        });
  }
}
