package dev.carpool.login;

import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs refused logins, at a rate that a flood cannot raise. Owned by one event loop. */
final class RefusalLog {
  private static final Logger LOG = LoggerFactory.getLogger("dev.carpool.login.ClientLogin");
  private static final int LINES_PER_SECOND = 10;
  private static final int MAX_LINE = 500;

  private long secondStart = System.nanoTime();
  private int lines;
  private long skipped;

  void refused(String client, String reason) {
    long now = System.nanoTime();
    if (now - secondStart >= TimeUnit.SECONDS.toNanos(1)) {
      secondStart = now;
      lines = 0;
    }
    if (lines == LINES_PER_SECOND) {
      skipped++;
      return;
    }
    lines++;
    String line = "login from " + client + " refused: " + reason;
    LOG.warn(
        "{}{}",
        line.substring(0, Math.min(line.length(), MAX_LINE)),
        skipped == 0 ? "" : " (" + skipped + " earlier refusals were not logged)");
    skipped = 0;
  }
}
