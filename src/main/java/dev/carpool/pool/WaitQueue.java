package dev.carpool.pool;

import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Collections;
import java.util.Iterator;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Those who wait for one pool's connections, in order of arrival. Belongs to its event loop. */
final class WaitQueue<M extends PoolEntry> {
  /** About what it takes to replace a connection, which passing a waiter over may save. */
  private static final long PASSING_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  private static final int LOOK_AHEAD = 64;

  private final ArrayDeque<Waiter<M>> waiters = new ArrayDeque<>();
  private @Nullable Waiter<M> passed;
  private long passedSince;

  void add(Waiter<M> waiter) {
    waiters.addLast(waiter);
  }

  /** Puts a waiter that has had a turn ahead of those who came later. */
  void addAgain(Waiter<M> waiter) {
    ArrayDeque<Waiter<M>> earlier = new ArrayDeque<>(0);
    while (!isEmpty() && since(0) - waiter.since() < 0) {
      earlier.push(waiters.removeFirst());
    }
    waiters.addFirst(waiter);
    earlier.forEach(waiters::addFirst);
  }

  void remove(Waiter<M> waiter) {
    waiters.remove(waiter);
  }

  /**
   * Removes the waiter who should get a connection, if any should. That is the first, unless the
   * connection suits one a little further back better, and the first can be passed over.
   *
   * @param replacing a new connection is on its way, which will suit the first
   */
  @Nullable Waiter<M> poll(M entry, long now, boolean replacing) {
    Waiter<M> first = waiters.peekFirst();
    if (first == null) {
      return null;
    }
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
    if (chosen == first) {
      passed = null;
      waiters.removeFirst();
    } else if (chosen != null) {
      waiters.remove(chosen);
    }
    return chosen;
  }

  private boolean mayPass(Waiter<M> first, long now) {
    if (passed != first) {
      passed = first;
      passedSince = now;
    }
    return now - passedSince < PASSING_NANOS;
  }

  /** Ends waits from the front while they meet a condition. The callback may add new ones. */
  void endWhile(Predicate<Waiter<M>> condition, Consumer<Waiter<M>> end) {
    for (int left = size(); left > 0 && !isEmpty() && condition.test(waiters.getFirst()); left--) {
      end.accept(waiters.removeFirst());
    }
  }

  /** When the wait began of the waiter who has this many ahead of it. */
  long since(int ahead) {
    return get(ahead).since();
  }

  Waiter<M> get(int ahead) {
    return ahead == 0 ? waiters.getFirst() : waiters.stream().skip(ahead).findFirst().orElseThrow();
  }

  int size() {
    return waiters.size();
  }

  boolean isEmpty() {
    return waiters.isEmpty();
  }

  Collection<Waiter<M>> view() {
    return Collections.unmodifiableCollection(waiters);
  }
}
