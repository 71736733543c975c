package dev.carpool.admin.monitor;

import static dev.carpool.admin.monitor.Phrases.plural;
import static dev.carpool.admin.monitor.Phrases.text;
import static dev.carpool.admin.monitor.Phrases.time;

import dev.carpool.admin.monitor.Advice.Verdict;
import dev.carpool.admin.snapshot.ClientStatus;
import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.HostSnapshot.Health;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.admin.snapshot.StateCounts;
import dev.carpool.config.HostPort;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Finds what is wrong at one moment. Causes are looked for before symptoms, and a pool is the
 * victim of the first that explains its trouble. Admin event loop only.
 */
final class Diagnosis {
  private static final String ALL = "all databases";

  /** Those who wait for one cause, in one pool or at one limit. */
  private record Queue(Holdup holdup, String scope) {
    String headline() {
      return scope + ": " + holdup.cause();
    }
  }

  private final List<Account> pools;
  private final long now;
  private final List<Incident> found = new ArrayList<>();
  private final Set<Account> explained = new HashSet<>();

  Diagnosis(List<Account> pools, long now) {
    this.pools = pools;
    this.now = now;
  }

  /** The worst first, and otherwise in an order that does not change. */
  List<Incident> incidents() {
    return found.stream()
        .sorted(
            Comparator.comparing((Incident i) -> i.advice().verdict())
                .thenComparing(i -> i.advice().subject()))
        .toList();
  }

  void stuck(int pooler, Duration silence) {
    add(
        Incident.of(
            Verdict.STUCK,
            "pooler " + pooler,
            text("Pooler %d is stuck", pooler),
            text(
                "It has not answered for %s. Its clients are not being served, and its part of all figures is that old.",
                time(silence.toNanos())),
            "See whether the process is short of CPU or memory; the log shows where a blocked thread is. If it lasts, restart Carpool.",
            List.of()));
  }

  void host(HostSnapshot host) {
    String name = host.host().toString();
    if (host.health() == Health.DOWN) {
      List<Account> victims = unexplained(pool -> needs(pool, host.host()));
      add(
          Incident.of(
              Verdict.DOWN,
              name,
              text("PostgreSQL at %s is down", name),
              text(
                      "For %s: %s.",
                      time(Duration.between(host.since(), Instant.now()).toNanos()),
                      host.lastError())
                  + suffering(victims),
              "Check that server and the network to it. Carpool reconnects by itself.",
              victims));
    } else if (host.health() == Health.LAGGING || host.health() == Health.OUTDATED) {
      add(
          Incident.of(
              Verdict.BEHIND,
              name,
              text("The standby at %s is not used", name),
              host.health() == Health.LAGGING
                  ? "It is further behind than backend_max_lag."
                  : "It is not on the primary's timeline.",
              "Check its replication. It is used again once it has caught up.",
              List.of()));
    }
  }

  /** Notes a pause of one database, or with null of all. */
  void pause(@Nullable String database, List<LoginSnapshot.Held> held) {
    Predicate<String> covers = name -> database == null || database.equals(name);
    List<Account> victims = unexplained(pool -> covers.test(pool.key().database()));
    long logins = held.stream().filter(login -> covers.test(login.database())).count();
    add(
        Incident.of(
            Verdict.PAUSED,
            database == null ? ALL : database,
            database == null ? "All databases are paused" : text("Database %s is paused", database),
            text("PAUSE or KILL holds %s.", plural(logins, "login")) + suffering(victims),
            Holdup.PAUSED.remedy(),
            victims));
  }

  /** Explains the long waits and the time-outs that nothing has explained yet. */
  void waits() {
    Map<Queue, List<Account>> queues = new HashMap<>();
    for (Account pool : unexplained(this::suffers)) {
      Holdup holdup = pool.holdup();
      if (holdup == null || pool.counts().longestWait() < Holdup.LONG_WAIT) {
        timedOut(pool);
      } else {
        queues
            .computeIfAbsent(
                new Queue(holdup, holdup.scope(pool.config())), unused -> new ArrayList<>())
            .add(pool);
      }
    }
    queues.forEach(
        (queue, victims) ->
            add(
                queue.holdup.verdict() == Verdict.AT_LIMIT
                    ? atLimit(queue, victims)
                    : inPool(queue, victims.get(0))));
  }

  private Incident inPool(Queue queue, Account pool) {
    Holdup holdup = queue.holdup;
    List<Account> victims = List.of(pool);
    return new Incident(
        holdup.advice(
            queue.scope,
            holdup.verdict() == Verdict.TOO_FEW ? pool.largerSize() : null,
            holdup.remedy()),
        queue.headline(),
        text("%d of %s in use.", pool.counts().busy(), plural(pool.size(), "connection"))
            + (pool.pools() > 1
                ? text(" Each pooler has its own %d.", pool.config().maxPoolSize())
                : "")
            + suffering(victims),
        victims,
        victims);
  }

  /** Raising a limit is the wrong remedy if those who fill it do nothing with it. */
  private Incident atLimit(Queue queue, List<Account> victims) {
    List<Account> sharing =
        pools.stream()
            .filter(pool -> queue.holdup.scope(pool.config()).equals(queue.scope))
            .toList();
    Account greediest =
        Collections.max(sharing, Comparator.comparingInt(pool -> pool.counts().open()));
    StateCounts counts = Account.counts(sharing);
    Holdup holders = Holdup.byHolders(counts, greediest.config());
    return new Incident(
        queue.holdup.advice(
            queue.scope,
            null,
            holders == null
                ? queue.holdup.remedy()
                : text(
                    "Raising it may not be needed, as %s. %s", holders.cause(), holders.remedy())),
        queue.headline(),
        text(
                "%s has the most connections, %d of %d.",
                greediest.key(), greediest.counts().open(), counts.open())
            + suffering(victims),
        victims,
        sharing);
  }

  private void timedOut(Account pool) {
    Holdup last = pool.lastHoldup();
    List<Account> victims = List.of(pool);
    add(
        Incident.of(
            Verdict.TIMED_OUT,
            pool.key().toString(),
            pool.key() + ": requests have timed out",
            suffering(victims).strip()
                + (last == null ? "" : text(" The last cause seen: %s.", last.cause())),
            last == null ? "The errors that the clients got name the cause." : last.remedy(),
            victims));
  }

  void add(Incident incident) {
    found.add(incident);
    explained.addAll(incident.victims());
  }

  private List<Account> unexplained(Predicate<Account> wanted) {
    return pools.stream().filter(pool -> !explained.contains(pool) && wanted.test(pool)).toList();
  }

  /** Of several hosts, one that is down harms only a pool that cannot connect. */
  private static boolean needs(Account pool, HostPort host) {
    List<HostPort> hosts = pool.config().backend().hosts();
    return hosts.contains(host) && (hosts.size() == 1 || Holdup.CONNECTING.equals(pool.holdup()));
  }

  private boolean suffers(Account pool) {
    return pool.counts().longestWait() >= Holdup.LONG_WAIT || pool.timeouts().count(now) > 0;
  }

  /** Sentences on the waits and the time-outs, if there are any, each after a space. */
  private String suffering(List<Account> victims) {
    StateCounts counts = Account.counts(victims);
    long timeouts = 0;
    long age = Long.MAX_VALUE;
    for (Account pool : victims) {
      if (pool.timeouts().count(now) > 0) {
        timeouts += pool.timeouts().count(now);
        age = Math.min(age, pool.timeouts().age(now));
      }
    }
    int waiting = counts.of(ClientStatus.WAITING);
    return (waiting == 0
            ? ""
            : text(
                " %s waiting, for up to %s.",
                plural(waiting, "request"), time(counts.longestWait())))
        + (timeouts == 0
            ? ""
            : text(" %s timed out, the last %s ago.", plural(timeouts, "request"), time(age)));
  }
}
