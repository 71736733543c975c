package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Target;
import dev.carpool.pool.Pool;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.topology.Addresses.Standing;
import dev.carpool.topology.Backend;
import dev.carpool.topology.Topology;
import dev.carpool.topology.Topology.Verdict;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Keeps one pool's connections on the right hosts: chooses a host for each new one, and ends those
 * whose host has lost its role or its name. Belongs to the pool's event loop.
 */
final class HostSelector {
  private static final long SECOND = TimeUnit.SECONDS.toNanos(1);

  /** How long a pool goes on probing although some host refuses its login. */
  private static final long REFUSED_PROBING = TimeUnit.SECONDS.toNanos(10);

  /** A database that nearly every cluster has, and that any role may connect to. */
  private static final String MAINTENANCE_DATABASE = "postgres";

  final Outage outage = new Outage();

  private final Loop loop;
  private final ServerLogin login;
  private final Pool<ServerConnection> pool;
  private final Backend backend;
  private final Function<LoginResult, ServerConnection> adopt;
  private final Runnable onProbed;
  private final Runnable onDemoted;
  private final Set<HostConnection> connections = new LinkedHashSet<>();

  /** Connections by host, with those that are being opened and without probes. */
  private final Map<HostPort, Integer> load = new HashMap<>();

  private PoolConfig config;
  private @Nullable RoleMonitor monitor;

  /** What the latest connection logged in with. Replication clients have no login check. */
  private @Nullable Credential accepted;

  private long neededAt;
  private long refusedAt;
  private long reviewedAt;
  private boolean wasWritable;
  private boolean replaced;
  private boolean mayProbe = true;

  /**
   * Makes a selector for one backend.
   *
   * @param onProbed a probe has reported, so there may be a host to choose
   * @param onDemoted the only host has come back as a standby
   */
  HostSelector(
      Loop loop,
      ServerLogin login,
      Pool<ServerConnection> pool,
      Backend backend,
      PoolConfig config,
      Function<LoginResult, ServerConnection> adopt,
      Runnable onProbed,
      Runnable onDemoted) {
    this.loop = loop;
    this.login = login;
    this.pool = pool;
    this.backend = backend;
    this.config = config;
    this.adopt = adopt;
    this.onProbed = onProbed;
    this.onDemoted = onDemoted;
    neededAt = loop.now() - SECOND;
    refusedAt = neededAt;
    reviewedAt = neededAt;
  }

  Backend backend() {
    return backend;
  }

  PoolConfig config() {
    return config;
  }

  /** Takes settings that lead to the same servers. */
  void reconfigure(PoolConfig next) {
    config = next;
  }

  /** Ends this selector's work, because the settings now lead to other servers. */
  void replace() {
    replaced = true;
    stopProbing();
  }

  /** Closes this pool's probes, and opens no more. */
  void stopProbing() {
    mayProbe = false;
    stopMonitor();
  }

  boolean isReplaced() {
    return replaced;
  }

  /** The usable host to which this pool has the fewest connections, if any is known. */
  @Nullable HostPort choose(Credential credential) {
    neededAt = loop.now();
    startMonitor(credential);
    List<HostPort> choices = new ArrayList<>(choices());
    // Many small pools would otherwise all take the first.
    Collections.shuffle(choices, ThreadLocalRandom.current());
    return choices.stream().min(Comparator.comparingInt(this::load)).orElse(null);
  }

  /** Why there is no host to choose, or null while that is being found out. */
  @Nullable PgError obstacle(Credential credential) {
    if (backend.topology.isHandingOver()) {
      return null;
    }
    RoleMonitor own = monitor;
    PgError refusal = own == null ? null : own.refusal();
    if (own != null && refusal != null) {
      boolean same = own.credential().equals(credential);
      stopMonitor();
      return same ? refusal : null;
    }
    // Another pool's probes may be failing only because their password is wrong.
    boolean trusted = own != null || backend.wasReached(config.backend());
    return trusted && backend.topology.isSurveyed() ? noHost() : null;
  }

  PgError noHost() {
    return PgError.fatal(
        SqlState.UNABLE_TO_CONNECT,
        "no host suits backend_target: " + backend.topology.describe(config.backend()));
  }

  Future<LoginResult> logIn(HostPort host, Credential credential, Map<String, String> startup) {
    return logIn(host, config.backendDatabase(), credential, startup, false)
        .onSuccess(session -> accepted = credential);
  }

  /** Whether a new connection is to the kind of server that it was meant for. */
  boolean accepts(LoginResult session) {
    String reported = session.parameters().get("in_hot_standby");
    boolean standby = "on".equals(reported);
    if (!Topology.needsProbes(config.backend())) {
      if (standby && wasWritable && config.backend().target() == Target.PRIMARY) {
        onDemoted.run();
      }
      wasWritable = !standby;
      backend.loneHostIs(standby);
      return true;
    }
    if (reported != null && !backend.topology.agrees(session.address(), standby)) {
      backend.topology.doubt(session.address());
      return false;
    }
    return backend.topology.judge(session.address(), config.backend()) != Verdict.DROP;
  }

  /** The open connections that are not the pool's, each with the time at which it was opened. */
  Map<ServerConnection, Long> unpooled() {
    Map<ServerConnection, Long> found = new LinkedHashMap<>();
    for (HostConnection open : connections) {
      ServerConnection server = open.server();
      if (server != null && server.isOpen()) {
        found.put(server, open.since());
      }
    }
    pool.entries().forEach(found::remove);
    return found;
  }

  /** Closes a new connection that is not wanted. */
  void close(LoginResult session) {
    adopt.apply(session).close();
  }

  /** Frees a place under a role's or a database's CONNECTION LIMIT. */
  void makeRoom() {
    pool.makeRoom();
  }

  void proven(Credential credential) {
    if (monitor != null) {
      monitor.credential(credential);
    }
  }

  /** Follows the hosts' roles and names, and returns whether anything is still open. */
  boolean tick(long now, @Nullable Credential proven) {
    Credential credential = proven == null ? accepted : proven;
    if (connections.stream().anyMatch(open -> !open.probe())) {
      neededAt = now;
      backend.addresses.refresh(login::resolve, now);
    }
    if (Topology.needsProbes(config.backend())) {
      keepMonitor(now, credential);
      followRoles();
    }
    if (now - reviewedAt >= SECOND && !connections.isEmpty() && credential != null) {
      reviewedAt = now;
      followNames(now, credential);
      rebalance();
    }
    return monitor != null || !connections.isEmpty();
  }

  private Future<LoginResult> logIn(
      HostPort host,
      String database,
      Credential credential,
      Map<String, String> startup,
      boolean probe) {
    int weight = probe ? 0 : 1;
    long began = loop.now();
    load.merge(host, weight, Integer::sum);
    return login
        .open(host, config.backend(), database, config.user(), credential, startup)
        .andThen(
            result -> {
              if (result.failed()) {
                backend.health(host).loginFailed(PgError.from(result.cause()));
                load.merge(host, -weight, Integer::sum);
                return;
              }
              backend.reached(config.backend());
              backend.health(host).loggedIn(result.result().parameters().get("in_hot_standby"));
              var open = HostConnection.of(result.result(), began, loop.now(), probe);
              connections.add(open);
              var unused =
                  open.channel()
                      .closeFuture()
                      .addListener(
                          closed -> {
                            connections.remove(open);
                            load.merge(host, -weight, Integer::sum);
                          });
            });
  }

  private void stopMonitor() {
    RoleMonitor own = monitor;
    monitor = null;
    if (own != null) {
      refusedAt = own.refusal() == null ? refusedAt : loop.now();
      own.stop();
    }
  }

  private List<HostPort> choices() {
    return backend.topology.choices(config.backend());
  }

  private int load(HostPort host) {
    return load.getOrDefault(host, 0);
  }

  private void startMonitor(Credential credential) {
    if (monitor == null
        && mayProbe
        && Topology.needsProbes(config.backend())
        && backend.topology.beginProbing()) {
      monitor = new RoleMonitor(loop, backend, credential, this::openProbe, onProbed);
      monitor.tick(loop.now(), config.backend().connectTimeout());
    }
  }

  /**
   * Logs in to the pool's database, or else the maintenance one: a physical replication client
   * names one that need not exist.
   */
  private Future<ServerConnection> openProbe(HostPort host, Credential credential) {
    Map<String, String> startup = Map.of("application_name", "carpool: role probe");
    return logIn(host, config.backendDatabase(), credential, startup, true)
        .recover(
            failure ->
                PgError.from(failure).sqlState().equals(SqlState.INVALID_CATALOG_NAME)
                    ? logIn(host, MAINTENANCE_DATABASE, credential, startup, true)
                        .recover(second -> Future.failedFuture(failure))
                    : Future.failedFuture(failure))
        .map(adopt);
  }

  private void keepMonitor(long now, @Nullable Credential proven) {
    RoleMonitor own = monitor;
    boolean needed = now - neededAt < SECOND / 4;
    if (own == null) {
      if (needed && proven != null && now - refusedAt >= SECOND / 4) {
        startMonitor(proven);
      }
    } else if (!needed || (own.refusal() != null && now - own.beganAt() > REFUSED_PROBING)) {
      stopMonitor();
    } else {
      own.tick(now, config.backend().connectTimeout());
    }
  }

  private void followRoles() {
    BackendConfig wanted = config.backend();
    for (HostPort host : backend.topology.hosts()) {
      Verdict verdict = load(host) == 0 ? Verdict.KEEP : backend.topology.judge(host, wanted);
      if (verdict != Verdict.KEEP) {
        for (HostConnection open : List.copyOf(connections)) {
          if (!open.probe() && open.host().equals(host)) {
            end(open, verdict, host + " no longer suits backend_target");
          }
        }
      }
    }
  }

  private void followNames(long now, Credential credential) {
    Map<List<Object>, List<HostConnection>> byAddress =
        connections.stream()
            .filter(open -> open.server() != null)
            .collect(Collectors.groupingBy(open -> List.of(open.host(), open.address())));
    byAddress.values().forEach(group -> followName(group, now, credential));
  }

  /** Takes the connections to one address of one name, oldest first. */
  private void followName(List<HostConnection> group, long now, Credential credential) {
    HostConnection newest = group.get(group.size() - 1);
    HostPort host = newest.host();
    Standing standing = backend.addresses.standing(host, newest.address(), newest.since(), now);
    if (standing == Standing.COMPARE) {
      new NameCheck(loop, group)
          .run(backend.cap(), () -> openProbe(host, credential))
          .onSuccess(
              equal -> backend.addresses.compared(host, newest.address(), equal, loop.now()));
    } else if (standing != Standing.STAY) {
      for (HostConnection open : group) {
        if (standing == Standing.LEAVE || open.probe() || pool.entries().contains(open.server())) {
          end(open, Verdict.RETIRE, host + " has a new address");
        }
      }
    }
  }

  /** Moves one connection a second towards a host that has come back. */
  private void rebalance() {
    List<HostPort> choices = choices();
    if (choices.size() > 1) {
      HostPort most = Collections.max(choices, Comparator.comparingInt(this::load));
      if (choices.stream().anyMatch(host -> load(host) + 1 < load(most))) {
        pool.entries().stream()
            .filter(server -> server.address().equals(most) && !server.isClosing())
            .max(Comparator.comparingLong(ServerConnection::changedAt))
            .ifPresent(server -> pool.retire(server, ServerCloseReason.RETIRED));
      }
    }
  }

  /**
   * Retires a pooled connection if it may, and drops others: a listening one is never free, and
   * would miss notifications where it is.
   */
  private void end(HostConnection open, Verdict verdict, String reason) {
    ServerConnection server = open.server();
    if (server != null && verdict == Verdict.RETIRE && pool.entries().contains(server)) {
      pool.retire(server, ServerCloseReason.FAILOVER);
    } else if (server != null) {
      server.failOver("terminating connection because " + reason);
    } else if (verdict == Verdict.DROP) {
      var unused = open.channel().close();
    }
  }
}
