package dev.carpool.admin.monitor;

import static dev.carpool.admin.monitor.Phrases.plural;
import static dev.carpool.admin.monitor.Phrases.text;
import static dev.carpool.admin.monitor.Phrases.time;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Setting;
import dev.carpool.config.Settings;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The incidents in which new clients are turned away. Admin event loop only. */
final class Admissions {
  private static final int MAX_NAMED = 3;

  private Admissions() {}

  static Incident disabled(String database) {
    return Incident.of(
        Verdict.DISABLED,
        database,
        text("Database %s is disabled", database),
        "New clients are refused, and those that are connected stay.",
        "Run ENABLE in the console when the work is done.",
        List.of());
  }

  static Incident refused(Burst atLimit, List<Account> pools, long now) {
    String full =
        Stream.concat(
                atLimit(
                    pools,
                    pool -> "User " + pool.user(),
                    PoolConfig::maxUserClients,
                    Settings.MAX_USER_CLIENT_CONNECTIONS),
                atLimit(
                    pools,
                    pool -> "Database " + pool.database(),
                    PoolConfig::maxDbClients,
                    Settings.MAX_DB_CLIENT_CONNECTIONS))
            .limit(MAX_NAMED)
            .collect(Collectors.joining());
    return Incident.of(
        Verdict.REFUSED,
        "logins",
        "Logins are refused at a limit",
        text(
                "%s refused, the last %s ago.",
                plural(atLimit.count(now), "login"), time(atLimit.age(now)))
            + full,
        "Look for a pool with more clients than it should have, or raise the limit. The log names it for each refusal.",
        List.of());
  }

  /** A sentence, after a space, on each user or database that has all the clients that it may. */
  private static Stream<String> atLimit(
      List<Account> pools,
      Function<PoolConfig, String> name,
      ToIntFunction<PoolConfig> limit,
      Setting<?> setting) {
    Map<String, Integer> clients = new HashMap<>();
    pools.forEach(
        pool -> clients.merge(name.apply(pool.config()), pool.counts().clients(), Integer::sum));
    return pools.stream()
        .map(Account::config)
        .filter(
            pool ->
                limit.applyAsInt(pool) > 0
                    && clients.getOrDefault(name.apply(pool), 0) >= limit.applyAsInt(pool))
        .map(
            pool ->
                text(
                    " %s is at %s (%d).", name.apply(pool), setting.name(), limit.applyAsInt(pool)))
        .distinct();
  }
}
