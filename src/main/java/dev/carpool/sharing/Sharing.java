package dev.carpool.sharing;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.connect.ServerConnector;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Puts a pool's plain reads into queues by their settings, tenants' aside. Belongs to the pool's
 * event loop.
 */
public final class Sharing {
  /**
   * Both are far below the default deadlock_timeout, so that a batch is never a deadlock's cause.
   */
  private static final int LOCK_TIMEOUT_MILLIS = 20;

  private static final int STATEMENT_TIMEOUT_MILLIS = 100;
  private static final Pattern MILLIS = Pattern.compile("([1-9]\\d?)(?:ms)?");
  private static final Set<String> QUIET = Set.of("info", "notice", "warning", "error");

  private final ReadPool pool;
  private final Interner<ReadQueue> queues = new Interner<>();

  public Sharing(ServerConnector connector, Catalog catalog, Interner<Parameters> values) {
    this(
        new ReadPool(connector, catalog, values, new RepeatBudget(), new NewShapes(), null, false));
  }

  private Sharing(ReadPool pool) {
    this.pool = pool;
  }

  /**
   * Makes one for a standby's pool, which shares this one's catalog and its trust in new shapes.
   *
   * @param solo each read is a batch by itself, and so needs no standing and has no time limit
   */
  public Sharing behind(ReadGate gate, ServerConnector standby, boolean solo) {
    return new Sharing(
        new ReadPool(
            standby,
            pool.catalog(),
            pool.values(),
            new RepeatBudget(),
            pool.newShapes(),
            gate,
            solo));
  }

  /** The reach of a text, if by the latest verdicts it is a plain read for this client. */
  public @Nullable Reach plainReach(Analysis text, Session session) {
    Reach reach = pool.catalog().lastKnown(text);
    return reach == null || Effects.isPlainRead(reach.effects())
        ? reach
        : pool.catalog().paths.lastKnown(text, session.settings());
  }

  /** Whether a client has every custom setting that a read may ask for. */
  public static boolean hasSettingsFor(Reach reach, Session session) {
    return reach.readsOnlyDefined(session.settings(), session.defaults())
        && !session.unseen.hasUndecided();
  }

  /**
   * Whether a session may share. A serializable one could tell by its conflicts, and one that is
   * sent the server's log messages by those.
   */
  public static boolean suits(Session session) {
    return !session.value("default_transaction_isolation").equalsIgnoreCase("serializable")
        && QUIET.contains(session.value("client_min_messages"));
  }

  /** The estimated work of a read, in nanoseconds. */
  public static long cost(Analysis read) {
    return ShapeHistory.of(read).cost();
  }

  /** Why a plain read may not be {@linkplain SharedRead#enqueue enqueued} now, if it may not. */
  public @Nullable NotShared obstacle(Session session, SharedRead read) {
    if (!read.keepsQueueFor(session)) {
      read.useQueue(session, queueOf(session));
    }
    if (!read.hasQueue()) {
      return NotShared.SESSION;
    }
    if (pool.solo()) {
      return null;
    }
    read.history().admit(pool.newShapes());
    if (!read.history().isGood()) {
      return NotShared.NO_STANDING;
    }
    return pool.repeats().isSpent() ? NotShared.REPEAT_BUDGET : null;
  }

  /** Learns from a statement that ran without error on a connection of its own. */
  public void ranAlone(Analysis analysis, long nanos, long replyBytes) {
    pool.connector().answeredIn(nanos);
    if (Effects.isPlainRead(analysis.effects())) {
      ShapeHistory.of(analysis)
          .ranAlone(nanos - pool.connector().roundTrip(), replyBytes, pool.newShapes());
    }
  }

  public void tick() {
    pool.repeats().tick();
  }

  private @Nullable ReadQueue queueOf(Session session) {
    if (!suits(session)) {
      return null;
    }
    Parameters shared =
        session
            .settings()
            .edit(
                pool.values(),
                map -> {
                  map.keySet().removeIf(name -> TenantSettings.includes(name, session.defaults()));
                  map.put(
                      "application_name",
                      pool.solo() ? "carpool: standby read" : "carpool: shared reads");
                  map.put("default_transaction_read_only", "on");
                  map.put("lock_timeout", cap(session, "lock_timeout", LOCK_TIMEOUT_MILLIS));
                  map.put(
                      "statement_timeout",
                      pool.solo()
                          ? session.value("statement_timeout")
                          : cap(session, "statement_timeout", STATEMENT_TIMEOUT_MILLIS));
                });
    return queues.intern(new ReadQueue(pool, shared, session.defaults()));
  }

  private static String cap(Session session, String name, int millis) {
    Matcher own = MILLIS.matcher(session.value(name));
    return (own.matches() ? Math.min(millis, Integer.parseInt(own.group(1))) : millis) + "ms";
  }
}
