package dev.carpool.sharing;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * Paces one read queue's batches. A few equal batches, staggered, keep the clients, the event loop
 * and the backends all busy. One big batch makes them take turns, and many tiny ones pay a
 * backend's wake-up for each read. Belongs to the read queue's event loop.
 */
final class BatchPacer {
  /** When to look again if nothing happens. A nearer timer costs an interrupt for each wait. */
  static final int REMINDER_MILLIS = 5;

  /** A batch that is this late no longer holds others back. */
  private static final long PATIENCE_NANOS = TimeUnit.MILLISECONDS.toNanos(1);

  /** About what the event loop spends on one read, most of it in the kernel. */
  private static final long LOOP_NANOS = TimeUnit.MICROSECONDS.toNanos(10);

  /** Enough reads to make a wake-up's cost small. */
  private static final int USUAL_SIZE = 16;

  private static final int STAGES = 4;

  /** A batch that has been sent. */
  interface Flight {
    long sentAt();

    int size();
  }

  private final List<Flight> inFlight = new ArrayList<>();
  private int reads;

  void add(Flight batch) {
    inFlight.add(batch);
    reads += batch.size();
  }

  void remove(Flight batch) {
    reads -= inFlight.remove(batch) ? batch.size() : 0;
  }

  /** How many of the waiting reads one batch should take. */
  int batchSize(int waiting) {
    return Math.max(USUAL_SIZE, (waiting + reads) / STAGES);
  }

  /**
   * Whether fewer batches are under way than it takes to keep the loop fed. Costlier reads and a
   * more distant server need more of them.
   */
  boolean isOpen(long readCost, long roundTrip, long now) {
    long patience = roundTrip + PATIENCE_NANOS;
    long recent = 0;
    for (int i = 0; i < inFlight.size(); i++) {
      recent += now - inFlight.get(i).sentAt() < patience ? 1 : 0;
    }
    return recent < 2 || recent * USUAL_SIZE * LOOP_NANOS < roundTrip + USUAL_SIZE * readCost;
  }
}
