package dev.carpool.e2e.relay;

import static dev.carpool.fixture.Oracle.sameAsDirect;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Jdbc;
import java.io.IOException;
import java.io.StringReader;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.postgresql.PGConnection;
import org.postgresql.largeobject.LargeObject;

/** psql, pgbench, pg_dump and pgjdbc, with their default settings. */
class RealClientsTest {
  @ParameterizedTest
  @ValueSource(strings = {"simple", "extended", "prepared"})
  void tpcbFromAHundredClientsOnAPoolOfFiveBalancesItsBooks(String mode) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 5")) {
      pooler.front().run("pgbench", "-i", "-q").orThrow();
      // A thread each, because pgbench prepares synchronously.
      String report =
          pooler.front().run("pgbench", "-n", "-c100", "-j100", "-t5", "-M", mode).orThrow();
      assertThat(report).contains("500/500");
      String books =
          """
          SELECT count(*) || ' ' || (
            sum(delta) = ALL (ARRAY[(SELECT sum(abalance) FROM pgbench_accounts),
                                    (SELECT sum(tbalance) FROM pgbench_tellers),
                                    (SELECT sum(bbalance) FROM pgbench_branches)]))
          FROM pgbench_history
          """;
      assertThat(pooler.inspect(books).value()).isEqualTo("500 true");
    }
  }

  @Test
  void psqlPrintsWhatItPrintsDirectly() {
    sameAsDirect(
        s -> {
          String output =
              s.front()
                  .run(
                      "psql",
                      "-X",
                      "-c",
                      "CREATE TABLE t (n int PRIMARY KEY)",
                      "-c",
                      "\\copy t FROM PROGRAM 'seq 3'",
                      "-c",
                      "\\d t",
                      "-c",
                      "SELECT 1/0",
                      "-c",
                      "\\encoding LATIN1",
                      "-c",
                      "\\set FETCH_COUNT 2",
                      "-c",
                      "TABLE t")
                  .orThrow();
          assertThat(output).contains("COPY 3", "t_pkey", "division by zero", "(3 rows)");
          s.note(output);
        });
  }

  @Test
  void pgDumpWorksAndItsEmptySearchPathReachesNobodyElse() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE TABLE t (n serial PRIMARY KEY, v text)",
              "INSERT INTO t (v) VALUES ('row')",
              "CREATE FUNCTION f() RETURNS int RETURN 1");
          String dump = s.front().run("pg_dump").orThrow();
          assertThat(dump).contains("1\trow", "CREATE FUNCTION public.f()");
          s.note(dump.replaceAll("(?m)^\\\\(un)?restrict .*", ""));
          assertThat(s.everywhere(s.client(), "SELECT v FROM t")).isEqualTo("row");
        });
  }

  @Test
  void pgjdbcBatchesFetchesAndPreparesAcrossConnections() {
    sameAsDirect(
        s -> {
          s.given("CREATE TABLE t (n int)");
          try (Connection jdbc = s.front().open();
              PreparedStatement insert = jdbc.prepareStatement("INSERT INTO t VALUES (?)");
              PreparedStatement select = jdbc.prepareStatement("SELECT n FROM t ORDER BY n")) {
            jdbc.setAutoCommit(false);
            select.setFetchSize(7);
            for (int round = 1; round <= 8; round++) {
              for (int i = 0; i < 10; i++) {
                insert.setInt(1, round);
                insert.addBatch();
              }
              assertThat(insert.executeBatch()).containsOnly(1);
              Savepoint savepoint = jdbc.setSavepoint();
              assertThatThrownBy(() -> Jdbc.execute(jdbc, "SELECT 1/0"))
                  .isInstanceOf(SQLException.class);
              jdbc.rollback(savepoint);
              int count = 0;
              try (ResultSet rows = select.executeQuery()) {
                for (; rows.next(); count++) {
                  assertThat(rows.getInt(1)).isEqualTo(count / 10 + 1);
                }
              }
              assertThat(count).isEqualTo(round * 10);
              jdbc.commit();
              s.swap();
            }
          }
        });
  }

  @Test
  void pgjdbcLargeObjectsCopyAndQueryTimeoutWork() throws SQLException, IOException {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1");
        Connection jdbc = pooler.front().open();
        Statement slow = jdbc.createStatement()) {
      PGConnection pg = jdbc.unwrap(PGConnection.class);
      Jdbc.execute(jdbc, "CREATE TABLE t (n int)");
      assertThat(pg.getCopyAPI().copyIn("COPY t FROM STDIN", new StringReader("1\n2\n")))
          .isEqualTo(2);

      slow.setQueryTimeout(1);
      assertThatThrownBy(() -> slow.execute("SELECT pg_sleep(30)"))
          .hasMessageContaining("canceling");

      jdbc.setAutoCommit(false);
      long oid = pg.getLargeObjectAPI().createLO();
      try (LargeObject object = pg.getLargeObjectAPI().open(oid)) {
        object.write("large".getBytes(UTF_8));
      }
      jdbc.commit();
      assertThat(pooler.client().value("SELECT encode(lo_get(" + oid + "), 'escape')"))
          .isEqualTo("large");
    }
  }
}
