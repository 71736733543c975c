package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Compares the lexer and its tables with PostgreSQL. */
class ServerAgreementTest {
  private static final List<List<String>> QUOTES =
      List.of(
          List.of("'", "'"),
          List.of("E'", "'"),
          List.of("n'", "'"),
          List.of("U&'", "' UESCAPE '!'"),
          List.of("$$", "$$"),
          List.of("$a$", "$a$"),
          List.of("1 AS \"x", "\""),
          List.of("1 /*", "*/"),
          List.of("1 --", "\n"),
          List.of("1 +/*", "*/-1"),
          List.of("1 AS a$$", ""),
          List.of("E''\n'", "'"));
  private static final List<String> NOISE =
      List.of(
          "'", "''", "\\", "\\'", "\"", "$$", "$a$", "$", "/*", "*/", "--", "\n", "\r", ";", " ",
          "'\n'", "(", ")", "é");

  /**
   * Every statement prepares or creates one object, so the server's objects tell which parts of the
   * text it took for statements.
   */
  private static final String OBSERVER =
      """
      CREATE TABLE t ();
      CREATE FUNCTION observe(script text, OUT prepared text, OUT statements int) AS $$
      BEGIN
        DEALLOCATE ALL;
        EXECUTE script;
        SELECT coalesce(string_agg(name, ' ' ORDER BY name), ''), count(*)
          + (SELECT count(*) FROM pg_rewrite WHERE ev_class = 't'::regclass)
          + (SELECT count(*) FROM pg_proc WHERE oid > 'observe'::regproc)
        INTO prepared, statements FROM pg_prepared_statements WHERE from_sql;
        RAISE 'undo';
      EXCEPTION WHEN others THEN
      END $$ LANGUAGE plpgsql
      """;

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void splitsStatementsAsTheServerDoes(boolean standardStrings) throws SQLException {
    Random random = new Random(standardStrings ? 1 : 2);
    Analyzer analyzer = new Analyzer(bytes -> {});
    int version = Postgres.shared().version();
    int accepted = 0;
    try (Database database = Postgres.shared().createDatabase();
        Connection connection = database.connect("prepareThreshold", "0", "options", "-c jit=off");
        PreparedStatement observe = connection.prepareStatement("SELECT * FROM observe(?)")) {
      Jdbc.execute(
          connection,
          OBSERVER,
          "SET escape_string_warning = off",
          "SET client_min_messages = error");
      Jdbc.execute(connection, "SET standard_conforming_strings = " + standardStrings);
      for (int i = 0; i < 2000; i++) {
        String script = script(random, version);
        observe.setString(1, script);
        try (ResultSet seen = observe.executeQuery()) {
          if (seen.next() && seen.getString(1) != null) {
            accepted++;
            byte[] text = script.getBytes(UTF_8);
            Analysis analysis =
                analyzer.analyze(text, 0, text.length, new Dialect(standardStrings, "UTF8"));
            assertThat(String.join(" ", analysis.commands().stream().map(Command::name).toList()))
                .as(script)
                .isEqualTo(seen.getString(1));
            assertThat(analysis.statements()).as(script).isEqualTo(seen.getInt(2));
          }
        }
      }
    }
    assertThat(accepted).isGreaterThan(400);
  }

  private static String script(Random random, int version) {
    StringBuilder script = new StringBuilder();
    int statements = 1 + random.nextInt(3);
    for (int i = 0; i < statements; i++) {
      List<String> quotes = QUOTES.get(random.nextInt(QUOTES.size()));
      String decoy = random.nextBoolean() ? "; PREPARE p" + i + "x AS SELECT " : "";
      String select =
          "SELECT " + quotes.get(0) + noise(random) + decoy + noise(random) + quotes.get(1);
      script.append(
          switch (random.nextInt(version >= 14 ? 8 : 7)) {
            case 6 -> "CREATE RULE r" + i + " AS ON DELETE TO t DO (" + select + "; SELECT 1;)";
            case 7 ->
                "CREATE PROCEDURE f"
                    + i
                    + "() BEGIN ATOMIC "
                    + select
                    + "; SELECT CASE WHEN true THEN 1 END end;; END";
            default -> "PREPARE p" + i + " AS " + select;
          });
      script.append(random.nextBoolean() ? ";" : "; /**/ ;");
    }
    return script.toString();
  }

  private static String noise(Random random) {
    StringBuilder noise = new StringBuilder();
    for (int n = random.nextInt(3); n > 0; n--) {
      noise.append(NOISE.get(random.nextInt(NOISE.size())));
    }
    return noise.toString();
  }

  @Test
  void everyListedFunctionExists() throws SQLException {
    Set<String> unknown = new HashSet<>(Builtins.FUNCTIONS.keySet());
    column("SELECT proname FROM pg_proc").forEach(unknown::remove);
    assertThat(unknown)
        .as("only the functions that some supported version lacks")
        .isSubsetOf(
            "array_sample",
            "array_shuffle",
            "random_normal",
            "uuidv4",
            "uuidv7",
            "pg_input_error_info",
            "pg_input_is_valid",
            "pg_backup_start",
            "pg_start_backup",
            "pg_get_backend_memory_contexts");
  }

  /** The catalog scrubs after an unlisted volatile function, which is too little for these. */
  @Test
  void everyFunctionThatLeavesStateIsListed() throws SQLException {
    List<String> names =
        column(
            """
            SELECT proname FROM pg_proc WHERE oid < 16384 AND proname
              ~ 'advisory|^(set|next|curr|last)val$|seed|^set_config$|listen|notify$|_to_xml(_and.*)?$'\
            """);
    assertThat(names).hasSizeGreaterThan(20).allMatch(name -> Builtins.function(name) != 0);
  }

  @Test
  void reservedWordsAreReserved() throws SQLException {
    assertThat(column("SELECT word FROM pg_get_keywords() WHERE catcode = 'R'"))
        .containsAll(Builtins.RESERVED);
  }

  private static List<String> column(String sql) throws SQLException {
    try (Connection connection = Postgres.shared().connect()) {
      return Jdbc.column(connection, sql);
    }
  }
}
