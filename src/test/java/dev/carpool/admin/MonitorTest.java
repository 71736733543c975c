package dev.carpool.admin;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Advice;
import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.monitor.Incident;
import dev.carpool.admin.monitor.Interval;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.HostSnapshot.Health;
import dev.carpool.admin.snapshot.HostSnapshot.Role;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.admin.snapshot.PoolSnapshot;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.ConfigLoader;
import dev.carpool.frontend.ClientConnection;
import dev.carpool.login.RefusalReason;
import dev.carpool.pool.Limit;
import dev.carpool.pool.PoolFiller;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The books and the advice, on made-up snapshots and a made-up clock. */
class MonitorTest {
  private static final long SECOND = 1_000_000_000;

  private final FakeControl control = new FakeControl("poolers: 2\nmax_pool_size: 10");
  private final Stats stats = new Stats();
  private final List<Integer> lagged = new ArrayList<>();
  private long now;
  private long held;
  private long waited;
  private Monitor monitor;

  @BeforeEach
  void start() {
    control.clock = () -> now;
    monitor = new Monitor(control, control.clock, (pooler, lag) -> lagged.add(pooler));
    monitor.subscribe();
  }

  private void pass(int seconds) {
    now += seconds * SECOND;
    control.publish(0, now);
    control.publish(1, now);
  }

  /** Reports seconds in which, on average, so many connections were in use and requests queued. */
  private void load(int seconds, int clients, int open, double busy, double queued) {
    for (int i = 0; i < seconds; i++) {
      held += (long) (busy * SECOND);
      waited += (long) (queued * SECOND);
      StateCounts counts = new StateCounts();
      IntStream.range(0, clients).forEach(client -> counts.count(ClientStatus.IDLE, 1));
      counts.count(ServerStatus.IDLE, open);
      control.pools.put(
          0,
          List.of(
              new PoolSnapshot(
                  1,
                  control.config.pool("app", "ann"),
                  counts,
                  stats.copy(),
                  held,
                  waited,
                  100,
                  null)));
      pass(1);
    }
  }

  private Advice advice(String setting) {
    return monitor.advice().stream()
        .filter(a -> setting.equals(a.setting()))
        .findFirst()
        .orElseThrow();
  }

  private long requests() {
    return monitor.accounts().iterator().next().total().get(Stats.REQUESTS_COMPLETED);
  }

  @Test
  void totalsNeverFallWhenAPoolerDropsOrReplacesItsPool() {
    control.pools.put(0, List.of(control.pool(1, "app", 100)));
    control.pools.put(1, List.of(control.pool(2, "app", 20)));
    pass(1);
    assertThat(requests()).isEqualTo(120);

    control.pools.remove(0);
    control.pools.put(1, List.of(control.pool(3, "app", 25)));
    pass(5);
    assertThat(requests()).isEqualTo(145);
    Account account = monitor.live().get(0);
    assertThat(account.pools()).isEqualTo(1);
    assertThat(account.lastSecond().perSecond(Stats.REQUESTS_COMPLETED)).isEqualTo(5);
  }

  @Test
  void departedPoolsAreForgottenAndFreeTheirLabels() {
    control.pools.put(
        0, IntStream.range(0, 3000).mapToObj(i -> control.pool(i, "db" + i, 1)).toList());
    pass(1);
    assertThat(monitor.accounts()).filteredOn(a -> monitor.series().of(a) != null).hasSize(20);
    control.pools.clear();
    pass(60);
    assertThat(monitor.accounts()).hasSize(1000);
    pass(3600);
    assertThat(monitor.accounts()).isEmpty();

    control.pools.put(0, List.of(control.pool(5000, "late", 1)));
    pass(1);
    assertThat(monitor.series().of(monitor.live().get(0))).isNotNull();
    assertThat(monitor.series().other().orElseThrow().get(Stats.REQUESTS_COMPLETED))
        .isEqualTo(2980);
  }

  @Test
  void theBusiestGetTheSeriesAndNoCounterFallsWithSeed3() {
    Random random = new Random(3);
    long[] requests = new long[30];
    Map<String, Long> seen = new HashMap<>();
    for (int round = 0; round < 12; round++) {
      int limit = 1 + random.nextInt(4);
      control.config = ConfigLoader.parse("poolers: 2\nmetrics_max_pools: " + limit);
      int noisy = random.nextInt(requests.length);
      for (int second = 0; second < 200; second++) {
        Arrays.setAll(requests, i -> requests[i] + (i == noisy ? 10_000 : 1));
        control.pools.put(
            0,
            IntStream.range(0, requests.length)
                .mapToObj(i -> control.pool(i, "db" + i, requests[i]))
                .toList());
        pass(1);
        Map<String, Stats> shown =
            new HashMap<>(Map.of("other", monitor.series().other().orElseThrow()));
        monitor
            .accounts()
            .forEach(
                a -> shown.compute(a.key().database(), (name, none) -> monitor.series().of(a)));
        assertThat(shown).hasSize(limit + 1);
        shown.forEach(
            (name, stats) -> {
              long count = stats.get(Stats.REQUESTS_COMPLETED);
              assertThat(count).isGreaterThanOrEqualTo(seen.getOrDefault(name, 0L));
              seen.put(name, count);
            });
        assertThat(second < 130 || shown.containsKey("db" + noisy)).isTrue();
      }
    }
    assertThat(seen).hasSizeLessThan(25);
  }

  @Test
  void aStuckPoolerHoldsUpNoReader() {
    control.pools.put(0, List.of(control.pool(1, "app", 7)));
    pass(1);
    control.stuck = true;
    monitor.refresh().await();
    now += 40 * SECOND;
    assertThat(monitor.silence()).hasSeconds(40);
    assertThat(requests()).isEqualTo(7);
  }

  @Test
  void lagAndSilenceAreMeasuredThoughNobodyScrapes() {
    monitor.probe();
    assertThat(lagged).containsExactly(0, 1);
    assertThat(monitor.silence()).isZero();
    control.stuck = true;
    for (int i = 0; i < 40; i++) {
      monitor.probe();
      now += SECOND;
    }
    assertThat(monitor.silence()).hasSeconds(40);
  }

  @Test
  void aSecondEndsWithTheLastPoolersSnapshotOrWithoutALateOne() {
    now += SECOND;
    control.publish(0, now);
    monitor.probe();
    assertThat(monitor.timeline()).isEmpty();
    control.publish(1, now);
    assertThat(monitor.timeline()).hasSize(1);

    now += 2 * SECOND;
    control.publish(0, now);
    monitor.probe();
    assertThat(monitor.timeline()).hasSize(2);
  }

  @Test
  void aSnapshotThatWasOvertakenLowersNoCounter() {
    control.pools.put(0, List.of(control.pool(1, "app", 9)));
    pass(2);
    control.pools.put(0, List.of(control.pool(1, "app", 5)));
    control.publish(0, now - SECOND);
    assertThat(requests()).isEqualTo(9);
  }

  @Test
  void chartsShowEachSecondsOwnQuantiles() {
    stats.count(Stats.REQUESTS_COMPLETED);
    stats.queryTime.record(10 * SECOND);
    load(1, 1, 1, 0, 0);
    stats.count(Stats.REQUESTS_COMPLETED, 1000);
    new Random(1).longs(1000, 0, 4_000_000).forEach(stats.queryTime::record);
    load(1, 1, 1, 0, 0);
    Interval last = List.copyOf(monitor.timeline()).get(1).second();
    assertThat(last.perSecond(Stats.REQUESTS_COMPLETED)).isEqualTo(1000);
    assertThat(last.stats().queryTime.quantile(0.5) / 1e9).isCloseTo(0.002, within(0.0003));
    assertThat(last.stats().queryTime.quantile(0.99) / 1e9).isCloseTo(0.004, within(0.0003));
  }

  @Test
  void advisesTwiceThePeakOfTheLastHour() {
    load(5, 100, 6, 1, 0);
    load(1, 100, 6, 4, 0);
    load(600, 100, 6, 1, 0);
    assertThat(advice("max_pool_size"))
        .extracting(Advice::advised, Advice::verdict)
        .containsExactly(8, Verdict.OK);
    load(3600, 100, 6, 1, 0);
    assertThat(advice("max_pool_size").advised()).isEqualTo(2);
  }

  @Test
  void aQueueAtAFullPoolMeansTooFewButNeverMoreThanTheClients() {
    load(3, 30, 10, 10, 15);
    assertThat(advice("max_pool_size"))
        .extracting(Advice::advised, Advice::verdict)
        .containsExactly(30, Verdict.TOO_FEW);
  }

  @Test
  void waitingForADeadBackendOrAPauseIsNoReasonToGrow() {
    load(3, 30, 2, 2, 0);
    load(3, 30, 0, 0, 30);
    control.paused = true;
    load(3, 30, 10, 10, 20);
    control.paused = false;
    assertThat(advice("max_pool_size"))
        .extracting(Advice::advised, Advice::verdict)
        .containsExactly(4, Verdict.OK);
  }

  @Test
  void connectionsThatIdleOutAndReopenMeanTooMany() {
    load(2, 30, 10, 1, 0);
    stats.count(ServerCloseReason.IDLE_TIMEOUT.counter, 8);
    load(2, 30, 2, 1, 0);
    assertThat(advice("max_pool_size").verdict()).isEqualTo(Verdict.OK);
    stats.count(PoolFiller.OPENED, 8);
    load(1, 30, 10, 1, 0);
    assertThat(advice("max_pool_size"))
        .extracting(Advice::advised, Advice::verdict)
        .containsExactly(2, Verdict.TOO_MANY);
  }

  @Test
  void maxConnectionsCoversEveryPoolInEveryPooler() {
    control.pools.put(
        0, IntStream.range(0, 5).mapToObj(i -> control.pool(i, "db" + i, 1)).toList());
    pass(1);
    assertThat(advice("max_connections"))
        .extracting(Advice::current, Advice::advised, Advice::verdict)
        .containsExactly(100, 5 * 2 * (10 + 2) + 3, Verdict.TOO_FEW);
  }

  /** A pool in which one request has waited for five seconds, and whose holders have been quiet. */
  private PoolSnapshot starved(
      String database, ClientStatus holders, int open, long quietMillis, Limit limit) {
    StateCounts counts = new StateCounts();
    counts.count(ClientStatus.WAITING, 1);
    counts.waited(5 * SECOND);
    counts.count(holders, open);
    counts.count(ServerStatus.ACTIVE, open);
    IntStream.range(0, open).forEach(holder -> counts.holds(holders, quietMillis * 1_000_000));
    return new PoolSnapshot(
        1, control.config.pool(database, "ann"), counts, stats.copy(), 0, 0, 100, limit);
  }

  @ParameterizedTest
  @CsvSource({
    "IDLE_IN_TRANSACTION,500,HELD_IDLE",
    "IDLE_IN_TRANSACTION,2,TOO_FEW",
    "PINNED,500,PINNED",
    "ACTIVE,500,TOO_FEW",
    "ACTIVE,3000,SLOW"
  })
  void aFullPoolIsJudgedByWhatItsHoldersDo(
      ClientStatus holders, long quietMillis, Verdict verdict) {
    control.pools.put(
        0, List.of(starved("app", holders, 10, quietMillis, new Limit("max_pool_size", 10))));
    control.pools.put(1, List.of(control.pool(2, "app", 1)));
    pass(1);
    assertThat(monitor.advice()).extracting(Advice::verdict).containsExactly(verdict, Verdict.OK);
  }

  @ParameterizedTest
  @CsvSource({"max_server_connections,1", "max_user_connections,1", "max_db_connections,2"})
  void poolsThatWaitAtOneLimitAreOneIncidentWhichNamesTheLargest(String setting, int incidents) {
    Limit limit = new Limit(setting, 8);
    control.pools.put(
        0,
        List.of(
            starved("large", ClientStatus.ACTIVE, 7, 0, limit),
            starved("small", ClientStatus.ACTIVE, 1, 0, limit)));
    pass(1);
    assertThat(monitor.incidents()).hasSize(incidents);
    assertThat(advice(setting))
        .extracting(Advice::verdict, Advice::current)
        .containsExactly(Verdict.AT_LIMIT, 8);
    assertThat(advice(setting).reason())
        .contains("large/ann has the most connections, 7 of", "Raise " + setting);
  }

  @Test
  void aFullPoolThatRestsConnectionsWhileRequestsWaitIsSaturatedAndNotToldToGrow() {
    PoolSnapshot pool = starved("app", ClientStatus.ACTIVE, 6, 0, new Limit("max_pool_size", 10));
    pool.counts().count(ServerStatus.IDLE, 4);
    control.pools.put(0, List.of(pool));
    pass(1);
    assertThat(monitor.advice())
        .extracting(Advice::verdict)
        .containsExactly(Verdict.SATURATED, Verdict.OK);
    Advice advice = monitor.advice().get(0);
    assertThat(advice.advised()).isNull();
    assertThat(advice.reason())
        .contains(
            "app/ann: PostgreSQL is at its capacity",
            "6 of 10 connections in use",
            "A larger pool does not help");
  }

  @ParameterizedTest
  @CsvSource({
    "LAGGING,further behind than backend_max_lag",
    "OUTDATED,not on the primary's timeline"
  })
  void aStandbyThatAnswersButIsNotUsedIsBehindAndNoPoolIsItsVictim(Health health, String detail) {
    control.pools.put(0, List.of(control.pool(1, "app", 1)));
    pass(1);
    control.hosts = List.of(standby(health));
    Incident incident = monitor.incidents().get(0);
    assertThat(incident.advice().verdict()).isEqualTo(Verdict.BEHIND);
    assertThat(incident.headline()).isEqualTo("The standby at 127.0.0.1:5432 is not used");
    assertThat(incident.detail()).contains(detail);
    assertThat(incident.victims()).isEmpty();

    control.hosts = List.of(standby(Health.UP));
    assertThat(monitor.incidents()).isEmpty();
  }

  private HostSnapshot standby(Health health) {
    return new HostSnapshot(
        control.config.backend().hosts().get(0),
        Role.STANDBY,
        health,
        Instant.EPOCH,
        false,
        null,
        null,
        "",
        null,
        0,
        Map.of());
  }

  @Test
  void aPoolWithRoomThatCannotConnectIsNotToldToGrow() {
    control.pools.put(0, List.of(starved("app", ClientStatus.ACTIVE, 0, 0, null)));
    pass(1);
    assertThat(monitor.advice())
        .extracting(Advice::verdict)
        .containsExactly(Verdict.CONNECTING, Verdict.OK);
  }

  @Test
  void timeOutsAndRefusalsAtALimitAreReportedForAMinute() {
    stats.count(ClientConnection.WAIT_TIMEOUTS, 3);
    control.logins =
        new LoginSnapshot(
            0, List.of(), Map.of(RefusalReason.LIMIT, 2L, RefusalReason.PASSWORD, 9L));
    load(50, 1, 1, 0, 0);
    assertThat(monitor.incidents())
        .extracting(Incident::detail)
        .containsExactly(
            "3 requests timed out, the last 49 s ago.", "4 logins refused, the last 49 s ago.");
    load(11, 1, 1, 0, 0);
    assertThat(monitor.incidents()).isEmpty();
  }
}
