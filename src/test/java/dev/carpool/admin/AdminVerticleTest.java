package dev.carpool.admin;

import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.admin.metrics.Metrics;
import dev.carpool.config.ConfigLoader;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Programs;
import io.vertx.core.Vertx;
import io.vertx.core.json.JsonObject;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The HTTP side on made-up poolers, for sizes and names that are slow to set up for real. */
class AdminVerticleTest {
  private static final String HOSTILE = "<img src=x onerror=\"alert(1)\">\\\n} 1";

  @TempDir Path directory;
  private final Metrics metrics = new Metrics();
  private final Vertx vertx = metrics.vertx(options -> Vertx.builder().with(options));
  private FakeControl control;
  private int port;

  private void start(String yaml) {
    control = new FakeControl("poolers: 1\n" + yaml);
    var admin = new AdminVerticle(control, metrics, "1.2.3");
    vertx.deployVerticle(admin).await();
    admin.listen(false).await();
    port = admin.port();
  }

  @AfterEach
  void stop() {
    vertx.close().await();
    metrics.close();
  }

  private static String basic(String login) {
    return "Authorization: Basic " + Base64.getEncoder().encodeToString(login.getBytes(UTF_8));
  }

  @Test
  void poolsPastTheLabelLimitAreSummed() {
    start("");
    control.pools.put(
        0, IntStream.range(0, 1000).mapToObj(i -> control.pool(i, "db" + i, 3)).toList());
    Http scrape = Http.get(port, "/metrics");
    assertThat(scrape.body().lines().filter(line -> line.startsWith("carpool_pools{"))).hasSize(21);
    assertThat(scrape.sum("carpool_pools")).isEqualTo(1000);
    assertThat(scrape.sum("carpool_client_connections", "(other)", "\"idle\"")).isEqualTo(980);
    assertThat(scrape.sum("carpool_requests_completed_total")).isEqualTo(3000);
  }

  @Test
  void hostileNamesStayTextInLabels() throws IOException {
    start("");
    control.pools.put(0, List.of(control.pool(1, HOSTILE, 3)));
    Http scrape = Http.get(port, "/metrics");
    assertThat(scrape.sum("carpool_pools", "onerror=\\\"alert(1)\\\">\\\\\\n} 1\"")).isEqualTo(1);
    Programs.checkMetrics(scrape.body(), directory);
  }

  @Test
  void aPageIsBoundedAndAnOddQueryDoesNoHarm() {
    start("");
    control.pools.put(
        0, IntStream.range(0, 1000).mapToObj(i -> control.pool(i, "db" + i, 3)).toList());
    assertThat(pools("").getJsonArray("rows")).hasSize(25);
    assertThat(pools("pools=999999999").getInteger("from")).isEqualTo(975);
    assertThat(pools("pools=-25").getInteger("from")).isZero();
    assertThat(pools("pools=50&filter=ann+DB99").getJsonArray("rows")).hasSize(11);
    assertThat(pools("filter=(%5B").getInteger("total")).isZero();
    assertThat(Http.get(port, "/status.json?filter=%zz").status()).isEqualTo(400);
  }

  private JsonObject pools(String query) {
    return new JsonObject(Http.get(port, "/status.json?" + query).body()).getJsonObject("pools");
  }

  @Test
  void readinessFollowsTheProcess() {
    start("");
    assertThat(Http.get(port, "/readyz").status()).isEqualTo(200);
    control.ready = false;
    assertThat(Http.get(port, "/readyz").status()).isEqualTo(503);
    assertThat(Http.get(port, "/healthz").status()).isEqualTo(200);
  }

  @Test
  void servesOnlyItsOwnFilesAndOnlyForReading() {
    start("");
    assertThat(Http.get(port, "/").headers())
        .contains("default-src 'none'")
        .doesNotContain("unsafe");
    assertThat(Http.get(port, "/Routes.class").status()).isEqualTo(404);
    assertThat(Http.send(port, "POST /status.json", "localhost").status()).isEqualTo(405);
  }

  @ParameterizedTest
  @CsvSource({"localhost:1,200", "[::1]:1,200", "rebound.test,403", "127.0.0.1.rebound.test,403"})
  void withNoLoginTheHostMustBeLoopback(String host, int status) {
    start("");
    assertThat(Http.send(port, "GET /status.json", host).status()).isEqualTo(status);
    assertThat(Http.send(port, "GET /metrics", host).status()).isEqualTo(200);
  }

  @Test
  void withNoLoginAListenerOffLoopbackShowsNoDashboard() {
    start("");
    // The socket stays on loopback; the rule reads the setting.
    control.config = ConfigLoader.parse("http_host: 0.0.0.0");
    assertThat(Http.get(port, "/").body()).contains("http_user and http_password_file");
    assertThat(Http.get(port, "/status.json").status()).isEqualTo(403);
    for (String open : List.of("/metrics", "/healthz", "/readyz")) {
      assertThat(Http.get(port, open).status()).isEqualTo(200);
    }
  }

  @Test
  void aConfiguredLoginIsAlwaysAskedForAndMayRotate() throws IOException {
    Path password = Files.writeString(directory.resolve("password"), "first\r\n");
    start("http_user: ops\nhttp_password_file: " + password);
    assertThat(Http.get(port, "/").headers()).contains(" 401 ", "Basic realm");
    assertThat(Http.get(port, "/status.json", basic("ops:first")).status()).isEqualTo(200);
    assertThat(Http.get(port, "/status.json", basic("other:first")).status()).isEqualTo(401);
    assertThat(Http.get(port, "/metrics").status()).isEqualTo(200);

    Files.writeString(password, "second");
    assertThat(Http.get(port, "/", basic("ops:first")).status()).isEqualTo(401);
    assertThat(Http.get(port, "/", basic("ops:second")).status()).isEqualTo(200);
    Files.writeString(password, "");
    assertThat(Http.get(port, "/", basic("ops:")).status()).isEqualTo(401);
  }

  @Test
  void guessingEndsInRefusalsThatTellNothing() throws IOException {
    Path password = Files.writeString(directory.resolve("password"), "right");
    start("http_user: ops\nhttp_password_file: " + password);
    assertThat(IntStream.range(0, 60).map(i -> Http.get(port, "/", basic("ops:" + i)).status()))
        .startsWith(401)
        .contains(429);
    assertThat(Http.get(port, "/metrics").status()).isEqualTo(200);
    eventually().until(() -> Http.get(port, "/", basic("ops:right")).status() == 200);
  }

  @Test
  void aPortInUseFailsTheStart() throws IOException {
    try (var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      control = new FakeControl("");
      control.config = ConfigLoader.parse("http_port: " + taken.getLocalPort());
      var admin = new AdminVerticle(control, metrics, "1");
      vertx.deployVerticle(admin).await();
      assertThatThrownBy(() -> admin.listen(false).await())
          .hasMessageContaining("127.0.0.1:" + taken.getLocalPort())
          .hasMessageContaining("http_port");
    }
  }
}
