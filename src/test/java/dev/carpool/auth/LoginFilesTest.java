package dev.carpool.auth;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.auth.StoredPassword.Plain;
import dev.carpool.config.ConfigException;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The syntax of auth_file and hba_file. */
class LoginFilesTest {
  private static final String RULES =
      """
      \uFEFF# TYPE DATABASE USER ADDRESS METHOD\r
      local     all          all                                 trust\r
      host      replication  all         10.0.0.0/8              password
      host      "all"        all         all                     reject # a database called all
      hostssl   a, "b c"     ann,"x""y"  10.1.0.0 255.255.0.0    md5
      hostnossl sameuser \\
                             /^svc_\\d+$ fd00::/8                token
      host      all          all         samehost                password
      """;

  @TempDir Path directory;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ann   | a           |           | false | false | 2
          ann   | a           |           | false | true  | 0
          ann   | a           | 10.9.9.9  | false | true  | 3
          ann   | replication | 10.9.9.9  | false | false | 0
          ann   | all         | 10.9.9.9  | true  | false | 4
          ann   | b c         | 10.1.2.3  | true  | false | 5
          x"y   | a           | 10.1.2.3  | true  | false | 5
          ann   | a           | 10.2.2.3  | true  | false | 0
          ann   | a           | 10.1.2.3  | false | false | 0
          Ann   | a           | 10.1.2.3  | true  | false | 0
          svc_1 | svc_1       | fd00::1   | false | false | 6
          svc_1 | svc_2       | fd00::1   | false | false | 0
          svc_x | svc_x       | fd00::1   | false | false | 0
          bob   | a           | 127.0.0.1 | false | false | 8
          """)
  void theFirstMatchingRuleDecides(
      String user, String database, String address, boolean tls, boolean replication, int line)
      throws IOException {
    Path file = write(RULES);
    InetAddress from = address == null ? null : InetAddress.getByName(address);
    Peer peer = new Peer(user, database, from, tls, null, replication);
    assertThat(Hba.load(file).match(peer).map(HbaRule::origin).orElse(file + ":0"))
        .isEqualTo(file + ":" + line);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "host all +admins all reject",
        "host samerole all all reject",
        "host all @admins all reject",
        "host all /[[:digit:]] all reject",
        "host all /( all reject",
        "host all all db.example.com reject",
        "host all all 10.0.0.1 reject",
        "host all all 10.0.0.0 255.0.255.0 reject",
        "host all all 10.0.0.0/33 reject",
        "host all all all ldap",
        "host all all all",
        "host all \"open all reject",
        "host all \u201cann\u201d all reject",
        "host all all all cert",
        "hostssl all all all cert map=people",
        "include other.conf"
      })
  void aRuleThatCannotBeEvaluatedIsAnErrorAtItsLine(String rule) throws IOException {
    Path file = write("local all all trust\n" + rule);
    assertThatThrownBy(() -> Hba.load(file))
        .isInstanceOf(ConfigException.class)
        .hasMessageStartingWith(file + ":2: ");
  }

  @Test
  void authFileTakesPgBouncersFormatAsEditorsSaveIt() throws IOException {
    AuthFile users =
        AuthFile.load(
            write(
                """
                \uFEFF"a" "old"\r
                ; note\r
                \r
                  "a"\t"p ""q"" é" ""\r
                "b" ""
                """));
    assertThat(users.find("a")).contains(new Plain(Credential.password("p \"q\" é")));
    assertThat(users.find("a").toString()).doesNotContain("é");
    assertThat(users.find("b")).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "ann hunter2",
        "\"ann\" \"hunter2",
        "\"ann\" \"hunter2\"x\"",
        "\"ann\" \"SCRAM-SHA-256$4096:hunter2\"",
        "\"ann\" \"SCRAM-SHA-256$4096:AAAA$hunter2:AAAA\""
      })
  void aBadEntryIsNamedByItsLineAndNeverQuoted(String line) throws IOException {
    Path file = write("\n" + line);
    assertThatThrownBy(() -> AuthFile.load(file))
        .hasMessageStartingWith(file + ":2: ")
        .hasMessageNotContaining("hunter2");
  }

  private Path write(String content) throws IOException {
    return Files.writeString(directory.resolve("file"), content);
  }

  @Test
  void aRuleTakesNamesFromFilesAndFromTheFilesThatTheyName() throws IOException {
    Path staff = Files.createDirectory(directory.resolve("lists")).resolve("staff");
    Files.writeString(staff, "ann, bob # eve\n@more \"@di\"\n");
    Path more = Files.writeString(staff.resolveSibling("more"), "cy");
    Path file = Files.writeString(directory.resolve("hba"), "local all @lists/staff peer");
    Hba rules = Hba.load(file);
    assertThat(List.of("ann", "bob", "cy", "@di", "eve", "@more"))
        .filteredOn(
            user -> rules.match(new Peer(user, "app", null, false, null, false)).isPresent())
        .containsExactly("ann", "bob", "cy", "@di");
    Files.writeString(more, "@staff");
    assertThatThrownBy(() -> Hba.load(file)).hasMessageContainingAll(file + ":1", "nested");
    Files.delete(more);
    assertThat(Hba.listsOf(file)).containsExactlyInAnyOrder(staff, more);
  }
}
