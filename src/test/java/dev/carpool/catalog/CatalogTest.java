package dev.carpool.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Dialect;
import dev.carpool.sql.Effects;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.List;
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
  private final AtomicLong ddl = new AtomicLong();
  private final AtomicLong millis = new AtomicLong();
  private final Catalog catalog = new Catalog(ddl, () -> millis.get() * 1_000_000);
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
      assertThat(catalog.reach(analysis))
          .isEqualTo(new Reach(analysis.effects(), analysis.settings(), List.of()));
      millis.addAndGet(60_000);
      assertThat(catalog.refreshDue(analysis)).isFalse();
      resolve(analysis);
    }
    assertThat(runner.queries).isZero();
  }

  @Test
  void otherTextsWithTheSameNamesNeedNoQuery() {
    assertThat(catalog.reach(read)).isNull();
    Reach reach = resolve(read);
    assertThat(catalog.reach(read)).isSameAs(reach);
    assertThat(catalog.reach(analyze("SELECT 1 FROM t, v"))).isEqualTo(reach);
  }

  @Test
  void ddlFromElsewhereShowsWithinFiveSeconds() {
    resolve(read);
    database.execute(REDEFINE);
    millis.set(3_499);
    assertThat(catalog.refreshDue(read)).isFalse();
    millis.set(4_999);
    assertThat(catalog.refreshDue(read)).isTrue();
    assertThat(catalog.reach(read)).isNotNull();
    millis.set(5_000);
    assertThat(catalog.reach(read)).isNull();
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
  }

  @Test
  void aVerdictIsAsOldAsItsOldestName() {
    resolve(analyze("TABLE t"));
    millis.set(2_000);
    resolve(read);
    millis.set(5_000);
    assertThat(catalog.reach(read)).isNull();
  }

  @Test
  void countedDdlShowsAtOnce() {
    resolve(read);
    database.execute(REDEFINE);
    ddl.incrementAndGet();
    assertThat(catalog.reach(read)).isNull();
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
  }

  @Test
  void anAnswerOvertakenByDdlIsGivenButNotTrustedOrJoined() {
    Future<List<Reach>> early = catalog.resolve(List.of(read), slow);
    database.execute(REDEFINE);
    ddl.incrementAndGet();
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
    gate.complete();
    assertThat(early.await()).hasSize(1);
    assertThat(resolve(read).effects()).isEqualTo(Effects.UNSHAREABLE);
  }

  @Test
  void oneQueryRefreshesAllThatIsInUse() {
    Analysis other = analyze("SELECT lower(relname) FROM pg_class");
    resolve(read);
    resolve(other);
    runner.queries = 0;
    millis.set(4_000);
    Future<List<Reach>> refresh = catalog.resolve(List.of(read), slow);
    assertThat(catalog.refreshDue(read)).isFalse();
    assertThat(catalog.reach(read)).isNotNull();
    gate.complete();
    assertThat(refresh.succeeded()).isTrue();
    millis.set(7_000);
    assertThat(catalog.reach(read)).isNotNull();
    assertThat(catalog.reach(other)).isNotNull();
    assertThat(runner.queries).isEqualTo(1);
  }

  @Test
  void concurrentResolvesAskOnce() {
    List<Analysis> table = List.of(analyze("TABLE t"));
    Future<List<Reach>> first = catalog.resolve(table, slow);
    Future<List<Reach>> second = catalog.resolve(table, runner);
    assertThat(second.isComplete()).isFalse();
    gate.complete();
    assertThat(second.await()).isEqualTo(first.await());
    assertThat(runner.queries).isEqualTo(1);
  }

  @Test
  void aFailureTouchesOnlyItsOwnResolve() {
    Future<List<Reach>> first = catalog.resolve(List.of(read), slow);
    Future<List<Reach>> second = catalog.resolve(List.of(read), runner);
    gate.fail("connection lost");
    assertThat(first.cause()).hasMessage("connection lost");
    assertThat(second.await().get(0).effects()).isZero();
  }

  @Test
  void theCacheDropsTheOldestNames() {
    NodeCache cache = new NodeCache();
    for (int i = 0; i <= NodeCache.MAX_WEIGHT; i++) {
      cache.put(new NodeCache.Entry("r" + i, Node.NOTHING, 0, i));
    }
    assertThat(cache.get("r0")).isNull();
    assertThat(cache.get("r1")).isNotNull();
  }

  private Reach resolve(Analysis analysis) {
    return catalog.resolve(List.of(analysis), runner).await().get(0);
  }

  private static Analysis analyze(String sql) {
    byte[] text = sql.getBytes(UTF_8);
    return new Analyzer().analyze(text, 0, text.length, Dialect.DEFAULT);
  }
}
