package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.describeStatement;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;

/** A prepared statement means the same after its client has moved to another backend. */
class MovedStatementTest {
  @Test
  void probesLeaveNoStatementsBehind() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          String dynamic = "DO $$BEGIN EXECUTE current_setting('application_name'); END$$";
          a.sql(
              "SET application_name = 'SELECT 1'",
              dynamic,
              dynamic,
              dynamic,
              "PREPARE p AS SELECT 1");
          a.sql("SELECT name FROM pg_prepared_statements");
        });
  }

  @Test
  void prepareReadsLiteralsUnderASettingFromTheSameQuery() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("SET datestyle = 'ISO, DMY'; PREPARE p AS SELECT '01/02/2020'::date", "EXECUTE p");
          s.widen();
          s.swap();
          a.sql("EXECUTE p");
        });
  }

  @Test
  void executeFollowsARollbackInTheSameQuery() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE p AS SELECT 1");
          s.swap();
          a.sql("BEGIN", "SAVEPOINT here");
          a.fails("22012", "SELECT 1 / 0");
          a.sql("ROLLBACK TO here; EXECUTE p", "COMMIT");
        });
  }

  @Test
  void executeFollowsSetTransactionInTheSameQuery() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE p AS SELECT 1");
          s.swap();
          a.sql("BEGIN", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; EXECUTE p", "COMMIT");
        });
  }

  @Test
  void anUnnamedExecuteIsBoundInALaterBatch() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE p AS SELECT 1");
          a.batch(parse("", "EXECUTE p"), describeStatement(""));
          s.swap();
          a.batch(call(""));
        });
  }

  @Test
  void anotherClientsRoutineDeallocatesOnlyItsOwn() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN DEALLOCATE ALL;"
                  + " END'");
          Wire a = s.client();
          Wire b = s.client();
          for (int i = 0; i < 3; i++) {
            a.sql("DEALLOCATE ALL");
            b.batch(parse("s" + i, "SELECT 1"));
            a.sql("SELECT wipe()");
            b.batch(call("s" + i));
          }
        });
  }

  @Test
  void aRoutineExecutesWhatItsClientPrepared() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql("PREPARE p AS SELECT 1");
          s.swap();
          a.sql("DO $$BEGIN EXECUTE 'EXECUTE p'; END$$");
        });
  }

  @Test
  void aNewStatementDoesNotTakeAnOlderOnesTable() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE SCHEMA tenant", "CREATE TABLE public.t AS SELECT 'public'::text AS place");
          s.client("search_path", "tenant,public")
              .batch(parse("s", "SELECT place FROM t"), call("s"));
          s.client().sql("CREATE TABLE tenant.t AS SELECT 'tenant'::text AS place");
          Wire b = s.client("search_path", "tenant,public");
          s.swap();
          b.batch(parse("s", "SELECT place FROM t"), call("s"));
          for (int i = 0; i < 3; i++) {
            s.swap();
            b.batch(call("s"));
          }
        });
  }

  @Test
  void aFirstTempTableHidesThePermanentOne() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t AS SELECT 'permanent'::text AS place");
          s.client().sql("BEGIN; CREATE TEMP TABLE x (n int) ON COMMIT DROP; COMMIT");
          Wire a = s.client();
          a.batch(parse("s", "SELECT place FROM t"), call("s"));
          a.sql("CREATE TEMP TABLE t AS SELECT 'temporary'::text AS place");
          a.batch(call("s"));
          a.sql("DROP TABLE t");
        });
  }

  /** Any invalidation of its plan does to a statement what a move does. */
  @Test
  void aMoveReadsAClockLiteralAndNamesAgainAsAnInvalidationDoes() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE SCHEMA tenant", "CREATE TABLE public.t AS SELECT 'public'::text AS place");
          Wire a = s.client("search_path", "tenant,public");
          a.batch(parse("s", "SELECT place, 'now'::timestamptz = now() FROM t"), call("s"));
          s.given("CREATE TABLE tenant.t AS SELECT 'tenant'::text AS place");
          if (s.front().equals(s.direct())) {
            s.given("ANALYZE public.t");
          }
          s.swap();
          assertThat(a.batch(call("s")).value()).isEqualTo("tenant");
        });
  }

  @Test
  void aStatementThatHasMetANewerTableNeverGoesBackToTheOlder() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 2")) {
      pooler
          .direct()
          .execute(
              "CREATE SCHEMA tenant", "CREATE TABLE public.t AS SELECT 'public'::text AS place");
      Wire other = pooler.holder();
      Wire a = pooler.client("search_path", "tenant,public");
      assertThat(a.batch(parse("s", "SELECT place FROM t"), call("s")).value()).isEqualTo("public");
      pooler.direct().execute("CREATE TABLE tenant.t AS SELECT 'tenant'::text AS place");
      for (int move = 0; move < 2; move++) {
        Wire next = pooler.holder();
        other.sql("COMMIT");
        other = next;
        assertThat(a.batch(call("s")).value()).isEqualTo("tenant");
      }
    }
  }

  @Test
  void aLoneReadRunsBehindItsParseAndStillFailsIfItsColumnsChanged() {
    try (Tap tap = new Tap();
        EmbeddedCarpool pooler = EmbeddedCarpool.start(tap, "max_prepared_statements: 1")) {
      pooler.direct().execute("CREATE TABLE t AS SELECT 1 AS n");
      Wire a = pooler.client();
      a.batch(parse("s", "TABLE t"), call("s"), parse("other", "SELECT 2"));
      a.batch(call("other"));
      tap.take();
      assertThat(a.batch(call("s")).value()).isEqualTo("1");
      assertThat(tap.take()).isNotEmpty().noneMatch(sent -> sent.message().type() == 'H');
      a.batch(call("other"));
      pooler.direct().execute("ALTER TABLE t ADD m int");
      assertThat(a.send(call("s"), sync(), call("s"), sync()).ready("0A000").types())
          .isEqualTo("EZ");
      assertThat(a.ready("0A000").types()).isEqualTo("EZ");
      assertThat(a.batch(call("other")).value()).isEqualTo("2");
    }
  }
}
