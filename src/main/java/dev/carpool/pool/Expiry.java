package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import dev.carpool.stats.ServerCloseReason;
import org.jspecify.annotations.Nullable;

/**
 * Says when a pool's connection is too old or has been idle too long, and has the successor of an
 * old one opened first. Belongs to the pool's event loop.
 */
final class Expiry<M extends PoolEntry> {
  private final Inventory<M> inventory;
  private final PoolFiller filler;

  /** Past its lifetime, but in service until its successor is open. */
  private @Nullable M outgoing;

  Expiry(Inventory<M> inventory, PoolFiller filler) {
    this.inventory = inventory;
    this.filler = filler;
  }

  /** Whether a connection that has just come free is closed for its age. */
  boolean endsNow(M entry, PoolConfig config, long now) {
    return outlived(entry, config, now)
        && !awaitsSuccessor(entry, config)
        && mayExpire(entry, config);
  }

  /** Why an idle connection is closed now, if it is. */
  @Nullable ServerCloseReason reasonToClose(M entry, PoolConfig config, long now) {
    if (inventory.live() > config.maxPoolSize()) {
      return ServerCloseReason.SURPLUS;
    }
    boolean aboveMinimum = inventory.live() > config.minPoolSize();
    if (!config.serverLifetime().isZero() && outlived(entry, config, now)) {
      // One that nobody has used needs no successor.
      boolean needed = entry.changedAt - entry.openedAt > 0 || !aboveMinimum;
      boolean ends = needed ? endsNow(entry, config, now) : mayShrink();
      return ends ? ServerCloseReason.LIFETIME : null;
    }
    long idleLimit = config.serverIdleTimeout().toNanos();
    return idleLimit > 0 && now - entry.changedAt >= idleLimit && aboveMinimum && mayShrink()
        ? ServerCloseReason.IDLE_TIMEOUT
        : null;
  }

  boolean isOpeningSuccessor() {
    return outgoing != null;
  }

  /** An attempt to open a connection has ended: gives the one that was waiting for it, if any. */
  @Nullable M takeOutgoing() {
    M old = outgoing;
    outgoing = null;
    return old;
  }

  /** A lifetime of zero promises each transaction a new backend. */
  boolean mayExpire(M entry, PoolConfig config) {
    return config.serverLifetime().isZero()
        || entry.retirement != null
        || filler.replacement.isAssured();
  }

  private static boolean outlived(PoolEntry entry, PoolConfig config, long now) {
    return now - entry.openedAt >= config.serverLifetime().toNanos() * entry.lifetimeShare;
  }

  /**
   * Whether the last may go depends on the server's room, so it waits until the others have gone.
   */
  private boolean mayShrink() {
    return inventory.live() > 1
        ? filler.replacement.isAssured()
        : inventory.closing() == 0 && filler.replacement.isAssuredLater();
  }

  /** Whether an outlived connection serves on for now. Successors are opened one at a time. */
  private boolean awaitsSuccessor(M entry, PoolConfig config) {
    if (config.serverLifetime().isZero() || entry.retirement != null || entry.isClosing()) {
      return false;
    }
    if (outgoing != null) {
      return true;
    }
    if (inventory.hasIncoming() || filler.isFailing()) {
      return false;
    }
    outgoing = entry;
    if (!filler.openSpare()) {
      outgoing = null;
    }
    return outgoing != null;
  }
}
