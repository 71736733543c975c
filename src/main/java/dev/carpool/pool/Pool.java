package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The server connections of one database and user: reuse an idle one, else open one below the
 * limit, else wait in arrival order. Belongs to one event loop.
 */
public final class Pool<M extends Member> {
  private static final long FIRST_BACKOFF = 20_000_000;
  private static final long LAST_BACKOFF = 250_000_000;
  private static final double LIFETIME_JITTER = 0.1;

  private final Runnable opener;
  private final LongSupplier clock;
  private final Stats stats;
  private final List<M> members = new ArrayList<>();

  /** The most recently used is last, and is lent first, so that the others can idle out. */
  private final List<M> idle = new ArrayList<>();

  private final ArrayDeque<Waiter<M>> waiters = new ArrayDeque<>();
  private PoolConfig config;
  private int opening;
  private long backoff;
  private long retryAt;
  private boolean paused;

  /** {@code opener} starts one attempt, which ends in {@link #opened} or {@link #openFailed}. */
  public Pool(PoolConfig config, Runnable opener, LongSupplier clock, Stats stats) {
    this.config = config;
    this.opener = opener;
    this.clock = clock;
    this.stats = stats;
  }

  /** Lends a connection, maybe before returning. */
  public void acquire(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      waiters.addLast(waiter);
      grow();
    }
  }

  /** Like {@link #acquire}, for a request that has had its turn once and goes first. */
  public void acquireAgain(Waiter<M> waiter) {
    if (!lendIdle(waiter)) {
      waiters.addFirst(waiter);
      grow();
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
    if (outlived(member, now)) {
      close(member, Counter.SERVER_CLOSED_LIFETIME);
    } else {
      place(member, now);
    }
  }

  /** Closes a connection, lent or not. It keeps its slot until it is {@link #gone}. */
  public void close(M member, Counter reason) {
    if (!member.closing) {
      markClosing(member, reason);
      member.shutDown();
    }
  }

  /** The connection's socket has closed. */
  public void gone(M member) {
    if (!member.closing) {
      markClosing(member, Counter.SERVER_CLOSED_LOST);
    }
    members.remove(member);
    grow();
  }

  public void opened(M member) {
    long now = clock.getAsLong();
    opening--;
    backoff = 0;
    stats.count(Counter.SERVERS_OPENED);
    member.openedAt = now;
    member.lifetimeShare = 1 - LIFETIME_JITTER * ThreadLocalRandom.current().nextDouble();
    members.add(member);
    place(member, now);
    grow();
  }

  /** After a temporary failure the waiters stay; after any other, those who have no hope leave. */
  public void openFailed(Throwable cause, boolean temporary) {
    opening--;
    stats.count(Counter.ERROR_SERVER_CONNECT);
    backoff = Math.min(LAST_BACKOFF, Math.max(FIRST_BACKOFF, backoff * 2));
    retryAt = clock.getAsLong() + ThreadLocalRandom.current().nextLong(backoff / 2, backoff);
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

  public void reconfigure(PoolConfig next) {
    config = next;
    tick();
  }

  /** Stops lending and opening. Connections close as they come free. */
  public void pause() {
    paused = true;
    retireAll();
  }

  public void resume() {
    paused = false;
    grow();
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
    for (int i = idle.size() - 1; i >= 0; i--) {
      M member = idle.get(i);
      if (live() > config.maxPoolSize()) {
        close(member, Counter.SERVER_CLOSED_SURPLUS);
      } else if (!config.serverLifetime().isZero() && outlived(member, now)) {
        close(member, Counter.SERVER_CLOSED_LIFETIME);
      } else if (idleLimit > 0
          && now - member.changedAt >= idleLimit
          && live() > config.minPoolSize()) {
        close(member, Counter.SERVER_CLOSED_IDLE_TIMEOUT);
      }
    }
    grow();
  }

  public List<M> members() {
    return Collections.unmodifiableList(members);
  }

  public Collection<Waiter<M>> waiters() {
    return Collections.unmodifiableCollection(waiters);
  }

  public int opening() {
    return opening;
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
    if (member.idle) {
      member.idle = false;
      idle.remove(member);
    }
  }

  private int live() {
    return (int) members.stream().filter(member -> !member.closing).count();
  }

  /** While the server is failing, one attempt at a time finds out when it is back. */
  private void grow() {
    while (!paused
        && members.size() + opening < config.maxPoolSize()
        && (opening < waiters.size() || members.size() + opening < config.minPoolSize())
        && (backoff == 0 || (opening == 0 && clock.getAsLong() - retryAt >= 0))) {
      opening++;
      stats.count(Counter.SERVERS_ATTEMPTED);
      opener.run();
    }
  }
}
