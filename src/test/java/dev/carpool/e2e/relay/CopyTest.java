package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.copyFail;
import static dev.carpool.fixture.ClientMessages.flush;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** COPY both ways. Each script ends with another client taking the only free connection. */
class CopyTest {
  private static final String COPY_IN = "COPY t FROM STDIN";

  private static void copying(String expectedRows, Oracle.Script script) {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          script.play(s);
          assertThat(s.client().value("SELECT count(*) FROM t")).isEqualTo(expectedRows);
        });
  }

  @Test
  void rowsGoInAndComeOutWithNoticesBetween() {
    copying(
        "100000",
        s -> {
          Wire a = s.client();
          a.send(query(COPY_IN)).until("G");
          for (int i = 0; i < 10; i++) {
            a.send(copyData((i + "\n").repeat(10_000)));
          }
          a.send(copyDone()).ready();
          a.sql(
              "CREATE FUNCTION loud(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE"
                  + " ''%'', n; RETURN n; END'");
          assertThat(a.sql("COPY (SELECT loud(n) FROM t LIMIT 2) TO STDOUT").types())
              .isEqualTo("HNdNdcCZ");
          a.batch(run("COPY (SELECT * FROM t LIMIT 3) TO STDOUT"));
          a.fails("22012", "COPY (SELECT 1/(n - 2) FROM generate_series(1, 3) n) TO STDOUT");
        });
  }

  @Test
  void syncAndFlushAreIgnoredDuringCopyIn() {
    copying(
        "2",
        s -> {
          Wire a = s.client();
          a.send(run(COPY_IN), sync()).until("G");
          assertThat(a.batch(copyData("1\n"), flush(), sync(), copyDone()).types()).isEqualTo("CZ");
          s.client().sql("SELECT 1");
          a.batch(run(COPY_IN), sync(), copyData("2\n"), copyDone());
        });
  }

  @Test
  void aFailureBeforeTheFirstSyncIsReadAnswersBothSyncs() {
    copying(
        "0",
        s -> {
          s.given(
              "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no'';"
                  + " END'",
              "CREATE TRIGGER refuse BEFORE INSERT ON t EXECUTE FUNCTION refuse()");
          Wire a = s.client();
          a.fails("P0001", run(COPY_IN), sync(), copyData("1\n"), copyDone());
          assertThat(a.ready().types()).isEqualTo("Z");
          a.sql("SELECT 1");
        });
  }

  @Test
  void aBadRowAnswersOnlyTheLastSync() {
    copying(
        "0",
        s -> {
          Wire a = s.client();
          a.fails("22P02", run(COPY_IN), sync(), copyData("one\n"), copyDone());
          assertThat(a.sql("SELECT 1").types()).isEqualTo("TDCZ");
        });
  }

  @Test
  void carriedStateSurvivesAFailedCopy() {
    copying(
        "0",
        s -> {
          Wire a = s.client();
          a.sql("SET work_mem = '9MB'");
          a.fails("22P02", run(COPY_IN), sync(), copyData("one\n"), copyDone());
          assertThat(s.everywhere(a, "SHOW work_mem")).isEqualTo("9MB");
        });
  }

  @ParameterizedTest(name = "in a transaction: {0}")
  @ValueSource(booleans = {false, true})
  void dataAfterTheErrorIsDroppedAndHoldsNoConnection(boolean inTransaction) {
    copying(
        "0",
        s -> {
          Wire a = s.client();
          a.sql(inTransaction ? "BEGIN" : "");
          a.send(query(COPY_IN)).until("G");
          a.send(copyData("one\n")).ready("22P02");
          a.send(copyData("2\n"), copyDone());
          if (inTransaction) {
            a.sql("ROLLBACK");
          }
        });
  }

  @Test
  void aCopyThatIsFailedOrAbandonedStoresNothing() {
    copying(
        "0",
        s -> {
          try (Wire a = s.client()) {
            a.send(query(COPY_IN), copyData("1\n"), copyFail("changed my mind")).ready("57014");
            a.fails("57014", run(COPY_IN), copyData("1\n"), copyFail("again"));
            a.send(query(COPY_IN), copyData("1\n")).until("G");
          }
        });
  }

  @Test
  void severalCopiesInOneQueryAndAQueryPipelinedBehindThem() {
    copying(
        "2",
        s -> {
          Wire a = s.client();
          a.send(
              query(COPY_IN + "; SET work_mem = '9MB'; " + COPY_IN),
              copyData("1\n"),
              copyDone(),
              copyData("2\n"),
              copyDone(),
              query("SELECT sum(n) FROM t"));
          a.ready();
          assertThat(a.ready().value()).isEqualTo("3");
          s.everywhere(a, "SHOW work_mem");
        });
  }

  @Test
  void aPreparedCopyRunsOnAnotherConnectionWithItsClientsSettings() {
    copying(
        "0",
        s -> {
          Wire a = s.client();
          a.sql("CREATE SCHEMA mine", "CREATE TABLE mine.t (n int)", "SET search_path = mine");
          a.batch(parse("load", COPY_IN));
          s.swap();
          a.batch(call("load"), sync(), copyData("1\n"), copyDone());
          s.swap();
          a.send(query(COPY_IN), copyData("2\n"), copyDone()).ready();
          assertThat(a.value("SELECT sum(n) FROM t")).isEqualTo("3");
        });
  }
}
