package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The server connections of one database and user: reuse an idle one, else open one below the
 * limit, else wait in arrival order. Belongs to one event loop.
 */
public final class Pool<M extends Member> {
  private static final double LIFETIME_JITTER = 0.1;
  private static final int TENURE_IN_LOGINS = 20;
  private static final long MAX_TENURE = 1_000_000_000;

  private final Supply supply;
  private final LongSupplier clock;
  private final Stats stats;
  private final List<M> members = new ArrayList<>();

  /** The most recently used is last, and is lent first, so that the others can idle out. */
  private final List<M> idle = new ArrayList<>();

  private final ArrayDeque<Waiter<M>> waiters = new ArrayDeque<>();
  private PoolConfig config;

  /** Past its lifetime, but in service until its successor is open. */
  private @Nullable M outgoing;

  /** A successor for which there is no room until another connection closes. */
  private @Nullable M incoming;

  private boolean paused;

  /**
   * Makes an empty pool.
   *
   * @param opener starts one attempt, which ends in {@link #opened} or {@link #openFailed}, and
   *     releases the slot when the attempt has failed or the connection is gone
   * @param loop runs a task later on the pool's thread
   */
  public Pool(
      PoolConfig config,
      Budget budget,
      Consumer<Budget.Slot> opener,
      Executor loop,
      LongSupplier clock,
      Stats stats) {
    Budget.Claim claim = new Budget.Claim(false, () -> loop.execute(this::grow));
    this.supply = new Supply(budget, claim, opener, clock, stats);
    this.config = config;
    this.clock = clock;
    this.stats = stats;
  }

  /** Lends a connection, maybe before returning. */
  public void acquire(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      waiters.addLast(waiter);
      growUnlessClaiming();
    }
  }

  /** Like {@link #acquire}, for a request that has had a turn, and goes ahead of later ones. */
  public void acquireAgain(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      ArrayDeque<Waiter<M>> earlier = new ArrayDeque<>(0);
      while (!waiters.isEmpty() && waiters.getFirst().since() - waiter.since() < 0) {
        earlier.push(waiters.removeFirst());
      }
      waiters.addFirst(waiter);
      earlier.forEach(waiters::addFirst);
      growUnlessClaiming();
    }
  }

  /** Ends a wait with no callback. */
  public void withdraw(Waiter<M> waiter) {
    waiters.remove(waiter);
  }

  /** Takes back a connection that is free for anyone. */
  public void release(M member) {
    long now = clock.getAsLong();
    stats.holdTime.record(now - member.changedAt);
    if (outlived(member, now) && !awaitsSuccessor(member)) {
      close(member, Counter.SERVER_CLOSED_LIFETIME);
    } else if (supply.budget().isContended() && isDemanded(member, now, 0)) {
      close(member, Counter.SERVER_CLOSED_YIELDED);
    } else {
      place(member, now);
    }
  }

  /** Closes a connection, lent or not. It keeps its slot until it is {@link #gone}. */
  public void close(M member, Counter reason) {
    if (!member.closing) {
      markClosing(member, reason);
      member.shutDown();
      admitSuccessor();
    }
  }

  /** The connection's socket has closed. */
  public void gone(M member) {
    if (!member.closing) {
      markClosing(member, Counter.SERVER_CLOSED_LOST);
    }
    members.remove(member);
    admitSuccessor();
    grow();
  }

  public void opened(M member, Budget.Slot slot) {
    long now = clock.getAsLong();
    supply.opened();
    member.slot = slot;
    member.securedUntil = now + Math.min(MAX_TENURE, TENURE_IN_LOGINS * (now - slot.takenAt));
    member.openedAt = now;
    member.lifetimeShare = 1 - LIFETIME_JITTER * ThreadLocalRandom.current().nextDouble();
    member.changedAt = now;
    members.add(member);
    M old = outgoing;
    outgoing = null;
    if (old == null || old.closing) {
      place(member, now);
    } else {
      succeed(old, member, now);
    }
    grow();
  }

  /** After a temporary failure the waiters stay; after any other, those who have no hope leave. */
  public void openFailed(Throwable cause, boolean temporary) {
    supply.failed();
    if (outgoing != null) {
      retire(outgoing, Counter.SERVER_CLOSED_LIFETIME);
      outgoing = null;
    }
    if (!temporary && members.stream().allMatch(member -> member.closing)) {
      for (int left = waiters.size(); left > 0 && !waiters.isEmpty(); left--) {
        waiters.removeFirst().refused(cause);
      }
    }
  }

  /** Closes every present connection once it is free. */
  public void retireAll() {
    members.forEach(Member::retire);
    List.copyOf(idle).forEach(member -> close(member, Counter.SERVER_CLOSED_RETIRED));
  }

  /** Closes a connection once it is free. */
  public void retire(M member, Counter reason) {
    member.retirement = reason;
    if (member.idle) {
      close(member, reason);
    }
  }

  /** Closes the connection that will be missed least, now or once it is free. */
  public void makeRoom() {
    if (members.stream().allMatch(member -> !member.closing && member.retirement == null)) {
      M member = expendable();
      if (member != null) {
        retire(member, Counter.SERVER_CLOSED_YIELDED);
      }
    }
  }

  /** New limits apply from the next {@link #tick}. */
  public void reconfigure(PoolConfig next, Budget nextBudget) {
    config = next;
    supply.budget(nextBudget);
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
    for (int left = waiters.size(); patience > 0 && left > 0 && !waiters.isEmpty(); left--) {
      if (now - waiters.getFirst().since() < patience) {
        break;
      }
      waiters.removeFirst().timedOut();
    }
    long idleLimit = config.serverIdleTimeout().toNanos();
    for (M member : List.copyOf(idle)) {
      if (!member.idle) {
        continue;
      }
      if (live() > config.maxPoolSize()) {
        close(member, Counter.SERVER_CLOSED_SURPLUS);
      } else if (!config.serverLifetime().isZero() && outlived(member, now)) {
        // One that nobody has used needs no successor.
        boolean needed = member.changedAt - member.openedAt > 0 || live() <= config.minPoolSize();
        if (!needed || !awaitsSuccessor(member)) {
          close(member, Counter.SERVER_CLOSED_LIFETIME);
        }
      } else if (idleLimit > 0
          && now - member.changedAt >= idleLimit
          && live() > config.minPoolSize()) {
        close(member, Counter.SERVER_CLOSED_IDLE_TIMEOUT);
      }
    }
    shareBudget(now);
    grow();
  }

  /** Whether waiters are kept waiting by {@code max_server_connections}. */
  public boolean isAtCap() {
    return supply.isClaiming();
  }

  public List<M> members() {
    return Collections.unmodifiableList(members);
  }

  public Collection<Waiter<M>> waiters() {
    return Collections.unmodifiableCollection(waiters);
  }

  public int opening() {
    return supply.opening();
  }

  public boolean isPaused() {
    return paused;
  }

  private boolean lendIdle(Waiter<M> waiter) {
    if (idle.isEmpty()) {
      return false;
    }
    M member = idle.remove(choose(waiter));
    member.idle = false;
    member.changedAt = clock.getAsLong();
    waiter.granted(member);
    return true;
  }

  /** With no match the least recently used is taken, so that busy keys keep their connections. */
  private int choose(Waiter<M> waiter) {
    @Nullable M preferred = waiter.preferred();
    if (preferred != null && preferred.idle) {
      return idle.lastIndexOf(preferred);
    }
    Object key = waiter.key();
    int at = idle.size() - 1;
    while (at > 0 && idle.get(at).key() != key) {
      at--;
    }
    return at;
  }

  private void place(M member, long now) {
    if (member.closing) {
      return;
    }
    if (member.retirement != null) {
      close(member, member.retirement);
    } else if (paused) {
      close(member, Counter.SERVER_CLOSED_RETIRED);
    } else if (members.size() > config.maxPoolSize() && live() > config.maxPoolSize()) {
      close(member, Counter.SERVER_CLOSED_SURPLUS);
    } else {
      member.changedAt = now;
      Waiter<M> next = waiters.pollFirst();
      if (next == null) {
        member.idle = true;
        idle.add(member);
      } else {
        next.granted(member);
      }
    }
  }

  private boolean outlived(M member, long now) {
    return now - member.openedAt >= config.serverLifetime().toNanos() * member.lifetimeShare;
  }

  private void markClosing(M member, Counter reason) {
    stats.count(reason);
    member.closing = true;
    incoming = member == incoming ? null : incoming;
    if (member.idle) {
      member.idle = false;
      idle.remove(member);
    }
  }

  /** The connections that are in service. */
  private int live() {
    int live = 0;
    for (int i = 0; i < members.size(); i++) {
      live += members.get(i).closing || members.get(i) == incoming ? 0 : 1;
    }
    return live;
  }

  /** Whether an outlived connection serves on for now. Successors are opened one at a time. */
  private boolean awaitsSuccessor(M member) {
    if (config.serverLifetime().isZero() || member.retirement != null || member.closing) {
      return false;
    }
    if (outgoing != null) {
      return true;
    }
    if (incoming != null || paused || supply.isFailing()) {
      return false;
    }
    outgoing = member;
    if (!supply.openSpare()) {
      outgoing = null;
    }
    return outgoing != null;
  }

  private void succeed(M old, M successor, long now) {
    boolean wasIdle = old.idle;
    retire(old, Counter.SERVER_CLOSED_LIFETIME);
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
  private void shareBudget(long now) {
    while (supply.budget().isContended()
        && !idle.isEmpty()
        && isDemanded(idle.get(0), now, now - idle.get(0).changedAt)) {
      close(idle.get(0), Counter.SERVER_CLOSED_YIELDED);
    }
    for (M member = supply.budget().isFull() ? expendable() : null;
        member != null && member.slot != null && supply.budget().sheds(member.slot, member.idle);
        member = expendable()) {
      retire(member, Counter.SERVER_CLOSED_YIELDED);
    }
  }

  private boolean isDemanded(M member, long now, long idleFor) {
    long neededSince = waiters.isEmpty() ? now + idleFor : waiters.getFirst().since();
    return member.slot != null
        && !member.closing
        && (waiters.isEmpty() || now - member.securedUntil >= 0)
        && supply
            .budget()
            .demands(member.slot, supply.claim, neededSince, live(), idleFor >= Budget.MARGIN);
  }

  /** The longest idle, or else the last lent, which is the least likely to be pinned. */
  private @Nullable M expendable() {
    return !idle.isEmpty()
        ? idle.get(0)
        : members.stream()
            .filter(member -> !member.closing && member.retirement == null)
            .max(Comparator.comparingLong(member -> member.changedAt))
            .orElse(null);
  }

  /** A standing claim is renewed by the tick, which keeps the budget's lock off the query path. */
  private void growUnlessClaiming() {
    if (!supply.isClaiming()) {
      grow();
    }
  }

  private void grow() {
    if (paused) {
      supply.withdraw();
    } else {
      supply.fill(config, members, waiters);
    }
  }
}
