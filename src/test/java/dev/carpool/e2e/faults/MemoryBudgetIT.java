package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Http;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The jar in a small heap, with clients that would fill it many times over. */
class MemoryBudgetIT {
  private static final String OUT_OF_MEMORY = "53200";
  private static final List<String> COLUMNS =
      IntStream.range(0, 40).mapToObj(n -> "some_column_" + n).toList();

  private static Database direct;
  private static CarpoolProcess pooler;
  private static Database db;

  private final List<Wire> clients = new ArrayList<>();

  @BeforeAll
  static void start() {
    direct = Postgres.shared().createDatabase();
    direct.execute("CREATE TABLE t (" + String.join(" int, ", COLUMNS) + " int)");
    pooler =
        CarpoolProcess.start(
            Map.of(
                "JAVA_TOOL_OPTIONS",
                "-Xmx64m -XX:MaxDirectMemorySize=48m -XX:+UseSerialGC -XX:+ExitOnOutOfMemoryError"),
            List.of("--backend", Postgres.shared().address(), "--poolers=1", "--max-pool-size=4"));
    db = direct.via(pooler.port());
  }

  @AfterAll
  static void stop() {
    pooler.close();
    direct.close();
  }

  @AfterEach
  void allIsGivenBack() {
    clients.forEach(Wire::close);
    eventually().until(() -> held("kind=\"state\"") + held("kind=\"buffer\"") == 0);
    assertThat(pooler.log()).doesNotContain("java.lang.OutOfMemoryError", "OutOfDirectMemoryError");
  }

  @Test
  void equalStatementsAreStoredOnce() {
    byte[] cache =
        join(
            IntStream.range(0, 512)
                .mapToObj(n -> parse("stmtcache_%048x".formatted(n), "SELECT " + n))
                .toArray());
    for (int i = 0; i < 300; i++) {
      client().batch(cache);
    }
    assertThat(clients.get(0).batch(call("stmtcache_%048x".formatted(7))).value()).isEqualTo("7");
    assertThat(held("kind=\"state\"")).isBetween(1e6, 4e6);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theClientThatHoldsMostIsRefusedAndNoOther(boolean bySql) {
    Wire modest = client();
    Wire hoarder = client();
    List<String> errors = List.of();
    for (int n = 0; errors.isEmpty(); n++) {
      String sql = "SELECT %d /* %s */".formatted(n, "x".repeat(50_000));
      errors =
          hoarder
              .send(
                  bySql ? query("PREPARE s" + n + " AS " + sql) : join(parse("s" + n, sql), sync()))
              .until("Z")
              .errors();
    }
    assertThat(errors).containsExactly(OUT_OF_MEMORY);
    assertThat(modest.batch(parse("s", "SELECT 5"), call("s")).value()).isEqualTo("5");
    assertThat(client().value("SELECT 6")).isEqualTo("6");
    assertThat(hoarder.batch(call("s1")).value()).isEqualTo("1");
    hoarder.sql("DEALLOCATE ALL");
    hoarder.batch(parse("s1", "SELECT 1"));
  }

  @Test
  void cachesShrinkToFit() {
    Wire client = client();
    for (int from = 0; from < 12_000; from += 100) {
      client.batch(
          IntStream.range(from, from + 100)
              .mapToObj(
                  n ->
                      run(
                          "SELECT t%d.%s FROM t t%1$d"
                              .formatted(n, String.join(", t" + n + ".", COLUMNS))))
              .toArray(byte[][]::new));
    }
    assertThat(held("kind=\"cache\"")).isBetween(1e6, 16e6);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void largeRequestsWaitForRoomAndAreAllAnswered(boolean bound) {
    List<Wire> senders = Stream.generate(this::client).limit(150).toList();
    Stream.generate(this::client)
        .limit(4)
        .toList()
        .forEach(holder -> holder.send(query("SELECT pg_sleep(1)")));
    String value = "x".repeat(600_000);
    byte[] request =
        bound
            ? join(run("SELECT length($1::text)", value), sync())
            : query("SELECT length('" + value + "')");
    Parallel.run(
        senders.size(),
        i -> assertThat(senders.get(i).send(request).ready().value()).isEqualTo("600000"));
  }

  @Test
  void answersThatAreNotReadAreChargedUntilTheirClientLeaves() {
    Wire modest = client();
    byte[] request = query("SELECT repeat('x', 200000)");
    byte[] requests = join(Collections.nCopies(40, request).toArray());
    Stream.generate(this::client).limit(3).toList().forEach(client -> client.send(requests));
    eventually().until(() -> held("holding=\"unsent\"") > 0);
    assertThat(modest.value("SELECT length(repeat('x', 10))")).isEqualTo("10");
  }

  @Test
  void aSettingTooLargeToCarryStaysWithItsClient() {
    Wire client = client();
    client.sql("SELECT set_config('app.blob', repeat('x', 60000000), false) IS NULL");
    assertThat(client().value("SELECT current_setting('app.blob', true)")).isNull();
    assertThat(client.value("SELECT length(current_setting('app.blob'))")).isEqualTo("60000000");
  }

  private Wire client() {
    Wire client = new Wire(db).login();
    clients.add(client);
    return client;
  }

  private static double held(String label) {
    return Http.get(pooler.httpPort(), "/metrics").sum("carpool_memory_bytes", label);
  }
}
