package dev.carpool.admin.metrics;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.admin.snapshot.ServerStatus;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Histogram;
import dev.carpool.stats.Stats;
import io.prometheus.metrics.model.snapshots.ClassicHistogramBuckets;
import io.prometheus.metrics.model.snapshots.CounterSnapshot;
import io.prometheus.metrics.model.snapshots.CounterSnapshot.CounterDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot;
import io.prometheus.metrics.model.snapshots.GaugeSnapshot.GaugeDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.HistogramSnapshot;
import io.prometheus.metrics.model.snapshots.HistogramSnapshot.HistogramDataPointSnapshot;
import io.prometheus.metrics.model.snapshots.Labels;
import io.prometheus.metrics.model.snapshots.MetricMetadata;
import io.prometheus.metrics.model.snapshots.MetricSnapshot;
import io.prometheus.metrics.model.snapshots.MetricSnapshots;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToIntBiFunction;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;

/**
 * Presents the monitor's books as the metrics of one scrape. The poolers fill their own buckets,
 * which a Micrometer meter cannot take over, so this plugs into the Prometheus registry underneath.
 * Admin event loop only.
 */
final class PoolCollector {
  /** No pool has these labels, since a user's name is never empty. */
  private static final Labels OVERFLOW = Labels.of("database", "(other)", "user", "");

  /** What is reported under one database and user. */
  private record Series(Labels labels, List<Account> accounts, StateCounts counts, Stats stats) {
    Series(Labels labels, List<Account> accounts, Stats stats) {
      this(labels, accounts, Monitor.counts(accounts), stats);
    }

    int sum(ToIntFunction<Account> value) {
      return accounts.stream().mapToInt(value).sum();
    }
  }

  private final List<Series> all = new ArrayList<>();
  private final List<MetricSnapshot> metrics = new ArrayList<>();

  PoolCollector(Monitor monitor) {
    List<Account> rest = new ArrayList<>();
    for (Account account : monitor.accounts()) {
      if (account.labelled()) {
        Labels labels =
            Labels.of("database", account.key().database(), "user", account.key().user());
        all.add(new Series(labels, List.of(account), account.total()));
      } else {
        rest.add(account);
      }
    }
    monitor.unlabelled().ifPresent(stats -> all.add(new Series(OVERFLOW, rest, stats)));
  }

  MetricSnapshots collect(Control control) {
    byState("client_connections", "Clients, by state.", ClientStatus.values(), StateCounts::of);
    byState(
        "server_connections",
        "Server connections, by state.",
        ServerStatus.values(),
        StateCounts::of);
    gauge(
        "pools",
        "Pools: one for each pooler that has clients of this database and user.",
        s -> s.sum(Account::pools));
    gauge(
        "pools_paused",
        "Pools held by PAUSE or KILL.",
        s -> s.sum(a -> control.paused(a.key().database()) ? a.pools() : 0));
    gauge(
        "server_connections_limit",
        "max_pool_size, summed over the pools.",
        s -> s.sum(Account::size));
    gauge(
        "longest_wait_seconds",
        "The age of the oldest waiting request.",
        s -> s.counts().longestWait() / 1e9);
    Counter.all().stream()
        .collect(Collectors.groupingBy(Counter::name))
        .values()
        .forEach(this::counter);
    histogram(
        "wait_duration_seconds",
        "Time that a request waited for a server connection.",
        s -> s.waitTime,
        1e9);
    histogram(
        "query_duration_seconds",
        "Time from sending a request to its ReadyForQuery.",
        s -> s.queryTime,
        1e9);
    histogram(
        "transaction_duration_seconds",
        "Time from a transaction's first request to its end.",
        s -> s.transactionTime,
        1e9);
    histogram(
        "hold_duration_seconds",
        "Time from lending a server connection to its return.",
        s -> s.holdTime,
        1e9);
    histogram("shared_batch_size", "Reads in a shared batch.", s -> s.batchSize, 1);
    return new MetricSnapshots(metrics);
  }

  private static MetricMetadata named(String name, String help) {
    return new MetricMetadata("carpool_" + name, help);
  }

  private void gauge(String name, String help, ToDoubleFunction<Series> value) {
    metrics.add(
        new GaugeSnapshot(
            named(name, help),
            all.stream()
                .map(s -> new GaugeDataPointSnapshot(value.applyAsDouble(s), s.labels(), null))
                .toList()));
  }

  private <S extends Enum<S>> void byState(
      String name, String help, S[] states, ToIntBiFunction<StateCounts, S> value) {
    List<GaugeDataPointSnapshot> points = new ArrayList<>();
    for (Series series : all) {
      for (S state : states) {
        Labels labels = series.labels().add("state", state.name().toLowerCase(Locale.ROOT));
        points.add(
            new GaugeDataPointSnapshot(value.applyAsInt(series.counts(), state), labels, null));
      }
    }
    metrics.add(new GaugeSnapshot(named(name, help), points));
  }

  private void counter(List<Counter> family) {
    List<CounterDataPointSnapshot> points = new ArrayList<>();
    for (Counter counter : family) {
      String reason = counter.reason();
      for (Series series : all) {
        Labels labels = reason == null ? series.labels() : series.labels().add("reason", reason);
        points.add(
            new CounterDataPointSnapshot((double) series.stats().get(counter), labels, null, 0));
      }
    }
    metrics.add(new CounterSnapshot(named(family.get(0).name(), family.get(0).help()), points));
  }

  private void histogram(
      String name, String help, Function<Stats, Histogram> part, double perUnit) {
    List<HistogramDataPointSnapshot> points = new ArrayList<>();
    for (Series series : all) {
      Histogram histogram = part.apply(series.stats());
      double[] bounds = new double[histogram.buckets()];
      long[] counts = new long[bounds.length];
      Arrays.setAll(bounds, i -> histogram.upperBound(i) / perUnit);
      Arrays.setAll(counts, histogram::count);
      bounds[bounds.length - 1] = Double.POSITIVE_INFINITY;
      points.add(
          HistogramDataPointSnapshot.builder()
              .labels(series.labels())
              .classicHistogramBuckets(ClassicHistogramBuckets.of(bounds, counts))
              .sum(histogram.sum() / perUnit)
              .build());
    }
    metrics.add(new HistogramSnapshot(named(name, help), points));
  }
}
