package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.pool.PoolEntry.State;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import java.util.Collection;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The server connections of one database and user: reuse an idle one that fits, else open one below
 * the limit or in place of one that does not fit, else wait for a turn. Belongs to one event loop.
 */
public final class Pool<M extends PoolEntry> {
  private final Inventory<M> inventory = new Inventory<>();
  private final List<M> entries = inventory.all();
  private final WaitQueue<M> waiters = new WaitQueue<>();
  private final PoolFiller filler;
  private final Expiry<M> expiry;
  private final Yielding<M> yielding;
  private final Resting<M> resting;
  private final LongSupplier clock;
  private final Stats stats;
  private PoolConfig config;

  /**
   * Makes an empty pool.
   *
   * @param opener starts one attempt, which ends in {@link #opened} or {@link #openFailed}, and
   *     releases the slot when the attempt has failed or the connection is gone
   * @param replacement is asked before a working connection is closed of the pool's own accord
   */
  public Pool(
      PoolConfig config,
      List<ConnectionCap> caps,
      Consumer<Slot> opener,
      Replacement replacement,
      PoolTimer timer,
      LongSupplier clock,
      Stats stats) {
    this.filler =
        new PoolFiller(caps, () -> timer.after(0, this::grow), opener, replacement, clock, stats);
    this.expiry = new Expiry<>(inventory, filler);
    this.yielding =
        new Yielding<>(
            inventory,
            waiters,
            filler,
            entry -> close(entry, ServerCloseReason.YIELDED),
            timer,
            clock);
    this.resting =
        new Resting<>(entries, entry -> takeBack(entry, clock.getAsLong()), timer, clock, stats);
    this.config = config;
    this.clock = clock;
    this.stats = stats;
  }

  /** Lends a connection, maybe before returning. */
  public void acquire(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      waiters.add(waiter);
      growUnlessClaiming();
    }
  }

  /** Like {@link #acquire}, for a request that has had a turn, and goes ahead of later ones. */
  public void acquireAgain(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      waiters.addAgain(waiter);
      growUnlessClaiming();
    }
  }

  /** Ends a wait with no callback. */
  public void withdraw(Waiter<M> waiter) {
    waiters.remove(waiter);
  }

  /** Takes back a connection that is free for anyone. */
  public void release(M entry) {
    long now = clock.getAsLong();
    stats.holdTime.record(now - entry.changedAt);
    entry.uncount();
    takeBack(entry, now);
  }

  private void takeBack(M entry, long now) {
    if (expiry.endsNow(entry, config, now)) {
      close(entry, ServerCloseReason.LIFETIME);
    } else if (yielding.mustClose(entry, now)) {
      close(entry, ServerCloseReason.YIELDED);
    } else {
      place(entry, now);
      yielding.kept(entry, now);
    }
  }

  /** Closes a connection, lent or not. It keeps its slot until it is {@link #gone}. */
  public void close(M entry, ServerCloseReason reason) {
    if (!entry.isClosing()) {
      markClosing(entry, reason);
      entry.close();
      admitSuccessor();
    }
  }

  /** The connection's socket has closed. */
  public void gone(M entry) {
    if (!entry.isClosing()) {
      markClosing(entry, ServerCloseReason.LOST);
    }
    inventory.remove(entry);
    admitSuccessor();
    grow();
  }

  public void opened(M entry, Slot slot) {
    long now = clock.getAsLong();
    filler.opened();
    entry.opened(slot, now);
    inventory.add(entry);
    M old = expiry.takeOutgoing();
    if (old == null || old.isClosing()) {
      place(entry, now);
    } else {
      succeed(old, entry, now);
    }
    grow();
  }

  /** After a temporary failure the waiters stay; after any other, those who have no hope leave. */
  public void openFailed(Throwable cause, boolean temporary) {
    filler.failed();
    M old = expiry.takeOutgoing();
    if (old != null && expiry.mayExpire(old, config)) {
      retire(old, ServerCloseReason.LIFETIME);
    }
    if (!temporary && inventory.size() == inventory.closing()) {
      waiters.endWhile(waiter -> true, waiter -> waiter.refused(cause));
    }
  }

  /** The server has no free slot, so one that is idle while some wait must give up its own. */
  public void serverFull() {
    if (inventory.closing() == 0 && inventory.hasIdle() && !waiters.isEmpty()) {
      close(inventory.longestIdle(), ServerCloseReason.UNSUITABLE);
    }
  }

  /** Closes every present connection once it is free. */
  public void retireAll() {
    entries.forEach(PoolEntry::retire);
    resting.review();
    inventory.idle().forEach(entry -> close(entry, ServerCloseReason.RETIRED));
  }

  /** Closes a connection once it is free. */
  public void retire(M entry, ServerCloseReason reason) {
    entry.retirement = reason;
    if (entry.state == State.IDLE) {
      close(entry, reason);
    }
  }

  /** Closes the connection that will be missed least, now or once it is free. */
  public void makeRoom() {
    if (entries.stream().allMatch(entry -> !entry.isClosing() && entry.retirement == null)) {
      M entry = inventory.expendable();
      if (entry != null) {
        retire(entry, ServerCloseReason.YIELDED);
      }
    }
  }

  /** New limits apply from the next {@link #tick}. */
  public void reconfigure(PoolConfig next, List<ConnectionCap> caps) {
    config = next;
    filler.caps(caps);
  }

  /** Says whether connections are opened for the sake of {@code min_pool_size}. */
  public void keepMinimum(boolean keeps) {
    filler.keepsMinimum = keeps;
  }

  /** Opens a connection that nobody waits for, if none is on its way and a slot is spare. */
  public void openFirst() {
    if (filler.keepsMinimum && filler.opening() == 0) {
      filler.openSpare();
    }
  }

  /** Stops lending and opening. Connections close as they come free. */
  public void pause() {
    filler.paused = true;
    retireAll();
  }

  public void resume() {
    filler.paused = false;
    if (!waiters.isEmpty()) {
      grow();
    }
  }

  /** Applies the time limits. Call it several times a second. */
  public void tick() {
    long now = clock.getAsLong();
    long patience = config.queryWaitTimeout().toNanos();
    waiters.endWhile(waiter -> patience > 0 && now - waiter.since() >= patience, Waiter::timedOut);
    waiters.tick(entries);
    resting.review();
    for (M entry : inventory.idle()) {
      ServerCloseReason reason =
          entry.state == State.IDLE ? expiry.reasonToClose(entry, config, now) : null;
      if (reason != null) {
        close(entry, reason);
      }
    }
    yielding.tick();
    grow();
  }

  /** The limit that keeps it from opening a connection for a waiter, if any does. */
  public @Nullable Limit heldBy() {
    if (filler.paused) {
      return null;
    }
    if (filler.isClaiming()) {
      return filler.claim().obstacle();
    }
    return entries.size() >= config.maxPoolSize()
        ? new Limit(Settings.MAX_POOL_SIZE.name(), config.maxPoolSize())
        : null;
  }

  public List<M> entries() {
    return entries;
  }

  public Collection<Waiter<M>> waiters() {
    return waiters.view();
  }

  public int opening() {
    return filler.opening();
  }

  public boolean isPaused() {
    return filler.paused;
  }

  private boolean lendIdle(Waiter<M> waiter) {
    M entry = inventory.takeIdle(waiter);
    if (entry != null) {
      waiters.lend(waiter, entry, clock.getAsLong());
    }
    return entry != null;
  }

  /** The waiter for whom the latest attempt to open a connection was made, if for any. */
  public @Nullable Waiter<M> openingFor() {
    return filler.opening() <= waiters.size() && !expiry.isOpeningSuccessor()
        ? waiters.inTurn(filler.opening() - 1)
        : null;
  }

  /**
   * Connections are idle while some wait only if they do not fit, so they make way for new ones.
   */
  private void replaceMisfits() {
    while (inventory.hasIdle() && !waiters.isEmpty()) {
      Waiter<M> first = waiters.inTurn(0);
      M entry = inventory.takeIdle(first);
      if (entry != null) {
        waiters.serve(first, entry, clock.getAsLong());
      } else if (waiters.size() > filler.opening() + inventory.closing()
          && !filler.isFailing()
          && (filler.isClaiming() || inventory.size() + filler.opening() >= config.maxPoolSize())
          && filler.replacement.isAssured()) {
        close(inventory.longestIdle(), ServerCloseReason.UNSUITABLE);
      } else {
        return;
      }
    }
  }

  private void place(M entry, long now) {
    if (entry.isClosing()) {
      return;
    }
    if (entry.retirement != null) {
      close(entry, entry.retirement);
    } else if (filler.paused) {
      close(entry, ServerCloseReason.RETIRED);
    } else if (inventory.live() > config.maxPoolSize()) {
      close(entry, ServerCloseReason.SURPLUS);
    } else if (waiters.isEmpty() || inventory.hasIdle() || !resting.takes(entry)) {
      offer(entry, now);
    }
  }

  private void offer(M entry, long now) {
    entry.state = State.LENT;
    boolean replacing = filler.opening() > 0 || inventory.closing() > 0 || filler.isFailing();
    Waiter<M> next = waiters.isEmpty() ? null : waiters.choose(entry, now, replacing);
    if (next != null) {
      waiters.serve(next, entry, now);
      return;
    }
    entry.changedAt = now;
    inventory.markIdle(entry);
    resting.wakeAll();
    if (!waiters.isEmpty()) {
      grow();
    }
  }

  private void markClosing(M entry, ServerCloseReason reason) {
    stats.count(reason.counter);
    inventory.markClosing(entry);
  }

  private void succeed(M old, M successor, long now) {
    boolean wasIdle = old.state == State.IDLE;
    retire(old, ServerCloseReason.LIFETIME);
    if (!wasIdle && inventory.live() > config.maxPoolSize()) {
      inventory.holdIncoming(successor);
      return;
    }
    place(successor, now);
    if (wasIdle && successor.state == State.IDLE) {
      successor.changedAt = old.changedAt;
    }
  }

  private void admitSuccessor() {
    M successor = inventory.admitIncoming(config.maxPoolSize());
    if (successor != null) {
      place(successor, clock.getAsLong());
    }
  }

  /** A standing claim is renewed by the tick, which keeps the cap's lock off the query path. */
  private void growUnlessClaiming() {
    if (filler.isClaiming()) {
      replaceMisfits();
    } else {
      grow();
    }
  }

  private void grow() {
    if (filler.paused) {
      filler.withdraw();
    } else {
      filler.fill(config, entries, waiters);
      replaceMisfits();
    }
  }
}
