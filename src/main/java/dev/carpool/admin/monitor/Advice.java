package dev.carpool.admin.monitor;

import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * A verdict on one thing, and what to do about it.
 *
 * @param subject a pool's database and user, a backend's address, a database or a pooler
 * @param setting the one that bears on it, if any does
 * @param current null if it is not known, or no number
 * @param advised null if the load says nothing about it
 */
public record Advice(
    String subject,
    @Nullable String setting,
    @Nullable Integer current,
    @Nullable Integer advised,
    Verdict verdict,
    String reason) {

  /** What does harm; the worst first, and causes before their symptoms. */
  public enum Verdict {
    STUCK,
    DOWN,
    PAUSED,
    CONNECTING,
    HELD_IDLE,
    AT_LIMIT,
    PINNED,
    SLOW,
    SATURATED,
    TOO_FEW,
    TIMED_OUT,
    REFUSED,
    DISABLED,
    BEHIND,
    TOO_MANY,
    OK;

    public String label() {
      return name().toLowerCase(Locale.ROOT);
    }
  }
}
