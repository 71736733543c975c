package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Wire;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The jar in a small heap, with clients that would fill it many times over. */
class MemoryBudgetIT {
  private static final String OUT_OF_MEMORY = "53200";
  private static final List<String> COLUMNS =
      IntStream.range(0, 40).mapToObj(n -> "some_column_" + n).toList();

  @RegisterExtension static final SmallHeap JAR = new SmallHeap(48, 4);

  @Test
  void equalStatementsAreStoredOnce() {
    byte[] cache =
        join(
            IntStream.range(0, 512)
                .mapToObj(n -> parse("stmtcache_%048x".formatted(n), "SELECT " + n))
                .toArray());
    List<Wire> clients = Stream.generate(JAR::client).limit(300).toList();
    clients.forEach(client -> client.batch(cache));
    assertThat(clients.get(0).batch(call("stmtcache_%048x".formatted(7))).value()).isEqualTo("7");
    assertThat(JAR.held("kind=\"state\"")).isBetween(1e6, 4e6);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theClientThatHoldsMostIsRefusedAndNoOther(boolean bySql) {
    Wire modest = JAR.client();
    Wire hoarder = JAR.client();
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
    assertThat(JAR.client().value("SELECT 6")).isEqualTo("6");
    assertThat(hoarder.batch(call("s1")).value()).isEqualTo("1");
    hoarder.sql("DEALLOCATE ALL");
    hoarder.batch(parse("s1", "SELECT 1"));
  }

  @Test
  void cachesShrinkToFit() {
    JAR.direct().execute("CREATE TABLE t (" + String.join(" int, ", COLUMNS) + " int)");
    Wire client = JAR.client();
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
    assertThat(JAR.held("kind=\"cache\"")).isBetween(1e6, 16e6);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void largeRequestsWaitForRoomAndAreAllAnswered(boolean bound) {
    List<Wire> senders = Stream.generate(JAR::client).limit(150).toList();
    Stream.generate(JAR::client)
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
    Wire modest = JAR.client();
    byte[] request = query("SELECT repeat('x', 200000)");
    byte[] requests = join(Collections.nCopies(40, request).toArray());
    Stream.generate(JAR::client).limit(3).toList().forEach(client -> client.send(requests));
    eventually().until(() -> JAR.held("holding=\"unsent\"") > 0);
    assertThat(modest.value("SELECT length(repeat('x', 10))")).isEqualTo("10");
  }

  @Test
  void largeLoginsThatStallDisplaceOnlyEachOther() {
    Wire modest = JAR.socket();
    List<Object> fields = new ArrayList<>(List.of("user", "nobody"));
    IntStream.range(0, 1200).forEach(n -> fields.addAll(List.of("a." + n, "")));
    fields.add("");
    fields.add(0, Wire.PROTOCOL_3_0);
    byte[] startup = ClientMessages.packet(fields.toArray());
    List<Wire> large = Stream.generate(() -> JAR.socket().send(startup)).limit(400).toList();
    large.get(399).until("R");
    assertThat(large.get(0).drain().errors()).containsExactly(OUT_OF_MEMORY);
    assertThat(JAR.held("holding=\"logins\"")).isBetween(1e6, 2e6);
    assertThat(modest.login().value("SELECT 1")).isEqualTo("1");
  }

  @Test
  void theTextOfARunningQueryIsChargedWhileItIsKept() {
    String sql = "SELECT pg_sleep(30); PREPARE p AS SELECT 1 /*" + "x".repeat(1_000_000) + "*/";
    Wire client = JAR.client().send(query(sql));
    eventually().until(() -> JAR.held("holding=\"clients\"") > 1e6);
    eventually()
        .until(
            () ->
                "1"
                    .equals(
                        JAR.front()
                            .query(
                                "SELECT count(*) FROM pg_stat_activity WHERE usename = user AND wait_event = 'PgSleep'")));
    client.cancel();
    client.until("Z");
    eventually().until(() -> JAR.held("holding=\"clients\"") < 1e6);
  }

  @Test
  void aSettingTooLargeToCarryStaysWithItsClient() {
    Wire client = JAR.client();
    client.sql("SELECT set_config('app.blob', repeat('x', 60000000), false) IS NULL");
    assertThat(JAR.client().value("SELECT current_setting('app.blob', true)")).isNull();
    assertThat(client.value("SELECT length(current_setting('app.blob'))")).isEqualTo("60000000");
  }
}
