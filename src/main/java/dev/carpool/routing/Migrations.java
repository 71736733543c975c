package dev.carpool.routing;

import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Rations the connections without other clients' compiled types that one pool gives to what looks
 * like a migration. Each may cost a backend, and an application can look the same. Belongs to the
 * pool's event loop.
 */
public final class Migrations {
  private static final long MINUTE = TimeUnit.MINUTES.toNanos(1);
  private static final int PER_MINUTE = 10;

  /** Why a request may be a migration's. Each has a ration of its own. */
  private enum Sign {
    ADVISORY_LOCK,
    RETRY,
    EARLIER_DDL,
    BLOCK
  }

  private final int[] granted = new int[Sign.values().length];
  private long countedSince;
  private long refusedClient;
  private long refusedAt;

  /** Records that a client's statement was refused because its DDL had outdated such types. */
  public void refused(Session session, long now) {
    refusedClient = session.id();
    refusedAt = now;
  }

  /**
   * Whether a transaction that opens with this statement gets such a connection. A migration keeps
   * its own from its lock or its BEGIN until after its ALTER.
   */
  boolean claims(
      Session session, @Nullable Analysis first, long loggedInAt, boolean ranDdl, long now) {
    int effects = first == null ? 0 : first.effects();
    boolean isNew = now - loggedInAt < MINUTE;
    if (Effects.mayChangeTypes(effects)) {
      return true;
    }
    if (isNew && (effects & Effects.ADVISORY) != 0) {
      return grant(Sign.ADVISORY_LOCK, now);
    }
    if (!session.isInTransaction() && first != null && (first.flow() & Flow.OPENS) == 0) {
      return false;
    }
    if (refusedClient != 0
        && now - refusedAt < 10 * MINUTE
        && (isNew || refusedClient == session.id())) {
      return grant(Sign.RETRY, now);
    }
    boolean begins = session.isInTransaction() || (first != null && first.isBegin());
    return isNew && (ranDdl || begins) && grant(ranDdl ? Sign.EARLIER_DDL : Sign.BLOCK, now);
  }

  @SuppressWarnings("EnumOrdinal")
  private boolean grant(Sign sign, long now) {
    if (now - countedSince > MINUTE || now - countedSince < 0) {
      countedSince = now;
      Arrays.fill(granted, 0);
    }
    return granted[sign.ordinal()]++ < PER_MINUTE;
  }
}
