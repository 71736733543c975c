package dev.carpool.pool;

import dev.carpool.stats.ServerCloseReason;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/** A server connection, as its pool sees it. Belongs to the pool's event loop. */
public abstract class PoolEntry {
  private static final double LIFETIME_JITTER = 0.1;
  private static final int TENURE_IN_LOGINS = 20;
  private static final long MAX_TENURE = 1_000_000_000;

  enum State {
    /** Somebody has it, or it is new and not yet in service. */
    LENT,
    IDLE,
    /** Free, but kept from the waiters by {@link Resting}. */
    RESTING,
    CLOSING
  }

  long openedAt;
  long changedAt;

  /** The share of {@code server_lifetime} that this connection gets. */
  double lifetimeShare;

  /** How long it took to open. */
  long loginNanos;

  @Nullable Slot slot;
  State state = State.LENT;
  @Nullable ServerCloseReason retirement;

  /** Whom it is lent to, while that counts. */
  FairQueue<?>.@Nullable Tenant tenant;

  /** Compared by identity with a waiter's key: an equal one is cheaper to lend. */
  protected abstract Object key();

  /** Starts closing. The connection counts until {@link Pool#gone} is called. */
  protected abstract void close();

  /** Has the connection closed when it is next returned. */
  public final void retire() {
    retirement = ServerCloseReason.RETIRED;
  }

  /** Whether it is free, resting or not. */
  public final boolean isIdle() {
    return state == State.IDLE || state == State.RESTING;
  }

  public final boolean isClosing() {
    return state == State.CLOSING;
  }

  /** Whether it will be closed once it is free. */
  public final boolean isRetired() {
    return retirement != null;
  }

  /** When it was opened, by the pool's clock. */
  public final long openedAt() {
    return openedAt;
  }

  /** When it was last lent or returned, by the pool's clock. */
  public final long changedAt() {
    return changedAt;
  }

  final void opened(Slot taken, long now) {
    slot = taken;
    loginNanos = now - taken.takenAt;
    openedAt = now;
    changedAt = now;
    lifetimeShare = 1 - LIFETIME_JITTER * ThreadLocalRandom.current().nextDouble();
  }

  /**
   * Whether a pool that uses it keeps it from others. That lasts a multiple of what its login took,
   * so that pools at a cap do not spend their time logging in.
   */
  final boolean isSecured(long now) {
    return now - openedAt < Math.min(MAX_TENURE, TENURE_IN_LOGINS * loginNanos);
  }

  final void lendTo(FairQueue<?>.Tenant borrower) {
    tenant = borrower;
    borrower.holds(1);
  }

  /** No longer counts against the tenant that it was lent to. */
  final void uncount() {
    if (tenant != null) {
      tenant.holds(-1);
      tenant = null;
    }
  }
}
