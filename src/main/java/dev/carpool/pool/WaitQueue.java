package dev.carpool.pool;

import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Collections;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** Those who wait for one pool's connections, in order of arrival. Belongs to its event loop. */
final class WaitQueue<M extends PoolEntry> {
  private final ArrayDeque<Waiter<M>> waiters = new ArrayDeque<>();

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

  /** Removes the waiter whose turn it is. */
  @Nullable Waiter<M> poll() {
    return waiters.pollFirst();
  }

  /** Ends waits from the front while they meet a condition. The callback may add new ones. */
  void endWhile(Predicate<Waiter<M>> condition, Consumer<Waiter<M>> end) {
    for (int left = size(); left > 0 && !isEmpty() && condition.test(waiters.getFirst()); left--) {
      end.accept(waiters.removeFirst());
    }
  }

  /** When the wait began of the waiter who has this many ahead of it. */
  long since(int ahead) {
    return (ahead == 0
            ? waiters.getFirst()
            : waiters.stream().skip(ahead).findFirst().orElseThrow())
        .since();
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
