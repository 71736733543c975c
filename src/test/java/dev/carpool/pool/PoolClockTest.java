package dev.carpool.pool;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.config.ConfigLoader;
import dev.carpool.config.PoolConfig;
import dev.carpool.stats.Counter;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Pools and their budget with no I/O, on a clock that the test turns. */
class PoolClockTest {
  private final Queue<Runnable> loop = new ArrayDeque<>();
  private final List<Rig> rigs = new ArrayList<>();
  private long now;
  private final Slots slots = new Slots(() -> now);
  private final ConnectionCap cap = slots.backend(100);

  @Test
  void retriesAreSingleJitteredAndNeverFarApart() {
    Rig rig = new Rig();
    rig.down = true;
    List<Client> clients = rig.clients(10);
    var gaps = new HashSet<Long>();
    pass(1000);
    for (int i = 0; i < 20; i++) {
      long attempts = rig.count(PoolFiller.ATTEMPTS);
      long gap = 0;
      for (; rig.count(PoolFiller.ATTEMPTS) == attempts; gap++) {
        pass(1);
      }
      assertThat(rig.count(PoolFiller.ATTEMPTS)).isEqualTo(attempts + 1);
      gaps.add(i == 0 ? 125 : gap);
    }
    assertThat(gaps).hasSizeGreaterThan(5).allMatch(gap -> gap >= 125 && gap <= 251);
    rig.down = false;
    pass(251);
    assertThat(clients).allMatch(client -> client.server != null);
  }

  @Test
  void connectionsOpenedTogetherRetireApartAndLeaveNoGap() {
    Rig rig = new Rig("server_lifetime: 10", "min_pool_size: 20", "max_pool_size: 20");
    pass(8900);
    var moments = new HashSet<Long>();
    for (int step = 0; step < 1200; step++) {
      pass(1);
      moments.add(rig.count(ServerCloseReason.LIFETIME.counter));
      assertThat(rig.pool.entries()).filteredOn(PoolEntry::isIdle).hasSize(20);
    }
    assertThat(moments).hasSizeGreaterThan(15).contains(0L, 20L);
  }

  @Test
  void aSuccessorIsNotLentWhileThePoolIsAtItsSize() {
    Rig rig = new Rig("server_lifetime: 1", "max_pool_size: 1");
    List<Client> clients = rig.clients(3);
    pass(2000);
    clients.get(0).finish();
    pass(1);
    assertThat(clients.get(1).server).isSameAs(clients.get(0).server);
    assertThat(rig.pool.entries()).hasSize(2);
    assertThat(clients.get(2).server).isNull();
    clients.get(1).finish();
    assertThat(clients.get(2).server).isNotNull().isNotSameAs(clients.get(0).server);
  }

  @Test
  void aMinimumNeverEvictsButAWaiterDoes() {
    cap.limit(5);
    Rig first = new Rig("min_pool_size: 4");
    Rig second = new Rig("min_pool_size: 4");
    pass(5000);
    assertThat(first.count(PoolFiller.OPENED) + second.count(PoolFiller.OPENED)).isEqualTo(4);
    List<Client> clients = second.clients(3);
    pass(2);
    assertThat(clients).allMatch(client -> client.server != null);
    assertThat(first.count(ServerCloseReason.YIELDED.counter)).isEqualTo(3);
  }

  @Test
  void aFullServerIsTriedAgainAfterAWhile() {
    Rig rig = new Rig();
    rig.clients(3);
    pass(1);
    cap.seize().refused();
    Client client = rig.clients(1).get(0);
    pass(400);
    assertThat(client.server).isNull();
    pass(111);
    assertThat(client.server).isNotNull();
  }

  @Test
  void underRandomLoadTheCapHoldsNobodyStarvesAndEverySlotReturns() {
    cap.limit(8);
    var random = new Random(7);
    var clients = new ArrayList<Client>();
    for (int size : new int[] {60, 20, 5, 1}) {
      clients.addAll(
          new Rig("server_connection_idle_timeout: 1", "server_lifetime: 3").clients(size));
    }
    for (int step = 0; step < 10_000; step++) {
      pass(1);
      assertThat(rigs.stream().mapToInt(rig -> rig.pool.entries().size()).sum()).isLessThan(9);
      cycle(clients, random, 1000);
    }
    assertThat(rigs.stream().mapToLong(rig -> rig.count(ServerCloseReason.YIELDED.counter)).sum())
        .isLessThan(200);
    clients.stream()
        .filter(client -> client.server == null)
        .forEach(client -> client.rig.pool.withdraw(client));
    clients.stream().filter(client -> client.server != null).forEach(Client::finish);
    pass(2000);
    assertThat(cap.room(Purpose.ERRAND, 0, now)).isEqualTo(8);
    assertThat(cap.isContended()).isFalse();
  }

  @ParameterizedTest(name = "seed {0}")
  @ValueSource(ints = {1, 2, 3, 4})
  void underCrossingLimitsAllHoldAndNobodyStarves(int seed) {
    cap.limit(7);
    var random = new Random(seed);
    var clients = new ArrayList<Client>();
    for (int pool = 0; pool < 9; pool++) {
      Rig rig =
          new Rig(
              List.of("db" + pool / 3, "user" + pool % 3),
              "max_user_connections: " + (1 + pool % 3 * 2),
              "max_db_connections: " + (1 + pool / 3 * 2));
      clients.addAll(rig.clients(1 + random.nextInt(20)));
    }
    for (int step = 0; step < 6000; step++) {
      pass(1);
      assertThat(held(config -> true)).isLessThanOrEqualTo(7);
      for (Rig rig : rigs) {
        assertThat(held(config -> config.user().equals(rig.config.user())))
            .isLessThanOrEqualTo(rig.config.maxUserConnections());
        assertThat(held(config -> config.database().equals(rig.config.database())))
            .isLessThanOrEqualTo(rig.config.maxDbConnections());
      }
      cycle(clients, random, 2000);
    }
    assertThat(rigs.stream().mapToLong(rig -> rig.count(PoolFiller.OPENED)).sum()).isLessThan(400);
  }

  @Test
  void claimsOnAFullDatabaseKeepOnlyOneOfTheirUsersSlots() {
    String[] limits = {"max_user_connections: 3", "databases: {full: {max_db_connections: 1}}"};
    new Rig(List.of("full", "other"), limits).clients(1);
    List<Rig> stuck =
        Stream.generate(() -> new Rig(List.of("full", "user"), limits)).limit(4).toList();
    stuck.forEach(rig -> rig.clients(5));
    pass(1000);
    Rig free = new Rig(List.of("free", "user"), limits);
    List<Client> clients = free.clients(3);
    pass(1);
    assertThat(clients).filteredOn(client -> client.server != null).hasSize(2);
    assertThat(stuck.get(0).pool.heldBy()).isEqualTo(new Limit("max_db_connections", 1));
    assertThat(free.pool.heldBy()).isEqualTo(new Limit("max_user_connections", 3));
  }

  @Test
  void aPoolTakesNoMoreFromOthersThanItsOwnLimitLetsItUse() {
    cap.limit(11);
    Rig idle = new Rig("min_pool_size: 10");
    pass(300);
    new Rig(List.of("db", "limited"), "max_user_connections: 2").clients(10);
    pass(1000);
    assertThat(idle.count(ServerCloseReason.YIELDED.counter)).isEqualTo(2);
  }

  @Test
  void poolsThatOutnumberTheirSlotsDoNotSpendTheirTimeLoggingIn() {
    var clients = new ArrayList<Client>();
    for (int pool = 0; pool < 12; pool++) {
      Rig rig = new Rig("max_user_connections: 2");
      rig.loginMillis = 30;
      clients.addAll(rig.clients(1));
    }
    var random = new Random(1);
    for (int step = 0; step < 8000; step++) {
      pass(1);
      cycle(clients, random, 5000);
    }
    assertThat(rigs.stream().mapToLong(rig -> rig.count(PoolFiller.OPENED)).sum()).isLessThan(40);
  }

  @Test
  void aLoweredLimitTakesTheConnectionsThatComeFreeFirst() {
    Rig pinned = new Rig();
    Rig busy = new Rig();
    pinned.clients(2);
    List<Client> clients = busy.clients(2);
    pass(1);
    new Rig("max_user_connections: 2");
    pass(100);
    clients.forEach(Client::finish);
    pass(1);
    assertThat(busy.pool.entries()).isEmpty();
    assertThat(pinned.pool.entries()).hasSize(2).noneMatch(PoolEntry::isRetired);
  }

  @Test
  void busyTenantsEndUpWithEqualShares() {
    Rig rig = new Rig("max_pool_size: 4");
    List<Client> noisy = rig.clients(120, 1);
    pass(1);
    List<Client> quiet = rig.clients(5, 2);
    noisy.subList(0, 4).forEach(Client::finish);
    assertThat(quiet).filteredOn(client -> client.server != null).isEqualTo(quiet.subList(0, 2));
    assertThat(noisy).filteredOn(client -> client.server != null).isEqualTo(noisy.subList(0, 6));
  }

  @Test
  void aTenantWithAPinnedConnectionDoesNotStarveAmongSmallOnes() {
    Rig rig = new Rig("max_pool_size: 3");
    rig.clients(1, 0);
    pass(1);
    var clients = new ArrayList<Client>(rig.clients(2, 0));
    IntStream.range(1, 20).forEach(tenant -> clients.addAll(rig.clients(1, tenant)));
    var random = new Random(1);
    for (int step = 0; step < 2000; step++) {
      pass(1);
      cycle(clients, random, 400);
    }
  }

  @Test
  void aLargeTenantDoesNotStarveAmongClientsThatAreEachATenant() {
    Rig rig = new Rig("max_pool_size: 4");
    var clients = new ArrayList<Client>(rig.clients(60, 0));
    IntStream.rangeClosed(1, 120).forEach(tenant -> clients.addAll(rig.clients(1, tenant)));
    var random = new Random(1);
    // Transactions take 50 ms, and order of arrival would make everyone wait 2.25 s.
    for (int step = 0; step < 2000; step++) {
      pass(10);
      cycle(clients, random, 6000);
    }
  }

  /** Some clients finish and ask again, and none has waited too long. */
  private void cycle(List<Client> clients, Random random, long patienceMillis) {
    assertThat(clients.stream().mapToLong(client -> now - client.since()).max().orElseThrow())
        .isLessThan(TimeUnit.MILLISECONDS.toNanos(patienceMillis));
    for (int i = 0; i < clients.size(); i++) {
      Client client = clients.get(i);
      if (client.server != null && random.nextInt(5) == 0) {
        client.finish();
        clients.set(i, client.rig.clients(1, client.tenant).get(0));
      }
    }
  }

  private int held(Predicate<PoolConfig> pools) {
    return rigs.stream()
        .filter(rig -> pools.test(rig.config))
        .mapToInt(rig -> rig.pool.entries().size())
        .sum();
  }

  private void pass(int millis) {
    for (int i = 0; i < millis; i++) {
      now += TimeUnit.MILLISECONDS.toNanos(1);
      rigs.forEach(Rig::finishLogins);
      rigs.forEach(rig -> rig.pool.tick());
      while (!loop.isEmpty()) {
        loop.remove().run();
      }
    }
  }

  private final class Rig {
    final Stats stats = new Stats();
    final PoolConfig config;
    final Pool<Server> pool;
    final Queue<Slot> logins = new ArrayDeque<>();
    boolean down;
    int loginMillis;

    Rig(String... settings) {
      this(List.of("db", "user"), settings);
    }

    Rig(List<String> databaseAndUser, String... settings) {
      config =
          ConfigLoader.parse("poolers: 1\n" + String.join("\n", settings))
              .pool(databaseAndUser.get(0), databaseAndUser.get(1));
      pool =
          new Pool<>(
              config,
              slots.caps(config, cap),
              slot -> {
                logins.add(slot);
                loop.add(this::finishLogins);
              },
              Simulated.ASSURED,
              (millis, task) -> loop.add(task),
              () -> now,
              stats);
      rigs.add(this);
    }

    List<Client> clients(int count) {
      return clients(count, 0);
    }

    List<Client> clients(int count, long tenant) {
      List<Client> clients = Stream.generate(() -> new Client(this, tenant)).limit(count).toList();
      clients.forEach(pool::acquire);
      return clients;
    }

    long count(Counter counter) {
      return stats.get(counter);
    }

    void finishLogins() {
      while (!logins.isEmpty() && now - logins.element().takenAt >= loginMillis * 1_000_000L) {
        open(logins.remove());
      }
    }

    private void open(Slot slot) {
      if (down) {
        slot.release();
        pool.openFailed(new IllegalStateException("down"), true);
      } else {
        pool.opened(new Server(this), slot);
      }
    }
  }

  private final class Server extends PoolEntry {
    private final Rig rig;

    Server(Rig rig) {
      this.rig = rig;
    }

    @Override
    protected Object key() {
      return rig;
    }

    @Override
    protected void close() {
      loop.add(
          () -> {
            slot.release();
            rig.pool.gone(this);
          });
    }
  }

  private final class Client extends Simulated.AnyWaiter<Server> {
    final Rig rig;
    final long tenant;
    Server server;

    Client(Rig rig, long tenant) {
      super(rig, now);
      this.rig = rig;
      this.tenant = tenant;
    }

    @Override
    public long tenant() {
      return tenant;
    }

    void finish() {
      rig.pool.release(server);
    }

    @Override
    public void granted(Server entry) {
      server = entry;
    }
  }
}
