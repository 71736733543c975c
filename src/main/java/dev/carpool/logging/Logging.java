package dev.carpool.logging;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.Configurator;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.OutputStreamAppender;
import ch.qos.logback.core.encoder.LayoutWrappingEncoder;
import ch.qos.logback.core.spi.ContextAwareBase;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Sets Logback up in code. Logback finds this class as a service, which spares start-up the XML
 * parser. Any thread may call it.
 */
public final class Logging extends ContextAwareBase implements Configurator {
  private static final String OURS = "dev.carpool";
  private static final LogLine LAYOUT = new LogLine();

  @Override
  public ExecutionStatus configure(LoggerContext loggers) {
    install(loggers, LAYOUT, System.out);
    return ExecutionStatus.DO_NOT_INVOKE_NEXT_IF_ANY;
  }

  static void install(LoggerContext loggers, LogLine layout, OutputStream out) {
    LayoutWrappingEncoder<ILoggingEvent> encoder = new LayoutWrappingEncoder<>();
    encoder.setContext(loggers);
    encoder.setLayout(layout);
    encoder.setCharset(StandardCharsets.UTF_8);
    encoder.start();

    OutputStreamAppender<ILoggingEvent> writer = new OutputStreamAppender<>();
    writer.setContext(loggers);
    writer.setEncoder(encoder);
    writer.setOutputStream(out);
    writer.start();

    LogQueue queue = new LogQueue(loggers);
    queue.addAppender(writer);
    queue.start();

    // Libraries stay at WARN even for log_level debug: below it they dump bytes from the wire.
    loggers.getLogger(Logger.ROOT_LOGGER_NAME).setLevel(Level.WARN);
    loggers.getLogger(Logger.ROOT_LOGGER_NAME).addAppender(queue);
    loggers.getLogger(OURS).setLevel(Level.INFO);
  }

  /** Puts log_level and log_format in force. */
  public static void apply(Config config) {
    LAYOUT.format(config.get(Settings.LOG_FORMAT));
    loggers().getLogger(OURS).setLevel(Level.toLevel(config.get(Settings.LOG_LEVEL).name()));
  }

  /** Writes what is queued, giving up after a second, and stops logging. */
  public static void stop() {
    loggers().stop();
  }

  private static LoggerContext loggers() {
    return (LoggerContext) LoggerFactory.getILoggerFactory();
  }
}
