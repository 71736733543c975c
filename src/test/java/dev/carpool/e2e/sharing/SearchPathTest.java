package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Wire;
import java.util.function.IntFunction;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A read is judged by what its names mean under its client's search path. */
class SearchPathTest {
  private static final String LOCKS = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
  private static final IntFunction<byte[]> READ =
      Crowd.asking("SELECT name FROM items WHERE id = #");

  @AutoClose private final Crowd crowd = new Crowd(1);

  @BeforeEach
  void createNamesakes() {
    execute(
        """
        CREATE SCHEMA calm; CREATE SCHEMA wild;
        CREATE TABLE calm.items AS SELECT id, 'calm' AS name FROM public.items;
        CREATE VIEW wild.items AS
          SELECT id, pg_try_advisory_lock(id)::text AS name FROM generate_series(0, 99) id;
        CREATE FUNCTION wild.upper(int) RETURNS bool LANGUAGE sql AS 'SELECT pg_try_advisory_lock($1)'
        """);
  }

  @Test
  void namesakesOffThePathDoNotStopSharing() {
    execute("CREATE TABLE pages AS SELECT id, id AS views, id AS columns FROM items");
    for (String sql :
        new String[] {
          "SELECT views, columns FROM pages WHERE id = #",
          "SELECT upper(name) FROM items WHERE id = #",
          "SELECT name FROM calm.items WHERE id = #",
          "SELECT name FROM named WHERE id = #"
        }) {
      crowd.warm(Crowd.asking(sql));
      crowd.askAndCompare(Crowd.asking(sql));
    }
  }

  @Test
  void aQualifiedNameOrAViewReachesOffThePath() {
    execute(
        "CREATE VIEW wild.kinds AS SELECT pg_backend_pid() AS id",
        "CREATE VIEW front AS TABLE wild.kinds");
    crowd.assertNeverShared(Crowd.asking("SELECT id FROM wild.kinds"));
    crowd.assertNeverShared(Crowd.asking("SELECT id FROM front"));
  }

  @Test
  void aClientWithAnotherPathGetsAnotherVerdict() {
    crowd.warm(READ);
    Wire client = crowd.client(0);
    client.sql("SET search_path = wild");
    assertOwnsLock(client);
  }

  @Test
  void schemasThatSwapNamesAreNoticed() {
    crowd.clients().forEach(client -> client.sql("SET search_path = calm"));
    crowd.warm(READ);
    execute("ALTER SCHEMA calm RENAME TO old", "ALTER SCHEMA wild RENAME TO calm");
    assertOwnsLock(crowd.client(0));
  }

  @Test
  void aPrivilegeThatChangesThePathIsNoticed() {
    execute("REVOKE USAGE ON SCHEMA wild FROM CURRENT_USER");
    crowd.clients().forEach(client -> client.sql("SET search_path = wild, calm"));
    crowd.warm(READ);
    execute("GRANT USAGE ON SCHEMA wild TO CURRENT_USER");
    assertOwnsLock(crowd.client(0));
  }

  @Test
  void aRelationThatMovesOntoThePathIsNoticed() {
    execute("CREATE SCHEMA front");
    crowd.clients().forEach(client -> client.sql("SET search_path = front, calm"));
    crowd.warm(READ);
    execute("ALTER VIEW wild.items SET SCHEMA front");
    assertOwnsLock(crowd.client(0));
  }

  /** Two reads wait together, and the one that takes a lock must end up holding it alone. */
  private void assertOwnsLock(Wire first) {
    Wire second = crowd.client(1);
    crowd.seat(2, i -> i == 0 ? first : second);
    crowd.send(Crowd.except(1, Crowd.asking("SELECT 1").apply(1), READ));
    first.until("Z").expect();
    assertThat(first.value("SELECT pg_advisory_unlock(0)")).isEqualTo("t");
    second.until("Z").expect();
    eventually()
        .until(
            () ->
                crowd
                    .pooler
                    .direct()
                    .query(
                        LOCKS
                            + " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")
                    .equals("0"));
  }

  private void execute(String... statements) {
    crowd.pooler.direct().execute(statements);
  }
}
