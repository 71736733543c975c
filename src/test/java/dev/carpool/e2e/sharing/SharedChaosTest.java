package dev.carpool.e2e.sharing;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.ClientMessages.run;
import static dev.carpool.fixture.ClientMessages.sync;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.sharing.Batch;
import dev.carpool.stats.Stats;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Under errors, locks, cancels, slow readers and killed backends, each request has one answer. */
class SharedChaosTest {
  private static final int CLIENTS = 16;
  private static final int REQUESTS = 200;

  /** The token comes back, the divisor may be zero, and the length may be large. */
  private static final String READ = "SELECT %s::int, 1 / %s::int, repeat('x', %s::int) FROM t";

  private static final List<String> CONNECTION_LOST = List.of("57P01", "08006");

  @AutoClose private final EmbeddedCarpool pooler = EmbeddedCarpool.start("max_pool_size: 3");
  private final Set<String> acknowledged = ConcurrentHashMap.newKeySet();
  private final AtomicInteger answered = new AtomicInteger();

  @ParameterizedTest(name = "seed {0}, killing backends: {1}")
  @CsvSource({"1, false", "2, true", "3, true"})
  void everyClientGetsItsOwnAnswerExactlyOnce(int seed, boolean kills) {
    pooler.direct().execute("CREATE TABLE t AS SELECT 1", "CREATE TABLE ledger (token int)");
    var running = new CountDownLatch(CLIENTS);
    Parallel.run(
        CLIENTS + 1,
        index -> {
          var random = new Random(seed * 1000L + index);
          if (index < CLIENTS) {
            work(index, random, kills);
            running.countDown();
            return;
          }
          while (!running.await(50 + random.nextInt(150), TimeUnit.MILLISECONDS)) {
            if (kills && random.nextBoolean()) {
              pooler.kill("pid % 3 = " + random.nextInt(3));
            } else {
              pooler.inspect(
                  "BEGIN; LOCK t; SELECT pg_sleep(" + random.nextInt(80) / 1000.0 + "); COMMIT");
            }
          }
        });
    assertThat(pooler.inspect("TABLE ledger").column())
        .doesNotHaveDuplicates()
        .containsAll(acknowledged);
    assertThat(answered.get()).isGreaterThan(CLIENTS * REQUESTS * 3 / 4);
    assertThat(pooler.count(Stats.SHARED_READS)).isPositive();
    assertThat(pooler.count(Batch.REPEATED_READS)).isPositive();
    eventually()
        .until(
            () -> pooler.count(Stats.REQUESTS_STARTED) == pooler.count(Stats.REQUESTS_COMPLETED));
  }

  private void work(int index, Random random, boolean kills) throws InterruptedException {
    Wire client = null;
    for (int i = 0; i < REQUESTS; i++) {
      int dice = random.nextInt(200);
      String token = "" + (index * REQUESTS + i);
      String divisor = dice == 0 ? "0" : "1";
      int length = dice == 1 ? 1_000_000 : 1;
      boolean cancels = dice == 2 || dice == 3;
      boolean writes = dice > 190;
      boolean fresh = client == null;
      if (fresh) {
        client = pooler.client();
      }
      String parameterised = READ.formatted("$1", "$2", "$3");
      byte[] request =
          switch (index % 3) {
            case 0 -> query(READ.formatted(token, divisor, length));
            case 1 -> join(run(parameterised, token, divisor, "" + length), sync());
            default ->
                join(
                    fresh ? parse("s", parameterised) : join(),
                    call("s", token, divisor, "" + length),
                    sync());
          };
      writes &= !fresh;
      cancels &= !fresh;
      client.send(
          writes ? query("INSERT INTO ledger VALUES (" + token + ") RETURNING token") : request);
      if (cancels) {
        client.cancel();
      } else if (length > 1) {
        Thread.sleep(50);
      }

      ServerMessages reply = client.until("Z");
      assertThat(reply.column()).as("%s", reply).hasSizeLessThan(2).isSubsetOf(token);
      if (!reply.types().endsWith("Z") || !Collections.disjoint(reply.errors(), CONNECTION_LOST)) {
        assertThat(kills).as("lost its connection: %s %s", reply, reply.errorText()).isTrue();
        assertThat(reply.errors()).hasSize(1).isSubsetOf(CONNECTION_LOST);
        client.close();
        client = null;
      } else if (divisor.equals("0")) {
        reply.expect("22012");
      } else if (!(cancels && reply.errors().equals(List.of("57014")))) {
        assertThat(reply.expect().types()).matches("1?2?T?DCZ");
        answered.incrementAndGet();
        if (writes) {
          acknowledged.add(token);
        } else {
          assertThat(reply.all('D').get(0).values().get(2).length()).isEqualTo(length);
        }
      }
    }
  }
}
