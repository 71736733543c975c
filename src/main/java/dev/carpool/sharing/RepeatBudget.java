package dev.carpool.sharing;

/** Turns sharing off for a while when too many reads fail there. Belongs to one event loop. */
final class RepeatBudget {
  /** Fifty shared reads, or a tick, pay for one repeat. */
  private static final int PRICE = 50;

  private static final int MAX_SAVINGS = 200 * PRICE;

  private int savings = MAX_SAVINGS;

  boolean isSpent() {
    return savings < 0;
  }

  void answered() {
    savings = Math.min(MAX_SAVINGS, savings + 1);
  }

  void repeated() {
    savings -= PRICE;
  }

  void tick() {
    savings = Math.min(MAX_SAVINGS, savings + PRICE);
  }
}
