package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.fixture.Browser;
import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Programs;
import dev.carpool.fixture.Wire;
import dev.carpool.standby.StandbyRouter;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What an operator sees in a browser, and in SHOW ADVICE, when things go wrong. */
class DashboardTest {
  private static final String ADMIN = "admin_users: " + Postgres.SUPERUSER;
  private static final String HOSTILE = "<img src=x onerror=alert(1)>";
  private static final String LONG_NAME =
      "the_tenant_whose_name_goes_on_and_on_and_only_differs_at_";
  private static final int TENANTS = 60;

  private static Cluster server;
  private static Browser browser;

  @BeforeAll
  static void start() throws IOException {
    browser = new Browser(Programs.find("chromium", "chromium-browser", "google-chrome"));
    server = Postgres.cluster().start();
  }

  @AfterAll
  static void stop() {
    if (browser != null) {
      browser.close();
    }
    if (server != null) {
      server.close();
    }
  }

  @AfterEach
  void leave() {
    assertThat(browser.text("body")).doesNotContain("NaN", "undefined", "null", "false");
    browser.open("about:blank");
    assertThat(browser.complaints()).isEmpty();
  }

  @Test
  void aDeadHostAStuckPoolerAndADeadCarpoolEachShowAsWhatTheyAre() throws IOException {
    try (var carpool =
        EmbeddedCarpool.start(server.admin(), ADMIN, "backend_check_interval: 100ms")) {
      open(carpool);
      int port = carpool.carpool().port();
      sees("#hosts", server.address() + " up");
      sees("#welcome", "psql -h 127.0.0.1 -p " + port);
      sees("#listeners", "127.0.0.1:" + port);
      sees("#health", "healthy");
      assertThat(browser.text("#tiles, #pools")).isEmpty();

      server.stop();
      sees(".incident", "PostgreSQL at " + server.address() + " is down", "refused");
      sees("#health", "1 problem");
      assertLegible();
      server.start();
      sees("#health", "healthy");

      Wire console = carpool.console();
      Wire client = carpool.client("application_name", "victim");
      client.sql("SELECT 1");
      server.stop();
      sees("#hosts", server.address() + " down");
      client.send(query("SELECT 2"));
      sees("#incidents", "is down", "1 request waiting", "victim");
      sees("#pools", "postgres/postgres down");
      assertThat(verdicts(console)).containsExactly("down");
      server.start();
      client.ready();

      var thaw = new Semaphore(0);
      freezePooler(carpool, thaw);
      try {
        sees(".incident", "Pooler 0 is stuck");
        sees("#holders", "Not known");
        assertThat(
                Http.get(carpool.carpool().httpPort(), "/metrics")
                    .sum("carpool_incidents", "stuck"))
            .isEqualTo(1);
      } finally {
        thaw.release();
      }
      sees("#health", "healthy");
    }
    sees("#health", "no answer");
    assertThat(browser.text("#stale"))
        .matches("Carpool cannot be reached. These figures are from \\d+:\\d+:\\d+.*, \\d+ s ago.");
    assertLegible();
  }

  @Test
  void eachHostsShareOfTheReadsShowsWithTheReasonsForTheRest() throws IOException {
    try (Cluster standby = server.standby();
        var carpool =
            EmbeddedCarpool.start(
                server.admin(),
                ADMIN,
                "standby_reads: true",
                "backend: [%s, %s]".formatted(server.address(), standby.address()))) {
      open(carpool);
      Wire client = carpool.client();
      Wire console = carpool.console();
      eventually()
          .until(
              () ->
                  client.value("SELECT abs(-1)").equals("1")
                      && carpool.count(StandbyRouter.READS) > 0);
      client.sql("SELECT version()");
      sees("#hosts", "since the start", "%");
      sees("#primaryReads", "no standby", "server bound 1");
      assertThat(Site.show(console, "HOSTS").get(1))
          .containsEntry("reads", "1")
          .extractingByKey("read_share")
          .asString()
          .startsWith("0.");
      assertThat(Site.show(console, "HOSTS").get(0).get("read_reasons")).endsWith("server_bound 1");
      assertLegible();
    }
  }

  @Test
  void aLaggingStandbyIsAProblemUntilItHasCaughtUp() {
    try (Cluster standby = server.standby();
        var carpool =
            EmbeddedCarpool.start(
                server.admin(),
                ADMIN,
                "backend_max_lag: 1s",
                "backend: [%s, %s]".formatted(server.address(), standby.address()))) {
      open(carpool);
      Wire client = carpool.client();
      Wire console = carpool.console();
      standby.admin().execute("SELECT pg_wal_replay_pause()");
      eventually()
          .untilAsserted(
              () -> {
                client.sql("COMMENT ON DATABASE postgres IS 'a write'");
                assertThat(verdicts(console)).startsWith("behind");
              });
      sees(".incident", "The standby at " + standby.address() + " is not used", "backend_max_lag");
      sees("#hosts", standby.address() + " lagging");

      standby.admin().execute("SELECT pg_wal_replay_resume()");
      sees("#health", "healthy");
    }
  }

  @Test
  void idleTransactionsComeFirstWithTheirPidsTheirVictimsAndTheRemedy() throws IOException {
    try (var carpool = EmbeddedCarpool.start(server.admin(), ADMIN, "max_pool_size: 2")) {
      open(carpool);
      Wire console = carpool.console();
      Wire waiter = carpool.client("application_name", "victim");
      Wire first = carpool.client("application_name", "forgot-commit");
      Wire second = carpool.client("application_name", HOSTILE);
      String pid = first.sql("BEGIN", "SELECT pg_backend_pid() WHERE 'secret' <> ''").value();
      second.sql("BEGIN", "SELECT 1");
      waiter.send(query("SELECT pg_sleep(0)"));

      sees(
          ".incident",
          "idle transactions hold the connections",
          "1 request waiting",
          "idle_transaction_timeout",
          "forgot-commit",
          HOSTILE,
          pid,
          "victim");
      assertThat(browser.text("main")).doesNotContain("secret", "max_pool_size");
      assertThat(
              browser.eval(
                  "document.querySelector('.incident').getBoundingClientRect().bottom < innerHeight"))
          .isEqualTo("true");
      assertThat(verdicts(console)).startsWith("held_idle").doesNotContain("too_few");
      eventually()
          .untilAsserted(
              () -> assertThat(browser.text(".legend")).containsPattern("[\\d.]+ s longest"));
      assertLegible();

      browser.eval("getSelection().selectAllChildren(document.querySelector('#holders td.code'))");
      String selected = browser.eval("getSelection().toString()");
      first.sql("COMMIT");
      waiter.ready();
      sees("#health", "healthy");
      assertThat(browser.eval("getSelection().toString()"))
          .isEqualTo(selected)
          .contains("pg_backend_pid");
      browser.eval("getSelection().removeAllRanges()");
      eventually().until(() -> !browser.text("#holders").contains("forgot-commit"));
      assertThat(verdicts(console)).startsWith("held_idle").doesNotContain("too_few");
    }
  }

  @Test
  void statementsKeepTheirNamesAndTheirTimesAndSayWhyTheyPin() throws IOException {
    try (var carpool = EmbeddedCarpool.start(server.admin())) {
      open(carpool);
      Wire client = carpool.client("application_name", "reader");
      client.sql("SELECT pg_advisory_lock(987654)");
      byte[] sleep = "SELECT pg_sleep(0.072) AS \"заказы <b>注文</b>\"".getBytes(UTF_8);
      // A busy machine only adds time, so some second's median is true.
      eventually()
          .untilAsserted(
              () -> {
                client.sql(new String(sleep, ISO_8859_1));
                assertThat(browser.text("#tiles")).containsPattern("median [78]\\d(\\.\\d)? ms");
              });
      sees("#statements", "заказы <b>注文</b>");
      sees("#holders", "reader", "заказы");
      assertLegible();
      browser.type("#filter", "pg_advisory_lock");
      sees("#statements tbody tr:only-child", "pg_advisory_lock(?)", "pins");
    }
  }

  @Test
  void limitsTimeOutsAndHeldLoginsAreNamedAndCounted() {
    try (var carpool = EmbeddedCarpool.start(server.admin(), ADMIN, "max_server_connections: 2")) {
      open(carpool);
      Wire console = carpool.console();
      Wire waiter = carpool.client("application_name", "victim");
      List<Wire> holders =
          List.of(
              carpool.client("application_name", "one"), carpool.client("application_name", "two"));
      holders.forEach(holder -> holder.sql("BEGIN", "SELECT 1"));
      waiter.send(query("SELECT pg_sleep(0)"));
      sees(".incident", "max_server_connections (2) is reached", "victim");
      assertThat(verdicts(console)).startsWith("at_limit").doesNotContain("ok");

      carpool.reload(carpool.direct(), ADMIN, "max_server_connections: 2", "query_wait_timeout: 1");
      waiter.ready("53300");
      sees(".incident", "1 request timed out", "max_server_connections");
      sees("#errors", "wait timeout 1");
      sees("#tiles", "Errors in 5 minutes 1");
      assertThat(browser.eval("document.querySelector('.stroke.red').getBBox().height > 0"))
          .isEqualTo("true");

      holders.forEach(holder -> holder.sql("COMMIT"));
      console.sql("PAUSE");
      var login = CompletableFuture.supplyAsync(() -> carpool.client());
      sees(".incident", "All databases are paused", "holds 1 login", "RESUME");
      sees("#tiles", "Waiting 1 1 login");
      assertThat(verdicts(console)).startsWith("paused");
      console.sql("RESUME");
      login.join().sql("SELECT 1");

      carpool.reload(carpool.direct(), ADMIN, "max_user_client_connections: 4");
      assertThatThrownBy(carpool::client).hasMessageContaining("53300");
      console.sql("DISABLE postgres");
      sees(
          "#incidents",
          "1 login refused",
          "User postgres is at max_user_client_connections (4)",
          "Database postgres is disabled");
      sees("#errors", "login refused: limit 1");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"session", "statement"})
  void aPoolNamesAModeThatIsNotTheDefault(String mode) {
    try (var carpool = EmbeddedCarpool.start(server.admin(), "pool_mode: " + mode)) {
      open(carpool);
      carpool.client().sql("SELECT 1");
      sees("#pools", mode + " mode");
    }
  }

  @Test
  void aTransactionTimeoutCountsAsAnError() {
    try (var carpool = EmbeddedCarpool.start(server.admin(), "transaction_timeout: 500ms")) {
      open(carpool);
      carpool.client().sql("BEGIN; SELECT 1");
      sees("#errors", "transaction timeout 1");
    }
  }

  @Test
  void amongManyPoolsEveryRowCanBeReachedAndTheStarvedOneLeads(@TempDir Path directory)
      throws IOException {
    Path password = Files.writeString(directory.resolve("password"), "word");
    try (var carpool =
        EmbeddedCarpool.start(
            server.admin(),
            "max_pool_size: 1",
            "http_user: ops",
            "http_password_file: " + password,
            IntStream.range(0, TENANTS)
                .mapToObj(i -> "%s%02d: {name: postgres}".formatted(LONG_NAME, i))
                .collect(Collectors.joining(", ", "databases: {", "}")))) {
      browser.open("http://ops:word@127.0.0.1:" + carpool.carpool().httpPort() + "/");
      Database last = carpool.front().named(LONG_NAME + (TENANTS - 1));
      List<Wire> waiters = Stream.generate(() -> carpool.socket(last).login()).limit(3).toList();
      for (int i = 0; i < TENANTS; i++) {
        carpool
            .socket(carpool.front().named("%s%02d".formatted(LONG_NAME, i)))
            .login("application_name", "holder" + i + ".")
            .sql("BEGIN", "SELECT 1");
      }
      waiters.forEach(waiter -> waiter.send(query("SELECT pg_sleep(0)")));
      sees("#pools tbody tr:first-child", last.name(), "held idle");
      sees("#holders tbody tr:first-child", "holder59.");

      var seen = new StringBuilder(browser.text("#holders"));
      for (String page : List.of("26–50 of 60", "51–60 of 60")) {
        browser.click("#holders button:last-child");
        sees("#holders nav", page);
        seen.append(browser.text("#holders"));
      }
      assertThat(seen)
          .contains(IntStream.range(0, TENANTS).mapToObj(i -> "holder" + i + ".").toList());
      assertLegible();

      browser.type("#filter", "AT_42/");
      sees("#holders tbody tr:only-child", "holder42.");
      sees("#pools tbody tr:only-child", LONG_NAME + 42);
      browser.click(".incident button");
      sees("#holders tbody tr:only-child", "holder59.");
      sees("#waiters tbody tr:nth-child(3)", "waiting");
    }
  }

  private static void open(EmbeddedCarpool carpool) {
    browser.open("http://127.0.0.1:" + carpool.carpool().httpPort() + "/");
  }

  private static void sees(String selector, String... texts) {
    eventually()
        .pollInterval(Duration.ofMillis(50))
        .untilAsserted(() -> assertThat(browser.text(selector)).contains(texts));
  }

  /** No text is faint in either theme, and none is cut off or off the screen, even on a phone. */
  private static void assertLegible() throws IOException {
    String faint =
        Files.readString(Path.of("src/test/resources/dev/carpool/e2e/admin/faint-text.js"));
    for (String theme : List.of("dark", "light")) {
      browser.theme(theme);
      assertThat(browser.eval(faint)).as(theme).isEmpty();
    }
    for (int width : List.of(390, 1024, 1280)) {
      browser.resize(width);
      assertThat(
              browser.eval(
                  """
          [...document.querySelectorAll('html, section, td, p')]
            .filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.innerText).join()"""))
          .as("too wide at %d px", width)
          .isEmpty();
    }
  }

  /** Blocks the pooler's event loop when it gets its next command. */
  private static void freezePooler(EmbeddedCarpool carpool, Semaphore thaw) {
    carpool
        .carpool()
        .vertx()
        .eventBus()
        .addInboundInterceptor(
            delivery -> {
              if (delivery.message().address().equals("carpool.commands.0")) {
                thaw.acquireUninterruptibly();
                thaw.release();
              }
              delivery.next();
            });
  }

  private static List<String> verdicts(Wire console) {
    return console.sql("SHOW ADVICE").all('D').stream().map(row -> row.values().get(4)).toList();
  }
}
