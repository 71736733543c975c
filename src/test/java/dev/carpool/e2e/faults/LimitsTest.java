package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.terminate;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The limits of one user and of one database, over three poolers. */
class LimitsTest {
  private static final String ALL = "true";

  private final Database direct = Postgres.shared().createDatabase();
  private EmbeddedCarpool pooler;

  @AfterEach
  void stop() {
    pooler.close();
    direct.close();
  }

  @ParameterizedTest
  @ValueSource(strings = {"max_user_connections", "max_db_connections"})
  void aServerLimitHoldsUnderLoadAndDrainsWhenLowered(String limit) {
    start(limit + ": 4");
    var clients = new ArrayList<Wire>();
    sharing(limit).forEach(pool -> IntStream.range(0, 2).forEach(i -> clients.add(logIn(pool))));
    try (Load load =
        new Load(clients, (client, n) -> client.sql("BEGIN; SELECT pg_sleep(0.002); COMMIT"))) {
      assertAtMost(4, load);
      reload(limit + ": 2");
      eventually().until(() -> pooler.backends(ALL) <= 2);
      assertAtMost(2, load);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"max_user_connections", "max_db_connections"})
  void aWaitNamesItsLimitAndOthersAreNotHeldUp(String limit) {
    start(limit + ": 2", "query_wait_timeout: 700ms");
    List<Wire> clients = sharing(limit).stream().map(this::logIn).toList();
    clients.get(0).sql("BEGIN; SELECT 1");
    clients.get(1).sql("BEGIN; SELECT 1");
    assertThat(clients.get(2).fails("53300", "SELECT 1").errorText()).contains(limit + " is 2");

    pooler.enqueue(clients.get(2), query("SELECT 1"));
    assertThat(logIn(newUser().named("c")).value("SELECT 2")).isEqualTo("2");
    reload(limit + ": 0");
    assertThat(clients.get(2).ready().value()).isEqualTo("1");
  }

  @Test
  void loginsAndListenersDoNotDeadlockAtALimitOfOne() {
    start("max_user_connections: 1");
    Wire holder = pooler.holder();
    Wire listener = logIn(pooler.front().named("a"));
    holder.sql("COMMIT");
    listener.sql("LISTEN news");
    holder.sql("NOTIFY news, 'hello'");
    assertThat(listener.notified()).isEqualTo("news:hello");
  }

  @Test
  void listenersGoOverALimitByOneConnectionOnly() {
    start("max_user_connections: 1");
    Wire first = pooler.client();
    Wire second = pooler.client("client_encoding", "LATIN1");
    first.sql("LISTEN news");
    assertThat(
            second.send(query("LISTEN news"), query("SELECT 1"), terminate()).drain().errorText())
        .contains("max_user_connections is 1");
    first.sql("NOTIFY news, 'hello'");
    assertThat(pooler.backends("application_name = 'carpool: listen'")).isOne();
  }

  @Test
  void replicationKeepsToTheLimits() {
    start("max_user_connections: 1", "max_user_client_connections: 2");
    Postgres.shared().admin().execute("ALTER ROLE " + direct.user() + " REPLICATION");
    pooler.client().sql("SELECT 1");
    Wire stream = pooler.socket(pooler.front()).login("replication", "database");
    assertThat(tryLogIn(pooler.front()).errorText()).contains("max_user_client_connections is 2");
    reload("max_user_connections: 1", "query_wait_timeout: 700ms");
    ServerMessages second =
        pooler.socket(pooler.front()).startup(Wire.PROTOCOL_3_0, "replication", "database");
    assertThat(second.expect("53300").errorText()).contains("max_user_connections is 1");
    reload("max_user_connections: 1");
    stream.close();
    pooler.client().sql("SELECT 1");
  }

  @Test
  void aStartupParameterLeavesNoBackendBehind() {
    start("backend_connect_timeout: 1s", "query_wait_timeout: 2s");
    pooler
        .socket(pooler.front())
        .startup(Wire.PROTOCOL_3_0, "options", "--Post-Auth-Delay=5")
        .expect("55P02");
  }

  @ParameterizedTest
  @ValueSource(strings = {"max_user_client_connections", "max_db_client_connections"})
  void aClientLimitHoldsAndFollowsAReload(String limit) {
    start();
    List<Database> pools = sharing(limit);
    List<Wire> clients = pools.stream().map(this::logIn).toList();
    reload(limit + ": 2");
    clients.forEach(client -> client.sql("SELECT 1"));
    assertThat(tryLogIn(pools.get(0)).expect("53300").errorText()).contains(limit + " is 2");
    logIn(newUser().named("c"));

    reload(limit + ": 5");
    tryLogIn(pools.get(0).as(pools.get(0).user(), "wrong")).expect("28P01");
    var admitted = new AtomicInteger();
    Parallel.run(9, i -> admitted.addAndGet(tryLogIn(pools.get(i % 3)).errors().isEmpty() ? 1 : 0));
    assertThat(admitted).hasValue(2);
    clients.get(0).close();
    eventually().until(() -> tryLogIn(pools.get(1)).errors().isEmpty());
  }

  @Test
  void theConsoleIsReachedAtEveryLimit() {
    start(
        AuthQueries.settings(
            "max_server_connections: 1",
            "max_user_connections: 1",
            "max_user_client_connections: 1",
            "max_db_client_connections: 1"));
    logIn(pooler.front().asSuperuser()).sql("BEGIN; SELECT 1");
    pooler.console();
    assertThat(row(pooler.console(), "USERS", "postgres")).endsWith("1", "1", "1", "1");
  }

  @Test
  void theConsoleShowsLimitsAndDisablesADatabase() {
    start(
        "max_db_connections: 7",
        "max_db_client_connections: 8",
        "users: {idle: {max_pool_size: 2, pool_mode: session, max_user_connections: 3}}");
    Wire console = pooler.console();
    Database a = pooler.front().named("a");
    Wire client = logIn(a);
    console.sql("DISABLE a");
    client.sql("BEGIN; SELECT 1");
    for (int i = 0; i < 3; i++) {
      assertThat(tryLogIn(a).expect("57P03").errorText()).contains("is disabled");
    }
    logIn(a.named("b"));
    assertThat(row(console, "DATABASES", "a")).endsWith("7", "1", "8", "1", "0", "1");
    assertThat(row(console, "USERS", a.user())).endsWith("0", "1", "0", "2");
    assertThat(row(console, "USERS", "idle"))
        .containsExactly("idle", "6", null, "session", "3", "0", "0", "0");
    console.sql("ENABLE a");
    logIn(a);
    console.fails("42601", "DISABLE");
    console.fails("22023", "DISABLE carpool");
  }

  @Test
  void killClientEndsOneClientAndItsBackend() {
    start();
    Wire console = pooler.console();
    List<Wire> others = pooler.clients(3);
    Wire victim = pooler.client("application_name", "victim");
    victim.send(query("SELECT pg_sleep(60)"));
    pooler.awaitBlocked(1);
    List<String> row =
        rows(console, "CLIENTS").filter(found -> found.contains("victim")).findAny().orElseThrow();
    String kill = "KILL_CLIENT " + row.get(row.size() - 1);
    console.sql(kill);
    victim.drain().expect("57P01");
    pooler.awaitBlocked(0);
    others.forEach(client -> client.sql("SELECT 1"));
    console.fails("22023", kill);
    console.fails("42601", "KILL_CLIENT -1");
  }

  private void assertAtMost(int backends, Load load) {
    CompletableFuture<Void> round = CompletableFuture.runAsync(load::awaitProgress);
    do {
      assertThat(pooler.backends(ALL)).isLessThanOrEqualTo(backends);
    } while (!round.isDone());
    round.join();
  }

  /** Three pools that share a limit, and have only that in common. */
  private List<Database> sharing(String limit) {
    return limit.startsWith("max_user")
        ? List.of(pooler.front(), pooler.front().named("a"), pooler.front().named("b"))
        : List.of(pooler.front(), newUser(), newUser());
  }

  private Database newUser() {
    return pooler.front().as(Postgres.shared().createRole(), Postgres.PASSWORD);
  }

  private Wire logIn(Database pool) {
    return pooler.socket(pool).login();
  }

  private ServerMessages tryLogIn(Database pool) {
    return pooler.socket(pool).startup(Wire.PROTOCOL_3_0);
  }

  private static Stream<List<String>> rows(Wire console, String report) {
    return console.sql("SHOW " + report).all('D').stream().map(row -> row.values());
  }

  private static List<String> row(Wire console, String report, String name) {
    return rows(console, report).filter(row -> row.get(0).equals(name)).findAny().orElseThrow();
  }

  private void start(String... settings) {
    pooler = EmbeddedCarpool.start(direct, with(settings));
  }

  private void reload(String... settings) {
    pooler.reload(direct, with(settings));
  }

  private String[] with(String... settings) {
    String aliases = "databases: {a: {name: %1$s}, b: {name: %1$s}, c: {name: %1$s}}";
    return Stream.concat(
            Stream.of(settings),
            Stream.of("poolers: 3", "admin_users: postgres", aliases.formatted(direct.name())))
        .toArray(String[]::new);
  }
}
