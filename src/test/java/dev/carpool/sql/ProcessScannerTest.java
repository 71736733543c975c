package dev.carpool.sql;

import static dev.carpool.sql.Analyses.analyze;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Which calls of the process functions, and which database commands, the relay hears of. */
class ProcessScannerTest {
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          SELECT pg_backend_pid() pid, CAST(pg_backend_pid() AS text)            | 2
          SELECT p FROM pg_catalog.pg_backend_pid() AS p                         | 1
          SELECT pg_backend_pid() = 1, 1 + pg_backend_pid(), f(pg_backend_pid()) | 0
          SELECT pid, pg_backend_pid() FROM pg_stat_activity                     | 0
          SELECT pg_backend_pid() INTO t                                         | 0
          INSERT INTO t SELECT pg_backend_pid()                                  | 0
          CREATE VIEW v AS SELECT pg_cancel_backend(1)                           | 0
          SELECT mine.pg_cancel_backend(1), pg_cancel_backend(f())               | 0
          SELECT pg_terminate_backend(pid) FROM pg_stat_activity                 | 0
          SELECT pg_terminate_backend($1) FROM pg_stat_activity                  | 1
          UPDATE jobs SET done = pg_cancel_backend(pid)                          | 1
          """)
  void findsOnlyCallsThatCanBeAnswered(String sql, int calls) {
    assertThat(analyze(sql).processCalls()).hasSize(calls);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          DROP DATABASE IF EXISTS "A b" WITH (FORCE)           | A b
          ALTER DATABASE A RENAME TO b                         | a
          ALTER DATABASE a WITH TABLESPACE = s                 | a
          ALTER DATABASE a SET work_mem = 64                   |
          CREATE DATABASE template OWNER template              | template1
          CREATE DATABASE a TEMPLATE DEFAULT                   | template1
          CREATE DATABASE a CONNECTION LIMIT = -1 TEMPLATE 'B' | B
          """)
  void findsTheDatabaseThatMustBeUnused(String sql, String database) {
    assertThat(analyze(sql).databaseCommands().stream().map(DatabaseCommand::database))
        .containsExactlyElementsOf(Stream.ofNullable(database).toList());
  }
}
