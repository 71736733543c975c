package dev.carpool.backend;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.Messages;
import java.util.List;
import org.junit.jupiter.api.Test;

/** PostgreSQL reads back exactly the names and values that were written. */
class SqlTest {
  @Test
  void namesAndValuesStayData() {
    List<String> texts =
        List.of(
            "plain",
            "it's",
            "back\\",
            "\"; SELECT 1; --",
            "a\nb",
            "%s $1",
            Messages.wire(new byte[] {-61, -87}));
    try (Database database = Postgres.shared().createDatabase();
        Wire wire = new Wire(database).login()) {
      for (String conforming : List.of("on", "off")) {
        wire.sql(Sql.set("standard_conforming_strings", conforming, false, true));
        for (String text : texts) {
          assertThat(wire.value("SELECT " + Sql.text(text))).isEqualTo(text);
          assertThat(Sql.fromHex(wire.value("SELECT " + Sql.hex(Sql.text(text))))).isEqualTo(text);
          assertThat(wire.sql(Sql.set("app.x", text, false, true), "SHOW app.x").value())
              .isEqualTo(text);
          assertThat(
                  wire.sql("LISTEN " + Sql.identifier(text), "SELECT pg_listening_channels()")
                      .column())
              .contains(text);
        }
      }
    }
  }

  @Test
  void aListStaysAListAndALocalValueEndsWithItsTransaction() {
    try (Database database = Postgres.shared().createDatabase();
        Wire wire = new Wire(database).login()) {
      wire.sql(
          Sql.set("search_path", "a, \"B\"", false, true), Sql.set("work_mem", "5MB", false, true));
      String read = "SELECT current_setting('search_path') || ' ' || current_setting('work_mem')";
      wire.sql(
          "BEGIN",
          Sql.set("search_path", "c, d", true, true),
          Sql.set("work_mem", "6MB", true, true));
      assertThat(wire.value(read)).isEqualTo("c, d 6MB");
      assertThat(wire.sql("COMMIT", read).value()).isEqualTo("a, \"B\" 5MB");
    }
  }
}
