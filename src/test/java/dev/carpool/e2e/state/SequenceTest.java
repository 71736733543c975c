package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.tracking.StateCapture;
import java.util.List;
import java.util.stream.IntStream;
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
  void itWorksUnderLoadFromThePoolsFirstInsert(String call) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3")) {
      pooler.direct().execute(TABLE);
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

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 300})
  void aPoolsFirstCallIsAnsweredAfterAMove(int inserts) {
    sameAsDirect(
        s -> {
          s.given(TABLE);
          Wire a = s.client();
          for (int i = 0; i < inserts; i++) {
            a.sql(INSERT);
          }
          s.client().sql(INSERT);
          s.swap();
          a.sql("SELECT lastval()", "SELECT currval(pg_get_serial_sequence('t', 'id'))");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "BEGIN|INSERT INTO plain (n) VALUES (2)|SELECT lastval()|COMMIT",
        "INSERT INTO plain (n) VALUES (2); SELECT lastval()",
        "INSERT INTO plain (n) VALUES (2) RETURNING lastval()",
        "INSERT INTO plain (n) VALUES (2)|SELECT lastval()"
      })
  void aSequenceThatDdlHasJustAddedCounts(String statements) {
    sameAsDirect(
        s -> {
          s.given(TABLE, "CREATE TABLE plain (n int)");
          Wire a = s.client();
          a.sql(INSERT);
          a.sql(statements.split("[|]"));
          s.swap();
          a.sql(statements.split("[|]"));
          s.given("ALTER TABLE plain ADD id int GENERATED ALWAYS AS IDENTITY (START 700)");
          a.sql(statements.split("[|]"));
        });
  }

  @Test
  void aKeptValueServesLateInATransactionThatKeepsItsLockTimeout() {
    sameAsDirect(
        s -> {
          s.given(TABLE, "CREATE TABLE line (id serial, t int)");
          Wire a = s.client();
          a.sql(INSERT);
          for (int i = 0; i < 2; i++) {
            s.swap();
            a.sql("INSERT INTO line (t) VALUES (currval('t_id_seq')) RETURNING *");
            a.sql("BEGIN", "SET LOCAL lock_timeout = '7s'", "TABLE line");
            a.batch(run("INSERT INTO line (t) VALUES (currval('t_id_seq')) RETURNING *"));
            a.sql("SELECT currval('t_id_seq'), lastval()", "SHOW lock_timeout", "COMMIT");
          }
        });
  }

  @Test
  void dynamicSqlLosesNoValueThatItsBackendHas() {
    sameAsDirect(
        s -> {
          s.given(TABLE, "CREATE SEQUENCE s START 50");
          Wire a = s.client();
          a.sql(
              INSERT,
              "SELECT nextval('s')",
              "DO $$BEGIN EXECUTE 'SELECT next' || 'val(''s'')'; END$$");
          s.swap();
          a.sql("SELECT currval('t_id_seq'), currval('s'), lastval()");
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "DO $$BEGIN EXECUTE 'DISCARD ' || 'SEQUENCES'; END$$",
        "SELECT wipe()",
        "BEGIN; SELECT wipe()"
      })
  void aRoutineDiscardsThemAfterAMove(String discard) {
    sameAsDirect(
        s -> {
          s.given(
              TABLE,
              "CREATE FUNCTION wipe() RETURNS void LANGUAGE plpgsql AS 'BEGIN DISCARD SEQUENCES; END'");
          Wire a = s.client();
          a.sql("SELECT wipe()", INSERT, "SELECT lastval()");
          s.swap();
          a.sql(discard);
          a.fails("55000", "SELECT currval('t_id_seq')");
          a.sql("ROLLBACK");
        });
  }

  @Test
  void aCursorReadsTheValueAtItsFetch() {
    sameAsDirect(
        s -> {
          s.given(TABLE);
          Wire a = s.client();
          a.sql(INSERT);
          s.swap();
          a.sql("BEGIN", "DECLARE c CURSOR FOR SELECT lastval()", INSERT, "FETCH c", "COMMIT");
        });
  }

  @Test
  void aLockedSequenceOfAnotherSchemaStallsNobody() {
    sameAsDirect(
        s -> {
          s.given(TABLE, "CREATE SCHEMA west", "CREATE TABLE west.t (id serial)");
          try (Wire loader = new Wire(s.direct()).login()) {
            loader.sql("BEGIN; TRUNCATE west.t RESTART IDENTITY");
            Wire a = s.client();
            for (int i = 0; i < 3; i++) {
              a.sql(INSERT);
              s.swap();
              a.sql("SELECT lastval(), currval('t_id_seq')");
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {INSERT, "INSERT INTO t VALUES (1)", "INSERT INTO cached DEFAULT VALUES"})
  void insertsCostNoRoundTripAndFillNoLog(String insert) {
    try (Cluster server = Postgres.cluster().start();
        EmbeddedCarpool pooler =
            EmbeddedCarpool.start(server.createDatabase(), "max_pool_size: 1")) {
      pooler
          .direct()
          .execute(TABLE, "CREATE TABLE cached (id int GENERATED ALWAYS AS IDENTITY (CACHE 9))");
      List<Wire> clients = pooler.clients(2);
      Runnable work = () -> IntStream.range(0, 300).forEach(i -> clients.get(i % 2).sql(insert));
      work.run();
      assertThat(pooler.growth(StateCapture.PROBES, work)).isZero();
      assertThat(server.log().lines().filter(line -> line.contains("ERROR")))
          .hasSizeLessThanOrEqualTo(insert.contains("(1)") ? 2 : 0);
    }
  }
}
