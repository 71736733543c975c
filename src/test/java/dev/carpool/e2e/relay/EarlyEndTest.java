package dev.carpool.e2e.relay;

import static dev.carpool.fixture.ClientMessages.bind;
import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.execute;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Tap;
import dev.carpool.fixture.Wire;
import dev.carpool.frontend.EarlyAnswers;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The end of a transaction that only read is answered at once, and nobody can tell. */
class EarlyEndTest {
  private static final String READ = "SELECT n FROM t";
  private static final String TABLE = "CREATE TABLE t AS SELECT 1 AS n";

  @AutoClose private final Tap tap = new Tap();
  @AutoClose private EmbeddedCarpool pooler;

  @Test
  void everyProtocolGetsItsOwnReplies() {
    sameAsDirect(
        s -> {
          s.given(TABLE);
          Wire a = s.client();
          a.batch(parse("b", "BEGIN"), parse("r", READ), parse("e", "END"));
          List<byte[]> reads =
              List.of(
                  query(READ),
                  join(run(READ), sync()),
                  join(call("r"), sync()),
                  join(bind("r"), execute("", 1), sync()));
          List<byte[]> ends =
              List.of(
                  query("commit work;"),
                  join(run("ABORT"), sync()),
                  join(call("e"), sync()),
                  join(call("e", "extra"), sync()),
                  query("COMMIT AND CHAIN"));
          for (byte[] read : reads) {
            for (byte[] end : ends) {
              a.sql("BEGIN");
              a.send(read).ready();
              a.send(end).until("Z");
              a.send(call(""), sync()).until("Z");
              a.sql("ROLLBACK");
              a.batch(call("b"), run(READ));
              a.send(read).ready();
              a.send(execute(), sync()).until("Z");
              a.send(end).until("Z");
              a.sql("ROLLBACK", "BEGIN");
              a.send(end).until("Z");
              a.sql("ROLLBACK");
            }
          }
        });
  }

  @Test
  void theNextWaiterSharesItsWrite() {
    Wire a = warm("max_pool_size: 1");
    Wire b = pooler.client();
    a.sql("BEGIN", READ);
    b.sql("BEGIN");
    pooler.enqueue(b, query("SELECT 2"));
    tap.take();
    a.sql("COMMIT");
    assertThat(b.ready().value()).isEqualTo("2");
    assertThat(
            tap.take().stream()
                .map(sent -> "" + sent.message().type())
                .collect(Collectors.joining()))
        .matches("P?BEP?BEQ");
    assertThat(pooler.backends("pid IN (SELECT pid FROM pg_locks WHERE relation = 't'::regclass)"))
        .isZero();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "UPDATE t SET n = 1",
        "SELECT n FROM t FOR SHARE",
        "LOCK t",
        "NOTIFY x",
        "SELECT pg_advisory_xact_lock(1)",
        "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE",
        "SET transaction_isolation = 'serializable'",
        "SET work_mem = 777"
      })
  void anythingElseWaitsForPostgres(String first) {
    Wire a = warm();
    assertThat(
            pooler.growth(
                EarlyAnswers.ENDS,
                () -> {
                  for (int i = 0; i < 3; i++) {
                    a.sql("BEGIN", first, READ, "COMMIT");
                  }
                }))
        .isZero();
  }

  @Test
  void aReadThatDdlHasJustMadeAWriteWaitsToo() {
    Wire a = warm();
    pooler
        .direct()
        .execute(
            "CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)",
            "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 1'");
    // Locking the table is what makes an open transaction hear of the change.
    earn(a, "SELECT f() FROM t");
    a.sql("BEGIN");
    pooler
        .direct()
        .execute(
            "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'INSERT INTO once VALUES (1), (1); SELECT 1'");
    a.sql("SELECT f() FROM t");
    a.fails("23505", "COMMIT");
  }

  @Test
  void theClientsNextStatementFindsItDone() {
    Wire a = warm("max_pool_size: 2");
    Wire other = pooler.holder();
    Wire slow = pooler.client();
    a.sql("BEGIN", READ);
    pooler.enqueue(slow, query("SELECT pg_sleep(60)"));
    a.sql("COMMIT");
    other.sql("COMMIT");
    a.sql("BEGIN", "LOCK t NOWAIT", "COMMIT");
    pooler.awaitBlocked(1);
    slow.cancel();
    slow.ready("57014");
  }

  @Test
  void aConnectionThatIsLostWithItCostsTheNextReaderNothing() {
    Wire a = warm("max_pool_size: 1");
    Wire b = pooler.client();
    a.sql("BEGIN", READ);
    pooler.enqueue(b, query(READ));
    tap.cut("carpool_");
    a.sql("COMMIT");
    assertThat(b.ready().value()).isEqualTo("1");
    assertThat(a.value(READ)).isEqualTo("1");
  }

  @Test
  void theServerStillShowsTheClientsOwnStatement() {
    Wire a = warm();
    a.sql("BEGIN", READ);
    assertThat(
            pooler.backends(
                "state = 'idle in transaction' AND backend_xmin IS NULL AND query = '"
                    + READ
                    + "'"))
        .isOne();
    a.sql("COMMIT");
    pooler.awaitBackends(0, "state <> 'idle'");
  }

  @Test
  void jdbcGetsItWithItsDefaults() throws SQLException {
    warm();
    try (Connection jdbc = pooler.front().connect()) {
      jdbc.setAutoCommit(false);
      long before = pooler.count(EarlyAnswers.ENDS);
      for (int i = 0; i < 20; i++) {
        assertThat(Jdbc.query(jdbc, READ)).isEqualTo("1");
        jdbc.commit();
      }
      assertThat(pooler.count(EarlyAnswers.ENDS) - before).isGreaterThan(12);
    }
  }

  private Wire warm(String... settings) {
    pooler = EmbeddedCarpool.start(tap, settings);
    pooler.direct().execute(TABLE);
    Wire client = pooler.client();
    earn(client, READ);
    return client;
  }

  private void earn(Wire client, String read) {
    for (int i = 0; i < 2; i++) {
      eventually()
          .until(
              () ->
                  pooler.growth(EarlyAnswers.ENDS, () -> client.sql("BEGIN", read, "COMMIT")) == 1);
    }
  }

  @Test
  void aTextThatPostgresRefusesIsNotAnswered() {
    sameAsDirect(
        s -> {
          s.given(TABLE);
          Wire a = s.client();
          for (String verb : List.of("COMMIT", "BEGIN")) {
            for (String rest : List.of(" /* open", " /* a /* b */", " /*/", " -- \u00ff", "\013")) {
              byte[] request = message('Q', (verb + rest + "\0").getBytes(ISO_8859_1));
              a.sql("BEGIN", READ, "COMMIT", "BEGIN", READ);
              a.send(request).until("Z");
              a.sql("ROLLBACK");
              a.send(request).until("Z");
              a.sql("ROLLBACK");
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"USAGE ON SCHEMA information_schema", "EXECUTE ON FUNCTION pg_filenode_relation"})
  void aRoleThatMayNotCheckForDdlGetsNoError(String privilege) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              s.given(TABLE, "GRANT ALL ON t TO PUBLIC", "REVOKE " + privilege + " FROM PUBLIC");
              Wire a = s.client();
              a.sql("BEGIN", READ, "COMMIT", "BEGIN", READ, "COMMIT");
              a.sql(
                  "BEGIN",
                  "SET LOCAL ROLE pg_monitor",
                  "SET LOCAL search_path = a, public",
                  READ,
                  "COMMIT");
            });
  }

  @Test
  void aBeginIsNotTrustedForTheSuccessOfTheRequestBeforeIt() {
    sameAsDirect(
        s -> {
          Wire a = s.client();
          a.sql(TABLE);
          a.send(query("UPDATE t SET n = 2"), query("BEGIN NOW")).ready();
          a.ready("42601");
          s.client().fails("42601", "BEGIN NOW");
        });
  }
}
