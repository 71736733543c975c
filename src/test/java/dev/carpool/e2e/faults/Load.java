package dev.carpool.e2e.faults;

import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Parallel;
import dev.carpool.fixture.Wire;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.ObjIntConsumer;
import java.util.stream.IntStream;

/** Clients that each repeat a request on a thread of their own. Any failure fails the test. */
final class Load implements AutoCloseable {
  private final AtomicIntegerArray rounds;
  private final CompletableFuture<Void> ended;
  private volatile boolean stopping;

  Load(List<Wire> clients, ObjIntConsumer<Wire> request) {
    rounds = new AtomicIntegerArray(clients.size());
    Parallel.Task work =
        index -> {
          while (!stopping) {
            request.accept(clients.get(index), rounds.get(index) * clients.size() + index);
            rounds.incrementAndGet(index);
            Thread.sleep(2);
          }
        };
    ended =
        CompletableFuture.runAsync(
            () -> Parallel.run(clients.size(), work), task -> new Thread(task).start());
    awaitProgress();
  }

  /** Reads whose answers show that they are the client's own. */
  static Load reads(List<Wire> clients) {
    return new Load(
        clients, (client, n) -> assertThat(client.value("SELECT " + n + " + 0")).isEqualTo("" + n));
  }

  /** Waits until every client has finished a request that it began after this call. */
  void awaitProgress() {
    int[] targets = new int[rounds.length()];
    Arrays.setAll(targets, index -> rounds.get(index) + 2);
    for (int i = 0; i < targets.length; i++) {
      int index = i;
      eventually().until(() -> ended.isDone() || rounds.get(index) >= targets[index]);
    }
    if (ended.isDone()) {
      ended.join();
    }
  }

  int total() {
    return IntStream.range(0, rounds.length()).map(rounds::get).sum();
  }

  @Override
  public void close() {
    stopping = true;
    ended.join();
  }
}
