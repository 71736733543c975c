package dev.carpool.e2e.faults;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Wire;
import dev.carpool.sql.Analyses;
import dev.carpool.sql.Analyzer;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;

/**
 * No text holds the event loop. A turn is measured as the loop's CPU time between two answers to a
 * neighbour, against a yardstick that is as slow as the machine.
 */
class LongStatementTest {
  private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
  private static final int LONGEST = (8 << 20) - 1024;
  private static final int LONGEST_ON_THE_LOOP = (64 << 10) - 1024;

  private static final Map<String, IntFunction<String>> PARTS =
      Map.of(
          "names", n -> "c" + n + "(),",
          "rows", n -> "(" + n + ",'x'),",
          "sequences", n -> "currval('s'),",
          "nested", n -> "f('select f(''set a.b=1'')'),",
          "prepares", n -> "PREPARE p" + n + " AS SELECT 1;");

  /** PostgreSQL refuses it at its first word. */
  private static String text(IntFunction<String> part, int length) {
    StringBuilder text = new StringBuilder("wrong; SELECT ");
    for (int n = 0; text.length() < length; n++) {
      text.append(part.apply(n));
    }
    return text.toString();
  }

  @Test
  void noTurnTakesMuchLongerThanOnePassOverALongText() {
    try (EmbeddedCarpool pooler = EmbeddedCarpool.start()) {
      Wire neighbour = pooler.client();
      neighbour.sql("BEGIN", "SELECT 1");
      List<Thread> loops =
          Thread.getAllStackTraces().keySet().stream()
              .filter(thread -> thread.getName().contains("eventloop"))
              .toList();
      assertThat(loops).isNotEmpty();
      Map<String, Long> turns = new TreeMap<>();
      for (int length : new int[] {4000, LONGEST_ON_THE_LOOP, LONGEST}) {
        PARTS.forEach(
            (name, part) -> {
              String text = text(part, length);
              try (Wire client = pooler.client()) {
                Runnable work =
                    () -> {
                      if (turns.size() % 2 == 0) {
                        client.send(query(text));
                      } else {
                        client.send(run(text)).send(sync());
                      }
                      client.until("Z");
                      client.sql("SELECT 1");
                    };
                turns.put(name + " " + length, longestTurn(work, neighbour, loops) / 1_000_000);
              }
            });
      }
      turns.keySet().removeIf(key -> key.endsWith(" 4000"));
      byte[] rows = text(PARTS.get("rows"), LONGEST).getBytes(US_ASCII);
      long began = THREADS.getCurrentThreadCpuTime();
      var unused = Analyzer.longText(rows, Analyses.USUAL);
      long yardstick = (THREADS.getCurrentThreadCpuTime() - began) / 1_000_000;

      assertThat(turns)
          .allSatisfy((name, millis) -> assertThat(millis).as(name).isLessThan(3 * yardstick));
    }
  }

  private static long longestTurn(Runnable work, Wire neighbour, List<Thread> loops) {
    long last = cpu(loops);
    long longest = 0;
    CompletableFuture<Void> done = CompletableFuture.runAsync(work);
    while (!done.isDone()) {
      neighbour.sql("SELECT 1");
      long now = cpu(loops);
      longest = Math.max(longest, now - last);
      last = now;
    }
    done.join();
    return longest;
  }

  @SuppressWarnings("deprecation") // Java 17 has no threadId.
  private static long cpu(List<Thread> threads) {
    return threads.stream().mapToLong(thread -> THREADS.getThreadCpuTime(thread.getId())).sum();
  }
}
