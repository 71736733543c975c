package dev.carpool.admin.monitor;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import java.time.Duration;
import java.util.Locale;
import java.util.stream.Collectors;

/** Puts numbers into sentences. */
final class Phrases {
  private Phrases() {}

  static String text(String format, Object... arguments) {
    return String.format(Locale.ROOT, format, arguments);
  }

  static String plural(long count, String noun) {
    return count + " " + noun + (count == 1 ? "" : "s");
  }

  static String time(long nanos) {
    long seconds = Math.max(1, Duration.ofNanos(nanos).toSeconds());
    return seconds < 120
        ? seconds + " s"
        : seconds < 7200 ? seconds / 60 + " min" : seconds / 3600 + " h";
  }

  static String hosts(BackendConfig backend) {
    return backend.hosts().stream().map(HostPort::toString).collect(Collectors.joining(","));
  }
}
