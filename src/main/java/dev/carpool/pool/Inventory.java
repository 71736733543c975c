package dev.carpool.pool;

import dev.carpool.pool.PoolEntry.State;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The connections that one pool has, and which are free. Belongs to the pool's event loop. */
final class Inventory<M extends PoolEntry> {
  private final List<M> entries = new ArrayList<>();

  /** The most recently used is last, and is lent first, so that the others can idle out. */
  private final List<M> idle = new ArrayList<>();

  /** A successor for which there is no room until another connection closes. */
  private @Nullable M incoming;

  private int closing;

  /** A live view, with those that are closing. */
  List<M> all() {
    return Collections.unmodifiableList(entries);
  }

  int size() {
    return entries.size();
  }

  /** The connections that are in service. */
  int live() {
    return entries.size() - closing - (incoming == null ? 0 : 1);
  }

  int closing() {
    return closing;
  }

  boolean hasIdle() {
    return !idle.isEmpty();
  }

  M longestIdle() {
    return idle.get(0);
  }

  /** A copy, with the longest idle first. */
  List<M> idle() {
    return List.copyOf(idle);
  }

  void add(M entry) {
    entries.add(entry);
  }

  void markIdle(M entry) {
    entry.state = State.IDLE;
    idle.add(entry);
  }

  void markClosing(M entry) {
    closing++;
    entry.uncount();
    incoming = entry == incoming ? null : incoming;
    if (entry.state == State.IDLE) {
      idle.remove(entry);
    }
    entry.state = State.CLOSING;
  }

  /** Forgets one that was closing. */
  void remove(M entry) {
    closing -= entries.remove(entry) ? 1 : 0;
  }

  /** Keeps a successor out of service until {@link #admitIncoming}. */
  void holdIncoming(M successor) {
    incoming = successor;
  }

  boolean hasIncoming() {
    return incoming != null;
  }

  /** Puts the successor into service, if there is one and the pool has room for it. */
  @Nullable M admitIncoming(int maxSize) {
    M successor = live() < maxSize ? incoming : null;
    incoming = successor == null ? incoming : null;
    return successor;
  }

  /** Takes the idle connection that suits a waiter best, if any does. */
  @Nullable M takeIdle(Waiter<M> waiter) {
    int at = idle.isEmpty() ? -1 : choose(waiter);
    if (at < 0) {
      return null;
    }
    M entry = idle.remove(at);
    entry.state = State.LENT;
    return entry;
  }

  /** The longest idle, or else the last lent, which is the least likely to be pinned. */
  @Nullable M expendable() {
    return hasIdle()
        ? longestIdle()
        : entries.stream()
            .filter(entry -> !entry.isClosing() && entry.retirement == null)
            .max(Comparator.comparingLong(entry -> entry.changedAt))
            .orElse(null);
  }

  /** With no match the least recently used is taken, so that busy keys keep their connections. */
  private int choose(Waiter<M> waiter) {
    @Nullable M preferred = waiter.preferred();
    if (preferred != null
        && preferred.state == State.IDLE
        && waiter.fit(preferred) != Waiter.Fit.NONE) {
      return idle.lastIndexOf(preferred);
    }
    Object key = waiter.key();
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
}
