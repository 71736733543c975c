package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import java.util.Collection;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * Decides when one pool opens a connection: for a waiter or for its minimum, within the budget, and
 * one attempt at a time while the server is failing. Belongs to the pool's event loop.
 */
final class Supply {
  final Budget.Claim claim;

  private final Consumer<Budget.Slot> opener;
  private final LongSupplier clock;
  private final Stats stats;
  private final Backoff backoff = new Backoff();
  private Budget budget;
  private boolean claiming;
  private int opening;

  Supply(
      Budget budget,
      Budget.Claim claim,
      Consumer<Budget.Slot> opener,
      LongSupplier clock,
      Stats stats) {
    this.budget = budget;
    this.claim = claim;
    this.opener = opener;
    this.clock = clock;
    this.stats = stats;
  }

  Budget budget() {
    return budget;
  }

  void budget(Budget next) {
    withdraw();
    budget = next;
  }

  int opening() {
    return opening;
  }

  boolean isClaiming() {
    return claiming;
  }

  void opened() {
    opening--;
    backoff.reset();
    stats.count(Counter.SERVERS_OPENED);
  }

  void failed() {
    opening--;
    backoff.failed(clock.getAsLong());
    stats.count(Counter.ERROR_SERVER_CONNECT);
  }

  /** Opens what is needed and allowed. An attempt may end at once, and change both collections. */
  void fill(PoolConfig config, Collection<?> members, Collection<? extends Waiter<?>> waiters) {
    while (members.size() + opening < config.maxPoolSize()
        && (!backoff.isFailing() || (opening == 0 && backoff.isOver(clock.getAsLong())))) {
      int size = members.size() + opening;
      if (opening < waiters.size()) {
        long since = waiters.stream().skip(opening).findFirst().orElseThrow().since();
        int wanted = Math.min(waiters.size() - opening, config.maxPoolSize() - size);
        Budget.Slot slot = budget.ask(claim, since, backoff.isFailing() ? 1 : wanted, size);
        claiming = slot == null;
        if (slot == null) {
          return;
        }
        open(slot);
      } else if (size >= config.minPoolSize() || !openSpare()) {
        break;
      }
    }
    withdraw();
  }

  boolean isFailing() {
    return backoff.isFailing();
  }

  /** Opens a connection if there is a slot that nobody is waiting for. */
  boolean openSpare() {
    Budget.Slot slot = budget.spare();
    if (slot != null) {
      open(slot);
    }
    return slot != null;
  }

  void withdraw() {
    if (claiming) {
      claiming = false;
      budget.withdraw(claim);
    }
  }

  private void open(Budget.Slot slot) {
    opening++;
    stats.count(Counter.SERVERS_ATTEMPTED);
    opener.accept(slot);
  }
}
