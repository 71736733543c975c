package dev.carpool.session;

/**
 * The process IDs that clients get at login. Each is odd and at least 2^30, which no real one is:
 * Linux stops at 2^22, and those of Windows are even. Safe on any thread.
 */
public final class LoginIds {
  private static final int LEAST_HALF = 1 << 29;

  private LoginIds() {}

  public static boolean isLoginId(long number) {
    return number >> 30 == 1 && (number & 1) == 1;
  }

  /** Makes an ID, which names its pooler, out of a random number. */
  public static int of(int random, int pooler, int poolers) {
    int least = LEAST_HALF / poolers + 1;
    return ((least + Math.floorMod(random, least - 2)) * poolers + pooler) * 2 + 1;
  }

  /** The pooler that would have issued an ID. */
  public static int pooler(int id, int poolers) {
    return (id >>> 1) % poolers;
  }
}
