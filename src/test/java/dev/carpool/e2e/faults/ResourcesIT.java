package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.closeStatement;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Subprocess;
import dev.carpool.fixture.Wire;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The jar with little memory or few file descriptors, where a leak or a hoard would end it. */
class ResourcesIT {
  @RegisterExtension static final SmallHeap JAR = new SmallHeap(48, 20);

  @Test
  void aResultOf500MegabytesWaitsForItsReader() {
    try (Wire reader = JAR.client()) {
      reader.send(query("SELECT repeat('x', 100000) FROM generate_series(1, 5000)"));
      String blocked =
          "SELECT count(*) FROM pg_stat_activity WHERE usename = user AND wait_event ="
              + " 'ClientWrite'";
      eventually()
          .during(Duration.ofMillis(500))
          .until(() -> JAR.front().query(blocked), "1"::equals);
      for (int row = 0; row < 5000; row++) {
        assertThat(reader.until("D").expect().types()).endsWith("D");
      }
      assertThat(reader.ready().types()).isEqualTo("CZ");
    }
  }

  @Test
  void clientsThatEachSentOneLargeQueryKeepNothing() {
    List<Wire> clients = Stream.generate(JAR::client).limit(100).toList();
    String text = "x".repeat(2_000_000);
    for (int i = 0; i < clients.size(); i++) {
      assertThat(clients.get(i).value("SELECT length('" + text + "') - " + i))
          .isEqualTo("" + (text.length() - i));
    }
  }

  @Test
  void statementsThatAreClosedFreeTheirMemory() {
    try (Wire client = JAR.client()) {
      String padding = "x".repeat(10_000);
      for (int i = 0; i < 10_000; i++) {
        String name = "s" + i;
        String sql = "SELECT %d AS c%<d /* %s */".formatted(i, padding);
        assertThat(client.batch(parse(name, sql), call(name), closeStatement(name)).value())
            .isEqualTo("" + i);
      }
    }
  }

  @Test
  void nearTheOpenFileLimitNewClientsAreRefusedAndTheOthersServed() {
    try (CarpoolProcess tight = CarpoolProcess.start(Postgres.shared(), "--poolers=1")) {
      Database front = JAR.direct().via(tight.port());
      var clients = new ArrayList<Wire>();
      limitFiles(tight, 128);
      ServerMessages refusal;
      do {
        clients.add(new Wire(front));
        refusal = clients.get(clients.size() - 1).startup(Wire.PROTOCOL_3_0);
      } while (refusal.errors().isEmpty());
      assertThat(refusal.expect("53300").errorText()).contains("open files");
      clients.subList(0, 8).forEach(client -> client.sql("BEGIN; SELECT 1"));

      // With none at all, even accept and connect fail.
      limitFiles(tight, 8);
      Wire waiting = clients.get(8).send(query("SELECT 1"));
      try (Wire late = new Wire(front)) {
        eventually()
            .until(tight::log, log -> log.contains("cannot accept") && log.contains("cannot open"));
        clients.get(0).sql("SELECT 1");
        clients.subList(9, clients.size()).forEach(Wire::close);
        limitFiles(tight, 1024);
        waiting.ready();
        assertThat(late.login().value("SELECT 1")).isEqualTo("1");
      }
      clients.forEach(Wire::close);
    }
  }

  private static void limitFiles(CarpoolProcess process, int files) {
    Subprocess.run(
            List.of("prlimit", "--pid=" + process.process().pid(), "--nofile=" + files + ":"),
            Map.of())
        .orThrow();
  }
}
