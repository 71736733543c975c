package dev.carpool.sql;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Values are made of 7, 1 and z, which nothing around them holds. */
class ShapeTest {
  private static final List<String> LITERALS =
      List.of(
          "7",
          "7_777_777",
          "0x77",
          "0X_7z",
          "0o77",
          "0b11",
          "7.7_7",
          "7_7.7_7e+7_7",
          ".7e7",
          "7e-7",
          "7zz",
          "7.zz",
          "-7_7",
          "'zz'",
          "'z'zz",
          "E'z\\'z'",
          "U&'zz' UESCAPE 'z'",
          "B'11'",
          "X'77'",
          "N'zz'",
          "$z$zz$z$",
          "'z'\n'z'");
  private static final List<String> NAMES = List.of("zz", "\"z z\"", "U&\"zz\"", "z7");
  private static final List<String> EXPRESSIONS =
      List.of(
          "select @, @, @", "insert into t values (@,@),(@,@)", "select nextval(@), lastval(), @");
  private static final List<String> OPTIONS =
      List.of(
          "SET app.y = @",
          "set local a.b to @, @",
          "set session a=@",
          "set time zone @",
          "set role @",
          "set session authorization @",
          "alter role r set app.y to @, @",
          "alter system set a = @, @",
          "alter database d set a.b=@",
          "alter table t set (a = @, b = @)",
          "create function f() returns int set a.b = @ return 2",
          "create subscription s with (a = @, b = @)",
          "alter server s options (set a @, b @)",
          "copy t from stdin (null @, quote @)");

  private final Analyzer analyzer = new Analyzer(bytes -> {});
  private final Random random = new Random(20_240_613);

  @Test
  void noValueShows() {
    for (int n = 0; n < 20_000; n++) {
      boolean option = random.nextBoolean();
      String sql =
          (random.nextBoolean() ? "select 2; " : "") + pick(option ? OPTIONS : EXPRESSIONS);
      while (sql.contains("@")) {
        int at = sql.indexOf('@');
        sql =
            sql.substring(0, at)
                + pick(option && random.nextBoolean() ? NAMES : LITERALS)
                + sql.substring(at + 1);
      }
      assertThat(shape(sql)).as(sql).doesNotContain("7", "1", "z\"", "zz", "z$");
      assertThat(Analyzer.longText(sql.getBytes(UTF_8), Analyses.USUAL).shape())
          .as(sql)
          .doesNotContain("7", "1", "z\"", "zz", "z$");
    }
  }

  @Test
  void namesStay() {
    assertThat(shape("SET LOCAL app.y = secret")).isEqualTo("SET LOCAL app.y = ?");
    assertThat(List.of("UPDATE t SET a = b, c = d", "SET TRANSACTION READ ONLY", "BEGIN READ ONLY"))
        .allMatch(sql -> shape(sql).equals(sql));
  }

  @Test
  void namesInAnyScriptStayAndControlsDoNot() {
    assertThat(shape("SELECT имя, \"名 前\" FROM 顧客 WHERE é = 'тайна'"))
        .isEqualTo("SELECT имя, \"名 前\" FROM 顧客 WHERE é = ?");
    assertThat(shape("SET app.город = Москва")).isEqualTo("SET app.город = ?");
    assertThat(shape("SELECT \"a\033\u202eb\"")).isEqualTo("SELECT \"a__b\"");
    assertThat(shape("SELECT " + "😀".repeat(2000))).endsWith("😀...");
    assertThat(shape("SELECT a" + "😀".repeat(2000))).endsWith("😀...");
  }

  private String pick(List<String> from) {
    return from.get(random.nextInt(from.size()));
  }

  private String shape(String sql) {
    return analyzer
        .analyze(sql.getBytes(UTF_8), 0, sql.getBytes(UTF_8).length, Analyses.USUAL)
        .shape();
  }
}
