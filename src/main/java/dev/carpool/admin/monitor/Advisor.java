package dev.carpool.admin.monitor;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/** Turns measured demand into advice on pool sizes and on PostgreSQL's max_connections. */
final class Advisor {
  /** Carpool's own connections for login checks and LISTEN. The catalog borrows from the pool. */
  private static final int OWN_PER_POOL = 2;

  /** PostgreSQL's default superuser_reserved_connections. */
  private static final int RESERVED = 3;

  private static final int PER_VCPU = 15;

  private Advisor() {}

  /** Returns advice for each pool that has had work and for each backend, warnings first. */
  static List<Advice> advise(Collection<Account> accounts, int poolers, int cpus) {
    List<Advice> advice = new ArrayList<>();
    Map<List<HostPort>, List<Account>> backends = new LinkedHashMap<>();
    for (Account account : accounts) {
      PoolConfig pool = account.config();
      backends.computeIfAbsent(pool.backend().hosts(), unused -> new ArrayList<>()).add(account);
      if (account.demand().peakBusy() > 0) {
        advice.add(poolSize(account));
      }
    }
    backends.values().forEach(users -> advice.add(backend(users, poolers, cpus)));
    advice.sort(Comparator.comparing(Advice::verdict));
    return advice;
  }

  private static Advice poolSize(Account account) {
    Demand demand = account.demand();
    int size = account.config().maxPoolSize();
    int advised = demand.advisedSize();
    Verdict verdict = Verdict.OK;
    String reason = text("In the busiest second, %.1f connections were in use.", demand.peakBusy());
    if (demand.peakQueue() > 0) {
      verdict = Verdict.TOO_FEW;
      advised = Math.max(advised, size + 1);
      reason +=
          text(
              " Up to %.1f requests queued. A larger pool helps unless PostgreSQL is out of CPU or"
                  + " the holders wait for locks.",
              demand.peakQueue());
    } else if (demand.reopened() > 0 && size > advised) {
      verdict = Verdict.TOO_MANY;
      reason +=
          text(
              " %d idled out and were opened again. Shrink the pool, or keep them with"
                  + " min_pool_size.",
              demand.reopened());
    } else {
      reason += " No queue lately.";
    }
    return new Advice(account.key().toString(), "max_pool_size", size, advised, verdict, reason);
  }

  private static Advice backend(List<Account> accounts, int poolers, int cpus) {
    List<PoolConfig> pools = accounts.stream().map(Account::config).toList();
    int current = accounts.stream().mapToInt(Account::maxConnections).max().orElse(0);
    BackendConfig backend = pools.get(0).backend();
    long full = poolers * pools.stream().mapToLong(p -> p.maxPoolSize() + OWN_PER_POOL).sum();
    String reason =
        text(
            "%d full pool(s) in %d pooler(s) take %d connections, with Carpool's own.",
            pools.size(), poolers, full);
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
        backend.hosts().stream().map(HostPort::toString).collect(Collectors.joining(",")),
        "max_connections",
        current > 0 ? current : null,
        (int) Math.min(needed, Integer.MAX_VALUE),
        current > 0 && current < needed ? Verdict.TOO_FEW : Verdict.OK,
        reason + " Add what other replicas and clients need.");
  }

  private static String text(String format, Object... arguments) {
    return String.format(Locale.ROOT, format, arguments);
  }
}
