package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Wire;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The jar in a small heap, with one server connection, so that a pinned client would show. */
class LongStatementsIT {
  private static final int NEAR_LIMIT = 3_000_000;
  private static final String PADDING = "/*" + "x".repeat(200_000) + "*/";

  @RegisterExtension static final SmallHeap JAR = new SmallHeap(96, 1);

  /** PostgreSQL stops at the first word, so only Carpool reads the rest. */
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          SELECT | 1+
          SELECT | (
          SELECT | currval(
          SELECT | (currval('s'), 1),
          SELECT | update a_name_,
          SET | part.
          ; | RESET ALL;
          ; | PREPARE p AS TABLE t;
          ; | EXECUTE p;
          DO $$ | a:=1;
          DO $a$ DO $b$ DO $c$ DO $d$ DO $e$ DO $f$ DO $g$ | xxxxxxxx
          """)
  void noTextExhaustsTheHeap(String head, String unit) {
    try (Wire client = JAR.client()) {
      String sql = "wrong; " + head + " " + unit.repeat(NEAR_LIMIT / unit.length());
      assertThat(client.send(query(sql)).until("Z").errors()).containsExactly("42601");
    }
  }

  @Test
  void aSeedScriptLeavesItsClientUnpinnedAndItsStateCarried() {
    JAR.direct().execute("CREATE TABLE seed (a int, b text)");
    try (Wire client = JAR.client();
        Wire other = JAR.client()) {
      client.sql("INSERT INTO seed VALUES (0, '')" + ",(1,'a'),(NULL,NULL)".repeat(50_000));
      client.sql(
          "SET app.x = 1; PREPARE p AS INSERT INTO seed VALUES (2)"
              + PADDING
              + "; EXECUTE p".repeat(12_000));
      client.batch(parse("s", "SELECT current_setting('app.x')" + PADDING));
      assertThat(other.value("SELECT count(*) FROM seed")).isEqualTo("112001");
      client.sql("EXECUTE p");
      assertThat(client.batch(call("s")).value()).isEqualTo("1");
    }
  }

  @Test
  void manyCallsOfCurrvalGetTheClientsOwnValue() {
    JAR.direct().execute("CREATE TABLE lines (parent int)");
    try (Wire client = JAR.client();
        Wire other = JAR.client()) {
      for (int n = 0; n < 30; n++) {
        JAR.direct().execute("CREATE SEQUENCE s" + n);
      }
      for (int round = 0; round < 2; round++) {
        for (int n = 0; n < 30; n++) {
          client.sql("SELECT nextval('s" + n + "')");
        }
        client.sql("INSERT INTO lines VALUES (0 * currval('s0'))");
      }
      other.sql("SELECT nextval('s0')");
      client.sql("INSERT INTO lines VALUES (0)" + ", (currval('s0')    )".repeat(5000));
      assertThat(other.value("SELECT sum(parent) FROM lines")).isEqualTo("10000");
    }
  }

  @Test
  void aDepartedClientsWriteStillRuns() {
    JAR.direct().execute("CREATE TABLE parting (a int)");
    try (Wire client = JAR.client()) {
      client.send(
          join(
              query("INSERT INTO parting VALUES (0)" + ",(1)".repeat(50_000)),
              new byte[] {'X', 0, 0, 0, 4}));
    }
    try (Wire other = JAR.client()) {
      eventually().until(() -> "50001".equals(other.value("SELECT count(*) FROM parting")));
    }
  }

  /** The cancel finds it arriving, being analyzed or running. */
  @Test
  void aCancelEndsItAndTheSessionGoesOn() {
    try (Wire client = JAR.client()) {
      client.send(query("SELECT pg_sleep(30);" + "SELECT 1;".repeat(100_000)));
      eventually()
          .until(
              () -> {
                client.cancel();
                return client.hasInput();
              });
      assertThat(client.until("Z").errors()).containsExactly("57014");
      assertThat(client.value("SELECT 2" + PADDING)).isEqualTo("2");
    }
  }

  @Test
  void pipelinedTextsAreEachReadUnderTheSettingsBeforeThem() {
    try (Wire client = JAR.client();
        Wire other = JAR.client()) {
      client.send(
          query("SET standard_conforming_strings = off" + PADDING),
          query("SELECT '\\''; SET app.z = 3; --'" + PADDING),
          query("SELECT 4" + PADDING));
      client.ready();
      client.ready();
      assertThat(client.ready().value()).isEqualTo("4");
      assertThat(other.value("SELECT current_setting('app.z', true)")).isNotEqualTo("3");
      assertThat(client.value("SHOW app.z")).isEqualTo("3");
    }
  }
}
