package dev.carpool.e2e.state;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.Oracle.sameAsDirect;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Oracle;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.Messages;
import java.nio.charset.Charset;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Names keep their meaning, and stay apart, in client encodings other than UTF-8. */
class ClientEncodingTest {
  /** A character of Shift JIS whose second byte is a backslash. */
  private static final String ONE = "\u0095\\";

  /** The character that differs from it only in that byte's high bit. */
  private static final String TWIN = "\u0095\u00dc";

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      SET LOCAL ROLE %s                     | SJIS
      SET LOCAL ROLE '%s'                   | SJIS
      SELECT set_config('role', '%s', true) | SJIS
      SET LOCAL ROLE "%s"                   | GBK
      SELECT set_config('role', $1, true)   | GBK
      """)
  void aRoutinesPlanIsNotLentToARoleThatLooksAlike(String become, String encoding) {
    new Oracle()
        .asSuperuser()
        .compare(
            s -> {
              String high = s.direct().name() + ONE;
              String low = encoding.equals("SJIS") ? s.direct().name() + TWIN : high;
              String create = "DROP ROLE IF EXISTS %1$s; CREATE ROLE %1$s";
              s.given(
                  "CREATE SCHEMA secret; CREATE TABLE secret.t AS SELECT 'hidden' v",
                  "GRANT SELECT ON secret.t TO PUBLIC",
                  "CREATE FUNCTION peek() RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN (TABLE secret.t); END$$",
                  "SET client_encoding = SJIS",
                  create.formatted(high) + " IN ROLE pg_read_all_data",
                  "SET client_encoding = " + encoding,
                  create.formatted(low));
              Wire a = s.client("client_encoding", "SJIS");
              Wire b = s.client("client_encoding", encoding);
              for (int round = 0; round < 3; round++) {
                begin(a, become, high).sql("SELECT peek()", "COMMIT");
                begin(b, become, low).fails("42501", "SELECT peek()");
                b.sql("ROLLBACK");
              }
            });
  }

  private static Wire begin(Wire client, String become, String role) {
    client.sql("BEGIN");
    client.batch(become.contains("$1") ? run(become, role) : run(become.formatted(role)));
    return client;
  }

  @ParameterizedTest
  @ValueSource(strings = {"%s", "\"%s\"", "U&\"%s\""})
  void preparedStatementsStayApart(String form) {
    sameAsDirect(
        s -> {
          Wire a = s.client("client_encoding", "SJIS");
          a.sql("PREPARE " + form.formatted(ONE + "0041") + " AS SELECT 1");
          a.sql("PREPARE " + form.formatted(TWIN + "0041") + " AS SELECT 2");
          s.swap();
          assertThat(a.value("EXECUTE " + ONE + "0041")).isEqualTo("1");
          assertThat(a.batch(call(TWIN + "0041")).value()).isEqualTo("2");
        });
  }

  @Test
  void routinesPathsAndValuesStayApart() {
    sameAsDirect(
        s -> {
          s.given(
              "SET client_encoding = SJIS",
              spell(
                  """
              CREATE SCHEMA #; CREATE TABLE #.t AS SELECT 'one' v;
              CREATE SCHEMA @; CREATE TABLE @.t AS SELECT 'twin' v;
              CREATE FUNCTION @() RETURNS text LANGUAGE sql AS $$SELECT ''$$;
              CREATE FUNCTION #() RETURNS text LANGUAGE sql AS $$SELECT set_config('app.f', '#', false)$$;
              CREATE VIEW v@ AS SELECT 1;
              CREATE VIEW v# AS SELECT set_config('app.v', '#', false)
              """));
          Wire a = s.client("client_encoding", "SJIS");
          for (String sql :
              new String[] {
                "SELECT @()",
                "SELECT #()",
                "TABLE v@",
                "TABLE v#",
                "SET search_path = @",
                "SET search_path = #",
                "SET app.s = '@'",
                "SET app.s = '#'"
              }) {
            a.sql(spell(sql));
          }
          s.swap();
          assertThat(
                  a.value(
                      "SELECT v || current_setting('app.f') || current_setting('app.v') || current_setting('app.s') FROM t"))
              .isEqualTo(spell("one###"));
        });
  }

  @Test
  void channelsStayApart() {
    sameAsDirect(
        s -> {
          Wire a = s.client("client_encoding", "SJIS");
          a.sql(spell("LISTEN @"), spell("LISTEN #"), spell("UNLISTEN @"));
          s.swap();
          assertThat(a.value("SELECT pg_listening_channels()")).isEqualTo(ONE);
        });
  }

  @Test
  void aSecondByteDoesNotHideASetInAParameterThatIsRun() {
    sameAsDirect(
        s -> {
          s.given(
              "CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS $$BEGIN EXECUTE sql; END$$");
          Wire a = s.client("client_encoding", "SJIS");
          String sql = "SELECT 1 AS データ; SET app.tenant = 7";
          a.batch(run("SELECT run($1)", Messages.wire(sql.getBytes(Charset.forName("Shift_JIS")))));
          assertThat(s.everywhere(a, "SELECT nullif(current_setting('app.tenant', true), '')"))
              .isEqualTo("7");
        });
  }

  private static String spell(String sql) {
    return sql.replace("#", ONE).replace("@", TWIN);
  }
}
