package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.refused;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static dev.carpool.fixture.Postgres.PASSWORD;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.config.ConfigLoader;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** {@code backend_password_command}, with a script that stands for a cloud's token service. */
class PasswordCommandTest {
  private final Database direct = Postgres.shared().createDatabase();
  @TempDir Path directory;

  @AfterEach
  void drop() {
    direct.close();
  }

  @Test
  void poolersShareOneRunAndARefusalBringsAnother() throws Exception {
    script("sleep 0.2; echo " + PASSWORD);
    try (var pooler = start("poolers: 2")) {
      Parallel.run(6, index -> pooler.client().sql("SELECT 1"));
      assertThat(runs()).containsExactly(direct.user() + "@" + direct.address());
      rotate("second");
      script("echo second");
      eventually().until(() -> Logins.getsIn(pooler.front()) && runs().size() == 2);
      // PostgreSQL is asked about the new password, and no further run is needed.
      pooler.kill("true");
      admitted(pooler.front());
      assertThat(runs()).hasSize(2);
    }
  }

  @Test
  void aNameIsNeverACommand() throws Exception {
    script("echo " + PASSWORD);
    String name = "$(echo x); `echo y` z";
    try (var pooler = start()) {
      refused("28P01", pooler.front().as(name, ""));
      assertThat(runs().get(0)).isEqualTo(name + "@" + direct.address());
    }
  }

  @Test
  void renewalNeedsNoLoginAndItsFailureCostsConnectedClientsNothing() throws Exception {
    script("echo " + PASSWORD);
    try (var pooler =
        start("backend_password_refresh: 100ms", "server_lifetime: 200ms", "max_pool_size: 2")) {
      Wire holder = pooler.holder();
      Wire other = pooler.client();
      script("exit 1");
      awaitRuns(3);
      admitted(pooler.front());

      rotate("second");
      pooler.kill("state = 'idle'");
      awaitRuns(12);
      pooler.enqueue(other, query("SELECT 'waited'"));
      awaitRuns(3);
      String backend = holder.value("SELECT pg_backend_pid()");
      holder.sql("COMMIT");
      assertThat(other.ready().value()).isEqualTo("waited");
      assertThat(other.value("SELECT pid FROM pg_stat_activity WHERE pid = pg_backend_pid()"))
          .isEqualTo(backend);

      // Not while Carpool is still asking what that transaction left.
      awaitRuns(3);
      pooler.kill("true");
      pooler.awaitBackends(0, "true");
      pooler.enqueue(other, query("SELECT 'again'"));
      awaitRuns(3);
      script("echo second");
      assertThat(other.ready().value()).isEqualTo("again");
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "echo hidden; echo hidden >&2; exit 3 | exit status was 3",
        "yes hidden | printed more than",
        "echo | not a password",
        "echo hidden; sleep 47 | did not end within"
      })
  void aCommandThatNeverWorkedFailsTheLoginAndShowsNothing(String script, String reason)
      throws Exception {
    script(script);
    try (var pooler =
        start("backend_connect_timeout: " + (script.contains("sleep") ? "300ms" : "5s"))) {
      assertThat(refused("57000", pooler.front()))
          .contains(reason)
          .doesNotContain("hidden", directory.toString());
      assertThat(pooler.carpool().config().rows().toString()).doesNotContain(directory.toString());
    }
  }

  @Test
  void itNeverVouchesForAPasswordThatNobodyChecked() throws Exception {
    script("echo " + PASSWORD);
    try (var pooler = start("auth_type: auto")) {
      refused("28P01", pooler.front().as(direct.user(), "wrong"));
      admitted(pooler.front());
      assertThat(directory.resolve("runs")).doesNotExist();
    }
  }

  @Test
  void aCommandLineInOneStringIsRefusedAndNotShown() {
    assertThatThrownBy(() -> ConfigLoader.parse("backend_password_command: vault read hidden"))
        .hasMessageContaining("a list of a program")
        .hasMessageNotContaining("hidden");
  }

  private EmbeddedCarpool start(String... settings) {
    String method =
        Stream.of(settings).anyMatch(line -> line.startsWith("auth_type"))
            ? ""
            : "auth_type: trust\n";
    String command = method + "backend_password_command: [sh, " + directory.resolve("script") + "]";
    return EmbeddedCarpool.start(
        direct, Stream.concat(Stream.of(command), Stream.of(settings)).toArray(String[]::new));
  }

  private void script(String text) throws IOException {
    Path next =
        Logins.file(
            directory, "echo \"$PGUSER@$PGHOST:$PGPORT\" >> " + directory.resolve("runs"), text);
    Files.move(next, directory.resolve("script"), StandardCopyOption.ATOMIC_MOVE);
  }

  private void rotate(String password) {
    direct.asSuperuser().execute("ALTER ROLE " + direct.user() + " PASSWORD '" + password + "'");
  }

  private List<String> runs() throws IOException {
    return Files.readAllLines(directory.resolve("runs"));
  }

  private void awaitRuns(int more) throws IOException {
    int before = runs().size();
    eventually().until(() -> runs().size() >= before + more);
  }
}
