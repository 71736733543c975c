package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.Target;
import dev.carpool.topology.Follower.Lineage;
import dev.carpool.topology.HostStatus.Down;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Silent;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Wal;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
  private final Set<HostPort> down = new HashSet<>();
  private final Map<String, Long> newestTimelines = new HashMap<>();

  /** Servers that another has replaced as the primary, which is all there is without timelines. */
  private final Map<HostPort, String> replaced = new HashMap<>();

  private final Standbys standbys = new Standbys();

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
    long now = clock.getAsLong();
    boolean promoted = status instanceof Primary && roles.get(host) instanceof Standby;
    note(host, status);
    if (status instanceof Standby seen) {
      standbys.saw(host, seen, now, down.contains(primary));
    } else if (!(roles.get(host) instanceof Standby)) {
      standbys.forget(host);
    }
    if (status instanceof Primary seen) {
      Wal wal = seen.wal();
      if (wal != null) {
        newestTimelines.merge(wal.system(), wal.timeline(), Math::max);
      } else if (promoted) {
        replaceAllBut(seen);
      }
    }
    HostPort before = lastPrimary;
    boolean elected = elect();
    if (promoted || (before != null && !before.equals(lastPrimary))) {
      onFailover.run();
    }
    Primary leader = primary == null ? null : answeringPrimary(primary);
    if (leader != null && (elected || host.equals(primary))) {
      standbys.follow(leader, elected, now);
    } else if (leader == null && status instanceof Standby seen) {
      standbys.standIn(host, seen, now);
    }
    standbys.assess(leader != null, rivals());
  }

  /** The hosts that a new connection may go to, in the order listed. */
  public List<HostPort> choices(BackendConfig config) {
    return needsProbes(config) ? probedChoices(config) : hosts;
  }

  public synchronized Verdict judge(HostPort host, BackendConfig config) {
    if (host.equals(primary)) {
      return config.target() == Target.STANDBY
              || (config.target() == Target.PREFER_STANDBY && !usableStandbys(config).isEmpty())
          ? Verdict.RETIRE
          : Verdict.KEEP;
    }
    Follower standby = standbys.get(host);
    if (config.target() != Target.PRIMARY && standby != null) {
      if (standby.lineage() == Lineage.FORKED) {
        return Verdict.DROP;
      }
      return isUsable(standby, config) ? Verdict.KEEP : Verdict.RETIRE;
    }
    // A standby that has just been promoted is about to be elected, so its readers may finish.
    return isEligible(host) && config.target() != Target.PRIMARY ? Verdict.RETIRE : Verdict.DROP;
  }

  /** Whether a login's own report of {@code in_hot_standby} agrees with the probes. */
  public synchronized boolean agrees(HostPort host, boolean standby) {
    return roles.get(host) instanceof Standby == standby;
  }

  /** What the probes last found at a host, if they have ever reached it. */
  public synchronized @Nullable ProbedRole roleOf(HostPort host) {
    HostStatus role = roles.get(host);
    Follower follower = standbys.get(host);
    if (role instanceof Standby seen && follower != null) {
      return new ProbedRole(
          true,
          seen.wal() == null ? null : seen.wal().timeline(),
          isCurrent() && !unreachable.contains(host) ? follower.lag() : null,
          follower.lineage() == Lineage.FORKED);
    }
    return role instanceof Primary seen
        ? new ProbedRole(
            false, seen.wal() == null ? null : seen.wal().timeline(), null, !isEligible(host))
        : null;
  }

  /** Each host's state, for an error message. */
  public synchronized String describe(BackendConfig config) {
    List<String> states = new ArrayList<>();
    for (HostPort host : hosts) {
      Follower standby = standbys.get(host);
      String state;
      if (!heard.contains(host) || unreachable.contains(host)) {
        state = "does not answer";
      } else if (standby != null && standby.lineage() != Lineage.FOLLOWS) {
        state = "is not on the primary's timeline";
      } else if (standby != null) {
        state = isUsable(standby, config) ? "is a standby" : "is past backend_max_lag";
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
        config.target() == Target.PRIMARY ? new ArrayList<>() : usableStandbys(config);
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

  private List<HostPort> usableStandbys(BackendConfig config) {
    List<HostPort> usable = new ArrayList<>();
    for (HostPort host : hosts) {
      Follower standby = standbys.get(host);
      if (standby != null && !unreachable.contains(host) && isUsable(standby, config)) {
        usable.add(host);
      }
    }
    return usable;
  }

  private static boolean isUsable(Follower standby, BackendConfig config) {
    return standby.lineage() == Lineage.FOLLOWS && !standby.isLaterThan(config.maxLag());
  }

  private void note(HostPort host, HostStatus status) {
    heard.add(host);
    down.remove(host);
    if (status instanceof Primary || status instanceof Standby) {
      unreachable.remove(host);
      roles.put(host, status);
      return;
    }
    unreachable.add(host);
    if (status instanceof Down) {
      down.add(host);
    } else if (status instanceof Silent && !host.equals(primary)) {
      roles.remove(host);
    }
  }

  private boolean isCurrent() {
    return probing || clock.getAsLong() - unprobedSince < STALE;
  }

  private @Nullable Primary answeringPrimary(HostPort host) {
    return heard.contains(host)
            && !unreachable.contains(host)
            && roles.get(host) instanceof Primary seen
        ? seen
        : null;
  }

  private boolean isEligible(HostPort host) {
    if (!(roles.get(host) instanceof Primary seen)) {
      return false;
    }
    Wal wal = seen.wal();
    return wal == null
        ? !replaced.containsValue(seen.server())
        : wal.timeline() == newestTimelines.getOrDefault(wal.system(), 0L);
  }

  /** Where the old primaries are that are still up. */
  private Set<Long> rivals() {
    Set<Long> positions = new HashSet<>();
    for (HostPort host : hosts) {
      Primary seen = answeringPrimary(host);
      if (seen != null && seen.wal() != null && !isEligible(host)) {
        positions.add(seen.wal().flushed());
      }
    }
    return positions;
  }

  private void replaceAllBut(Primary successor) {
    roles.forEach(
        (host, role) -> {
          if (role instanceof Primary other && !other.server().equals(successor.server())) {
            replaced.put(host, other.server());
          }
        });
  }

  /** Returns whether it has chosen a primary. */
  private boolean elect() {
    if (primary != null && !isEligible(primary)) {
      LOG.warn("{} is no longer the primary", primary);
      primary = null;
    }
    // Primaries of equal standing are different addresses of one server, or unrelated clusters.
    if (heard.size() < hosts.size() || (primary != null && !unreachable.contains(primary))) {
      return false;
    }
    for (HostPort host : hosts) {
      Primary seen = answeringPrimary(host);
      if (seen != null && isEligible(host) && !isContested(seen)) {
        primary = host;
        usableAt = clock.getAsLong();
        replaceAllBut(seen);
        LOG.info("{} is the primary", host);
        if (lastPrimary != null && !lastPrimary.equals(host)) {
          usableAt += HANDOVER;
        }
        lastPrimary = host;
        return true;
      }
    }
    return false;
  }

  /** Without timelines, nothing says which of two servers that take writes is the newer. */
  private boolean isContested(Primary candidate) {
    for (HostPort host : hosts) {
      Primary other = answeringPrimary(host);
      if (other != null
          && isEligible(host)
          && !other.server().equals(candidate.server())
          && (other.wal() == null || candidate.wal() == null)) {
        return true;
      }
    }
    return false;
  }
}
