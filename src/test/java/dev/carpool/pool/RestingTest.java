package dev.carpool.pool;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.ConfigLoader;
import dev.carpool.stats.Stats;
import java.util.Comparator;
import java.util.List;
import java.util.PriorityQueue;
import java.util.Random;
import java.util.function.IntToDoubleFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** A full pool of 20 in front of a modelled server, on a clock that the test turns. */
class RestingTest {
  private static final long MILLISECOND = 1_000_000;

  private record Event(long at, long number, Runnable task) {}

  private final PriorityQueue<Event> events =
      new PriorityQueue<>(Comparator.comparingLong(Event::at).thenComparingLong(Event::number));
  private final Random random = new Random(1);
  private final Stats stats = new Stats();
  private long now;
  private long scheduled;
  private int active;
  private int clients;

  /** The milliseconds that a transaction takes, with so many at work. */
  private IntToDoubleFunction cost = working -> 0.1 * Math.max(working, 4) * (1 + working / 20.0);

  private final Pool<Server> pool =
      new Pool<>(
          ConfigLoader.parse("poolers: 1\nmax_pool_size: 20").pool("db", "user"),
          List.of(new Slots(() -> now).backend(100)),
          slot -> after(1, () -> this.pool.opened(new Server(), slot)),
          Simulated.ASSURED,
          this::after,
          () -> now,
          stats);

  @Test
  void aServerThatIsOutOfCpuGetsFewerAtOnce() {
    start(64);
    assertThat(perMillisecond(5000)).isGreaterThan(1.4 * 20 / cost.applyAsDouble(20));
  }

  @Test
  void aServerThatOnlyMakesThemWaitGetsThemAll() {
    cost = working -> 2;
    start(64);
    assertThat(perMillisecond(10_000)).isGreaterThan(0.98 * 20 / 2);
    assertThat(stats.get(Resting.RESTS)).isPositive();
  }

  @Test
  void theLimitFollowsAChangeOfLoad() {
    start(64);
    cost = working -> 2;
    pass(4000);
    assertThat(perMillisecond(2000)).isGreaterThan(0.95 * 20 / 2);
  }

  @Test
  void statementsThatTurnSlowGetTheWholePool() {
    start(64);
    assertThat(active).isLessThan(14);
    cost = working -> 60_000;
    pass(25);
    assertThat(active).isEqualTo(20);
  }

  @Test
  void aPoolThatIsNotFullHoldsNothingBack() {
    start(20);
    assertThat(stats.get(Resting.RESTS)).isZero();
  }

  @Test
  void restingConnectionsAreIdleAndCloseOnTime() {
    start(64);
    assertThat(pool.entries().stream().filter(PoolEntry::isIdle).count())
        .isPositive()
        .isEqualTo(20 - active);
    pool.pause();
    pass(5);
    assertThat(pool.entries()).isEmpty();
    pool.resume();
    pass(1000);
    clients = 0;
    pass(20);
    assertThat(pool.entries()).hasSize(20).allMatch(entry -> entry.state == PoolEntry.State.IDLE);
  }

  private void start(int count) {
    clients = count;
    IntStream.range(0, count).forEach(i -> pool.acquire(new Client()));
    tick();
    pass(3000);
  }

  private void tick() {
    pool.tick();
    after(50, this::tick);
  }

  private double perMillisecond(int millis) {
    long before = stats.get(Stats.TRANSACTIONS);
    pass(millis);
    return (stats.get(Stats.TRANSACTIONS) - before) / (double) millis;
  }

  private void after(double millis, Runnable task) {
    events.add(new Event(now + (long) (millis * MILLISECOND), scheduled++, task));
  }

  private void pass(int millis) {
    long end = now + millis * MILLISECOND;
    while (events.element().at() <= end) {
      Event next = events.remove();
      now = next.at();
      next.task().run();
    }
    now = end;
  }

  private final class Server extends PoolEntry {
    @Override
    protected Object key() {
      return pool;
    }

    @Override
    protected void close() {
      slot.release();
      after(0, () -> pool.gone(this));
    }
  }

  private final class Client extends Simulated.AnyWaiter<Server> {
    Client() {
      super(pool, now);
    }

    @Override
    public void granted(Server server) {
      after(
          cost.applyAsDouble(++active) * (0.5 + random.nextDouble()),
          () -> {
            active--;
            stats.count(Stats.TRANSACTIONS);
            pool.release(server);
            if (clients > 0) {
              pool.acquire(new Client());
            }
          });
    }
  }
}
