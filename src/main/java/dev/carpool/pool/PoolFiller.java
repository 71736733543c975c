package dev.carpool.pool;

import dev.carpool.config.PoolConfig;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import java.util.Collection;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * Decides when one pool opens a connection: for a waiter or for its minimum, within the caps, and
 * one attempt at a time while the server is failing. Belongs to the pool's event loop.
 */
public final class PoolFiller {
  static final Counter ATTEMPTS =
      Counter.of("server_attempts", "Attempts to open a server connection.");
  public static final Counter OPENED = Counter.of("servers_opened", "Server connections opened.");
  public static final Counter FAILURES = Counter.error("server_connect");

  boolean keepsMinimum = true;
  boolean paused;
  final Replacement replacement;

  private final Consumer<Slot> opener;
  private final LongSupplier clock;
  private final Stats stats;
  private final Backoff backoff = new Backoff();
  private final Runnable wake;
  private Slots.Claim claim;
  private boolean claiming;
  private int opening;

  PoolFiller(
      List<ConnectionCap> caps,
      Runnable wake,
      Consumer<Slot> opener,
      Replacement replacement,
      LongSupplier clock,
      Stats stats) {
    this.wake = wake;
    this.claim = new Slots.Claim(caps, Purpose.CLIENTS, wake);
    this.opener = opener;
    this.replacement = replacement;
    this.clock = clock;
    this.stats = stats;
  }

  Slots.Claim claim() {
    return claim;
  }

  void caps(List<ConnectionCap> next) {
    withdraw();
    claim = new Slots.Claim(next, Purpose.CLIENTS, wake);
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
    stats.count(OPENED);
  }

  void failed() {
    opening--;
    backoff.failed(clock.getAsLong());
    stats.count(FAILURES);
  }

  /** Opens what is needed and allowed. An attempt may end at once, and change both collections. */
  void fill(PoolConfig config, Collection<?> entries, WaitQueue<?> waiters) {
    while (entries.size() + opening < config.maxPoolSize()
        && (!backoff.isFailing() || (opening == 0 && backoff.isOver(clock.getAsLong())))) {
      int size = entries.size() + opening;
      if (opening < waiters.size()) {
        long since = waiters.since(opening);
        int wanted = Math.min(waiters.size() - opening, config.maxPoolSize() - size);
        Slot slot = claim.ask(since, backoff.isFailing() ? 1 : wanted, size);
        claiming = slot == null;
        if (slot == null) {
          return;
        }
        open(slot);
      } else if (!keepsMinimum || size >= config.minPoolSize() || !openSpare()) {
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
    Slot slot = paused ? null : claim.spare();
    if (slot != null) {
      open(slot);
    }
    return slot != null;
  }

  void withdraw() {
    if (claiming) {
      claiming = false;
      claim.withdraw();
    }
  }

  private void open(Slot slot) {
    opening++;
    stats.count(ATTEMPTS);
    opener.accept(slot);
  }
}
