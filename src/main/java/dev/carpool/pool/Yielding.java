package dev.carpool.pool;

import java.util.List;
import java.util.function.Consumer;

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
  private long uncontendedAt;

  Yielding(Inventory<M> inventory, WaitQueue<M> waiters, PoolFiller filler) {
    this.inventory = inventory;
    this.waiters = waiters;
    this.filler = filler;
  }

  /** Passes on each connection that must close once it is free. */
  void tick(long now, Consumer<M> retire) {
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
    return slot.isDemanded(
        filler.claim(),
        waiters.isEmpty() ? now + idleFor : waiters.since(0),
        inventory.live(),
        idleFor >= Slot.MARGIN,
        !waiters.isEmpty() && now - entry.securedUntil < 0);
  }
}
