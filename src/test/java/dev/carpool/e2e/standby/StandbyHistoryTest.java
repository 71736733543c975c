package dev.carpool.e2e.standby;

import static dev.carpool.fixture.ClientMessages.call;
import static dev.carpool.fixture.ClientMessages.parse;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.Cluster;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.EmbeddedCarpool;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import dev.carpool.standby.StandbyRouter;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Writers count up and readers check, each on a connection of its own, through two Carpools and
 * directly, while the standbys misbehave. {@code -Dhistory.seed} chooses another history, and
 * {@code -Dhistory.rounds} a longer one.
 */
class StandbyHistoryTest {
  private static final int WRITERS = 3;
  private static final int READERS = 7;
  private static final int ROUNDS = Integer.getInteger("history.rounds", 1);
  private static final String READ = "SELECT n FROM counters ORDER BY id";

  private final List<AutoCloseable> opened = new ArrayList<>();
  private final List<EmbeddedCarpool> poolers = new ArrayList<>();
  private final List<Thread> threads = new ArrayList<>();
  private final AtomicLongArray acknowledged = new AtomicLongArray(WRITERS);
  private final AtomicLong reads = new AtomicLong();
  private final Queue<String> faults = new ConcurrentLinkedQueue<>();

  /** Keeps what a direct connection would lose too away from the failover. */
  private final ReadWriteLock failover = new ReentrantReadWriteLock(true);

  private volatile Database direct;
  private volatile boolean stopped;

  static LongStream seeds() {
    return LongStream.of(Long.getLong("history.seed", 15));
  }

  @AfterEach
  void close() throws Exception {
    stop();
    Collections.reverse(opened);
    for (AutoCloseable each : opened) {
      each.close();
    }
  }

  @ParameterizedTest(name = "seed {0}")
  @MethodSource("seeds")
  void noReadIsStaleOrFails(long seed) throws InterruptedException {
    Cluster primary = startPrimary();
    List<Cluster> standbys = List.of(keep(primary.standby()), keep(primary.standby()));
    start(seed, List.of(primary, standbys.get(0), standbys.get(1)), "standby_reads: true");
    Random random = new Random(seed);
    List<Consumer<Cluster>> events =
        new ArrayList<>(List.of(this::pause, this::delay, this::crash));
    for (int round = 0; round < ROUNDS; round++) {
      Collections.shuffle(events, random);
      for (Consumer<Cluster> event : events) {
        awaitStandbyReads();
        event.accept(standbys.get(random.nextInt(2)));
      }
    }
    int chosen = random.nextInt(2);
    Cluster heir = standbys.get(chosen);
    Cluster other = standbys.get(1 - chosen);
    failover.writeLock().lock();
    try {
      heir.catchUpWith(primary);
      primary.stop();
      heir.promote();
      direct = direct.via(heir.port());
    } finally {
      failover.writeLock().unlock();
    }
    // The other is left on the old timeline, and then follows the new one.
    awaitReads();
    other.configure(
        "primary_conninfo",
        "host=%s port=%d user=%s password=%s"
            .formatted(heir.host(), heir.port(), Postgres.SUPERUSER, Postgres.PASSWORD));
    other.reload();
    awaitStandbyReads();
    stop();
    assertThat(faults).isEmpty();
  }

  @ParameterizedTest(name = "seed {0}")
  @MethodSource("seeds")
  void aPoolOfStandbysIsFoundStale(long seed) throws InterruptedException {
    Cluster primary = startPrimary();
    Cluster standby = keep(primary.standby());
    start(seed, List.of(primary, standby), "backend_target: standby");
    awaitReads();
    pause(standby);
    stop();
    assertThat(faults).anyMatch(fault -> fault.startsWith("stale"));
  }

  private void pause(Cluster standby) {
    standby.admin().execute("SELECT pg_wal_replay_pause()");
    awaitReads();
    standby.admin().execute("SELECT pg_wal_replay_resume()");
  }

  private void delay(Cluster standby) {
    for (String delay : List.of("3ms", "50ms", "0")) {
      standby.configure("recovery_min_apply_delay", delay);
      standby.reload();
      awaitReads();
    }
  }

  private void crash(Cluster standby) {
    standby.crash();
    awaitReads();
    standby.start();
  }

  private Cluster startPrimary() {
    Cluster primary =
        keep(
            Postgres.cluster()
                .setting("wal_writer_delay", "2ms")
                .setting("wal_retrieve_retry_interval", "100ms")
                .start());
    direct = primary.createDatabase();
    direct.execute(
        "CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(0, %d) id"
            .formatted(WRITERS - 1));
    direct.asSuperuser().execute("GRANT pg_read_all_stats TO " + direct.user());
    return primary;
  }

  /** The setting applies to readers. Writers reach the primary under another name. */
  private void start(long seed, List<Cluster> hosts, String setting) {
    for (int i = 0; i < 2; i++) {
      poolers.add(
          keep(
              EmbeddedCarpool.start(
                  direct,
                  "backend: " + hosts.stream().map(Cluster::address).toList(),
                  "max_pool_size: 4",
                  "databases: {readers: {name: %s, %s}}".formatted(direct.name(), setting))));
    }
    Random seeds = new Random(seed);
    for (int i = 0; i < WRITERS; i++) {
      int id = i;
      Database via = i < 2 ? poolers.get(i).front() : null;
      loop(via, true, seeds.nextLong(), 20, (wire, random) -> write(id, wire, random));
    }
    for (int i = 0; i < READERS; i++) {
      long[] seen = new long[WRITERS];
      Database via = i == 0 ? null : poolers.get(i % 2).front().named("readers");
      boolean inBlock = i == 1 || i == 2;
      loop(
          via,
          via == null || inBlock,
          seeds.nextLong(),
          4,
          (wire, random) -> read(seen, inBlock, wire, random));
    }
  }

  private void write(int id, Wire wire, Random random) {
    wire.sql("SET synchronous_commit = " + random.nextBoolean());
    String sql = "UPDATE counters SET n = n + 1 WHERE id = %d RETURNING n".formatted(id);
    acknowledged.set(id, Long.parseLong(wire.value(sql)));
  }

  private void read(long[] seen, boolean inBlock, Wire wire, Random random) {
    if (inBlock) {
      wire.sql("BEGIN READ ONLY");
    }
    for (int left = inBlock ? 2 : 1; left > 0; left--) {
      long[] due = IntStream.range(0, WRITERS).mapToLong(acknowledged::get).toArray();
      List<String> row =
          (random.nextBoolean() ? wire.sql(READ) : wire.batch(call("read"))).column();
      for (int id = 0; id < WRITERS; id++) {
        long value = Long.parseLong(row.get(id));
        if (value < Math.max(due[id], seen[id])) {
          faults.add(
              "stale: %d, after %d was acknowledged and %d seen"
                  .formatted(value, due[id], seen[id]));
        }
        seen[id] = value;
      }
      reads.incrementAndGet();
    }
    if (inBlock) {
      wire.sql("COMMIT");
    }
  }

  /** Runs one client, which goes to the primary of the moment if {@code via} is null. */
  private void loop(
      Database via, boolean fragile, long seed, int maxPauseMillis, BiConsumer<Wire, Random> step) {
    Random random = new Random(seed);
    Runnable client =
        () -> {
          Database at = null;
          Wire wire = null;
          while (!stopped) {
            if (fragile) {
              failover.readLock().lock();
            }
            try {
              Database wanted = via == null ? direct : via;
              if (!wanted.equals(at)) {
                at = wanted;
                wire = poolers.get(0).socket(at).login();
                wire.batch(parse("read", READ));
              }
              step.accept(wire, random);
            } catch (RuntimeException | AssertionError e) {
              faults.add("error: " + e);
              at = null;
            } finally {
              if (fragile) {
                failover.readLock().unlock();
              }
            }
            LockSupport.parkNanos(random.nextInt(maxPauseMillis * 1_000_000));
          }
        };
    threads.add(new Thread(client));
    threads.get(threads.size() - 1).start();
  }

  private void awaitReads() {
    long writes = acknowledged.get(0) + 10;
    long enough = reads.get() + 200;
    eventually()
        .until(() -> !faults.isEmpty() || (reads.get() > enough && acknowledged.get(0) > writes));
  }

  private void awaitStandbyReads() {
    for (EmbeddedCarpool pooler : poolers) {
      long enough = pooler.count(StandbyRouter.READS) + 50;
      eventually().until(() -> !faults.isEmpty() || pooler.count(StandbyRouter.READS) > enough);
    }
  }

  private void stop() throws InterruptedException {
    stopped = true;
    for (Thread thread : threads) {
      thread.join();
    }
  }

  private <T extends AutoCloseable> T keep(T resource) {
    opened.add(resource);
    return resource;
  }
}
