package dev.carpool.pooler;

import dev.carpool.admin.snapshot.HostSnapshot;
import dev.carpool.admin.snapshot.HostSnapshot.Health;
import dev.carpool.admin.snapshot.HostSnapshot.Role;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.config.Target;
import dev.carpool.connect.ServerLogin;
import dev.carpool.protocol.PgError;
import dev.carpool.topology.Backends;
import dev.carpool.topology.HostHealth;
import dev.carpool.topology.HostHealth.Findings;
import dev.carpool.topology.ProbedRole;
import dev.carpool.topology.Topology;
import io.vertx.core.Context;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/**
 * Checks the configured hosts, with or without clients, and logs when new connections go to other
 * hosts than before. Belongs to the admin event loop.
 */
public final class HostWatch {
  private static final Logger LOG = LoggerFactory.getLogger(HostWatch.class);
  private static final int TICK_MILLIS = 200;

  /** A host, and the backends that list it. */
  private record Watched(
      HostPort host, HostHealth health, List<BackendConfig> uses, boolean leftOver) {
    /** A default that nothing leads to is no outage. */
    boolean matters() {
      Findings found = health.findings();
      return !leftOver || found.up() != null || found.lastError() != null;
    }
  }

  private final Backends backends;
  private final Supplier<Config> config;
  private final Map<BackendConfig, Set<HostPort>> chosen = new HashMap<>();
  private @Nullable Config read;
  private List<Watched> hosts = List.of();
  private List<BackendConfig> probed = List.of();

  public HostWatch(Backends backends, Supplier<Config> config) {
    this.backends = backends;
    this.config = config;
  }

  /** Starts the checks on the admin event loop's context. Safe on any thread. */
  public void start(Context admin) {
    admin.runOnContext(
        started -> {
          ServerLogin login = new ServerLogin(admin);
          admin
              .owner()
              .setPeriodic(
                  0,
                  TICK_MILLIS,
                  timer -> {
                    watched().forEach(host -> check(host, login));
                    probed.forEach(this::logChoice);
                  });
        });
  }

  /** Every host, in the order of the configuration. */
  List<HostSnapshot> snapshots() {
    return watched().stream().map(this::describe).toList();
  }

  private List<Watched> watched() {
    Config now = config.get();
    if (!now.equals(read)) {
      read = now;
      Set<BackendConfig> all = now.backends();
      Map<HostPort, List<BackendConfig>> uses = new LinkedHashMap<>();
      for (BackendConfig backend : all) {
        backend
            .hosts()
            .forEach(host -> uses.computeIfAbsent(host, h -> new ArrayList<>()).add(backend));
      }
      hosts =
          uses.entrySet().stream()
              .map(
                  e ->
                      new Watched(
                          e.getKey(),
                          backends.health(e.getKey()),
                          e.getValue(),
                          now.isLeftOver(e.getKey())))
              .toList();
      probed = all.stream().filter(Topology::needsProbes).toList();
      chosen.keySet().retainAll(all);
    }
    return hosts.stream().filter(Watched::matters).toList();
  }

  private void check(Watched watched, ServerLogin login) {
    HostHealth health = watched.health;
    if (health.beginCheck(config.get().get(Settings.BACKEND_CHECK_INTERVAL))) {
      BackendConfig backend = watched.uses.get(0);
      (health.isSuspect() ? login.ping(watched.host, backend) : login.knock(watched.host, backend))
          .onComplete(done -> health.checked(done.succeeded() ? null : PgError.from(done.cause())));
    }
  }

  /**
   * Logs a change of the chosen hosts. None are chosen while nobody probes, nor for a moment during
   * a failover.
   */
  private void logChoice(BackendConfig backend) {
    Topology topology = backends.of(backend).topology;
    List<HostPort> now = topology.choices(backend);
    if (now.isEmpty()) {
      return;
    }
    Set<HostPort> before = chosen.put(backend, Set.copyOf(now));
    if (!Set.copyOf(now).equals(before)) {
      boolean usual = before == null && !fallsBack(backend, now.get(0));
      LOG.atLevel(usual ? Level.INFO : Level.WARN)
          .log(
              "backend_target {} now leads to {}: {}",
              backend.target().name().toLowerCase(Locale.ROOT).replace('_', '-'),
              now.stream().map(HostPort::toString).collect(Collectors.joining(", ")),
              topology.describe(backend));
    }
  }

  private boolean fallsBack(BackendConfig backend, HostPort host) {
    return backend.target() == Target.PREFER_STANDBY
        && backends.of(backend).topology.agrees(host, false);
  }

  private HostSnapshot describe(Watched watched) {
    Findings found = watched.health.findings();
    // Of several lists that have the host, one that is being probed knows best.
    ProbedRole role =
        watched.uses.stream()
            .map(backend -> backends.of(backend).topology)
            .sorted(Comparator.comparing(topology -> !topology.isSurveyed()))
            .map(topology -> topology.roleOf(watched.host))
            .filter(Objects::nonNull)
            .findFirst()
            .orElse(null);
    Boolean standby = role == null ? found.standby() : Boolean.valueOf(role.standby());
    return new HostSnapshot(
        watched.host,
        standby == null ? Role.UNKNOWN : standby ? Role.STANDBY : Role.PRIMARY,
        health(found.up(), role, watched.uses),
        found.since(),
        watched.uses.stream().anyMatch(backend -> isChosen(watched.host, backend)),
        role == null ? null : role.lag(),
        role == null ? null : role.timeline(),
        found.lastError() == null ? "" : found.lastError().message(),
        found.lastErrorAt(),
        watched.health.reads.total(),
        watched.health.reads.kept());
  }

  /** While nobody probes, the last choice is the best guess at the next. */
  private boolean isChosen(HostPort host, BackendConfig backend) {
    Topology topology = backends.of(backend).topology;
    return (Topology.needsProbes(backend) && !topology.isSurveyed())
        ? chosen.getOrDefault(backend, Set.of()).contains(host)
        : topology.choices(backend).contains(host);
  }

  private static Health health(
      @Nullable Boolean up, @Nullable ProbedRole role, List<BackendConfig> uses) {
    if (up == null || !up) {
      return up == null ? Health.UNKNOWN : Health.DOWN;
    }
    if (role != null && role.outdated()) {
      return Health.OUTDATED;
    }
    Duration lag = role == null ? null : role.lag();
    return lag != null
            && uses.stream()
                .map(BackendConfig::maxLag)
                .anyMatch(max -> !max.isZero() && lag.compareTo(max) > 0)
        ? Health.LAGGING
        : Health.UP;
  }
}
