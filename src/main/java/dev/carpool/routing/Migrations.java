package dev.carpool.routing;

import dev.carpool.session.Session;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;

/**
 * Rations the connections without other clients' compiled types that one pool gives to what looks
 * like a migration. Each may cost a backend, and an application can look the same. Belongs to the
 * pool's event loop.
 */
public final class Migrations {
  static final long MINUTE = TimeUnit.MINUTES.toNanos(1);
  private static final int PER_MINUTE = 10;

  /** Why a request may be a migration's. Each has a ration of its own. */
  enum Sign {
    ADVISORY_LOCK,
    EARLIER_DDL,
    UNREAD_BLOCK,
    RETRY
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

  /** Whether this may be that client, or its next run. */
  boolean mayRetry(Session session, boolean isNew, long now) {
    return refusedClient != 0
        && now - refusedAt < 10 * MINUTE
        && (isNew || refusedClient == session.id());
  }

  @SuppressWarnings("EnumOrdinal")
  boolean grant(Sign sign, long now) {
    if (now - countedSince > MINUTE || now - countedSince < 0) {
      countedSince = now;
      Arrays.fill(granted, 0);
    }
    return granted[sign.ordinal()]++ < PER_MINUTE;
  }
}
