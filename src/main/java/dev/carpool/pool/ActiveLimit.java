package dev.carpool.pool;

/**
 * Finds how many of a full pool's connections should work at once. A server whose cores are busy
 * does more with fewer backends, which keep their caches and wait less for each other's locks. Only
 * throughput can tell that from a server that waits for its disk or its network, so the limit and a
 * neighbour take turns until one is clearly faster. Belongs to the pool's event loop.
 */
final class ActiveLimit {
  private static final int LOWEST = 3;

  /** The slices in one limit's turn. The first lets the change settle, and does not count. */
  private static final int TURN = 3;

  private static final int MAX_ROUNDS = 12;

  /** What a lower limit must gain in each round, as a logarithm, so that a tie favours more. */
  private static final double HANDICAP = 0.02;

  /** The sum of such gains that decides. */
  private static final double CLEAR = 0.3;

  private static final int MAX_PAUSE_SLICES = 200;

  private final double[] done = new double[2];
  private final double[] nanos = new double[2];
  private int limit = Integer.MAX_VALUE;

  /** The neighbour on trial, or zero. */
  private int rival;

  private boolean lower = true;
  private int slice;
  private int rounds;
  private double lead;
  private int pause;
  private int nextPause = TURN;

  /** The limit for the present slice of time. */
  int current() {
    return rival > 0 && slice < TURN ? rival : limit;
  }

  /** The pool has not been full all the time, so the present round shows nothing. */
  void interrupted() {
    slice = 0;
  }

  /**
   * Ends a slice.
   *
   * @param available the connections that the pool could have used
   */
  void record(long transactions, long elapsed, int available) {
    if (rival == 0) {
      if (--pause <= 0) {
        challenge(available);
      }
      return;
    }
    int side = slice / TURN;
    boolean counts = slice % TURN > 0;
    done[side] = counts ? done[side] + transactions : 1;
    nanos[side] = counts ? nanos[side] + elapsed : 1;
    slice = (slice + 1) % (2 * TURN);
    if (slice == 0) {
      judge(available);
    }
  }

  private void challenge(int available) {
    int present = Math.min(limit, available);
    lower = present == available || (lower && present > LOWEST);
    rival = lower ? Math.max(LOWEST, present * 2 / 3) : (present * 3 + 1) / 2;
    rival = lower && rival >= present ? 0 : rival;
    rounds = 0;
    lead = 0;
  }

  private void judge(int available) {
    double gain = Math.log(done[0] / nanos[0] / (done[1] / nanos[1]));
    // No single round decides, since a stall in it may have another cause.
    lead += Math.max(-CLEAR, Math.min(gain, CLEAR)) * 0.8 + (lower ? -HANDICAP : HANDICAP);
    if (Math.abs(lead) < CLEAR && ++rounds < MAX_ROUNDS) {
      return;
    }
    boolean wins = lead > (lower ? CLEAR / 2 : 0);
    if (wins) {
      limit = rival >= available ? Integer.MAX_VALUE : rival;
    } else {
      lower = !lower;
    }
    pause = wins ? 0 : nextPause;
    nextPause = wins ? TURN : Math.min(2 * nextPause, MAX_PAUSE_SLICES);
    rival = 0;
  }
}
