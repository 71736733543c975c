package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Programs;
import dev.carpool.fixture.Subprocess;
import dev.carpool.fixture.Wire;
import dev.carpool.pooler.Pooler;
import dev.carpool.stats.Counter;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What the built jar tells an operator: metrics, holders and advice. */
class InsightIT {
  private static final String[] SETTINGS = {"max_pool_size: 2", "log_wait_threshold: 100ms"};
  private static final Pattern METRIC = Pattern.compile("\\b(carpool|jvm|process)_[a-z_]+");

  @TempDir static Path directory;
  private static Site site;

  @BeforeAll
  static void start() {
    site = new Site(directory, 1, SETTINGS);
    site.pooled.query("SELECT 1");
  }

  @AfterAll
  static void stop() {
    site.close();
  }

  private static Set<String> names(String text) {
    return METRIC.matcher(text).results().map(match -> match.group()).collect(Collectors.toSet());
  }

  @Test
  void promtoolAcceptsTheMetricsAndTheRules() throws IOException {
    Programs.checkMetrics(site.get("/metrics").body(), directory);
    var queries = new JsonArray();
    var grafana = new JsonObject(Files.readString(Path.of("conf/grafana-dashboard.json")));
    for (Object panel : grafana.getJsonArray("panels")) {
      for (Object target : ((JsonObject) panel).getJsonArray("targets", new JsonArray())) {
        String query = ((JsonObject) target).getString("expr").replace("$__rate_interval", "1m");
        queries.add(JsonObject.of("record", "panel" + queries.size(), "expr", query));
      }
    }
    assertThat(queries).isNotEmpty();
    Path rules = directory.resolve("panels.yaml");
    Files.writeString(
        rules,
        JsonObject.of("groups", JsonArray.of(JsonObject.of("name", "panels", "rules", queries)))
            .encode());
    String alerts = Path.of("conf/alerts.yaml").toAbsolutePath().toString();
    Subprocess.run(
            List.of(Programs.find("promtool"), "check", "rules", alerts, rules.toString()),
            Map.of())
        .orThrow();
  }

  @Test
  void everyAlertFiresOnItsSymptomAndOnNothingElse() throws IOException {
    Path cases =
        Path.of("src/test/resources/dev/carpool/e2e/admin/alerts-test.yaml").toAbsolutePath();
    Subprocess.run(List.of(Programs.find("promtool"), "test", "rules", cases.toString()), Map.of())
        .orThrow();
    assertThat(Files.readString(cases))
        .contains(
            Pattern.compile("alert: (\\w+)")
                .matcher(Files.readString(Path.of("conf/alerts.yaml")))
                .results()
                .map(alert -> '"' + alert.group(1) + '"')
                .toArray(String[]::new));
  }

  @ParameterizedTest
  @ValueSource(strings = {"conf/alerts.yaml", "conf/grafana-dashboard.json", "docs/metrics.md"})
  void usesOnlyNamesAndLabelsThatAreServed(String file) throws IOException {
    String text = Files.readString(Path.of(file));
    String served = site.get("/metrics").body();
    assertThat(names(text)).isNotEmpty().isSubsetOf(names(served));
    Pattern.compile("(reason|state|verdict)=~?\"([a-z_|]+)\"")
        .matcher(text)
        .results()
        .forEach(
            match ->
                Stream.of(match.group(2).split("\\|", -1))
                    .forEach(
                        value ->
                            assertThat(served).contains(match.group(1) + "=\"" + value + '"')));
  }

  @Test
  void theReferenceHasEveryMetricAndEveryReason() throws IOException {
    String reference = Files.readString(Path.of("docs/metrics.md"));
    var served =
        Pattern.compile("TYPE (carpool_\\w+)|carpool_.*(?:reason|state|result)=\"(\\w+)\"");
    assertThat(
            served
                .matcher(site.get("/metrics").body())
                .results()
                .map(m -> m.group(m.group(1) == null ? 2 : 1))
                .distinct())
        .isNotEmpty()
        .allMatch(name -> reference.contains("`" + name + "`"));
    // A reason that has not occurred has no series.
    assertThat(Pooler.COUNTING).isNotEmpty();
    assertThat(Counter.all())
        .allMatch(
            counter ->
                counter.reason() == null || reference.contains("`" + counter.reason() + "`"));
  }

  @Test
  void countsAreExact() {
    try (Database other = site.server.createDatabase()) {
      String label = '"' + other.name() + '"';
      try (Wire client = new Wire(other.via(site.pooled.port())).login()) {
        client.sql("BEGIN", "SELECT pg_sleep(0.05)", "COMMIT", "CREATE TEMP TABLE t ()");
        client.fails("22012", "SELECT 1 / 0");
        eventually().until(() -> site.metric("carpool_client_connections", label, "pinned") == 1);
      }
      eventually()
          .untilAsserted(
              () -> assertThat(site.metric("carpool_client_closes_total", label, "left")).isOne());
      Http scrape = site.get("/metrics");
      assertThat(scrape.sum("carpool_requests_started_total", label)).isEqualTo(5);
      assertThat(scrape.sum("carpool_requests_completed_total", label)).isEqualTo(5);
      assertThat(scrape.sum("carpool_transactions_total", label)).isEqualTo(3);
      assertThat(scrape.sum("carpool_query_duration_seconds_bucket", label, "+Inf")).isEqualTo(5);
      assertThat(scrape.sum("carpool_query_duration_seconds_sum", label)).isGreaterThan(0.05);
      assertThat(scrape.sum("carpool_transaction_duration_seconds_count", label)).isEqualTo(3);
      assertThat(scrape.sum("carpool_errors_total", label)).isEqualTo(1);
      assertThat(scrape.sum("carpool_pins_total", label, "temp_objects")).isEqualTo(1);
      assertThat(scrape.sum("carpool_client_connections", label)).isZero();
      assertThat(scrape.sum("carpool_sent_bytes_total", label)).isPositive();
      assertThat(scrape.sum("carpool_event_loop_lag_seconds_count")).isPositive();
    }
  }

  @Test
  void aQueueIsExplainedByItsHoldersEverywhereAndWithoutLiterals() {
    try (Wire open = site.client("application_name", "forgot-commit");
        Wire locker = site.client("application_name", "<i>migrator</i>");
        Wire waiter = site.client("application_name", "victim")) {
      String pid = open.sql("BEGIN", "SELECT pg_backend_pid() WHERE 'secret' <> ''").value();
      locker.sql("SELECT pg_advisory_lock(987654)");
      site.awaitClients("pinned", 1);
      waiter.send(query("SELECT pg_sleep(0), 'secret'"));
      site.awaitClients("waiting", 1);

      List<Map<String, String>> waits = site.show("WAITS");
      assertThat(waits)
          .extracting(
              row -> row.get("role") + " " + row.get("state") + " " + row.get("application_name"))
          .containsExactly(
              "holds idle_in_transaction forgot-commit",
              "holds pinned <i>migrator</i>",
              "waits waiting victim");
      assertThat(waits.get(0)).containsEntry("server_pid", pid);
      assertThat(waits.get(0).get("statement")).containsIgnoringCase("pg_backend_pid");
      assertThat(waits.get(1)).containsEntry("pin", "advisory_lock");
      assertThat(waits.get(2).get("statement")).containsIgnoringCase("pg_sleep");

      eventually().until(() -> site.process.log().contains("forgot-commit"));
      assertThat(
              site.process
                  .log()
                  .lines()
                  .filter(line -> line.contains("forgot-commit"))
                  .findFirst()
                  .orElseThrow())
          .contains("long wait", "idle_in_transaction", "advisory_lock", pid);
      assertThat(waits + site.process.log() + site.get("/status.json").body())
          .doesNotContain("secret", "(987654)");
      assertThat(site.metric("carpool_longest_wait_seconds")).isGreaterThan(0.1);
      open.sql("COMMIT");
      waiter.ready();
    }
  }

  @Test
  void followingTheAdviceRemovesTheQueue() throws Exception {
    var stop = new AtomicBoolean();
    try (Database other = site.server.createDatabase()) {
      var load =
          CompletableFuture.runAsync(
              () ->
                  Parallel.run(
                      12,
                      index -> {
                        try (Wire client = new Wire(other.via(site.pooled.port())).login()) {
                          while (!stop.get()) {
                            client.sql("BEGIN", "SELECT pg_sleep(0.02)", "COMMIT");
                          }
                        }
                      }));
      String label = '"' + other.name() + '"';
      Supplier<Map<String, String>> advice =
          () -> site.show("ADVICE", "subject", other.name() + "/" + other.user()).get(0);
      try {
        eventually().until(() -> site.show("CLIENTS", "database", other.name()).size() == 12);
        awaitSamples();
        // On a busy machine a holder can look idle for a moment.
        Map<String, String> row =
            eventually().until(advice::get, found -> "too_few".equals(found.get("verdict")));
        assertThat(row).containsEntry("current", "2");

        String advised = row.get("advised");
        site.reload(
            SETTINGS[0],
            SETTINGS[1],
            "databases: {" + other.name() + ": {max_pool_size: " + advised + "}}");
        eventually().until(() -> site.metric("carpool_client_connections", label, "waiting") == 0);
        awaitSamples();
        for (int look = 0; look < 20; look++) {
          assertThat(site.show("POOLS", "database", other.name()).get(0))
              .containsEntry("cl_waiting", "0");
        }
        assertThat(advice.get()).containsEntry("verdict", "ok").containsEntry("advised", advised);
      } finally {
        stop.set(true);
        load.get(20, TimeUnit.SECONDS);
      }
    }
    assertThat(site.show("ADVICE", "setting", "max_connections").get(0))
        .containsEntry("current", site.server.admin().query("SHOW max_connections"));
  }

  /** Waits until a whole second has been measured. */
  private static void awaitSamples() {
    Supplier<Integer> samples =
        () -> new JsonObject(site.get("/status.json").body()).getJsonArray("timeline").size();
    int before = samples.get();
    eventually().pollInterval(Duration.ofMillis(100)).until(() -> samples.get() >= before + 2);
  }
}
