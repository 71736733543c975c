package dev.carpool.topology;

import dev.carpool.config.HostPort;
import dev.carpool.topology.Follower.Lineage;
import dev.carpool.topology.HostStatus.Primary;
import dev.carpool.topology.HostStatus.Standby;
import dev.carpool.topology.HostStatus.Wal;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Measures the standbys against the primary, or against the best of them while no primary answers.
 * Guarded by {@link Topology}.
 */
final class Standbys {
  private static final Logger LOG = LoggerFactory.getLogger(Standbys.class);

  /** A flush ends inside a record only at the end of a page. */
  private static final int PAGE = 8192;

  /** Enough for a record with as many page images as one can hold. */
  private static final int LONG_RECORD = 40 * PAGE;

  private final Map<HostPort, Follower> followers = new HashMap<>();
  private WalHistory history = new WalHistory();

  /** The standby that the history last came from, if it was not the primary. */
  private @Nullable HostPort source;

  @Nullable Follower get(HostPort host) {
    return followers.get(host);
  }

  void forget(HostPort host) {
    followers.remove(host);
  }

  void saw(HostPort host, Standby seen, long now, boolean primaryIsDown) {
    Follower known = followers.get(host);
    if (known != null && known.isSameServer(seen)) {
      known.saw(seen, now, primaryIsDown);
    } else {
      followers.put(host, new Follower(seen, now));
      if (host.equals(source)) {
        beginHistory(now);
      }
    }
  }

  /** Takes the primary's report as the measure. */
  void follow(Primary primary, boolean newlyElected, long now) {
    Wal wal = primary.wal();
    if (newlyElected || !history.leadsTo(wal)) {
      beginHistory(now);
    }
    source = null;
    history.record(wal, primary.snapshot(), now);
    if (wal != null) {
      followers.values().forEach(follower -> follower.primaryIsAt(wal));
    }
  }

  /** Takes what a standby has received as the measure, if it is further than anything known. */
  void standIn(HostPort host, Standby seen, long now) {
    Follower follower = followers.get(host);
    Wal own = seen.wal();
    if (own == null || follower == null || !follower.isReceiving()) {
      return;
    }
    long whole = own.flushed() - (own.flushed() % PAGE == 0 ? LONG_RECORD : 0);
    long position = Math.max(whole, own.replayed());
    Wal head = history.head();
    if (head == null || !head.system().equals(own.system()) || own.timeline() > head.timeline()) {
      beginHistory(now);
      head = new Wal(own.system(), own.timeline(), 0, 0);
    } else if (position <= head.flushed() || follower.lineage() != Lineage.FOLLOWS) {
      return;
    }
    source = host;
    history.record(new Wal(head.system(), head.timeline(), head.replayed(), position), null, now);
  }

  /** See {@link Follower#assess}. */
  void assess(boolean led, Set<Long> rivals) {
    followers.forEach(
        (host, follower) -> {
          Lineage before = follower.lineage();
          follower.assess(history, led, rivals);
          if (follower.lineage() == Lineage.FORKED && before != Lineage.FORKED) {
            LOG.warn("{} is not on the primary's timeline, and will not be used", host);
          }
        });
  }

  private void beginHistory(long now) {
    history = new WalHistory();
    source = null;
    followers.values().forEach(follower -> follower.historyBegins(now));
  }
}
