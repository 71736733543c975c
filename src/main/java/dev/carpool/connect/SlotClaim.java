package dev.carpool.connect;

import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Limit;
import dev.carpool.pool.Purpose;
import dev.carpool.pool.Slot;
import dev.carpool.pool.Slots;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One connection's slot under its caps, from the wait for it to its release. Belongs to one event
 * loop.
 */
public final class SlotClaim {
  private static final long RENEW_MILLIS = 50;

  private final Loop loop;
  private final Slots.Claim claim;
  private final long since;
  private @Nullable Slot slot;

  /**
   * Starts with the slot that a pool has taken, or with none for any other connection.
   *
   * @param wake runs on the loop when {@link #take} will succeed
   */
  public SlotClaim(
      Loop loop, List<ConnectionCap> caps, Purpose purpose, @Nullable Slot slot, Runnable wake) {
    this.loop = loop;

    this.slot = slot;
    this.since = loop.now();
    this.claim = new Slots.Claim(caps, purpose, () -> loop.after(0, wake));
  }

  /** Whether the slot is held. If not, the claim stands until it is renewed or withdrawn. */
  boolean take() {
    // A claimant with fewer connections than a pool may take one of that pool's at once. The count
    // given here rules that out, so a pool that has waiters yields only to a claim that has waited.
    slot = slot != null ? slot : claim.ask(since, 1, Integer.MAX_VALUE);
    return slot != null;
  }

  /** Whether the wait has reached a limit, of which zero is none. */
  boolean hasWaited(Duration limit) {
    return !limit.isZero() && loop.now() - since >= limit.toNanos();
  }

  /** Renews the claim until the slot is held, for a caller that has no tick of its own. */
  public Future<Void> await(Duration limit) {
    if (take()) {
      return Future.succeededFuture();
    }
    if (hasWaited(limit)) {
      withdraw();
      return Future.failedFuture(
          PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "max_server_connections leaves no room"));
    }
    return loop.pause(RENEW_MILLIS).compose(later -> await(limit));
  }

  void withdraw() {
    claim.withdraw();
  }

  /** The limit that it has been waiting for. */
  Limit obstacle() {
    return claim.obstacle();
  }

  /** Gives the slot back, because the server had no room for the connection. */
  void refused() {
    Objects.requireNonNull(slot).refused();
  }

  public void release() {
    if (slot != null) {
      slot.release();
      slot = null;
    }
  }
}
