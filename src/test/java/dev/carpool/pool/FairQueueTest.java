package dev.carpool.pool;

import static org.assertj.core.api.Assertions.assertThat;

import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Items are numbers in order of arrival. */
class FairQueueTest {
  private final FairQueue<Integer> queue = new FairQueue<>(item -> item);

  @Test
  void theFewestHeldGoFirstAndEqualsTakeTurns() {
    queue.tenant(7).holds(1);
    long[] tenants = {7, 8, 8, 8, 9, 9};
    IntStream.range(0, tenants.length).forEach(item -> queue.add(item, tenants[item]));
    assertThat(List.copyOf(queue)).containsExactly(0, 1, 2, 3, 4, 5);
    assertThat(IntStream.range(0, 6).mapToObj(queue::inTurn)).containsExactly(1, 4, 0, 2, 3, 5);
    assertThat(drain()).containsExactly(1, 4, 2, 5, 3, 0);
  }

  @Test
  void tenantsOfOneItemEachKeepTheirOrderOfArrival() {
    IntStream.range(0, 100).filter(item -> item != 40).forEach(item -> queue.add(item, item));
    queue.addAgain(40, 40);
    assertThat(queue.remove(99)).isTrue();
    assertThat(drain()).hasSize(99).isSorted();
  }

  @Test
  void oneTenantAllocatesNothing() {
    var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    turns(10);
    long before = threads.getCurrentThreadAllocatedBytes();
    turns(100_000);
    assertThat(threads.getCurrentThreadAllocatedBytes() - before).isLessThan(10_000);
  }

  private void turns(int count) {
    for (int i = 0; i < count; i++) {
      queue.add(1, 1000);
      queue.addAgain(0, 1000);
      queue.removeNext(true);
      queue.tenant(1000).holds(1);
      queue.removeNext(true);
      queue.tenant(1000).holds(-1);
    }
  }

  private List<Integer> drain() {
    return Stream.generate(() -> queue.removeNext(true)).limit(queue.size()).toList();
  }
}
