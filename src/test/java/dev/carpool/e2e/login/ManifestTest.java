package dev.carpool.e2e.login;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Postgres;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The Kubernetes base agrees with itself, and its configuration works once it has its secrets. */
class ManifestTest {
  @TempDir Path mounts;

  private static String read(String file) throws IOException {
    return Files.readString(Path.of("k8s", "base", file));
  }

  private static int number(String file, String key) throws IOException {
    Matcher value = Pattern.compile(Pattern.quote(key) + ": (\\d+)").matcher(read(file));
    assertThat(value.find()).as(key).isTrue();
    return Integer.parseInt(value.group(1));
  }

  @Test
  void theNumbersAndPathsAgree() throws IOException {
    Config config = ConfigLoader.parse(read("carpool.yaml"));
    assertThat(config.get(Settings.CANCEL_PEERS))
        .containsExactly(new HostPort("carpool-peers", config.get(Settings.LISTEN_PORT)));
    assertThat(
            config.get(Settings.SHUTDOWN_TIMEOUT).toSeconds()
                + number("deployment.yaml", "{seconds"))
        .isLessThan(number("deployment.yaml", "terminationGracePeriodSeconds"));
    // Every replica may be draining beside its successor. Of 100, six are for administrators.
    assertThat(
            2 * number("scaling.yaml", "maxReplicas") * config.get(Settings.MAX_SERVER_CONNECTIONS))
        .isLessThanOrEqualTo(94);
    assertThat(read("deployment.yaml"))
        .contains(
            config.files().stream().map(file -> "mountPath: " + file.getParent() + ",").toList());
  }

  @Test
  void clientsNeedTlsAndTheOperatorHasTheConsoleAndTheDashboard() throws Exception {
    Path tls = Files.createDirectory(mounts.resolve("tls"));
    Authority.Issued issued = new Authority(mounts, "ca").issue("carpool");
    Files.move(issued.cert(), tls.resolve("tls.crt"));
    Files.move(issued.key(), tls.resolve("tls.key"));
    Path secret = Files.createDirectory(mounts.resolve("secret"));
    Path password =
        Files.writeString(secret.resolve("dashboard-password"), read("dashboard-password"));
    String[] settings =
        read("carpool.yaml")
            .replace("/etc/carpool", mounts.toString())
            .replace("0.0.0.0", "127.0.0.1")
            .lines()
            .filter(line -> !line.matches("(backend|cancel_peers):.*"))
            .toArray(String[]::new);
    try (Database direct = Postgres.shared().createDatabase()) {
      Files.writeString(
          secret.resolve("userlist.txt"),
          read("userlist.txt")
              + "\"operator\" \"own\"\n\"%s\" \"%s\"\n"
                  .formatted(direct.user(), direct.password()));
      try (var pooler = EmbeddedCarpool.start(direct, settings)) {
        assertThat(pooler.front().query("SELECT 1")).isEqualTo("1");
        assertThatThrownBy(() -> pooler.front().open("sslmode", "disable"))
            .hasMessageContaining("TLS is required");
        pooler.front().named("carpool").as("operator", "own").execute("SHOW WAITS", "RESUME");

        assertThat(dashboard(pooler, "operator:")).isEqualTo(401);
        Files.writeString(password, "other");
        assertThat(dashboard(pooler, "operator:other")).isEqualTo(200);
      }
    }
  }

  private static int dashboard(EmbeddedCarpool pooler, String login) {
    String header =
        "Authorization: Basic " + Base64.getEncoder().encodeToString(login.getBytes(UTF_8));
    return Http.get(pooler.carpool().httpPort(), "/", header).status();
  }
}
