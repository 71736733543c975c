package dev.carpool.pool;

import java.util.Objects;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * A place in a circular list, which it joins and leaves without allocating. A list is known by a
 * link that has no value. Belongs to one event loop.
 */
final class Link<T> {
  private final @Nullable T value;
  Link<T> next = this;
  private Link<T> previous = this;

  Link(@Nullable T value) {
    this.value = value;
  }

  T value() {
    return Objects.requireNonNull(value);
  }

  /** Whether it is in no list or, if it stands for a list, that is empty. */
  boolean isAlone() {
    return next == this;
  }

  /** Joins a list, ahead of one of its links or, given the list itself, at its end. */
  void joinBefore(Link<T> other) {
    next = other;
    previous = other.previous;
    previous.next = this;
    other.previous = this;
  }

  void leave() {
    previous.next = next;
    next.previous = previous;
    next = this;
    previous = this;
  }

  /**
   * In the list that this stands for, the first link that is not older than a time, or else this.
   */
  Link<T> firstFrom(long time, ToLongFunction<T> since) {
    Link<T> link = next;
    while (link != this && since.applyAsLong(link.value()) - time < 0) {
      link = link.next;
    }
    return link;
  }
}
