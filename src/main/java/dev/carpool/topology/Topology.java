package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.Target;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Silent;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Unreachable;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Decides from what the probes report which hosts may serve. There is one primary at a time: it
 * keeps its place, reachable or not, until it is seen in recovery or another has a newer timeline.
 * No I/O. Safe on any thread.
 */
public final class Topology {
  private static final Logger LOG = LoggerFactory.getLogger(Topology.class);

  /** Lets every pooler drop its connections to the old primary before the new one takes a write. */
  static final long HANDOVER = TimeUnit.MILLISECONDS.toNanos(150);

  /** Reports this old, from a time when nobody was probing, are not acted on. */
  static final long STALE = TimeUnit.SECONDS.toNanos(1);

  private static final int MAX_HISTORY = 4096;

  /** What to do with a connection that is open. */
  public enum Verdict {
    KEEP,
    /** Close it once it is free. */
    RETIRE,
    /** Close it now, whatever it is doing. */
    DROP
  }

  private final List<HostPort> hosts;
  private final LongSupplier clock;
  private final Runnable onFailover;

  /** The last role that each host was seen in. */
  private final Map<HostPort, HostStatus> roles = new HashMap<>();

  private final Set<HostPort> heard = new HashSet<>();
  private final Set<HostPort> unreachable = new HashSet<>();
  private final Map<String, Long> newestTimelines = new HashMap<>();

  /** When each position in the WAL was first seen, which turns a standby's position into a lag. */
  private final TreeMap<Long, Long> history = new TreeMap<>();

  private @Nullable HostPort primary;
  private @Nullable HostPort lastPrimary;
  private long usableAt;
  private boolean probing;
  private long unprobedSince;

  Topology(List<HostPort> hosts, LongSupplier clock, Runnable onFailover) {
    this.hosts = hosts.stream().distinct().toList();
    this.clock = clock;
    this.onFailover = onFailover;
    this.unprobedSince = clock.getAsLong();
  }

  /** A lone host is used as it is, unless it has to be a standby within the lag limit. */
  public static boolean needsProbes(BackendConfig config) {
    return config.hosts().size() > 1 || config.target() == Target.STANDBY;
  }

  public List<HostPort> hosts() {
    return hosts;
  }

  /** Makes the caller the one who probes, unless somebody is. */
  public synchronized boolean beginProbing() {
    if (probing) {
      return false;
    }
    if (!isCurrent()) {
      heard.clear();
    }
    probing = true;
    return true;
  }

  public synchronized void endProbing() {
    probing = false;
    unprobedSince = clock.getAsLong();
  }

  /** Whether every host has been asked lately. Until then, a newer primary may be unseen. */
  public synchronized boolean isSurveyed() {
    return heard.size() == hosts.size() && isCurrent();
  }

  /** Whether a new primary has been elected, and is about to be usable. */
  public synchronized boolean isHandingOver() {
    return primary != null && clock.getAsLong() - usableAt < 0;
  }

  /** Makes the next choice wait for this host to be asked again. */
  public synchronized void doubt(HostPort host) {
    heard.remove(host);
  }

  public synchronized void saw(HostPort host, HostStatus status) {
    heard.add(host);
    if (status instanceof Unreachable || status instanceof Silent) {
      unreachable.add(host);
      if (status instanceof Silent && !host.equals(primary)) {
        roles.remove(host);
      }
    } else {
      unreachable.remove(host);
      roles.put(host, status);
    }
    if (status instanceof Primary seen) {
      newestTimelines.merge(seen.system(), seen.timeline(), Math::max);
    }
    elect();
    if (status instanceof Primary seen && host.equals(primary)) {
      record(seen.written());
    } else if (status instanceof Standby seen
        && (primary == null || unreachable.contains(primary))) {
      record(seen.received());
    }
  }

  /** The hosts that a new connection may go to, in the order listed. */
  public List<HostPort> choices(BackendConfig config) {
    return needsProbes(config) ? probedChoices(config) : hosts;
  }

  public synchronized Verdict judge(HostPort host, BackendConfig config) {
    if (host.equals(primary)) {
      return config.target() == Target.STANDBY
              || (config.target() == Target.PREFER_STANDBY && !standbys(config).isEmpty())
          ? Verdict.RETIRE
          : Verdict.KEEP;
    }
    if (config.target() != Target.PRIMARY && roles.get(host) instanceof Standby standby) {
      return isTooLate(standby, config) ? Verdict.RETIRE : Verdict.KEEP;
    }
    // A standby that has just been promoted is about to be elected, so its readers may finish.
    return isEligible(host) && config.target() != Target.PRIMARY ? Verdict.RETIRE : Verdict.DROP;
  }

  /** Whether a login's own report of {@code in_hot_standby} agrees with the probes. */
  public synchronized boolean agrees(HostPort host, boolean standby) {
    return roles.get(host) instanceof Standby == standby;
  }

  /** Each host's state, for an error message. */
  public synchronized String describe(BackendConfig config) {
    List<String> states = new ArrayList<>();
    for (HostPort host : hosts) {
      String state;
      if (!heard.contains(host) || unreachable.contains(host)) {
        state = "does not answer";
      } else if (roles.get(host) instanceof Standby standby) {
        state = isTooLate(standby, config) ? "is past backend_max_lag" : "is a standby";
      } else {
        state = isEligible(host) ? "is a primary" : "is on an old timeline";
      }
      states.add(host + " " + state);
    }
    return String.join(", ", states);
  }

  private synchronized List<HostPort> probedChoices(BackendConfig config) {
    if (!isSurveyed()) {
      return List.of();
    }
    List<HostPort> choices =
        config.target() == Target.PRIMARY ? new ArrayList<>() : standbys(config);
    boolean primaryToo =
        switch (config.target()) {
          case PRIMARY, PREFER_STANDBY -> choices.isEmpty();
          case ANY -> choices.isEmpty() || !unreachable.contains(primary);
          case STANDBY -> false;
        };
    if (primaryToo && primary != null && clock.getAsLong() - usableAt >= 0) {
      choices.add(primary);
    }
    return choices;
  }

  private List<HostPort> standbys(BackendConfig config) {
    List<HostPort> usable = new ArrayList<>();
    for (HostPort host : hosts) {
      if (roles.get(host) instanceof Standby standby
          && !unreachable.contains(host)
          && !isTooLate(standby, config)) {
        usable.add(host);
      }
    }
    return usable;
  }

  /** The age of the last replayed commit alone would grow while the primary is merely idle. */
  private boolean isTooLate(Standby standby, BackendConfig config) {
    Map.Entry<Long, Long> missed = history.higherEntry(standby.replayed());
    if (missed == null || config.maxLag().isZero()) {
      return false;
    }
    long lag = standby.seenAt() - missed.getValue();
    boolean beforeHistory = history.floorKey(standby.replayed()) == null;
    return Math.max(lag, beforeHistory ? standby.replayAge() : 0) > config.maxLag().toNanos();
  }

  private void record(long position) {
    history.putIfAbsent(position, clock.getAsLong());
    if (history.size() > MAX_HISTORY) {
      history.pollFirstEntry();
    }
  }

  private boolean isCurrent() {
    return probing || clock.getAsLong() - unprobedSince < STALE;
  }

  private boolean isEligible(HostPort host) {
    return roles.get(host) instanceof Primary seen
        && seen.timeline() == newestTimelines.getOrDefault(seen.system(), 0L);
  }

  private void elect() {
    if (primary != null && !isEligible(primary)) {
      LOG.warn("{} is no longer the primary", primary);
      primary = null;
    }
    // Primaries of equal standing are different addresses of one server, or unrelated clusters.
    if (heard.size() < hosts.size() || (primary != null && !unreachable.contains(primary))) {
      return;
    }
    for (HostPort host : hosts) {
      if (isEligible(host) && !unreachable.contains(host)) {
        boolean failover = lastPrimary != null && !lastPrimary.equals(host);
        primary = host;
        lastPrimary = host;
        usableAt = clock.getAsLong() + (failover ? HANDOVER : 0);
        history.clear();
        LOG.info("{} is the primary", host);
        if (failover) {
          onFailover.run();
        }
        return;
      }
    }
  }
}
