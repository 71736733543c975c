package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.copyData;
import static dev.carpool.fixture.ClientMessages.copyDone;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;

/** {@code pool_mode: statement} refuses open transaction blocks, and nothing else. */
class StatementModeTest {
  @Test
  void anOpenBlockEndsItsClientAndCommitsNothing() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("pool_mode: statement", "max_pool_size: 1")) {
      Wire bystander = pooler.client();
      bystander.sql("CREATE TABLE t (n int)");
      String insert = "INSERT INTO t VALUES (1)";
      // The second time round, BEGIN is known and is answered with no server.
      for (int round = 0; round < 2; round++) {
        for (byte[][] requests :
            List.of(
                new byte[][] {query("BEGIN"), query(insert), query("COMMIT")},
                new byte[][] {query("BEGIN; " + insert), run("COMMIT"), sync()},
                new byte[][] {run("BEGIN"), run(insert), sync(), query("COMMIT")})) {
          var reply = pooler.client().send(requests).drain().expect("08P01");
          assertThat(reply.types()).doesNotContain("Z");
          assertThat(bystander.value("SELECT count(*) FROM t")).isEqualTo("0");
        }
      }
      pooler.client().send(query("BEGIN; SELECT 1/0")).drain().expect("22012", "08P01");
      assertThat(bystander.value("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void aCommitBehindACopyDoesNotCommitAnOpenBlock() {
    try (EmbeddedCarpool pooler =
        EmbeddedCarpool.start("pool_mode: statement", "max_pool_size: 1")) {
      Wire bystander = pooler.client();
      bystander.sql("CREATE TABLE t (n int)");
      String copy = "COPY t FROM STDIN";
      for (byte[][] start :
          List.of(
              new byte[][] {query("BEGIN; " + copy)},
              new byte[][] {run("BEGIN"), run(copy), sync()})) {
        Wire client = pooler.client().send(start);
        client.until("G");
        client.send(
            copyData("1\n"), copyDone(), start.length == 1 ? new byte[0] : sync(), query("COMMIT"));
        client.drain().expect("08P01");
        assertThat(bystander.value("SELECT count(*) FROM t")).isEqualTo("0");
      }
    }
  }

  @Test
  void wholeBlocksPipelinesCopyAndSettingsWork() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("pool_mode: statement")) {
      Wire client = pooler.client();
      client.sql(
          "CREATE TABLE t (n int)",
          "SET work_mem = '5MB'",
          "BEGIN; INSERT INTO t VALUES (1); COMMIT");
      client.batch(run("BEGIN"), run("INSERT INTO t VALUES (2)"), run("COMMIT"));
      client.send(
          run("COPY t FROM STDIN"),
          sync(),
          copyData("3\n"),
          copyDone(),
          sync(),
          run("INSERT INTO t VALUES (4)"),
          sync(),
          query("SELECT sum(n) || current_setting('work_mem') FROM t"));
      client.ready();
      client.ready();
      assertThat(client.ready().value()).isEqualTo("105MB");

      // The Sync is ignored, so the whole block is one request.
      client.send(run("BEGIN"), run("COPY t FROM STDIN"), sync()).until("G");
      client.send(copyData("5\n"), copyDone(), run("COMMIT"), sync()).ready();
      client.send(query("COPY t FROM STDIN")).until("G");
      client.send(copyData("6\n"), copyDone(), query("SELECT sum(n) FROM t")).ready();
      assertThat(client.ready().value()).isEqualTo("21");
    }
  }
}
