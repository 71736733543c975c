package dev.carpool.admin.snapshot;

import dev.carpool.config.HostPort;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * One PostgreSQL host of the configuration.
 *
 * @param role the last that it was seen in, also while it is down
 * @param since when it last came up or went down
 * @param chosen whether new connections of some pool would go to it
 * @param lag how far behind a standby is; null unless it is being probed
 * @param timeline null unless it has been probed
 * @param lastError the latest failure to connect, or empty; it stays when the host is up again
 * @param reads how many it has run for pools with {@code standby_reads}
 * @param keptReads those that it ran as the primary, by reason
 */
public record HostSnapshot(
    HostPort host,
    Role role,
    Health health,
    Instant since,
    boolean chosen,
    @Nullable Duration lag,
    @Nullable Long timeline,
    String lastError,
    @Nullable Instant lastErrorAt,
    long reads,
    Map<String, Long> keptReads) {
  /** Its part of these hosts' reads, or null if there have been none. */
  public @Nullable Double readShareAmong(List<HostSnapshot> hosts) {
    long all = hosts.stream().mapToLong(HostSnapshot::reads).sum();
    return all == 0 ? null : Math.round(1000.0 * reads / all) / 1e3;
  }

  /** Whether a host takes writes. That is unknown until somebody has logged in there. */
  public enum Role {
    PRIMARY,
    STANDBY,
    UNKNOWN;

    public String label() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** Whether a host can be used. */
  public enum Health {
    UP,
    /** It answers, but is a standby past {@code backend_max_lag}. */
    LAGGING,
    /** It answers, but is not on the primary's timeline. */
    OUTDATED,
    DOWN,
    /** It has not been tried yet. */
    UNKNOWN;

    public String label() {
      return name().toLowerCase(Locale.ROOT);
    }

    /** Whether the host takes connections. */
    public boolean answers() {
      return this != DOWN && this != UNKNOWN;
    }
  }
}
