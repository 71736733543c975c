package dev.carpool.admin.http;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * Limits wrong passwords for each address, and for all addresses together that have never given a
 * right one. So many addresses guess little faster than one, and cannot lock out an operator who
 * has been in before. Admin event loop only.
 */
final class Guesses {
  static final int BURST = 10;
  static final int SHARED_BURST = 30;

  /** The time in which one guess is forgiven. */
  private static final long SECOND = TimeUnit.SECONDS.toNanos(1);

  private static final int MAX_ADDRESSES = 1024;

  private final LongSupplier clock;

  /** When each address will have been forgiven all its guesses. */
  private final Map<String, Long> forgivenAt = recent();

  private final Map<String, Boolean> proven = recent();
  private long strangersForgivenAt;

  Guesses(LongSupplier clock) {
    this.clock = clock;
    strangersForgivenAt = clock.getAsLong();
  }

  /**
   * Whether the address has a guess left. If not, even the right password must be refused, or the
   * answer would give it away.
   */
  boolean mayTry(String address) {
    long now = clock.getAsLong();
    return forgivenAt.getOrDefault(address, now) - now <= (BURST - 1) * SECOND
        && (proven.containsKey(address)
            || strangersForgivenAt - now <= (SHARED_BURST - 1) * SECOND);
  }

  void right(String address) {
    proven.put(address, true);
  }

  void wrong(String address) {
    long now = clock.getAsLong();
    forgivenAt.put(address, later(forgivenAt.getOrDefault(address, now), now));
    if (!proven.containsKey(address)) {
      strangersForgivenAt = later(strangersForgivenAt, now);
    }
  }

  private static long later(long forgiven, long now) {
    return now + Math.max(0, forgiven - now) + SECOND;
  }

  private static <V> Map<String, V> recent() {
    return new LinkedHashMap<>(16, 0.75f, true) {
      @Override
      protected boolean removeEldestEntry(Map.Entry<String, V> eldest) {
        return size() > MAX_ADDRESSES;
      }
    };
  }
}
