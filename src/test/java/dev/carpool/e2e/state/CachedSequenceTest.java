package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.functionCall;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * A connection keeps its cached numbers when it changes hands, and still shows no client another's
 * value. The numbers differ from a direct connection's, so the scripts do not show them.
 */
class CachedSequenceTest {
  private static final String INSERT =
      "INSERT INTO t (who) VALUES (current_setting('application_name'))";
  private static final int LASTVAL_OID = 2559;
  private static final String[] SCHEMA = {
    "CREATE TABLE t (id smallint GENERATED ALWAYS AS IDENTITY (CACHE 10000), who text)",
    "CREATE TABLE u (id int GENERATED ALWAYS AS IDENTITY (CACHE 5))",
    "CREATE FUNCTION latest() RETURNS bigint RETURN lastval()",
    "CREATE VIEW newest AS SELECT lastval()"
  };

  @Test
  void clientsThatTakeTurnsDoNotExhaustIt() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          List<Wire> clients = List.of(s.client(), s.client());
          for (int i = 0; i < 10; i++) {
            s.given("CREATE TABLE other" + i + " ()");
            clients.get(i % 2).sql("TABLE other" + i, INSERT);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"SELECT lastval()", "SELECT currval('t_id_seq')"})
  void norDoClientsThatReadTheirValues(String read) {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      Wire b = pooler.client();
      for (int i = 0; i < 10; i++) {
        String id = a.value(INSERT + " RETURNING id");
        String other = b.sql("BEGIN", INSERT + " RETURNING id").value();
        assertThat(b.value(read)).isEqualTo(other);
        b.sql("COMMIT");
        assertThat(a.batch(run(read)).value()).isEqualTo(id);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "SELECT lastval()",
        "SELECT currval('t_id_seq')",
        "SELECT latest()",
        "TABLE newest",
        "EXECUTE p",
        "BEGIN; SELECT 1|SELECT latest()",
        "DO $$BEGIN EXECUTE 'SELECT last' || 'val()'; END$$"
      })
  void noCodeSeesAStrangersValue(String statements) {
    asStranger(
        client -> {
          String[] steps = statements.split("[|](?=S)", -1);
          if (steps.length > 1) {
            client.sql(steps[0]);
          }
          client.fails("55000", steps[steps.length - 1]);
          client.sql("ROLLBACK");
        });
  }

  @Test
  void norDoesCodeThatIsNotRead() {
    asStranger(client -> client.fails("55000", call("p"), sync()));
    asStranger(client -> client.send(functionCall(LASTVAL_OID)).ready("55000"));
    asStranger(client -> client.fails("55000", "SELECT lastval()" + " ".repeat(9 << 20)));
  }

  @Test
  void equalNumbersOfTwoSequencesAreToldApart() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client();
          s.client().sql(INSERT);
          a.sql("INSERT INTO u DEFAULT VALUES", "SELECT lastval()");
          a.fails("55000", "SELECT currval('t_id_seq')");
          a.sql("SELECT currval('u_id_seq')", "SELECT lastval()");
        });
  }

  @Test
  void aTransactionKeepsItsOwnValuesWhenStrangersAreDiscarded() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client();
          s.client().sql(INSERT);
          a.sql("BEGIN", "INSERT INTO u DEFAULT VALUES", "SELECT currval('u_id_seq'), lastval()");
          a.sql("SELECT lastval()", "COMMIT", "SELECT lastval()");
        });
  }

  @Test
  void aRoutineReadsWhatItsTransactionHasAdvanced() {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire a = s.client("application_name", "a");
          s.client().sql(INSERT);
          a.sql("BEGIN", INSERT, "SELECT who FROM t WHERE id = latest()", "COMMIT");
        });
  }

  @Test
  void aDroppedSequenceDoesNotUncoverAStrangersValue() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 1")) {
      pooler.direct().execute(SCHEMA);
      Wire a = pooler.client();
      a.sql("INSERT INTO u SELECT FROM generate_series(1, 3)");
      pooler.client().sql(INSERT);
      pooler.direct().execute("DROP TABLE u");
      assertThat(a.send(query("SELECT lastval()")).until("Z").errors()).hasSize(1);
    }
  }

  private static void asStranger(Consumer<Wire> script) {
    sameAsDirect(
        s -> {
          s.given(SCHEMA);
          Wire stranger = s.client();
          stranger.sql("PREPARE p AS SELECT lastval()");
          s.client().sql(INSERT);
          script.accept(stranger);
        });
  }
}
