package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.stats.Stats;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The server connections of one database and user: reuse an idle one that fits, else open one below
 * the limit or in place of one that does not fit, else wait in arrival order. Belongs to one event
 * loop.
 */
public final class Pool<M extends PoolEntry> {
  private static final double LIFETIME_JITTER = 0.1;
  private static final int TENURE_IN_LOGINS = 20;
  private static final long MAX_TENURE = 1_000_000_000;

  /** How long other pools have to give way, before one gives up what it cannot get back. */
  private static final long LAST_RESORT = 2_000_000_000;

  private final PoolFiller filler;
  private final Resting<M> resting;
  private final LongSupplier clock;
  private final Stats stats;
  private final List<M> entries = new ArrayList<>();

  /** The most recently used is last, and is lent first, so that the others can idle out. */
  private final List<M> idle = new ArrayList<>();

  private final WaitQueue<M> waiters = new WaitQueue<>();
  private PoolConfig config;
  private Replacement replacement = new Replacement() {};
  private long uncontendedAt;

  /** Past its lifetime, but in service until its successor is open. */
  private @Nullable M outgoing;

  /** A successor for which there is no room until another connection closes. */
  private @Nullable M incoming;

  private int closing;
  private boolean paused;

  /**
   * Makes an empty pool.
   *
   * @param opener starts one attempt, which ends in {@link #opened} or {@link #openFailed}, and
   *     releases the slot when the attempt has failed or the connection is gone
   */
  public Pool(
      PoolConfig config,
      ConnectionCap cap,
      Consumer<ConnectionCap.Slot> opener,
      PoolTimer timer,
      LongSupplier clock,
      Stats stats) {
    this.filler = new PoolFiller(cap, () -> timer.after(0, this::grow), opener, clock, stats);
    this.resting =
        new Resting<>(entries, entry -> takeBack(entry, clock.getAsLong()), timer, clock, stats);
    this.config = config;
    this.clock = clock;
    this.stats = stats;
  }

  /** Says whom to ask before a working connection is closed of the pool's own accord. */
  public void replacement(Replacement source) {
    replacement = source;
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
    takeBack(entry, now);
  }

  private void takeBack(M entry, long now) {
    if (outlived(entry, now) && !awaitsSuccessor(entry) && mayExpire(entry)) {
      close(entry, ServerCloseReason.LIFETIME);
    } else if (isDemanded(entry, now, 0)) {
      close(entry, ServerCloseReason.YIELDED);
    } else {
      place(entry, now);
    }
  }

  /** Closes a connection, lent or not. It keeps its slot until it is {@link #gone}. */
  public void close(M entry, ServerCloseReason reason) {
    if (!entry.closing) {
      markClosing(entry, reason);
      entry.close();
      admitSuccessor();
    }
  }

  /** The connection's socket has closed. */
  public void gone(M entry) {
    if (!entry.closing) {
      markClosing(entry, ServerCloseReason.LOST);
    }
    closing -= entries.remove(entry) ? 1 : 0;
    admitSuccessor();
    grow();
  }

  public void opened(M entry, ConnectionCap.Slot slot) {
    long now = clock.getAsLong();
    filler.opened();
    entry.slot = slot;
    entry.securedUntil = now + Math.min(MAX_TENURE, TENURE_IN_LOGINS * (now - slot.takenAt));
    entry.openedAt = now;
    entry.lifetimeShare = 1 - LIFETIME_JITTER * ThreadLocalRandom.current().nextDouble();
    entry.changedAt = now;
    entries.add(entry);
    M old = outgoing;
    outgoing = null;
    if (old == null || old.closing) {
      place(entry, now);
    } else {
      succeed(old, entry, now);
    }
    grow();
  }

  /** After a temporary failure the waiters stay; after any other, those who have no hope leave. */
  public void openFailed(Throwable cause, boolean temporary) {
    filler.failed();
    if (outgoing != null && mayExpire(outgoing)) {
      retire(outgoing, ServerCloseReason.LIFETIME);
    }
    outgoing = null;
    if (!temporary && entries.stream().allMatch(entry -> entry.closing)) {
      waiters.endWhile(waiter -> true, waiter -> waiter.refused(cause));
    }
  }

  /** The server has no free slot, so one that is idle while some wait must give up its own. */
  public void serverFull() {
    if (closing == 0 && !idle.isEmpty() && !waiters.isEmpty()) {
      close(idle.get(0), ServerCloseReason.UNSUITABLE);
    }
  }

  /** Closes every present connection once it is free. */
  public void retireAll() {
    entries.forEach(PoolEntry::retire);
    resting.review();
    List.copyOf(idle).forEach(entry -> close(entry, ServerCloseReason.RETIRED));
  }

  /** Closes a connection once it is free. */
  public void retire(M entry, ServerCloseReason reason) {
    entry.retirement = reason;
    if (entry.idle) {
      close(entry, reason);
    }
  }

  /** Closes the connection that will be missed least, now or once it is free. */
  public void makeRoom() {
    if (entries.stream().allMatch(entry -> !entry.closing && entry.retirement == null)) {
      M entry = expendable();
      if (entry != null) {
        retire(entry, ServerCloseReason.YIELDED);
      }
    }
  }

  /** New limits apply from the next {@link #tick}. */
  public void reconfigure(PoolConfig next, ConnectionCap nextCap) {
    config = next;
    filler.cap(nextCap);
  }

  /** Says whether connections are opened for the sake of {@code min_pool_size}. */
  public void keepMinimum(boolean keeps) {
    filler.keepsMinimum = keeps;
  }

  /** Opens a connection that nobody waits for, if none is on its way and a slot is spare. */
  public void openFirst() {
    if (!paused && filler.keepsMinimum && filler.opening() == 0) {
      filler.openSpare();
    }
  }

  /** Stops lending and opening. Connections close as they come free. */
  public void pause() {
    paused = true;
    retireAll();
  }

  public void resume() {
    paused = false;
    if (!waiters.isEmpty()) {
      grow();
    }
  }

  /** Applies the time limits. Call it several times a second. */
  public void tick() {
    long now = clock.getAsLong();
    long patience = config.queryWaitTimeout().toNanos();
    waiters.endWhile(waiter -> patience > 0 && now - waiter.since() >= patience, Waiter::timedOut);
    resting.review();
    long idleLimit = config.serverIdleTimeout().toNanos();
    for (M entry : List.copyOf(idle)) {
      if (!entry.idle) {
        continue;
      }
      if (live() > config.maxPoolSize()) {
        close(entry, ServerCloseReason.SURPLUS);
      } else if (!config.serverLifetime().isZero() && outlived(entry, now)) {
        // One that nobody has used needs no successor.
        boolean needed = entry.changedAt - entry.openedAt > 0 || live() <= config.minPoolSize();
        if (needed ? !awaitsSuccessor(entry) && mayExpire(entry) : mayShrink()) {
          close(entry, ServerCloseReason.LIFETIME);
        }
      } else if (idleLimit > 0
          && now - entry.changedAt >= idleLimit
          && live() > config.minPoolSize()
          && mayShrink()) {
        close(entry, ServerCloseReason.IDLE_TIMEOUT);
      }
    }
    shareCap(now);
    grow();
  }

  /** The limit that keeps the waiters waiting, if there are any and a limit is the cause. */
  public @Nullable Limit heldBy() {
    if (waiters.isEmpty() || paused) {
      return null;
    }
    if (filler.isClaiming()) {
      return new Limit("max_server_connections", filler.cap().limit());
    }
    return entries.size() >= config.maxPoolSize()
        ? new Limit("max_pool_size", config.maxPoolSize())
        : null;
  }

  public boolean isAtCap() {
    return filler.isClaiming();
  }

  public List<M> entries() {
    return Collections.unmodifiableList(entries);
  }

  public Collection<Waiter<M>> waiters() {
    return waiters.view();
  }

  public int opening() {
    return filler.opening();
  }

  public boolean isPaused() {
    return paused;
  }

  private boolean lendIdle(Waiter<M> waiter) {
    int at = choose(waiter);
    if (at >= 0) {
      lend(idle.remove(at), waiter);
    }
    return at >= 0;
  }

  /** The waiter for whom the latest attempt to open a connection was made, if for any. */
  public @Nullable Waiter<M> openingFor() {
    return filler.opening() <= waiters.size() && outgoing == null
        ? waiters.get(filler.opening() - 1)
        : null;
  }

  private void lend(M entry, Waiter<M> waiter) {
    entry.idle = false;
    entry.changedAt = clock.getAsLong();
    waiter.granted(entry);
  }

  /** With no match the least recently used is taken, so that busy keys keep their connections. */
  private int choose(Waiter<M> waiter) {
    @Nullable M preferred = idle.isEmpty() ? null : waiter.preferred();
    if (preferred != null && preferred.idle && waiter.fit(preferred) != Waiter.Fit.NONE) {
      return idle.lastIndexOf(preferred);
    }
    Object key = idle.isEmpty() ? null : waiter.key();
    for (int at = idle.size() - 1; at >= 0; at--) {
      if (idle.get(at).key() == key && waiter.fit(idle.get(at)) == Waiter.Fit.FULL) {
        return at;
      }
    }
    int spoiled = -1;
    for (int at = 0; at < idle.size(); at++) {
      Waiter.Fit fit = waiter.fit(idle.get(at));
      if (fit == Waiter.Fit.FULL) {
        return at;
      }
      spoiled = fit == Waiter.Fit.SPOILS && spoiled < 0 ? at : spoiled;
    }
    return spoiled;
  }

  /**
   * Connections are idle while some wait only if they do not fit, so they make way for new ones.
   */
  private void replaceMisfits() {
    while (!idle.isEmpty() && !waiters.isEmpty()) {
      Waiter<M> first = waiters.get(0);
      int at = choose(first);
      if (at >= 0) {
        waiters.remove(first);
        lend(idle.remove(at), first);
      } else if (waiters.size() > filler.opening() + closing
          && !filler.isFailing()
          && (filler.isClaiming() || entries.size() + filler.opening() >= config.maxPoolSize())
          && replacement.isAssured()) {
        close(idle.get(0), ServerCloseReason.UNSUITABLE);
      } else {
        return;
      }
    }
  }

  private void place(M entry, long now) {
    if (entry.closing) {
      return;
    }
    if (entry.retirement != null) {
      close(entry, entry.retirement);
    } else if (paused) {
      close(entry, ServerCloseReason.RETIRED);
    } else if (entries.size() > config.maxPoolSize() && live() > config.maxPoolSize()) {
      close(entry, ServerCloseReason.SURPLUS);
    } else if (waiters.isEmpty() || !idle.isEmpty() || !resting.takes(entry)) {
      entry.resting = false;
      entry.changedAt = now;
      Waiter<M> next =
          waiters.isEmpty()
              ? null
              : waiters.poll(entry, now, filler.opening() > 0 || closing > 0 || filler.isFailing());
      if (next == null) {
        entry.idle = true;
        idle.add(entry);
        resting.wakeAll();
        if (!waiters.isEmpty()) {
          grow();
        }
      } else {
        next.granted(entry);
      }
    }
  }

  private boolean outlived(M entry, long now) {
    return now - entry.openedAt >= config.serverLifetime().toNanos() * entry.lifetimeShare;
  }

  /** A lifetime of zero promises each transaction a new backend. */
  private boolean mayExpire(M entry) {
    return config.serverLifetime().isZero() || entry.retirement != null || replacement.isAssured();
  }

  /**
   * Whether the last may go depends on the server's room, so it waits until the others have gone.
   */
  private boolean mayShrink() {
    return live() > 1 ? replacement.isAssured() : closing == 0 && replacement.isAssuredLater();
  }

  private void markClosing(M entry, ServerCloseReason reason) {
    stats.count(reason.counter);
    entry.closing = true;
    closing++;
    entry.resting = false;
    incoming = entry == incoming ? null : incoming;
    if (entry.idle) {
      entry.idle = false;
      idle.remove(entry);
    }
  }

  /** The connections that are in service. */
  private int live() {
    int live = 0;
    for (int i = 0; i < entries.size(); i++) {
      live += entries.get(i).closing || entries.get(i) == incoming ? 0 : 1;
    }
    return live;
  }

  /** Whether an outlived connection serves on for now. Successors are opened one at a time. */
  private boolean awaitsSuccessor(M entry) {
    if (config.serverLifetime().isZero() || entry.retirement != null || entry.closing) {
      return false;
    }
    if (outgoing != null) {
      return true;
    }
    if (incoming != null || paused || filler.isFailing()) {
      return false;
    }
    outgoing = entry;
    if (!filler.openSpare()) {
      outgoing = null;
    }
    return outgoing != null;
  }

  private void succeed(M old, M successor, long now) {
    boolean wasIdle = old.idle;
    retire(old, ServerCloseReason.LIFETIME);
    if (!wasIdle && live() > config.maxPoolSize()) {
      incoming = successor;
      return;
    }
    place(successor, now);
    if (wasIdle && successor.idle) {
      successor.changedAt = old.changedAt;
    }
  }

  private void admitSuccessor() {
    M successor = incoming;
    if (successor != null && live() < config.maxPoolSize()) {
      incoming = null;
      place(successor, clock.getAsLong());
    }
  }

  /** Closes the connections that other pools, or a lowered cap, have a better right to. */
  private void shareCap(long now) {
    uncontendedAt = filler.cap().isContended() ? uncontendedAt : now;
    while (!idle.isEmpty() && isDemanded(idle.get(0), now, now - idle.get(0).changedAt)) {
      close(idle.get(0), ServerCloseReason.YIELDED);
    }
    for (M entry = filler.cap().isFull() ? expendable() : null;
        entry != null && entry.slot != null && filler.cap().sheds(entry.slot, entry.idle);
        entry = expendable()) {
      retire(entry, ServerCloseReason.YIELDED);
    }
  }

  private boolean isDemanded(M entry, long now, long idleFor) {
    ConnectionCap cap = filler.cap();
    if (!cap.isContended() || entry.slot == null || entry.closing) {
      return false;
    }
    if (replacement.isRuledOut() && now - uncontendedAt < LAST_RESORT) {
      return false;
    }
    long neededSince = waiters.isEmpty() ? now + idleFor : waiters.since(0);
    return (waiters.isEmpty() || now - entry.securedUntil >= 0)
        && cap.demands(
            entry.slot, filler.claim, neededSince, live(), idleFor >= ConnectionCap.MARGIN);
  }

  /** The longest idle, or else the last lent, which is the least likely to be pinned. */
  private @Nullable M expendable() {
    return !idle.isEmpty()
        ? idle.get(0)
        : entries.stream()
            .filter(entry -> !entry.closing && entry.retirement == null)
            .max(Comparator.comparingLong(entry -> entry.changedAt))
            .orElse(null);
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
    if (paused) {
      filler.withdraw();
    } else {
      filler.fill(config, entries, waiters);
      replaceMisfits();
    }
  }
}
