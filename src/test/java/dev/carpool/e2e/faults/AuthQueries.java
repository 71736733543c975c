package dev.carpool.e2e.faults;

import dev.carpool.fixture.Postgres;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** The settings that make the fixture's superuser run {@code auth_query}. */
final class AuthQueries {
  private AuthQueries() {}

  static String[] settings(String... more) {
    try {
      Path password = Files.writeString(Files.createTempFile("carpool", ""), Postgres.PASSWORD);
      password.toFile().deleteOnExit();
      return Stream.concat(
              Stream.of(
                  "auth_query: SELECT usename, passwd FROM pg_shadow WHERE usename = $1",
                  "auth_user: " + Postgres.SUPERUSER,
                  "auth_password_file: " + password),
              Stream.of(more))
          .toArray(String[]::new);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
