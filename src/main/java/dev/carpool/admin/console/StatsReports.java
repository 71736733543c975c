package dev.carpool.admin.console;

import dev.carpool.admin.monitor.Account;
import dev.carpool.admin.monitor.Interval;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.stats.Histogram;
import dev.carpool.stats.Stats;
import java.util.List;
import java.util.function.Function;
import java.util.function.ToDoubleFunction;
import java.util.function.ToLongFunction;
import java.util.stream.Stream;

/**
 * SHOW STATS and its two halves, in PgBouncer's columns. Times are in microseconds, and averages
 * are those of the last whole minute. Admin event loop only.
 */
final class StatsReports {
  private record Row(String database, Stats total, Interval recent) {}

  /** One quantity. PgBouncer names it differently in each of the four places where it shows. */
  private record Quantity(
      String total,
      String average,
      String totalAlone,
      String averageAlone,
      ToLongFunction<Stats> sum,
      ToDoubleFunction<Interval> mean) {}

  private static final List<Quantity> QUANTITIES =
      List.of(
          count("server_assignment_count", "", s -> s.holdTime.count()),
          count("xact_count", "", s -> s.get(Stats.TRANSACTIONS)),
          count("query_count", "", s -> s.get(Stats.REQUESTS_COMPLETED)),
          bytes("received", "recv", s -> s.get(Stats.BYTES_RECEIVED)),
          bytes("sent", "sent", s -> s.get(Stats.BYTES_SENT)),
          time("xact_time", s -> s.transactionTime),
          time("query_time", s -> s.queryTime),
          time("wait_time", s -> s.waitTime),
          count("client_parse_count", "avg_", s -> s.get(Stats.CLIENT_PARSES)),
          count("server_parse_count", "avg_", s -> s.get(Stats.SERVER_PARSES)),
          count("bind_count", "avg_", s -> s.get(Stats.BINDS)));

  private StatsReports() {}

  static Report<?> all(Monitor monitor) {
    return report(monitor, Stream.concat(sums(Quantity::total), means(Quantity::average)));
  }

  static Report<?> totals(Monitor monitor) {
    return report(monitor, sums(Quantity::totalAlone));
  }

  static Report<?> averages(Monitor monitor) {
    return report(monitor, means(Quantity::averageAlone));
  }

  private static Quantity count(String name, String prefixAlone, ToLongFunction<Stats> sum) {
    return new Quantity("total_" + name, "avg_" + name, name, prefixAlone + name, sum, rate(sum));
  }

  private static Quantity bytes(String name, String shortName, ToLongFunction<Stats> sum) {
    return new Quantity(
        "total_" + name, "avg_" + shortName, "bytes_" + name, "bytes_" + name, sum, rate(sum));
  }

  private static Quantity time(String name, Function<Stats, Histogram> nanos) {
    return new Quantity(
        "total_" + name,
        "avg_" + name,
        name,
        name,
        stats -> nanos.apply(stats).sum() / 1000,
        recent -> nanos.apply(recent.stats()).mean() / 1000);
  }

  private static ToDoubleFunction<Interval> rate(ToLongFunction<Stats> sum) {
    return recent -> sum.applyAsLong(recent.stats()) / recent.seconds();
  }

  private static Stream<Column<Row>> sums(Function<Quantity, String> name) {
    return QUANTITIES.stream()
        .map(q -> Column.numeric(name.apply(q), row -> q.sum.applyAsLong(row.total)));
  }

  private static Stream<Column<Row>> means(Function<Quantity, String> name) {
    return QUANTITIES.stream()
        .map(
            q ->
                Column.numeric(name.apply(q), row -> Math.round(q.mean.applyAsDouble(row.recent))));
  }

  private static Report<Row> report(Monitor monitor, Stream<Column<Row>> numbers) {
    return Report.fresh(
        monitor,
        Stream.concat(Stream.of(Column.text("database", Row::database)), numbers).toList(),
        () -> monitor.byDatabase().values().stream().map(StatsReports::row).toList());
  }

  private static Row row(List<Account> accounts) {
    Stats total = new Stats();
    Stats recent = new Stats();
    double seconds = 1;
    for (Account account : accounts) {
      total.add(account.total());
      recent.add(account.lastMinute().stats());
      seconds = Math.max(seconds, account.lastMinute().seconds());
    }
    return new Row(accounts.get(0).key().database(), total, new Interval(recent, seconds));
  }
}
