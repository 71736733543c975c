package dev.carpool.topology;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Slot;
import dev.carpool.pool.Slots;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Function;
import java.util.stream.Stream;

/** What all poolers know in common about one list of hosts. Safe on any thread. */
public final class Backend {
  /** Enough for the logins that will find out what {@code auto} is. */
  private static final int UNKNOWN_ALLOWANCE = 10;

  /** Beyond the slots that PostgreSQL reserves, since a hosted server grants no superuser. */
  private static final int ADMINISTRATORS = 3;

  /** As long as the probes take to notice a promotion. */
  private static final long STANDBY_HOLDS = TimeUnit.MILLISECONDS.toNanos(250);

  /** Rises whenever the catalog or the roles may have changed. */
  public final AtomicLong changes = new AtomicLong();

  public final Topology topology;
  public final Addresses addresses;

  private final Function<HostPort, HostHealth> health;
  private final ConnectionCap cap;

  /** For each number given as {@code max_server_connections}, how many pools have it. */
  private final TreeMap<Integer, Integer> caps = new TreeMap<>();

  private final Set<BackendTls> reachedWith = new HashSet<>();
  private int allowance = UNKNOWN_ALLOWANCE;
  private boolean probed;
  private volatile boolean unwatchedStandby;

  Backend(List<HostPort> hosts, Function<HostPort, HostHealth> health, Slots slots) {
    cap = slots.backend(UNKNOWN_ALLOWANCE);
    this.health = health;
    topology = new Topology(hosts, System::nanoTime, changes::incrementAndGet);
    addresses = new Addresses(hosts, System.nanoTime(), changes::incrementAndGet);
  }

  public ConnectionCap cap() {
    return cap;
  }

  public HostHealth health(HostPort host) {
    return health.apply(host);
  }

  /** Every host, with those that are known to suit first. */
  public List<HostPort> hosts(BackendConfig config) {
    return Stream.concat(topology.choices(config).stream(), config.hosts().stream())
        .distinct()
        .toList();
  }

  /** Whether it is certain that new connections should go to another host. */
  public boolean isSuperseded(HostPort host, BackendConfig config) {
    List<HostPort> choices = topology.choices(config);
    return !choices.isEmpty() && !choices.contains(host);
  }

  /** Counts a pool in (1) or out (-1). While a reload changes the cap, the smaller holds. */
  public synchronized void count(BackendConfig config, int pools) {
    if (config.maxServerConnections() != Settings.AUTO) {
      caps.merge(config.maxServerConnections(), pools, (a, b) -> a + b == 0 ? null : a + b);
      applyLimit();
    }
  }

  /** Records how many connections a server takes from ordinary roles. */
  public synchronized void serverTakes(int connections) {
    allowance = Math.max(1, connections - Math.min(ADMINISTRATORS, (connections + 7) / 8));
    applyLimit();
  }

  /** One slot stands for the probes, because each server sees just one of them. */
  public synchronized Slot slotForProbes() {
    probed = true;
    applyLimit();
    return cap.seize();
  }

  public synchronized void reached(BackendConfig config) {
    reachedWith.add(config.tls());
  }

  /** Whether these settings have ever worked, so that a failure is an outage and no mistake. */
  public synchronized boolean wasReached(BackendConfig config) {
    return reachedWith.contains(config.tls());
  }

  /** Records the role that a login found on a host that is not probed. */
  public synchronized void loneHostIs(boolean standby) {
    if (unwatchedStandby && !standby) {
      changes.incrementAndGet();
    }
    unwatchedStandby = standby;
  }

  /**
   * For how many nanoseconds the role that a login found may be passed on to clients, unless {@link
   * #changes} rises. A promotion closes no connection, so without probes only a login shows it.
   */
  public long roleHoldsFor() {
    return unwatchedStandby ? STANDBY_HOLDS : Long.MAX_VALUE;
  }

  private void applyLimit() {
    cap.limit(Math.max(probed ? 2 : 1, caps.isEmpty() ? allowance : caps.firstKey()));
  }
}
