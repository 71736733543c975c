package dev.carpool.logging;

import ch.qos.logback.classic.AsyncAppender;
import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.classic.spi.LoggingEvent;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The bounded queue between the threads that log and the one that writes. When output stalls it
 * drops events rather than block an event loop, and later says how many.
 */
final class LogQueue extends AsyncAppender {
  static final int CAPACITY = 4096;

  private final AtomicLong dropped = new AtomicLong();
  private final LoggerContext loggers;

  LogQueue(LoggerContext loggers) {
    this.loggers = loggers;
    setContext(loggers);
    setQueueSize(CAPACITY);
    setDiscardingThreshold(0);
    setNeverBlock(true);
  }

  @Override
  protected void append(ILoggingEvent event) {
    // One place is kept for the notice.
    if (getRemainingCapacity() < 2) {
      dropped.incrementAndGet();
      return;
    }
    long lost = dropped.getAndSet(0);
    if (lost > 0) {
      super.append(
          new LoggingEvent(
              LogQueue.class.getName(),
              loggers.getLogger(LogQueue.class),
              Level.WARN,
              "dropped {} log events because output was not being read",
              null,
              new Object[] {lost}));
    }
    super.append(event);
  }
}
