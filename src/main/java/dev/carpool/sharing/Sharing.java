package dev.carpool.sharing;

import dev.carpool.catalog.Catalog;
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

  private final ServerConnector connector;
  private final Catalog catalog;
  private final Interner<Parameters> values;
  private final Interner<ReadQueue> queues = new Interner<>();
  private final RepeatBudget repeats = new RepeatBudget();
  private final NewShapes newShapes = new NewShapes();

  public Sharing(ServerConnector connector, Catalog catalog, Interner<Parameters> values) {
    this.connector = connector;
    this.catalog = catalog;
    this.values = values;
  }

  /** Why a plain read may not be {@linkplain SharedRead#enqueue enqueued} now, if it may not. */
  public @Nullable NotShared obstacle(Session session, SharedRead read) {
    if (!read.keepsQueueFor(session)) {
      read.useQueue(session, queueOf(session));
    }
    if (!read.hasQueue()) {
      return NotShared.SESSION;
    }
    read.history().admit(newShapes);
    if (!read.history().isGood()) {
      return NotShared.NO_STANDING;
    }
    return repeats.isSpent() ? NotShared.REPEAT_BUDGET : null;
  }

  /** Learns from a statement that ran without error on a connection of its own. */
  public void ranAlone(Analysis analysis, long nanos, long replyBytes) {
    connector.answeredIn(nanos);
    if (Effects.isPlainRead(analysis.effects())) {
      ShapeHistory.of(analysis).ranAlone(nanos - connector.roundTrip(), replyBytes, newShapes);
    }
  }

  public void tick() {
    repeats.tick();
  }

  /** Null for a session that could tell: by serializable's checks, or by the server's own log. */
  private @Nullable ReadQueue queueOf(Session session) {
    if (session.value("default_transaction_isolation").equalsIgnoreCase("serializable")
        || !QUIET.contains(session.value("client_min_messages"))) {
      return null;
    }
    Parameters shared =
        session
            .settings()
            .edit(
                values,
                map -> {
                  map.keySet().removeIf(name -> TenantSettings.includes(name, session.defaults()));
                  map.put("application_name", "carpool: shared reads");
                  map.put("default_transaction_read_only", "on");
                  map.put("lock_timeout", cap(session, "lock_timeout", LOCK_TIMEOUT_MILLIS));
                  map.put(
                      "statement_timeout",
                      cap(session, "statement_timeout", STATEMENT_TIMEOUT_MILLIS));
                });
    return queues.intern(
        new ReadQueue(connector, catalog, repeats, values, shared, session.defaults()));
  }

  private static String cap(Session session, String name, int millis) {
    Matcher own = MILLIS.matcher(session.value(name));
    return (own.matches() ? Math.min(millis, Integer.parseInt(own.group(1))) : millis) + "ms";
  }
}
