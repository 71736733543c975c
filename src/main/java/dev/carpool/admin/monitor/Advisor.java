package dev.carpool.admin.monitor;

import static dev.carpool.admin.monitor.Phrases.text;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Turns measured demand into advice on pool sizes and on PostgreSQL's max_connections. */
final class Advisor {
  /** Carpool's own connections for login checks and LISTEN. The catalog borrows from the pool. */
  private static final int OWN_PER_POOL = 2;

  /** PostgreSQL's default superuser_reserved_connections. */
  private static final int RESERVED = 3;

  private static final int PER_VCPU = 15;

  private Advisor() {}

  /**
   * Returns advice for each pool that has had work and for each backend, warnings first. What an
   * incident concerns gets none.
   */
  static List<Advice> advise(
      List<Incident> incidents, Collection<Account> accounts, int poolers, int cpus) {
    List<Advice> advice = new ArrayList<>();
    Set<Account> victims = new HashSet<>();
    Set<String> subjects = new HashSet<>();
    for (Incident incident : incidents) {

      victims.addAll(incident.victims());
      subjects.add(incident.advice().subject());
    }
    Map<String, List<Account>> backends = new LinkedHashMap<>();
    for (Account account : accounts) {
      backends
          .computeIfAbsent(Phrases.hosts(account.config().backend()), unused -> new ArrayList<>())
          .add(account);
      Demand demand = account.demand();
      if (!victims.contains(account) && (demand.peakBusy() > 0 || demand.holdup() != null)) {
        advice.add(pool(account));
      }
    }
    backends.keySet().removeAll(subjects);
    backends.values().forEach(users -> advice.add(backend(users, poolers, cpus)));
    advice.sort(Comparator.comparing(Advice::verdict));
    return advice;
  }

  private static Advice pool(Account account) {
    Demand demand = account.demand();
    String subject = account.key().toString();
    String use = text("In the busiest second, %.1f connections were in use.", demand.peakBusy());
    Holdup holdup = demand.holdup();
    if (holdup != null) {
      return holdup.advice(
          subject,
          holdup.verdict() == Verdict.TOO_FEW ? account.largerSize() : null,
          text(
              "%s Up to %.1f requests queued in the last five minutes; the last cause: %s. %s",
              use, demand.peakQueue(), holdup.cause(), holdup.remedy()));
    }
    int size = account.config().maxPoolSize();
    int advised = demand.advisedSize();
    boolean tooMany = demand.reopened() > 0 && size > advised;
    String reason =
        tooMany
            ? text(
                "%d idled out and were opened again. Shrink the pool, or keep them with min_pool_size.",
                demand.reopened())
            : "No queue at a full pool or a limit lately.";
    return new Advice(
        subject,
        "max_pool_size",
        size,
        advised,
        tooMany ? Verdict.TOO_MANY : Verdict.OK,
        use + " " + reason);
  }

  private static Advice backend(List<Account> accounts, int poolers, int cpus) {
    List<PoolConfig> pools = accounts.stream().map(Account::config).toList();
    int current = accounts.stream().mapToInt(Account::maxConnections).max().orElse(0);
    BackendConfig backend = pools.get(0).backend();
    long full = poolers * pools.stream().mapToLong(p -> p.maxPoolSize() + OWN_PER_POOL).sum();
    String reason =
        text(
            "When full, %s in %s can take %d connections, with Carpool's own.",
            Phrases.plural(pools.size(), "pool"), Phrases.plural(poolers, "pooler"), full);
    long needed = full + RESERVED;
    int defaultSize = Integer.parseInt(Settings.MAX_POOL_SIZE.defaultText());
    int cap = backend.maxServerConnections();
    if (cap != Settings.AUTO && cap < full) {
      needed = (long) cap + RESERVED;
      reason += text(" max_server_connections allows %d.", cap);
    } else if (pools.stream().anyMatch(p -> p.maxPoolSize() == defaultSize)
        && needed < (long) PER_VCPU * cpus) {
      needed = (long) PER_VCPU * cpus;
      reason += text(" At the default pool size, allow %d for each of %d vCPUs.", PER_VCPU, cpus);
    }
    return new Advice(
        Phrases.hosts(backend),
        "max_connections",
        current > 0 ? current : null,
        (int) Math.min(needed, Integer.MAX_VALUE),
        current > 0 && current < needed ? Verdict.TOO_FEW : Verdict.OK,
        reason + " Add what other replicas and clients need.");
  }
}
