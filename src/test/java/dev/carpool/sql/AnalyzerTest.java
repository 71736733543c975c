package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class AnalyzerTest {
  private final Analyzer analyzer = new Analyzer(bytes -> {});

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          PREPARE P (int, numeric(1, 2)) AS /* x */ SELECT (1) -- y ==> PREPARE p 0 [PREPARE P (int, numeric(1, 2)) AS /* x */ SELECT (1)] [SELECT (1)]
          ;SELECT 12345;; EXECUTE "a""B"(1); ==> EXECUTE a"B 1 [EXECUTE "a""B"(1)]
          EXPLAIN (COSTS off) EXECUTE U&"!0061" UESCAPE '!' ==> EXECUTE a 0 [EXPLAIN (COSTS off) EXECUTE U&"!0061" UESCAPE '!']
          CREATE TEMP TABLE t AS EXECUTE p WITH NO DATA ==> EXECUTE p 0 [CREATE TEMP TABLE t AS EXECUTE p WITH NO DATA]
          DEALLOCATE prepare ==> DEALLOCATE prepare 0 [DEALLOCATE prepare]
          DEALLOCATE PREPARE "all" ==> DEALLOCATE all 0 [DEALLOCATE PREPARE "all"]
          DEALLOCATE PREPARE ALL ==> DEALLOCATE_ALL  0 [DEALLOCATE PREPARE ALL]
          CREATE RULE r AS ON DELETE TO t DO (SELECT 1; SELECT 2); DISCARD ALL ==> DISCARD_ALL  1 [DISCARD ALL]
          CREATE PROCEDURE p() BEGIN ATOMIC SELECT begin atomic, 1 AS end; END; RESET ALL ==> RESET_ALL  1 [RESET ALL]
          RESET ROLE ==> RESET role 0 [RESET ROLE]
          SET "App".X TO DEFAULT ==> RESET app.x 0 [SET "App".X TO DEFAULT]
          SET LOCAL TIME ZONE LOCAL ==> RESET_LOCAL timezone 0 [SET LOCAL TIME ZONE LOCAL]
          """)
  void findsCommands(String sql, String expected) {
    List<Command> commands = analyze(sql).commands();
    assertThat(commands).hasSize(1);
    Command c = commands.get(0);
    String found =
        "%s %s %d [%s]".formatted(c.kind(), c.name(), c.index(), sql.substring(c.start(), c.end()));
    found += c.bodyStart() < 0 ? "" : " [" + sql.substring(c.bodyStart(), c.end()) + "]";
    assertThat(found).isEqualTo(expected);
  }

  @ParameterizedTest
  @CsvSource({
    "start transaction read only,BEGIN",
    "/* x */ Begin,BEGIN",
    "END work,COMMIT",
    "abort,ROLLBACK",
    "COMMIT AND CHAIN,OTHER",
    "ROLLBACK TO a,OTHER",
    "COMMIT PREPARED 'a',OTHER",
    ";((SELECT 1)),PLANNABLE",
    "PREPARE p AS TABLE t,PLANNABLE",
    "EXPLAIN SELECT 1,OTHER",
    "DO 'BEGIN SELECT 1; END',OTHER"
  })
  void tellsTheKindOfTheFirstStatement(String sql, StatementKind kind) {
    assertThat(analyze(sql).kind()).isEqualTo(kind);
  }

  @Test
  void truncatesNamesAtACharacter() {
    assertThat(analyze("EXECUTE " + "a".repeat(70)).commands().get(0).name()).hasSize(63);
    assertThat(analyze("EXECUTE " + "é".repeat(40)).commands().get(0).name()).hasSize(62);
    assertThat(analyze("EXECUTE U&\"\\d83d\\de00\"").commands().get(0).name())
        .isEqualTo(new String("😀".getBytes(UTF_8), ISO_8859_1));
  }

  @Test
  void offsetsFitTheVeryText() {
    assertThat(analyze("SELECT 1, lastval()").sequenceCalls())
        .containsExactly(new SequenceCall(true, 10, 17, 18));
    assertThat(analyze("SELECT 100, lastval()").sequenceCalls())
        .containsExactly(new SequenceCall(true, 12, 19, 20));
    assertThat(analyze("SELECT pg_catalog.currval(f('s'))").sequenceCalls())
        .containsExactly(new SequenceCall(false, 7, 25, 32));
    assertThat(analyze("SELECT mine.currval('s')").sequenceCalls()).isEmpty();
    assertThat(analyze("CREATE VIEW v AS SELECT lastval()").sequenceCalls()).isEmpty();
  }

  @Test
  void findsParametersThatNameSettings() {
    String sql = "SELECT set_config($3::text, $1, $2), set_config($4, $1, true)";
    assertThat(analyze(sql).settingCalls())
        .extracting(SettingCall::nameParameter)
        .containsExactly(2, 3);
  }

  @ParameterizedTest
  @CsvSource(
      delimiterString = " ==> ",
      quoteCharacter = '`',
      textBlock =
          """
          SELECT a FROM t WHERE b = 1 /* one */ ==> SELECT a FROM t WHERE b = 2.5e3 /* two */
          SELECT a FROM t WHERE b IN ('x') ==> SELECT a FROM t WHERE b IN ('y', E'\\n', 3, $$z$$)
          INSERT INTO t VALUES (1, now(), 'a') ==> INSERT INTO t VALUES (2, now(), 'b'), (3, now(), 'c')
          SET LOCAL app.x = 'a' ==> SET LOCAL app.x = 'b'
          SELECT set_config('app.x', 'a', true) ==> SELECT set_config('app.x', 'b', true)
          DO 'BEGIN END' ==> DO 'BEGIN END'
          """)
  void sharesOneAnalysis(String one, String other) {
    assertThat(analyze(one)).isSameAs(analyze(other));
  }

  @Test
  void aKnownShapeAllocatesNothing() {
    byte[] text = "SELECT a FROM t WHERE b IN (1, 2) AND c = 'it''s' -- x".getBytes(UTF_8);
    var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = 0;
    for (int i = -1000; i < 10_000; i++) {
      before = i == 0 ? threads.getCurrentThreadAllocatedBytes() : before;
      analyzer.analyze(text, 0, text.length, Analyses.USUAL);
    }
    assertThat(threads.getCurrentThreadAllocatedBytes() - before).isLessThan(10_000);
  }

  @Test
  void theCacheIsBounded() {
    Analysis first = analyze("TABLE t");
    for (int i = 0; i < AnalysisCache.MAX_ENTRIES; i++) {
      analyze("TABLE t" + i);
    }
    Analysis second = analyze("TABLE t");
    assertThat(second).isNotSameAs(first);
    for (int i = 0; i < 32; i++) {
      analyze("TABLE t" + i + " ".repeat(AnalysisCache.MAX_BYTES / 32));
    }
    assertThat(analyze("TABLE t")).isNotSameAs(second);
  }

  @Test
  void shapesHoldNoLiterals() {
    assertThat(analyze("ALTER ROLE r PASSWORD 'secret' -- secret").shape())
        .isEqualTo("ALTER ROLE r PASSWORD ?");
    assertThat(analyze("SELECT t.a, f(0xBEEF)\nFROM t WHERE b=$1 AND c IN (1_234)").shape())
        .isEqualTo("SELECT t.a, f(?) FROM t WHERE b = $1 AND c IN (?)");
    assertThat(analyze("SELECT nextval('secret'), \"a, 'secret'").shape())
        .isEqualTo("SELECT nextval(?), ?");
    assertThat(analyze("SELECT " + "a, ".repeat(1000)).shape()).hasSize(1024);
  }

  @Test
  void backslashesFollowTheDialect() {
    byte[] text = "SELECT '\\'; LISTEN c --'".getBytes(UTF_8);
    assertThat(analyzer.analyze(text, 0, text.length, Analyses.USUAL).statements()).isEqualTo(2);
    assertThat(analyzer.analyze(text, 0, text.length, new Dialect(false, "UTF8")).statements())
        .isEqualTo(1);
  }

  @ParameterizedTest
  @ValueSource(strings = {"SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "GB18030"})
  void aSecondByteIsNotABackslash(String encoding) {
    byte[] text = "SELECT E'\u0095\\'; EXECUTE \u0095A --'".getBytes(ISO_8859_1);
    assertThat(analyzer.analyze(text, 0, text.length, new Dialect(true, "LATIN1")).commands())
        .isEmpty();
    assertThat(analyzer.analyze(text, 0, text.length, new Dialect(true, encoding)).commands())
        .extracting(Command::name)
        .containsExactly("\u0095A");
  }

  /** Work that grew with the square of the length would take hours. */
  @ParameterizedTest
  @Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  @ValueSource(
      strings = {
        "(",
        "+",
        "/*",
        "$a",
        "'' ",
        "a.",
        "U&'' ",
        "set_config(",
        "f('set ',",
        "(1),",
        "if ",
        "currval("
      })
  void takesLinearTimeAndLittleStack(String unit) {
    String filler = unit.repeat((1 << 20) / unit.length());
    assertThat(analyze("LISTEN c; SELECT " + filler).effects() & Effects.LISTEN).isNotZero();
    assertThat(analyze("DO $x$ BEGIN EXECUTE q; " + filler + " $x$").effects() & Effects.OPAQUE)
        .isNotZero();
  }

  @Test
  void bodiesNestedTooDeeplyAreOpaque() {
    String sql = "SELECT 1";
    for (int i = 0; i < 1000; i++) {
      sql = "DO $t" + i + "$ BEGIN " + sql + "; END $t" + i + "$";
    }
    assertThat(analyze(sql).effects() & Effects.OPAQUE).isNotZero();
  }

  @Test
  void aTextThatWouldTakeQuadraticTimeIsUnread() {
    assertThat(analyze("SELECT " + ("pg_backend_pid()," + "a,".repeat(20)).repeat(1000)).isUnread())
        .isTrue();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "a,",
        "1+",
        "(a).b=c,",
        "f(g(h(1))),",
        "a;",
        "1;SET a=b;SELECT",
        "1;INSERT INTO t(a)VALUES(1)RETURNING"
      })
  void aDenseTextIsRead(String unit) {
    byte[] text = ("SELECT " + (unit + " ").repeat(100_000)).getBytes(UTF_8);
    assertThat(Analyzer.longText(text, Analyses.USUAL).isUnread()).isFalse();
  }

  /** Puts the text in the middle of a larger array, as the relay does. */
  private Analysis analyze(String sql) {
    byte[] text = ("';" + sql + "';x").getBytes(UTF_8);
    return analyzer.analyze(text, 2, text.length - 5, Analyses.USUAL);
  }
}
