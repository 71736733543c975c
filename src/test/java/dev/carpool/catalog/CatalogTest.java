package dev.carpool.catalog;

import static dev.carpool.sql.Analyses.analyze;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.backend.InternalQuery;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** When verdicts are trusted, and how many queries they cost. */
class CatalogTest {
  private static final String REDEFINE = "CREATE OR REPLACE VIEW v AS SELECT pg_backend_pid() AS n";

  private final Database database = Postgres.shared().createDatabase();
  private final Connection connection = database.connect("options", "-c jit=off");
  private final JdbcRunner runner = new JdbcRunner(connection);
  private final AtomicLong clock = new AtomicLong();
  private final List<Runnable> timers = new ArrayList<>();
  private final Catalog catalog =
      new Catalog(
          AtomicLong::new,
          clock::get,
          (millis, task) -> (millis == 0 ? task : (Runnable) () -> timers.add(task)).run(),
          new Stats(),
          bytes -> {});
  private final Analysis read = analyze("TABLE v");
  private final Promise<Void> gate = Promise.promise();

  /** Asks at once, but holds the answer back until the gate opens. */
  private final SqlRunner slow =
      (sql, parameters) -> {
        Future<List<String[]>> rows = runner.query(sql, parameters);
        return gate.future().compose(open -> rows);
      };

  @BeforeEach
  void createView() {
    database.execute("CREATE TABLE t (n int); CREATE VIEW v AS TABLE t");
  }

  @AfterEach
  void drop() throws SQLException {
    connection.close();
    database.close();
  }

  @Test
  void textsWithoutNamesNeedNoQuery() {
    for (String sql : List.of("BEGIN", "COMMIT", "SELECT 1", "SET a.b = c", "")) {
      Analysis analysis = analyze(sql);
      assertThat(catalog.lastKnown(analysis))
          .isEqualTo(
              new Reach(
                  analysis.effects(),
                  analysis.settings(),
                  List.of(),
                  0,
                  Map.of(),
                  Set.of(),
                  false,
                  false,
                  0));
      assertThat(catalog.reach(analysis, clock.incrementAndGet())).isNotNull();
      resolve(analysis);
    }
    assertThat(runner.queries).isZero();
  }

  @Test
  void otherTextsWithTheSameNamesNeedNoQuery() {
    assertThat(catalog.lastKnown(read)).isNull();
    Reach reach = resolve(read);
    assertThat(catalog.lastKnown(read)).isSameAs(reach);
    assertThat(catalog.lastKnown(analyze("SELECT 1 FROM t, v"))).isEqualTo(reach);
  }

  @Test
  void aVerdictHoldsUntilABackendHasHeardOfLaterDdl() {
    resolve(read);
    database.execute(REDEFINE);
    clock.set(Long.MAX_VALUE / 2);
    assertThat(catalog.reach(read, 0).effects()).isZero();
    assertThat(catalog.reach(read, 1)).isNull();
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
  }

  @Test
  void aVerdictIsAsOldAsItsOldestName() {
    resolve(analyze("TABLE t"));
    clock.set(2);
    catalog.resolve(List.of(read), 0, runner).await();
    assertThat(catalog.reach(read, 0)).isNotNull();
    assertThat(catalog.reach(read, 1)).isNull();
  }

  @Test
  void anAnswerOvertakenByDdlIsGivenButNotKeptOrJoined() {
    Future<List<Reach>> early = catalog.resolve(List.of(read), clock.get(), slow);
    database.execute(REDEFINE);
    clock.incrementAndGet();
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
    gate.complete();
    assertThat(early.await()).hasSize(1);
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
  }

  @Test
  void concurrentResolvesAskOnce() {
    List<Analysis> table = List.of(analyze("TABLE t"));
    Future<List<Reach>> first = catalog.resolve(table, clock.get(), slow);
    Future<List<Reach>> second = catalog.resolve(table, clock.get(), runner);
    assertThat(second.isComplete()).isFalse();
    gate.complete();
    assertThat(second.await()).isEqualTo(first.await());
    assertThat(runner.queries).isEqualTo(1);
  }

  @Test
  void aFailureTouchesOnlyItsOwnResolve() {
    Future<List<Reach>> first = catalog.resolve(List.of(read), clock.get(), slow);
    Future<List<Reach>> second = catalog.resolve(List.of(read), clock.get(), runner);
    gate.fail("connection lost");
    assertThat(first.cause()).hasMessage("connection lost");
    assertThat(second.await().get(0).effects()).isZero();
  }

  @Test
  void aLateLookupIsAskedAgainByOneOfThoseWhoWait() {
    List<Analysis> table = List.of(analyze("TABLE t"));
    Future<List<Reach>> frozen = catalog.resolve(table, clock.get(), slow);
    Future<List<Reach>> second = catalog.resolve(table, clock.get(), runner);
    Future<List<Reach>> third = catalog.resolve(table, clock.get(), runner);
    timers.get(0).run();
    assertThat(second.result()).hasSize(1).isEqualTo(third.result());
    assertThat(frozen.isComplete()).isFalse();
    assertThat(runner.queries).isEqualTo(2);
  }

  @Test
  void aNameThatTimedOutIsAskedAgainAfterARest() {
    SqlRunner timesOut =
        (sql, parameters) -> {
          clock.addAndGet(TimeUnit.MILLISECONDS.toNanos(InternalQuery.LOOKUP_MILLIS));
          return Future.failedFuture(PgError.fatal(SqlState.QUERY_CANCELED, "timeout"));
        };
    Reach unseen = catalog.resolve(List.of(read), clock.incrementAndGet(), timesOut).await().get(0);
    assertThat(unseen.effects() & Effects.OPAQUE).isNotZero();
    assertThat(resolve(read)).isEqualTo(unseen);
    assertThat(runner.queries).isZero();
    clock.addAndGet(CatalogSql.REST_NANOS + 1);
    assertThat(catalog.reach(read, 1)).isNull();
    assertThat(resolve(read).effects()).isZero();
  }

  @Test
  void onlyANameThatOverfillsAnAnswerByItselfIsUnseen() {
    String create = "CREATE FUNCTION %s() RETURNS int LANGUAGE sql AS 'SELECT 1 /* %s */'";
    database.execute(
        create.formatted("a", "a".repeat(700_000)),
        create.formatted("b", "b".repeat(700_000)),
        create.formatted("c", "c".repeat(1_100_000)));
    assertThat(resolve(analyze("SELECT a(), b()")).effects() & Effects.OPAQUE).isZero();
    assertThat(resolve(analyze("SELECT c() FROM v")).effects() & Effects.OPAQUE).isNotZero();
    assertThat(resolve(read).effects()).isZero();
  }

  @Test
  void theCacheDropsTheOldestNames() {
    NodeCache cache = new NodeCache(bytes -> {});
    for (int i = 0; i <= NodeCache.MAX_BYTES / Node.NOTHING.weight(); i++) {
      cache.put(new NodeCache.Entry("r" + i, Node.NOTHING, i));
    }
    assertThat(cache.get("r0")).isNull();
    assertThat(cache.get("r1")).isNotNull();
  }

  @Test
  void manyPlainTablesAreReadInPages() {
    database.execute(
        "DO $$BEGIN FOR n IN 1..600 LOOP EXECUTE format('CREATE TABLE t%s ()', n); END LOOP; END$$",
        "CREATE SCHEMA other; CREATE VIEW other.t600 AS SELECT setseed(0)::text");
    for (int n = 1; n < 600; n++) {
      resolve(analyze("TABLE t" + n));
    }
    assertThat(runner.queries).isLessThan(210);
    Analysis last = analyze("TABLE t600");
    resolve(last);
    assertThat(Objects.requireNonNull(catalog.lastKnown(last)).effects() & Effects.SEED)
        .isNotZero();
  }

  private Reach resolve(Analysis analysis) {
    return catalog.resolve(List.of(analysis), clock.get(), runner).await().get(0);
  }
}
