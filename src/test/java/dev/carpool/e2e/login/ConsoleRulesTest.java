package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.file;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A rule in hba_file about the console holds however a client asks for it. */
class ConsoleRulesTest {
  @TempDir Path directory;

  @ParameterizedTest
  @ValueSource(strings = {"carpool", "pgbouncer", "/^pgb"})
  void aRuleForOneNameCoversTheOther(String named) throws IOException {
    try (var front = front("host " + named + " all all reject", "host all all all password")) {
      logIn(front.db()).expect();
      logIn(front.db().named("carpool")).expect("28000");
      logIn(front.db().named("pgbouncer")).expect("28000");
    }
  }

  @Test
  void aRuleForReplicationDoesNotOpenIt() throws IOException {
    try (var front = front("host replication all all trust", "host all all all reject")) {
      logIn(front.db().named("carpool"), "replication", "true").expect("0A000");
    }
  }

  private Front front(String... rules) throws IOException {
    return new Front(
        Postgres.shared().admin(), "admin_users: postgres", "hba_file: " + file(directory, rules));
  }

  private static ServerMessages logIn(Database database, String... parameters) {
    try (var client = new Wire(database)) {
      return client.startup(Wire.PROTOCOL_3_0, parameters);
    }
  }
}
