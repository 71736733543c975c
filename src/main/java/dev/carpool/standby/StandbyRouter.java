package dev.carpool.standby;

import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.catalog.Ties;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.config.Target;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.Pool;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Session;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sharing.NotShared;
import dev.carpool.sharing.Sharing;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Flow;
import dev.carpool.stats.Counter;
import dev.carpool.topology.HostReads;
import dev.carpool.topology.Topology;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.WeakHashMap;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Says which of one pool's reads go to a standby, and to which. It keeps connections only while
 * there are such reads. Belongs to the pool's event loop.
 */
public final class StandbyRouter {
  public static final Counter READS = Counter.of("standby_reads", "Reads answered from a standby.");

  private static final long UNUSED_NANOS = TimeUnit.MINUTES.toNanos(1);
  private static final long SHUNNED_NANOS = TimeUnit.MINUTES.toNanos(1);
  private static final Pattern READ_ONLY = Pattern.compile("(?i)(?!.*write).*read\\s+only.*");

  final ServerConnector home;
  final PrimaryWatch primary;
  private final Sharing sharing;
  private final Catalog catalog;
  private final List<StandbyPool> standbys = new ArrayList<>(0);

  /** Those of an earlier {@code backend}, until their connections have closed. */
  private final List<StandbyPool> leaving = new ArrayList<>(0);

  /** Until when each shape stays on the primary, since a standby's try was costly and in vain. */
  private final Map<Analysis, Long> shunned = new WeakHashMap<>(0);

  private HostReads onPrimary = new HostReads();
  private @Nullable SessionDefaults defaults;
  private boolean on;
  private long wantedAt;
  private int turn;

  public StandbyRouter(ServerConnector home, Sharing sharing, Catalog catalog) {
    this.home = home;
    this.sharing = sharing;
    this.catalog = catalog;
    primary = new PrimaryWatch(home);
    wantedAt = home.loop().now() - UNUSED_NANOS;
    reconfigure(false);
  }

  public boolean isOn() {
    return on;
  }

  /** Whether a request is to be {@linkplain StandbyRead#start tried} on a standby. */
  public boolean takes(@Nullable Analysis read, Session session) {
    // What names nothing costs the primary less than giving its position would.
    if (read == null || NotShared.of(read) != null || read.names().isEmpty()) {
      return false;
    }
    OnPrimary obstacle =
        catalog.lastKnown(read) == null ? obstacle(session) : obstacle(read, session);
    if (obstacle == null) {
      wantedAt = home.loop().now();
      obstacle = unavailable();
    }
    if (obstacle != null) {
      stays(obstacle);
    }
    return obstacle == null;
  }

  /** The standbys' pools. */
  public Stream<Pool<ServerConnection>> pools() {
    return Stream.concat(standbys.stream(), leaving.stream()).map(StandbyPool::pool);
  }

  /** Follows the primary's pool, which has new settings that may name another backend. */
  public void reconfigure(boolean moved) {
    BackendConfig backend = home.config().backend();
    on =
        home.config().standbyReads()
            && backend.target() == Target.PRIMARY
            && backend.hosts().size() > 1;
    if (moved || !on) {
      retireAll();
      leaving.addAll(standbys);
      standbys.clear();
    }
    standbys.forEach(StandbyPool::reconfigure);
  }

  /** Closes every connection once it is free, and opens none until there is another read. */
  public void retireAll() {
    wantedAt = home.loop().now() - UNUSED_NANOS;
    standbys.forEach(standby -> standby.pool().retireAll());
    primary.close();
  }

  /** Follows the hosts' roles, and returns whether any connection is open or on its way. */
  public boolean tick(long now, boolean hasClients) {
    if (!on && leaving.isEmpty()) {
      return false;
    }
    leaving.removeIf(standby -> closeIfUnused(standby, now));
    long patience = hasClients ? UNUSED_NANOS : UNUSED_NANOS / 12;
    boolean wanted = on && now - wantedAt < patience && !home.pool().isPaused();
    if (defaults != home.defaults()) {
      defaults = home.defaults();
      standbys.forEach(standby -> standby.pool().retireAll());
    }
    Topology topology = home.topology();
    BackendConfig backend = home.config().backend();
    topology.choices(backend).forEach(host -> onPrimary = home.readsOn(host));
    List<HostPort> usable = wanted ? topology.choices(backend.with(Target.STANDBY)) : List.of();
    for (HostPort host : usable) {
      if (standbys.stream().noneMatch(standby -> standby.host.equals(host))) {
        standbys.add(new StandbyPool(host, home, sharing, primary));
      }
    }
    for (StandbyPool standby : List.copyOf(standbys)) {
      if (topology.judge(standby.host, backend.with(Target.STANDBY)) == Topology.Verdict.DROP) {
        standby.drop();
      }
      if (usable.contains(standby.host)) {
        var unused = standby.tick(now, true);
      } else if (closeIfUnused(standby, now)) {
        standbys.remove(standby);
      }
    }
    // The probes stop when the backend has no other connection, so this one comes first.
    if (wanted || (!standbys.isEmpty() && !primary.isClosed())) {
      primary.tick(now);
    } else {
      primary.close();
    }
    return !standbys.isEmpty() || !leaving.isEmpty() || !primary.isClosed();
  }

  /** Asks the primary what a text's names reach, unless that is known. */
  Future<?> judge(Analysis read) {
    ServerConnection server = primary.connection();
    return server == null || catalog.lastKnown(read) != null
        ? Future.succeededFuture()
        : catalog.lookUp(read, server);
  }

  /** Why this read may not go for this client, by what is known now. */
  @Nullable OnPrimary obstacle(Analysis read, Session session) {
    Reach reach = sharing.plainReach(read, session);
    if (reach == null) {
      return OnPrimary.NOT_INERT;
    }
    if ((reach.ties() & Ties.SERVER) != 0) {
      return OnPrimary.SERVER_BOUND;
    }
    if (session.isInTransaction() && (reach.ties() & Ties.CLOCK) != 0) {
      return OnPrimary.TRANSACTION;
    }
    Long until = shunned.isEmpty() ? null : shunned.get(read);
    if (until != null && home.loop().now() - until < 0) {
      return OnPrimary.TOO_LARGE;
    }
    return Sharing.hasSettingsFor(reach, session) ? obstacle(session) : OnPrimary.SESSION;
  }

  boolean readsClock(Analysis read, Session session) {
    Reach reach = sharing.plainReach(read, session);
    return reach == null || (reach.ties() & Ties.CLOCK) != 0;
  }

  /** The standby with the least work, if any takes reads. Equals take turns. */
  @Nullable StandbyPool choose() {
    StandbyPool best = null;
    turn++;
    for (int i = 0; i < standbys.size(); i++) {
      StandbyPool standby = standbys.get(Math.floorMod(turn + i, standbys.size()));
      if (standby.obstacle() == null && (best == null || standby.work < best.work)) {
        best = standby;
      }
    }
    return best;
  }

  /** Why no standby takes reads now, if none does. */
  @Nullable OnPrimary unavailable() {
    OnPrimary reason = OnPrimary.NO_STANDBY;
    for (int i = 0; i < standbys.size() && reason != null; i++) {
      OnPrimary its = standbys.get(i).obstacle();
      reason = its == OnPrimary.NO_STANDBY ? reason : its;
    }
    if (reason == null && home.pool().isPaused()) {
      return OnPrimary.NO_STANDBY;
    }
    return reason == null && primary.connection() == null ? OnPrimary.NO_POSITION : reason;
  }

  void stays(OnPrimary reason) {
    home.stats().count(reason.counter);
    onPrimary.countKept(Objects.requireNonNull(reason.counter.reason()));
  }

  void shun(Analysis read) {
    shunned.put(read, home.loop().now() + SHUNNED_NANOS);
  }

  /**
   * Each statement of a READ COMMITTED transaction has a snapshot of its own, so any server can run
   * it. A kept snapshot would be lost with its standby, and could not be repeated.
   */
  private static @Nullable OnPrimary obstacle(Session session) {
    if (!Sharing.suits(session)) {
      return OnPrimary.SESSION;
    }
    if (!session.isInTransaction()) {
      return null;
    }
    DeferredBegin begin = session.deferredBegin();
    boolean exact =
        begin != null
            && !session.isInFailedTransaction()
            && begin.settings().isEmpty()
            && (begin.statement().flow() & Flow.KEEPS_SNAPSHOT) == 0
            && session.value("default_transaction_isolation").equals("read committed")
            && READ_ONLY.matcher(begin.statement().shape()).matches();
    return exact ? null : OnPrimary.TRANSACTION;
  }

  private static boolean closeIfUnused(StandbyPool standby, long now) {
    boolean unused = !standby.tick(now, false) && standby.work == 0;
    if (unused) {
      standby.close();
    }
    return unused;
  }
}
