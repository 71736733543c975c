package dev.carpool.catalog;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Jdbc;
import dev.carpool.fixture.Postgres;
import dev.carpool.sql.Analyses;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Dialect;
import dev.carpool.sql.SettingUses;
import dev.carpool.stats.Stats;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What names reach. Each case builds its objects in a transaction that is rolled back. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ReachTest {
  private final Database database = Postgres.shared().createDatabase();
  private final Connection connection =
      database
          .asSuperuser()
          .connect("preferQueryMode", "extendedForPrepared", "prepareThreshold", "1");

  @BeforeAll
  void createTraps() throws SQLException {
    String hit =
        "LANGUAGE plpgsql %s AS $$ BEGIN PERFORM set_config('app.hit', 'yes', false); %s; END $$";
    run(
        "CREATE FUNCTION trap(n int) RETURNS int " + hit.formatted("IMMUTABLE", "RETURN n"),
        "CREATE FUNCTION fire() RETURNS trigger " + hit.formatted("", "RETURN NEW"),
        "CREATE FUNCTION on_ddl() RETURNS event_trigger " + hit.formatted("", "RETURN"),
        "CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)",
        "GRANT ALL ON t TO PUBLIC",
        "SET jit = off");
    connection.setAutoCommit(false);
  }

  @BeforeEach
  void disarm() throws SQLException {
    run("SET app.hit = 'no'");
  }

  @AfterEach
  void rollBack() throws SQLException {
    connection.rollback();
  }

  @AfterAll
  void drop() throws SQLException {
    connection.close();
    database.close();
  }

  /** PostgreSQL confirms that each statement does reach the trap. */
  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          SELECT ==> SELECT trap(1)
          SELECT ==> SELECT (1).trap
          SELECT ==> SELECT U&"tr\\0061p"(1)
          CREATE FUNCTION f(t) RETURNS int LANGUAGE sql AS 'SELECT trap($1.n)' ==> SELECT x.f FROM t x
          CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS 'SELECT trap($1)' ==> SELECT lower(1)
          CREATE FUNCTION "select"() RETURNS int LANGUAGE sql AS 'SELECT trap(1)' ==> SELECT public.select()
          CREATE FUNCTION "añil"() RETURNS int LANGUAGE sql AS 'SELECT trap(1)' ==> SELECT añil()
          CREATE FUNCTION f(a int DEFAULT trap(1)) RETURNS int LANGUAGE sql AS 'SELECT a' ==> SELECT f()
          CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql SET work_mem = 999 AS 'BEGIN SET app.hit = yes; END' ==> SELECT f()
          CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SET app.hit = ' || 'yes'; END $$ ==> SELECT f()
          CREATE FUNCTION f(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END' ==> SELECT f('SET app.hit = yes')
          CREATE FUNCTION f(q text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE q; END'; CREATE FUNCTION g() RETURNS void LANGUAGE sql AS $$ SELECT f('SET app.hit = yes') $$ ==> SELECT g()
          CREATE OPERATOR ~ (RIGHTARG = int, FUNCTION = trap); CREATE FUNCTION f(a int) RETURNS void LANGUAGE plpgsql SET search_path = public, pg_catalog AS 'BEGIN a:=~a; END' ==> SELECT f(1)
          CREATE DOMAIN d int CHECK (trap(VALUE) > 0); CREATE FUNCTION f() RETURNS d LANGUAGE plpgsql AS 'BEGIN RETURN 1; END' ==> SELECT f()
          CREATE DOMAIN d int CHECK (trap(VALUE) > 0); CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS 'DECLARE x d := 1; BEGIN END' ==> SELECT f()
          CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT trap(1)' ==> CALL p()
          SELECT ==> SELECT query_to_xml('SELECT trap(1)', true, true, '')
          CREATE VIEW v AS SELECT trap(n) AS m FROM t; CREATE VIEW w AS TABLE v ==> TABLE w
          CREATE VIEW v AS SELECT set_config('app.hit', lower('YES'), false) AS m ==> TABLE v
          CREATE MATERIALIZED VIEW v AS SELECT trap(n) AS m FROM t; CREATE VIEW w AS SELECT trap(n) FROM v, t ==> TABLE w
          CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fire() ==> INSERT INTO public.t VALUES (2)
          CREATE TRIGGER g AFTER UPDATE ON t EXECUTE FUNCTION fire() ==> UPDATE ONLY (t) SET n = 2
          CREATE TRIGGER g AFTER UPDATE ON t EXECUTE FUNCTION fire() ==> INSERT INTO t VALUES (1) ON CONFLICT (n) DO UPDATE SET n = 2
          CREATE TRIGGER g AFTER DELETE ON t EXECUTE FUNCTION fire() ==> WITH d AS (DELETE FROM t) SELECT 1
          CREATE TRIGGER g AFTER TRUNCATE ON t EXECUTE FUNCTION fire() ==> TRUNCATE t
          CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW WHEN (trap(NEW.n) > 0) EXECUTE FUNCTION suppress_redundant_updates_trigger() ==> UPDATE t SET n = 2
          CREATE TRIGGER g AFTER DELETE ON t EXECUTE FUNCTION fire(); CREATE VIEW v AS TABLE t ==> DELETE FROM v
          CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION fire(); CREATE TABLE u (n int); CREATE RULE r AS ON DELETE TO u DO INSTEAD INSERT INTO t VALUES (2) ==> DELETE FROM u
          CREATE TABLE u (n int REFERENCES t ON DELETE CASCADE); INSERT INTO u VALUES (1); CREATE TRIGGER g AFTER DELETE ON u FOR EACH ROW EXECUTE FUNCTION fire() ==> DELETE FROM t
          CREATE TABLE u (n int DEFAULT nullif(trap(1), 1) REFERENCES t ON DELETE SET DEFAULT); INSERT INTO u VALUES (1) ==> DELETE FROM t
          CREATE TABLE u (n int) PARTITION BY LIST (n); CREATE TABLE u1 PARTITION OF u DEFAULT; CREATE TRIGGER g AFTER INSERT ON u1 FOR EACH ROW EXECUTE FUNCTION fire() ==> INSERT INTO u VALUES (1)
          CREATE TABLE u (n int) PARTITION BY LIST (trap(n)); CREATE TABLE u1 PARTITION OF u FOR VALUES IN (1) ==> INSERT INTO u1 VALUES (1)
          CREATE TABLE u () INHERITS (t); INSERT INTO u VALUES (5); CREATE TRIGGER g AFTER UPDATE ON u FOR EACH ROW EXECUTE FUNCTION fire() ==> UPDATE t SET n = n
          CREATE TABLE u (n int) PARTITION BY LIST (n); CREATE TABLE u1 PARTITION OF u DEFAULT; INSERT INTO u VALUES (1); CREATE TRIGGER g AFTER DELETE ON u FOR EACH ROW EXECUTE FUNCTION fire() ==> DELETE FROM u1
          CREATE VIEW v AS SELECT 1 AS m; CREATE TRIGGER g INSTEAD OF UPDATE ON v FOR EACH ROW EXECUTE FUNCTION fire() ==> UPDATE v SET m = 2
          ALTER TABLE t ALTER n SET DEFAULT trap(2) ==> INSERT INTO t DEFAULT VALUES
          ALTER TABLE t ALTER n SET DEFAULT trap(2) ==> UPDATE t SET n = DEFAULT
          ALTER TABLE t ADD m int GENERATED ALWAYS AS (trap(n)) STORED ==> UPDATE t SET n = 2
          ALTER TABLE t ADD CHECK (trap(n) > 0) ==> UPDATE t SET n = 2
          CREATE INDEX ON t (trap(n)) ==> INSERT INTO t VALUES (2)
          CREATE INDEX ON t (n) WHERE trap(n) > 0 ==> INSERT INTO t VALUES (2)
          ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (trap(n) > 0); SET ROLE pg_monitor ==> TABLE t
          ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t FOR INSERT WITH CHECK (trap(n) > 0); SET ROLE pg_monitor ==> INSERT INTO t VALUES (2)
          CREATE DOMAIN d int CHECK (trap(VALUE) > 0); CREATE DOMAIN e d ==> SELECT 1::e
          CREATE DOMAIN d int CHECK (trap(VALUE) > 0); CREATE TYPE c AS (x d[]) ==> SELECT '({1})'::c
          CREATE DOMAIN d int CHECK (trap(VALUE) > 0); ALTER TABLE t ADD m d ==> UPDATE t SET m = 1
          CREATE DOMAIN d int DEFAULT trap(1); ALTER TABLE t ADD m d ==> INSERT INTO t VALUES (2)
          CREATE OPERATOR !! (RIGHTARG = int, FUNCTION = trap) ==> SELECT !!1
          CREATE OPERATOR !! (RIGHTARG = int, FUNCTION = trap); CREATE VIEW v AS SELECT !!n AS m FROM t ==> TABLE v
          CREATE FUNCTION f(int, bool) RETURNS bool LANGUAGE sql AS 'SELECT trap($1) > 0'; CREATE OPERATOR = (LEFTARG = int, RIGHTARG = bool, FUNCTION = f) ==> SELECT 1 IN (true)
          CREATE FUNCTION f(t) RETURNS int LANGUAGE sql AS 'SELECT trap($1.n)'; CREATE CAST (t AS int) WITH FUNCTION f AS IMPLICIT ==> SELECT chr(x) FROM t x
          CREATE FUNCTION f(point) RETURNS int LANGUAGE sql AS 'SELECT trap(1)'; CREATE CAST (point AS int) WITH FUNCTION f AS IMPLICIT ==> SELECT chr(point(1, 1))
          CREATE AGGREGATE a(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = trap) ==> SELECT a(n) FROM t
          CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION on_ddl() ==> CREATE TEMP TABLE scrap ()
          """)
  void findsEveryWayToARoutine(String setUp, String sql) throws SQLException {
    assertFindsTrap(setUp, sql);
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          CREATE FUNCTION f() RETURNS int RETURN trap(1) ==> SELECT f()
          CREATE FUNCTION f(v text) RETURNS text BEGIN ATOMIC SELECT set_config('app.hit', v, false); END ==> SELECT f('yes')
          CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION fire(); CREATE PROCEDURE p() BEGIN ATOMIC INSERT INTO t VALUES (2); END ==> CALL p()
          CREATE TRIGGER g AFTER DELETE ON t EXECUTE FUNCTION fire() ==> MERGE INTO t USING (SELECT) s ON true WHEN MATCHED THEN DELETE
          """)
  void findsTheWaysOfNewerVersions(String setUp, String sql) throws SQLException {
    assumeTrue(Postgres.shared().version() >= 15);
    assertFindsTrap(setUp, sql);
  }

  private void assertFindsTrap(String setUp, String sql) throws SQLException {
    run(setUp, "SET app.hit = 'no'");
    Reach reach = reach(sql);
    assertThat(reach.settings().names(SettingUses.LASTING)).containsExactly("app.hit");
    assertThat(Analyses.describe(reach.effects()))
        .contains("SETS", "UNSHAREABLE")
        .doesNotContain("COMPUTED");
    assertThat(Jdbc.query(connection, "SHOW app.hit")).isEqualTo("no");
    run(sql);
    assertThat(Jdbc.query(connection, "SHOW app.hit")).isEqualTo("yes");
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          SELECT ==> SELECT t.n, count(*), rank() OVER (ORDER BY n), now(), random() FROM t JOIN t u USING (n) WHERE n BETWEEN 1 AND 5 AND n = ANY ('{1}') GROUP BY n LIMIT 5 ==> NONE
          SELECT ==> WITH x AS (SELECT '{}'::jsonb AS j) SELECT j ->> 'a', age(now()), to_char(now(), 'Y') FROM x ==> NONE
          SELECT ==> SELECT schema_name FROM information_schema.schemata WHERE schema_name = current_schema() ==> NONE
          CREATE VIEW v AS SELECT lower(n::text), sum(n) FROM t GROUP BY 1 ==> TABLE v ==> NONE
          CREATE VIEW v AS SELECT 1 AS ":funcid" FROM t AS ":funcid" ==> TABLE v ==> NONE
          CREATE MATERIALIZED VIEW v AS SELECT trap(1) AS m ==> TABLE v ==> NONE
          ALTER TABLE t ADD s serial, ADD CHECK (trap(n) > 0); CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION fire() ==> TABLE t ==> NONE
          CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN d text CHECK (VALUE ~ '@'); ALTER TABLE t ADD m mood, ADD e d ==> SELECT * FROM t WHERE m = 'ok'::mood ==> NONE
          ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n = current_setting('app.tenant', true)::int) ==> TABLE t ==> NONE
          CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE EXTENSION hstore; ALTER TABLE t ADD c citext, ADD h hstore ==> SELECT replace(c, 'a', 'b'), h -> 'k', max(c) OVER () FROM t WHERE c = 'x' AND c::text % 'y' ==> NONE
          CREATE VIEW v AS SELECT current_setting('statement_timeout') AS m ==> TABLE v ==> UNSHAREABLE
          CREATE VIEW v AS SELECT pg_backend_pid() AS m ==> TABLE v ==> UNSHAREABLE
          CREATE VIEW v AS SELECT * FROM t FOR SHARE ==> TABLE v ==> UNSHAREABLE|LOCKS
          CREATE VIEW v AS TABLE pg_locks ==> TABLE v ==> UNSHAREABLE
          SELECT ==> TABLE pg_stat_activity ==> UNSHAREABLE
          CREATE VIEW v AS TABLE pg_prepared_statements ==> TABLE v ==> READS_PREPARED|UNSHAREABLE
          CREATE VIEW v AS SELECT pg_try_advisory_lock(1) AS m ==> TABLE v ==> ADVISORY|UNSHAREABLE
          CREATE OPERATOR !! (RIGHTARG = float8, FUNCTION = setseed) ==> SELECT !!0.5 ==> SEED|UNSHAREABLE
          CREATE VIEW v AS SELECT set_config(n::text, '', true) AS m FROM t ==> TABLE v ==> SETS_LOCAL|SETS_PARSE|UNSHAREABLE
          CREATE VIEW v AS SELECT set_config(n::text, '', false) AS m FROM t ==> TABLE v ==> SETS|SETS_PARSE|COMPUTED_SETTING|UNSHAREABLE
          CREATE VIEW v AS SELECT nextval(n) AS m FROM t ==> TABLE v ==> ADVANCES_SEQUENCE|UNSHAREABLE|ANY_SEQUENCE
          SELECT ==> SELECT pg_reload_conf() ==> UNKNOWN|UNSHAREABLE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 1' ==> SELECT f() ==> KEEPS_LITERALS|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'TABLE t'; CREATE FUNCTION g(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 1' ==> SELECT g(f()) ==> KEEPS_LITERALS|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'TABLE t'; CREATE FUNCTION g() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT f()' ==> SELECT g() ==> UNSHAREABLE|KEEPS_LITERALS|KEEPS_OWN_VALUES|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql SECURITY DEFINER SET search_path = public AS 'TABLE t' ==> SELECT f() ==> RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql SET lock_timeout = 0 AS 'TABLE t' ==> SELECT f() ==> SETS_LOCAL|UNSHAREABLE|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE sql SET TimeZone = UTC AS 'TABLE t' ==> SELECT f() ==> SETS_LOCAL|SETS_PARSE|UNSHAREABLE|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS void LANGUAGE sql IMMUTABLE AS 'SELECT pg_advisory_lock(1)'; ALTER FUNCTION f STABLE ==> SELECT f() ==> ADVISORY|UNKNOWN|UNSHAREABLE|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'DECLARE r t; BEGIN RETURN r.n; END' ==> SELECT f() ==> UNSHAREABLE|RUNS_ROUTINE
          CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = 1; RETURN NEW; END'; CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f() ==> UPDATE t SET n = 2 ==> WRITES|UNSHAREABLE|RUNS_ROUTINE
          CREATE TABLE u (n int REFERENCES t DEFERRABLE) ==> DELETE FROM t ==> WRITES|UNSHAREABLE|DEFERS
          CREATE TABLE u (n int UNIQUE DEFERRABLE) ==> INSERT INTO u VALUES (1) ==> WRITES|UNSHAREABLE|DEFERS
          CREATE FUNCTION f(a int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN f(a); END' ==> SELECT f(1) ==> RUNS_ROUTINE
          CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE u () INHERITS (t) SERVER s ==> TABLE t ==> UNKNOWN|UNSHAREABLE
          CREATE EXTENSION tablefunc ==> SELECT * FROM crosstab2('') ==> OPAQUE|ADVANCES_SEQUENCE|UNKNOWN|UNSHAREABLE|ANY_SEQUENCE
          CREATE EXTENSION pg_trgm ==> SELECT set_limit(0.5) ==> OPAQUE|LOAD|ADVANCES_SEQUENCE|UNKNOWN|UNSHAREABLE|ANY_SEQUENCE
          SELECT ==> UPDATE t SET n = n + 1 WHERE n = 1 ==> WRITES|UNSHAREABLE
          ALTER TABLE t ADD s serial ==> UPDATE t SET n = 2 ==> WRITES|UNSHAREABLE
          CREATE TABLE u (n int REFERENCES t, at timestamp DEFAULT now(), id uuid DEFAULT gen_random_uuid()) ==> INSERT INTO u (n, at) VALUES (1, CURRENT_TIMESTAMP) ==> WRITES|UNSHAREABLE
          CREATE EXTENSION "uuid-ossp"; ALTER TABLE t ADD id uuid DEFAULT uuid_generate_v4() ==> INSERT INTO t VALUES (2) ==> WRITES|UNSHAREABLE
          CREATE TABLE u (n int); CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION fire() ==> INSERT INTO u SELECT n FROM t ==> WRITES|UNSHAREABLE
          CREATE RULE r AS ON INSERT TO t DO NOTIFY c ==> INSERT INTO t VALUES (2) ==> NOTIFY|WRITES|UNSHAREABLE
          SELECT ==> UPDATE pg_settings SET setting = 1 WHERE name = 'x' ==> SETS_PARSE|OPAQUE|WRITES|UNKNOWN|UNSHAREABLE
          SELECT ==> UPDATE pg_proc SET prosrc = '' WHERE false ==> DDL|WRITES|UNKNOWN|UNSHAREABLE
          """)
  void suspectsNoMoreThanItMust(String setUp, String sql, String effects) throws SQLException {
    run(setUp);
    assertThat(Analyses.describe(reach(sql).effects())).isEqualTo(effects);
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          ALTER TABLE t ADD s serial ==> INSERT INTO t VALUES (2) ==> t_s_seq
          ALTER TABLE t ADD s int GENERATED ALWAYS AS IDENTITY ==> COPY t (n) FROM STDIN ==> t_s_seq
          ALTER TABLE t ADD s serial; CREATE VIEW v AS SELECT n FROM t ==> INSERT INTO v VALUES (2) ==> t_s_seq
          CREATE SEQUENCE "S"; CREATE SEQUENCE s ==> SELECT nextval('public."S"'::regclass) ==> "S"
          CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s') AS m ==> TABLE v ==> s
          CREATE SEQUENCE s; CREATE DOMAIN d int DEFAULT nextval('s'); ALTER TABLE t ADD m d ==> INSERT INTO t VALUES (2) ==> s
          """)
  void listsTheSequences(String setUp, String sql, String sequence) throws SQLException {
    run(setUp);
    Reach reach = reach(sql);
    String oid = Jdbc.query(connection, "SELECT '" + sequence + "'::regclass::oid");
    assertThat(reach.sequences()).containsExactly(Long.valueOf(oid));
    assertThat(Analyses.describe(reach.effects()))
        .contains("ADVANCES_SEQUENCE")
        .doesNotContain("ANY_SEQUENCE", "UNKNOWN");
  }

  @Test
  void looksInEverySchema() throws SQLException {
    for (int i = 0; i <= Node.MAX_SEQUENCES; i++) {
      run("CREATE SCHEMA s" + i + " CREATE TABLE u (n serial)");
    }
    assertThat(Analyses.describe(reach("TABLE u").effects())).isEqualTo("NONE");
    assertThat(Analyses.describe(reach("INSERT INTO u VALUES (1)").effects()))
        .contains("ANY_SEQUENCE");
    run("CREATE SCHEMA other CREATE VIEW u AS SELECT public.trap(1)");
    assertThat(reach("TABLE u").settings().names(SettingUses.LASTING)).containsExactly("app.hit");
  }

  @Test
  void ignoresWhatTheClientsPathPutsFirst() throws SQLException {
    run(
        "CREATE SCHEMA first; CREATE VIEW v AS SELECT trap(1)",
        """
        DO $$ DECLARE o record; BEGIN
          FOR o IN SELECT oid, oprname, oprleft::regtype l, oprright::regtype r FROM pg_operator
            WHERE oprkind = 'b' AND oprname IN ('=', '<>', '<', '<=', '>', '>=', '~', '&', '-', '||')
              AND ARRAY[oprleft, oprright] <@ '{oid,name,text,int2,int4,"\\"char\\""}'::regtype[]::oid[]
          LOOP
            EXECUTE format('CREATE FUNCTION first.f%s(%s, %s) RETURNS point LANGUAGE sql AS %L',
              o.oid, o.l, o.r, 'SELECT point(1, 1)');
            EXECUTE format('CREATE OPERATOR first.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = first.f%s)',
              o.oprname, o.l, o.r, o.oid);
          END LOOP;
        END $$\
        """,
        "CREATE TEMP TABLE pg_class (); CREATE TEMP TABLE text (); CREATE TEMP TABLE oid ()",
        "SET search_path = first, pg_catalog; SET standard_conforming_strings = off");
    assertThat(reach("TABLE v").settings().names(SettingUses.LASTING)).containsExactly("app.hit");
  }

  @Test
  void takesANameInAnotherEncodingForAnyThatIsNotAscii() throws SQLException {
    run("CREATE VIEW \"añil\" AS SELECT trap(1) AS m; CREATE TABLE \"öl\" ()");
    assertThat(reach("TABLE öl").settings().names(SettingUses.LASTING)).isEmpty();
    assertThat(
            reach("TABLE añil".getBytes(ISO_8859_1), new Dialect(true, "LATIN1"))
                .settings()
                .names(SettingUses.LASTING))
        .containsExactly("app.hit");
    // Bytes that are not UTF-8 must not make the query fail.
    assertThat(
            reach("TABLE añil".getBytes(ISO_8859_1), Analyses.USUAL)
                .settings()
                .names(SettingUses.LASTING))
        .containsExactly("app.hit");
  }

  @Test
  void findsUtf8NamesInADatabaseWithAnotherEncoding() throws SQLException {
    Database latin = database.asSuperuser().named(database.name() + "_latin");
    database
        .asSuperuser()
        .execute(
            "CREATE DATABASE " + latin.name() + " ENCODING LATIN1 LOCALE 'C' TEMPLATE template0");
    try (latin;
        Connection other = latin.connect()) {
      Jdbc.execute(
          other, "CREATE VIEW añil AS SELECT setseed(0)::text; CREATE VIEW v AS TABLE añil");
      for (String sql : List.of("TABLE añil", "TABLE v")) {
        Reach reach = reach(other, sql.getBytes(UTF_8), Analyses.USUAL);
        assertThat(Analyses.describe(reach.effects())).isEqualTo("SEED|UNSHAREABLE");
      }
    }
  }

  @Test
  void doesNotWaitForTableLocks() throws SQLException {
    try (Database locked = Postgres.shared().createDatabase();
        Connection locker = locked.connect();
        Connection asker = locked.connect("options", "-c lock_timeout=1s")) {
      Jdbc.execute(locker, "CREATE TABLE u (n serial CHECK (n > 0)); CREATE VIEW v AS TABLE u");
      Jdbc.execute(locker, "BEGIN", "LOCK v");
      Reach reach = reach(asker, "INSERT INTO v DEFAULT VALUES".getBytes(UTF_8), Analyses.USUAL);
      assertThat(reach.sequences()).hasSize(1);
    }
  }

  private void run(String... statements) throws SQLException {
    Jdbc.execute(connection, statements);
  }

  private Reach reach(String sql) {
    return reach(sql.getBytes(UTF_8), Analyses.USUAL);
  }

  private Reach reach(byte[] sql, Dialect dialect) {
    return reach(connection, sql, dialect);
  }

  private static Reach reach(Connection on, byte[] sql, Dialect dialect) {
    return new Catalog(
            AtomicLong::new,
            () -> 0,
            (millis, task) -> {
              if (millis == 0) {
                task.run();
              }
            },
            new Stats(),
            bytes -> {})
        .resolve(
            List.of(new Analyzer(bytes -> {}).analyze(sql, 0, sql.length, dialect)),
            0,
            new JdbcRunner(on))
        .await()
        .get(0);
  }
}
