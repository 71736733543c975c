package dev.carpool.admin.monitor;

import java.util.Locale;
import org.jspecify.annotations.Nullable;

/**
 * A recommendation for one setting.
 *
 * @param subject a pool's database and user, or a backend's address
 * @param current null if it is not known yet
 */
public record Advice(
    String subject,
    String setting,
    @Nullable Integer current,
    int advised,
    Verdict verdict,
    String reason) {

  /** Whether the current value does harm; the worst first. */
  public enum Verdict {
    TOO_FEW,
    TOO_MANY,
    OK;

    public String label() {
      return name().toLowerCase(Locale.ROOT);
    }
  }
}
