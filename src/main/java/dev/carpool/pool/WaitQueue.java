package dev.carpool.pool;

import java.util.Collection;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Those who wait for one pool's connections, and which tenant has each that is lent. Belongs to the
 * pool's event loop.
 */
final class WaitQueue<M extends PoolEntry> {
  /** About what it takes to replace a connection, which passing a waiter over may save. */
  private static final long PASSING_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  private static final int LOOK_AHEAD = 64;

  /** In how many ticks others may be served, before a tenant's connections stop counting. */
  private static final int PATIENCE_TICKS = 10;

  /** With more tenants than this waiting, one turn in each round can starve a large one. */
  private static final int CROWD = 16;

  private static final long OVERDUE_NANOS = TimeUnit.SECONDS.toNanos(1);

  private final FairQueue<Waiter<M>> waiters = new FairQueue<>(Waiter::since);
  private @Nullable Waiter<M> passed;
  private long passedSince;
  private long lentAt;
  private boolean lentInTick;
  private int turnsUntilFavor;

  void add(Waiter<M> waiter) {
    waiters.add(waiter, waiter.tenant());
  }

  /** Puts a waiter that has had a turn ahead of those who came later. */
  void addAgain(Waiter<M> waiter) {
    waiters.addAgain(waiter, waiter.tenant());
  }

  void remove(Waiter<M> waiter) {
    waiters.remove(waiter);
  }

  /**
   * Finds the waiter who should get a connection, if any should. That is the one whose turn it is,
   * unless the connection suits one of the oldest better, and the first can be passed over.
   *
   * @param replacing a new connection is on its way, which will suit the first
   */
  @Nullable Waiter<M> choose(M entry, long now, boolean replacing) {
    if (waiters.waitingTenants() > CROWD
        && turnsUntilFavor == 0
        && now - waiters.oldest().since() >= OVERDUE_NANOS
        && waiters.favorOldest()) {
      // Every other turn is the tenants' own, however long the queue stays.
      turnsUntilFavor = 2;
    }
    Waiter<M> first = waiters.next();
    Waiter.Fit fit = first.fit(entry);
    Waiter<M> chosen = fit == Waiter.Fit.NONE ? null : first;
    if (fit != Waiter.Fit.FULL && (mayPass(first, now) || (chosen == null && replacing))) {
      Iterator<Waiter<M>> others = waiters.iterator();
      for (int left = LOOK_AHEAD; left > 0 && fit != Waiter.Fit.FULL && others.hasNext(); left--) {
        Waiter<M> other = others.next();
        Waiter.Fit its = other.fit(entry);
        if (its.compareTo(fit) > 0) {
          fit = its;
          chosen = other;
        }
      }
    }
    return chosen;
  }

  /** Ends a wait that is in the queue with a connection. */
  void serve(Waiter<M> waiter, M entry, long now) {
    if (waiter == waiters.next()) {
      passed = null;
      turnsUntilFavor = Math.max(0, turnsUntilFavor - 1);
      waiters.removeNext(true);
    } else {
      waiters.remove(waiter);
    }
    lend(waiter, entry, now);
  }

  /** Lends a connection to one who is not in the queue, and counts it against its tenant. */
  void lend(Waiter<M> waiter, M entry, long now) {
    entry.changedAt = now;
    entry.lendTo(waiters.tenant(waiter.tenant()));
    lentAt = now;
    lentInTick = true;
    waiter.granted(entry);
  }

  /**
   * Keeps a tenant from starving behind others who always hold fewer, as it would with a pinned
   * connection among many small tenants.
   */
  void tick(List<M> entries) {
    if (lentInTick && waiters.hasSeveralTenants()) {
      for (FairQueue<?>.Tenant tenant : waiters.waitingHolders()) {
        if (++tenant.passedOver >= PATIENCE_TICKS) {
          entries.stream().filter(entry -> entry.tenant == tenant).forEach(PoolEntry::uncount);
        }
      }
    }
    lentInTick = false;
  }

  /** One who is first for fairness' sake is not passed over if the next chance may be far off. */
  private boolean mayPass(Waiter<M> first, long now) {
    if (passed != first) {
      passed = first;
      passedSince = first == waiters.oldest() ? now : lentAt;
    }
    return now - passedSince < PASSING_NANOS;
  }

  /** Ends the oldest waits while they meet a condition. The callback may add new ones. */
  void endWhile(Predicate<Waiter<M>> condition, Consumer<Waiter<M>> end) {
    for (int left = size(); left > 0 && !isEmpty() && condition.test(waiters.oldest()); left--) {
      Waiter<M> oldest = waiters.oldest();
      waiters.remove(oldest);
      end.accept(oldest);
    }
  }

  /** When the wait began of the waiter who arrived after this many. */
  long since(int earlier) {
    return earlier == 0
        ? waiters.oldest().since()
        : waiters.stream().skip(earlier).findFirst().orElseThrow().since();
  }

  /** The waiter who has this many turns ahead of it. */
  Waiter<M> inTurn(int ahead) {
    return ahead == 0 ? waiters.next() : waiters.inTurn(ahead);
  }

  int size() {
    return waiters.size();
  }

  boolean isEmpty() {
    return waiters.isEmpty();
  }

  /** In order of arrival. */
  Collection<Waiter<M>> view() {
    return Collections.unmodifiableCollection(waiters);
  }
}
