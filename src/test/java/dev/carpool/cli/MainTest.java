package dev.carpool.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.Setting;
import dev.carpool.config.SettingScope;
import dev.carpool.config.Settings;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class MainTest {
  @TempDir Path dir;
  private final StringWriter out = new StringWriter();
  private final StringWriter err = new StringWriter();

  @Test
  void helpListsEverySetting() {
    assertThat(run("--help")).isZero();
    assertThat(out.toString())
        .contains(Settings.in(SettingScope.GLOBAL).stream().map(Setting::flag).toList())
        .contains("check", "import", "Exit status");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "--max-pool-sise 5|unknown flag --max-pool-sise; the nearest valid one is --max-pool-size",
        "--max_pool_size=5|the nearest valid one is --max-pool-size",
        "--max-pool-size lots|--max-pool-size: bad value \"lots\" for max_pool_size",
        "--max-pool-size 9 --max-pool-size 2 --min-pool-size 3|is above max_pool_size 2",
        "--backend a:0 --backend b|bad value \"a:0, b\"",
        "--application-name-add-host --tls-mode required|needs tls_cert_file",
        "--backend|Missing required parameter",
        "--config missing.yaml|missing.yaml: no such file",
        "postgres://u:pw@h/db|unexpected argument \"postgres://********@h/db\"",
        "--takeover|needs takeover_dir",
        "--takeover-dir /run --transport nio|needs the epoll transport",
        "check|Missing required parameter"
      })
  void badArgumentsGetOneLineAndStatusTwo(String arguments, String message) {
    assertThat(run(arguments.split(" ", -1))).isEqualTo(2);
    assertThat(err.toString()).contains(message).hasLineCount(1);
  }

  @Test
  void checkOpensNamedFilesUnlessToldNotTo() throws IOException {
    String file = Files.writeString(dir.resolve("c.yaml"), "auth_file: users").toString();
    assertThat(run("check", file)).isEqualTo(2);
    assertThat(err.toString()).contains(dir.resolve("users").toString());
    assertThat(run("check", "--skip-files", "--print", file)).isZero();
    assertThat(out.toString()).contains("auth_file = users\n");
  }

  @Test
  void checkDoesNotReadDirectoriesAsFiles() throws IOException {
    Path file = Files.writeString(dir.resolve("c.yaml"), "takeover_dir: .\nunix_socket_dir: .");
    assertThat(run("check", file.toString())).as("%s", err).isZero();
  }

  @Test
  void theKubernetesBasePassesCheck() {
    assertThat(run("check", "--skip-files", "k8s/base/carpool.yaml")).isZero();
  }

  @Test
  void checkParsesTheHbaFile() throws IOException {
    Files.writeString(dir.resolve("hba"), "host all all 10.0.0.0/8 magic");
    assertThat(run("check", Files.writeString(dir.resolve("c.yaml"), "hba_file: hba").toString()))
        .isEqualTo(2);
    assertThat(err.toString()).contains("magic");
  }

  @Test
  void whatImportPrintsPassesCheck() throws IOException {
    assertThat(
            run(
                "import",
                "--password-dir",
                dir.toString(),
                "src/test/resources/dev/carpool/config/pgbouncer.ini"))
        .isZero();
    assertThat(dir.resolve("reports.1.password")).hasContent("s3cr'et value");
    assertThat(Files.getPosixFilePermissions(dir.resolve("reports.1.password"))).hasSize(2);
    assertThat(
            run(
                "check",
                "--skip-files",
                Files.writeString(dir.resolve("c.yaml"), out.toString()).toString()))
        .isZero();
  }

  @Test
  void importFailsIfItsOutputWouldNotLoad() throws IOException {
    assertThat(
            run(
                "import",
                Files.writeString(dir.resolve("p.ini"), "[databases]\na = host=h").toString()))
        .isEqualTo(2);
    assertThat(err.toString()).contains("needs an edit", "line 2: a has neither auth_file");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "unlisted_databases: refuse|needs an entry under databases",
        "unlisted_users: refuse|needs auth_file or auth_query",
        "databases: {a: {auth_query: select $1}}|needs auth_user in databases.a",
        "{auth_user: a, auth_query: select 1}|the user name as $1",
        "session_settings: {options: x}|options is not a setting",
        "session_settings: {search_path: [a, b]}|expected text",
        "backend_user: owner|open to anybody",
        "unix_socket_dir: absent|not a directory"
      })
  void checkRefusesWhatCannotWork(String yaml, String message) throws IOException {
    assertThat(run("check", Files.writeString(dir.resolve("c.yaml"), yaml).toString()))
        .isEqualTo(2);
    assertThat(err.toString()).contains(message);
  }

  private int run(String... arguments) {
    return Main.commandLine(Map.of())
        .setOut(new PrintWriter(out))
        .setErr(new PrintWriter(err))
        .execute(arguments);
  }
}
