package dev.carpool.pool;

import java.util.List;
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
  private final Consumer<M> retire;
  private final PoolTimer timer;
  private final LongSupplier clock;
  private long uncontendedAt;
  private boolean reminding;

  /** {@code retire} closes a connection once it is free. */
  Yielding(
      Inventory<M> inventory,
      WaitQueue<M> waiters,
      PoolFiller filler,
      Consumer<M> retire,
      PoolTimer timer,
      LongSupplier clock) {
    this.retire = retire;
    this.timer = timer;
    this.clock = clock;
    this.inventory = inventory;
    this.waiters = waiters;
    this.filler = filler;
  }

  /** Retires each connection that must go. */
  void tick() {
    long now = clock.getAsLong();
    List<ConnectionCap> caps = filler.claim().caps();
    uncontendedAt = caps.stream().anyMatch(ConnectionCap::isContended) ? uncontendedAt : now;
    while (inventory.hasIdle()
        && isDemanded(inventory.longestIdle(), now, now - inventory.longestIdle().changedAt)) {
      retire.accept(inventory.longestIdle());
    }
    for (M entry = caps.stream().anyMatch(ConnectionCap::isFull) ? inventory.expendable() : null;
        entry != null && entry.slot != null && entry.slot.isShed(entry.idle);
        entry = inventory.expendable()) {
      retire.accept(entry);
    }
  }

  /** Whether a free connection's slot has been promised to another, so that it must close. */
  boolean isDemanded(M entry, long now, long idleFor) {
    Slot slot = entry.slot;
    if (slot == null || !slot.isContended() || entry.closing) {
      return false;
    }
    if (filler.replacement.isRuledOut() && now - uncontendedAt < LAST_RESORT) {
      return false;
    }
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
    if (entry.idle
        && !reminding
        && entry.isSecured(now)
        && entry.slot != null
        && entry.slot.isContended()) {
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
