package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.config.PoolConfig;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.Pool;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.session.StatementCache;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Loop;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.ToIntFunction;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Decides which of a pool's reads may share a connection. Belongs to the pool's event loop. */
public final class Sharing {
  /** What the catalog answers for a statement whose verdict it must first look up or refresh. */
  public static final int UNRESOLVED = -1;

  /**
   * Both are far below the default deadlock_timeout, so that a batch is never a deadlock's cause.
   */
  private static final int LOCK_TIMEOUT_MILLIS = 20;

  private static final int STATEMENT_TIMEOUT_MILLIS = 100;
  private static final long EVACUATE_NANOS = TimeUnit.MILLISECONDS.toNanos(400);
  private static final Pattern MILLIS = Pattern.compile("([1-9]\\d?)(?:ms)?");
  private static final Set<String> QUIET = Set.of("info", "notice", "warning", "error");

  /** Fifty shared reads, or a tick, pay for one repeat. */
  private static final int REPEAT_PRICE = 50;

  private static final int MAX_SAVINGS = 200 * REPEAT_PRICE;

  final Loop loop;
  final Stats stats;
  private final ServerConnector connector;
  private final StatementCache statementCache;
  private final Interner<Parameters> values;
  private final ToIntFunction<Analysis> effects;
  private final Interner<ReadQueue> groups = new Interner<>();
  private final List<Batch> inFlight = new ArrayList<>();
  private int savings = MAX_SAVINGS;

  /** {@code effects} gives all that a statement may do, or {@link #UNRESOLVED}. */
  public Sharing(
      ServerConnector connector,
      Loop loop,
      StatementCache statementCache,
      Interner<Parameters> values,
      ToIntFunction<Analysis> effects,
      Stats stats) {
    this.connector = connector;
    this.loop = loop;
    this.statementCache = statementCache;
    this.values = values;
    this.effects = effects;
    this.stats = stats;
  }

  /** Whether a statement with these effects is a plain read. */
  public static boolean isPlainRead(int effects) {
    return (effects & ~Effects.CLOCK_LITERAL) == 0;
  }

  /** Takes the request at the head of an unpinned, idle client's inbox, if it may share. */
  public boolean offer(SharedRead read) {
    NotShared obstacle = obstacle(read);
    if (obstacle != null) {
      stats.count(obstacle.counter);
      return false;
    }
    Objects.requireNonNull(read.group).add(read);
    return true;
  }

  /** Learns from a statement that ran without error on a connection of its own. */
  public void ranAlone(Analysis analysis, long nanos, long replyBytes) {
    long work = lessRoundTrip(nanos);
    if (isPlainRead(analysis.effects())) {
      ShapeHistory.of(analysis).ranAlone(work, replyBytes);
    }
  }

  public void tick() {
    savings = Math.min(MAX_SAVINGS, savings + REPEAT_PRICE);
    long now = System.nanoTime();
    for (Batch batch : List.copyOf(inFlight)) {
      if (now - batch.sentAt() > EVACUATE_NANOS + 2 * connector.roundTrip()) {
        batch.evacuate(now);
      }
    }
  }

  long roundTrip() {
    return connector.roundTrip();
  }

  long lessRoundTrip(long nanos) {
    connector.answeredIn(nanos);
    return nanos - connector.roundTrip();
  }

  /** A read did what its verdict ruled out. */
  void distrustCatalog() {
    connector.changes().incrementAndGet();
  }

  void began(Batch batch) {
    inFlight.add(batch);
  }

  void ended(Batch batch) {
    inFlight.remove(batch);
  }

  void answered() {
    stats.count(Stats.SHARED_READS);
    savings = Math.min(MAX_SAVINGS, savings + 1);
  }

  void repeated(boolean ownFault) {
    stats.count(Batch.REPEATED_READS);
    savings -= ownFault ? REPEAT_PRICE : 0;
  }

  Pool<ServerConnection> pool() {
    return connector.pool();
  }

  PoolConfig config() {
    return connector.config();
  }

  int statementLimit() {
    return Math.max(1, config().maxPreparedStatements());
  }

  private @Nullable NotShared obstacle(SharedRead read) {
    if (!read.request.recognise(read.inbox, read.session, statementCache)) {
      return NotShared.PROTOCOL;
    }
    Analysis analysis = Objects.requireNonNull(read.request.analysis);
    if (!isPlainRead(analysis.effects()) || analysis.statements() != 1) {
      return NotShared.NOT_A_READ;
    }
    if (config().maxStreamsPerConnection() == 1) {
      return NotShared.DISABLED;
    }
    int reach = effects.applyAsInt(analysis);
    if (reach == UNRESOLVED) {
      return NotShared.CATALOG;
    }
    if (!isPlainRead(reach)) {
      return NotShared.NOT_A_READ;
    }
    Session session = read.session;
    if (read.groupSettings != session.settings() || read.groupDefaults != session.defaults()) {
      read.groupSettings = session.settings();
      read.groupDefaults = session.defaults();
      read.group = groupOf(session);
    }
    if (read.group == null) {
      return NotShared.SESSION;
    }
    if (!read.history().isGood()) {
      return NotShared.NO_STANDING;
    }
    return savings < 0 ? NotShared.REPEAT_BUDGET : null;
  }

  /** Null for a session that could tell: by serializable's checks, or by the server's own log. */
  private @Nullable ReadQueue groupOf(Session session) {
    if (value(session, "default_transaction_isolation").equalsIgnoreCase("serializable")
        || !QUIET.contains(value(session, "client_min_messages"))) {
      return null;
    }
    Parameters shared =
        session
            .settings()
            .edit(
                values,
                map -> {
                  map.put("application_name", "carpool: shared reads");
                  map.put("default_transaction_read_only", "on");
                  map.put("lock_timeout", cap(session, "lock_timeout", LOCK_TIMEOUT_MILLIS));
                  map.put(
                      "statement_timeout",
                      cap(session, "statement_timeout", STATEMENT_TIMEOUT_MILLIS));
                });
    return groups.intern(new ReadQueue(this, shared, session.defaults()));
  }

  private static String cap(Session session, String name, int millis) {
    Matcher own = MILLIS.matcher(value(session, name));
    return (own.matches() ? Math.min(millis, Integer.parseInt(own.group(1))) : millis) + "ms";
  }

  private static String value(Session session, String name) {
    return session
        .settings()
        .get(name, Objects.requireNonNullElse(session.defaults().value(name), ""));
  }
}
