package dev.carpool.pool;

import dev.carpool.pool.PoolEntry.State;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * Says which of a pool's connections other pools, or a lowered cap, have a better right to. Belongs
 * to the pool's event loop.
 */
final class Yielding<M extends PoolEntry> {
  /** How long other pools have to give way, before one gives up what it cannot get back. */
  private static final long LAST_RESORT = 2_000_000_000;

  private final Inventory<M> inventory;
  private final WaitQueue<M> waiters;
  private final PoolFiller filler;
  private final Consumer<M> close;
  private final PoolTimer timer;
  private final LongSupplier clock;
  private long uncontendedAt;
  private boolean reminding;

  Yielding(
      Inventory<M> inventory,
      WaitQueue<M> waiters,
      PoolFiller filler,
      Consumer<M> close,
      PoolTimer timer,
      LongSupplier clock) {
    this.close = close;
    this.timer = timer;
    this.clock = clock;
    this.inventory = inventory;
    this.waiters = waiters;
    this.filler = filler;
  }

  /** Closes each idle connection that must go. */
  void tick() {
    long now = clock.getAsLong();
    uncontendedAt =
        filler.claim().caps().stream().anyMatch(ConnectionCap::isContended) ? uncontendedAt : now;
    while (inventory.hasIdle() && mustClose(inventory.longestIdle(), now)) {
      close.accept(inventory.longestIdle());
    }
  }

  /** Whether a free connection must close. If so, its slot has been given up. */
  boolean mustClose(M entry, long now) {
    Slot slot = entry.slot;
    if (slot == null || entry.isClosing() || !(entry.state == State.IDLE || slot.isPressed())) {
      return false;
    }
    return isDemanded(entry, slot, now) || slot.isShed(entry.state == State.IDLE);
  }

  private boolean isDemanded(M entry, Slot slot, long now) {
    if (filler.replacement.isRuledOut() && now - uncontendedAt < LAST_RESORT) {
      return false;
    }
    long idleFor = entry.state == State.IDLE ? now - entry.changedAt : 0;
    // Busy clients leave a connection idle for moments. Were it taken then, pools that outnumber
    // their slots would run one batch for each login.
    boolean inUse = !waiters.isEmpty() || idleFor < entry.loginNanos;
    return slot.isDemanded(
        filler.claim(),
        waiters.isEmpty() ? now + idleFor : waiters.since(0),
        inventory.live(),
        idleFor >= Slot.MARGIN,
        inUse && entry.isSecured(now));
  }

  /**
   * Looks at a connection that has come back again, as soon as it may no longer count as in use.
   */
  void kept(M entry, long now) {
    if (entry.state == State.IDLE
        && !reminding
        && entry.isSecured(now)
        && entry.slot != null
        && entry.slot.isPressed()) {
      reminding = true;
      timer.after(
          TimeUnit.NANOSECONDS.toMillis(entry.loginNanos) + 1,
          () -> {
            reminding = false;
            tick();
          });
    }
  }
}
