package dev.carpool.sql;

/**
 * The time and memory that the analysis of one text may take, with all that is nested in it. Time
 * is counted in looks at a token, so it is linear in the text. Belongs to one thread.
 */
final class Allowance {
  private static final long MAX_BYTES = Runtime.getRuntime().maxMemory() / 5;

  private long steps;
  private long held;

  Allowance(int length) {
    steps = 64L * length + 2_000_000;
  }

  void step() {
    require(--steps >= 0);
  }

  /** Counts memory that is about to be taken. */
  void hold(long bytes) {
    held += bytes;
    require(held <= MAX_BYTES);
  }

  long held() {
    return held;
  }

  /** Gives back all that was taken since {@link #held} returned this. */
  void releaseTo(long bytes) {
    held = bytes;
  }

  /** Abandons the analysis unless it is within a bound. */
  static void require(boolean within) {
    if (!within) {
      throw new Exceeded();
    }
  }

  /** The text must count as unread. */
  static final class Exceeded extends RuntimeException {
    private static final long serialVersionUID = 1;

    Exceeded() {
      super(null, null, false, false);
    }
  }
}
