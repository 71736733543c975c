package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.entry;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.config.ConfigLoader;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import dev.carpool.login.Security;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Who gets into a database, as which role and with which settings, by its entry. */
class DatabaseEntryTest {
  private static Database direct;

  @TempDir Path directory;

  @BeforeAll
  static void create() {
    direct = Postgres.shared().createDatabase();
    direct.execute(
        "CREATE SCHEMA other",
        "CREATE TABLE t AS SELECT 'public' v",
        "CREATE TABLE other.t AS SELECT 'other' v");
  }

  @AfterAll
  static void drop() {
    direct.close();
  }

  @Test
  void sessionSettingsActAsStartupValues() throws Exception {
    try (var front =
            new Front(
                direct,
                "session_settings: {app.top: é, app.gone: x, work_mem: 1MB}",
                alias(
                    "session_settings: {search_path: 'other, public', default_transaction_read_only: on, app.gone: null, work_mem: 2MB}"),
                "users: {%s: {session_settings: {Work_Mem: 3MB}}}".formatted(direct.user()));
        Connection client = front.db().named("alias").open()) {
      String all =
          "SELECT concat_ws(' ', v, current_setting('app.top'), current_setting('app.gone', true), current_setting('work_mem')) FROM t";
      assertThat(Jdbc.query(client, all)).isEqualTo("other é 3MB");
      assertThatThrownBy(() -> Jdbc.execute(client, "UPDATE t SET v = v"))
          .hasMessageContaining("read-only");
      Jdbc.execute(client, "SET search_path = public", "DISCARD ALL");
      assertThat(Jdbc.query(client, all)).isEqualTo("other é 3MB");
      assertThat(front.db().query(all)).isEqualTo("public é x 3MB");
      try (Connection own = front.db().named("alias").open("options", "-c search_path=public")) {
        assertThat(Jdbc.query(own, all)).isEqualTo("public é 3MB");
      }
    }
  }

  @Test
  void ignoredOptionsKeepWhatIsListed() throws Exception {
    try (var front =
            new Front(
                direct, "ignore_startup_parameters: options", "keep_startup_options: App.Kept");
        Connection client = front.db().open("options", "-c search_path=other -c app.kept=1")) {
      assertThat(Jdbc.query(client, "SELECT v || current_setting('app.kept') FROM t"))
          .isEqualTo("public1");
    }
  }

  @Test
  void checkedClientsBecomeTheBackendUserUntilThatChanges() throws Exception {
    String users =
        "auth_file: " + file(directory, entry("ann", "hers"), entry(direct.user(), PASSWORD));
    try (var pooler =
        EmbeddedCarpool.start(direct, users, alias("backend_user: " + direct.user()))) {
      Database ann = pooler.front().named("alias").as("ann", "hers");
      try (Connection client = ann.open()) {
        assertThat(Jdbc.query(client, "SELECT session_user")).isEqualTo(direct.user());
        refused("28P01", ann.as("ann", PASSWORD));
        refused("28P01", ann.as("stranger", PASSWORD));
        refused("28P01", ann.named(direct.name()));
        assertThat(refused("28000", ann, "replication", "true", "assumeMinServerVersion", "10"))
            .contains("backend_user");
        pooler.reload(direct, users, alias(""));
        assertThatThrownBy(() -> Jdbc.query(client, "SELECT 1")).isInstanceOf(SQLException.class);
      }
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "auth_type: auto||true",
        "auth_type: password||true",
        "auth_type: trust;USERS||true",
        "USERS;listeners: {b: {listen_port: 1, auth_type: trust}}||true",
        "USERS|host all all all trust|true",
        "USERS|host a,alias bob 10.0.0.0/8 trust|true",
        "USERS|local sameuser all trust|true",
        "USERS|host /^al all all trust|true",
        "USERS;backend_user: all|host unlisted all all trust|true",
        "poolers: 1|host all all all password|true",
        "USERS;backend_user: all|local pgbouncer all trust|false",
        "USERS|host another,replication all all trust|false",
        "USERS|host all all all password|false"
      })
  void aBackendUserIsNeverOpenToTheUnchecked(String lines, String rule, boolean open)
      throws Exception {
    String yaml =
        lines.replace(";", "\n").replace("USERS", "auth_file: " + file(directory))
            + (rule == null ? "" : "\nhba_file: " + file(directory, rule))
            + "\n"
            + alias("backend_user: owner");
    if (open) {
      assertThatThrownBy(() -> Security.load(ConfigLoader.parse(yaml)))
          .hasMessageContainingAll("backend_user", "to anybody");
    } else {
      assertThat(Security.load(ConfigLoader.parse(yaml)).config().backendUser("alias"))
          .contains("owner");
    }
  }

  @Test
  void eachDatabaseHasItsOwnAuthQuery() throws Exception {
    direct.execute("CREATE TABLE people AS SELECT 'ann' AS name, 'first' AS secret");
    Path password = file(directory, PASSWORD);
    String lookup =
        "auth_user: %s, auth_password_file: %s, auth_database: '', backend_user: %s, backend_password_file: %s, auth_query: 'SELECT * FROM people WHERE name = $1'"
            .formatted(direct.user(), password, direct.user(), password);
    try (var front = new Front(direct, "auth_type: scram-sha-256", alias(lookup))) {
      Database ann = front.db().named("alias").as("ann", "first");
      assertThat(ann.query("SELECT session_user")).isEqualTo(direct.user());
      refused("28P01", ann.named(direct.name()));
      refused("28P01", front.db());
      direct.execute("UPDATE people SET secret = 'second'");
      refused("28P01", ann);
      assertThat(ann.as("ann", "second").query("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void unlistedNamesCanBeRefused() throws Exception {
    String users = "auth_file: " + file(directory, entry(direct.user(), ""));
    try (var front =
        new Front(
            direct,
            users,
            "auth_type: trust",
            "unlisted_databases: refuse",
            "unlisted_users: refuse",
            "backend_password_file: " + file(directory, PASSWORD),
            alias(""))) {
      admitted(front.db().named("alias"));
      refused("3D000", front.db());
      refused("28000", front.db().named("alias").asSuperuser());
    }
  }

  private static String alias(String keys) {
    return "databases: {alias: {name: %s, %s}}".formatted(direct.name(), keys);
  }
}
