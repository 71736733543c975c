package dev.carpool.notify;

import dev.carpool.memory.Holding;
import dev.carpool.transport.Loop;
import java.util.ArrayDeque;
import java.util.function.Consumer;
import java.util.function.IntSupplier;

/**
 * Takes turns among the listeners that can be written to, and leaves the loop time for others.
 * Belongs to the pool's event loop.
 */
final class Deliveries {
  private static final int TURN_BYTES = 4 << 20;

  /** What a write to one more socket costs, as bytes. */
  private static final int WRITE_BYTES = 4096;

  /** The part of the state budget that may be read ahead of listeners that are keeping up. */
  private static final int READ_AHEAD_DIVISOR = 32;

  final Loop loop;

  private final Consumer<Boolean> pauseSource;
  private final ArrayDeque<IntSupplier> ready = new ArrayDeque<>();
  private boolean scheduled;

  Deliveries(Loop loop, Consumer<Boolean> pauseSource) {
    this.loop = loop;
    this.pauseSource = pauseSource;
  }

  /** Queues a listener's turn, which writes one step and returns its size. */
  void add(IntSupplier turn) {
    ready.addLast(turn);
    if (!scheduled) {
      scheduled = true;
      loop.atEndOfTurn(this::run);
    }
  }

  /** Applies the budget to a notification that has been stored. */
  void stored() {
    if (isFarAhead()) {
      pauseSource.accept(true);
    }
    if (loop.memory.isExceeded(Holding.Kind.STATE)) {
      loop.reviewMemory();
    }
  }

  private boolean isFarAhead() {
    return !ready.isEmpty()
        && loop.memory.held(Holding.NOTIFICATIONS)
            > loop.memory.limits.of(Holding.Kind.STATE) / READ_AHEAD_DIVISOR;
  }

  private void run() {
    try {
      for (long left = TURN_BYTES; left > 0 && !ready.isEmpty(); ) {
        left -= WRITE_BYTES + ready.removeFirst().getAsInt();
      }
    } finally {
      scheduled = !ready.isEmpty();
      if (scheduled) {
        // A timer, unlike a task, lets the loop read its sockets first.
        loop.after(0, this::run);
      }
      pauseSource.accept(isFarAhead());
    }
  }
}
