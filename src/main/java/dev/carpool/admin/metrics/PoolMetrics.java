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
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToIntBiFunction;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Writes the monitor's books on the pools as metrics. Admin event loop only. */
final class PoolMetrics {
  /** No pool has these labels, since a user's name is never empty. */
  private static final String OTHER = labels("(other)", "");

  /** What is reported under one database and user. */
  private record Series(String labels, List<Account> accounts, StateCounts counts, Stats stats) {
    Series(String labels, List<Account> accounts, Stats stats) {
      this(labels, accounts, Account.counts(accounts), stats);
    }

    int sum(ToIntFunction<Account> value) {
      int sum = 0;
      for (Account account : accounts) {
        sum += value.applyAsInt(account);
      }
      return sum;
    }
  }

  /** Writes one metric. All that is the same in every scrape has been worked out before. */
  private interface Family {
    void write(Exposition page, List<Series> all);
  }

  private final Monitor monitor;
  private final List<Family> families = new ArrayList<>();
  private final List<Family> counters = new ArrayList<>();
  private int declared;

  PoolMetrics(Monitor monitor, Control control) {
    this.monitor = monitor;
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
  }

  void write(Exposition page) {
    if (declared != Counter.all().size()) {
      List<Counter> now = List.copyOf(Counter.all());
      declared = now.size();
      counters.clear();
      now.stream()
          .collect(Collectors.groupingBy(Counter::name, TreeMap::new, Collectors.toList()))
          .values()
          .forEach(this::counter);
    }
    List<Series> all = series();
    families.forEach(family -> family.write(page, all));
    counters.forEach(family -> family.write(page, all));
  }

  private List<Series> series() {
    List<Series> all = new ArrayList<>();
    List<Account> rest = new ArrayList<>();
    for (Account account : monitor.accounts()) {
      Stats own = monitor.series().of(account);
      if (own != null) {
        all.add(
            new Series(
                labels(account.key().database(), account.key().user()), List.of(account), own));
      } else {
        rest.add(account);
      }
    }
    monitor.series().other().ifPresent(stats -> all.add(new Series(OTHER, rest, stats)));
    return all;
  }

  private static String labels(String database, String user) {
    return Exposition.label("database", database) + "," + Exposition.label("user", user);
  }

  private void gauge(String name, String help, ToDoubleFunction<Series> value) {
    String full = "carpool_" + name;
    families.add(
        (page, all) -> {
          page.gauge(full, help);
          for (Series series : all) {
            page.sample(series.labels, value.applyAsDouble(series));
          }
        });
  }

  private <S extends Enum<S>> void byState(
      String name, String help, S[] states, ToIntBiFunction<StateCounts, S> value) {
    String full = "carpool_" + name;
    List<String> labels =
        Stream.of(states)
            .map(state -> Exposition.label("state", state.name().toLowerCase(Locale.ROOT)))
            .toList();
    families.add(
        (page, all) -> {
          page.gauge(full, help);
          for (Series series : all) {
            for (S state : states) {
              page.sample(
                  "",
                  series.labels,
                  labels.get(state.ordinal()),
                  value.applyAsInt(series.counts, state));
            }
          }
        });
  }

  /**
   * Adds a counter. A reason that has not occurred in a pool is left out, as most never do; but an
   * error shows its zero, which an alert needs to see the first.
   */
  private void counter(List<Counter> family) {
    Counter first = family.get(0);
    String full = "carpool_" + first.name() + "_total";
    boolean showsZero = first.reason() == null || first.isError();
    List<String> labels =
        family.stream()
            .map(Counter::reason)
            .map(reason -> reason == null ? "" : Exposition.label("reason", reason))
            .toList();
    counters.add(
        (page, all) -> {
          page.family(full, "counter", first.help());
          for (Series series : all) {
            for (int i = 0; i < family.size(); i++) {
              long count = series.stats.get(family.get(i));
              if (count > 0 || showsZero) {
                page.sample("", series.labels, labels.get(i), (double) count);
              }
            }
          }
        });
  }

  private void histogram(
      String name, String help, Function<Stats, Histogram> part, double perUnit) {
    String full = "carpool_" + name;
    Histogram form = part.apply(new Stats());
    List<String> bounds =
        IntStream.range(0, form.buckets())
            .mapToObj(
                i ->
                    Exposition.label(
                        "le",
                        i == form.buckets() - 1
                            ? "+Inf"
                            : Double.toString(form.upperBound(i) / perUnit)))
            .toList();
    families.add(
        (page, all) -> {
          page.family(full, "histogram", help);
          for (Series series : all) {
            Histogram histogram = part.apply(series.stats);
            long count = 0;
            for (int i = 0; i < bounds.size(); i++) {
              count += histogram.count(i);
              page.sample("_bucket", series.labels, bounds.get(i), (double) count);
            }
            page.sample("_count", series.labels, "", (double) count);
            page.sample("_sum", series.labels, "", histogram.sum() / perUnit);
          }
        });
  }
}
