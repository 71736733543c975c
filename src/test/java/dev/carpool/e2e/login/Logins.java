package dev.carpool.e2e.login;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Subprocess;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;

/** What the login tests do again and again. */
final class Logins {
  private Logins() {}

  /** Asserts that pgjdbc gets in as the user that it names. */
  static void admitted(Database database, String... properties) throws SQLException {
    try (Connection connection = database.open(properties)) {
      assertThat(Jdbc.query(connection, "SELECT session_user")).isEqualTo(database.user());
    }
  }

  /** Asserts that pgjdbc is refused with a SQLSTATE, and returns the message. */
  static String refused(String sqlState, Database database, String... properties) {
    SQLException error =
        catchThrowableOfType(SQLException.class, () -> database.open(properties).close());
    assertThat(error != null).as("%s is refused", database.user()).isTrue();
    assertThat(error.getSQLState()).as(error.getMessage()).isEqualTo(sqlState);
    return error.getMessage();
  }

  /** Whether pgjdbc gets in. */
  static boolean getsIn(Database database, String... properties) {
    try (Connection connection = database.open(properties)) {
      return !connection.isClosed();
    } catch (SQLException e) {
      return false;
    }
  }

  /** Has psql, with further connection options, print the user that it is logged in as. */
  static Subprocess.Result psql(Database database, String options) {
    return database.run("psql", "-XAtw", "-d", options, "-c", "SELECT session_user");
  }

  static void psqlAdmitted(Database database, String options) {
    assertThat(psql(database, options).orThrow().strip()).isEqualTo(database.user());
  }

  static String psqlRefused(Database database, String options) {
    Subprocess.Result result = psql(database, options);
    assertThat(result.status()).as(result.output()).isEqualTo(2);
    return result.output();
  }

  static Path file(Path directory, String... lines) throws IOException {
    return Files.write(Files.createTempFile(directory, "login", ".txt"), List.of(lines));
  }

  /** A line of auth_file. */
  static String entry(String user, String secret) {
    return "\"" + user + "\" \"" + secret + "\"";
  }

  /** What PostgreSQL stores for the database's user. */
  static String stored(Database database) {
    return database
        .server()
        .admin()
        .query("SELECT rolpassword FROM pg_authid WHERE rolname = '" + database.user() + "'");
  }
}
