package dev.carpool.logging;

import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.classic.spi.IThrowableProxy;
import ch.qos.logback.classic.spi.ThrowableProxyUtil;
import ch.qos.logback.core.LayoutBase;
import dev.carpool.config.LogFormat;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/**
 * Writes an event as exactly one line, whatever clients have put in it. Runs on the log's writer
 * thread; any thread may change the format.
 */
public final class LogLine extends LayoutBase<ILoggingEvent> {
  static final int MAX_FIELD_CHARS = 16_384;

  private static final DateTimeFormatter TIME =
      new DateTimeFormatterBuilder().appendInstant(3).toFormatter(Locale.ROOT);
  private static final Pattern BARE = Pattern.compile("[\\w.:/@\\[\\]-]{1,256}");

  private volatile LogFormat format = LogFormat.TEXT;

  void format(LogFormat format) {
    this.format = format;
  }

  @Override
  public String doLayout(ILoggingEvent event) {
    String time = TIME.format(event.getInstant());
    String logger = event.getLoggerName().substring(event.getLoggerName().lastIndexOf('.') + 1);
    String message = String.valueOf(event.getFormattedMessage());
    Map<String, Object> fields = new LinkedHashMap<>();
    if (event.getKeyValuePairs() != null) {
      event.getKeyValuePairs().forEach(pair -> fields.put(pair.key, pair.value));
    }
    IThrowableProxy thrown = event.getThrowableProxy();
    if (thrown != null) {
      fields.put("exception", ThrowableProxyUtil.asString(thrown).strip());
    }

    StringBuilder line = new StringBuilder(256);
    if (format == LogFormat.JSON) {
      line.append("{\"time\":\"")
          .append(time)
          .append("\",\"level\":\"")
          .append(event.getLevel())
          .append("\",\"logger\":");
      quote(line, logger).append(",\"message\":");
      quote(line, message);
      fields.forEach(
          (key, value) -> {
            quote(line.append(','), key).append(':');
            if (value instanceof Integer || value instanceof Long || value instanceof Boolean) {
              line.append(value);
            } else {
              quote(line, String.valueOf(value));
            }
          });
      line.append('}');
    } else {
      line.append(time)
          .append(' ')
          .append(event.getLevel())
          .append(' ')
          .append(logger)
          .append(": ");
      escape(line, message, false);
      fields.forEach(
          (key, value) -> {
            String text = String.valueOf(value);
            line.append(' ').append(key).append('=');
            if (BARE.matcher(text).matches()) {
              line.append(text);
            } else {
              quote(line, text);
            }
          });
    }
    return line.append('\n').toString();
  }

  /** The text with nothing in it that could end a line or steer a terminal. */
  public static String escape(String text) {
    return escape(new StringBuilder(), text, false).toString();
  }

  private static StringBuilder escape(StringBuilder out, String text, boolean quoted) {
    int end = Math.min(text.length(), MAX_FIELD_CHARS);
    for (int i = 0; i < end; i++) {
      char c = text.charAt(i);
      switch (c) {
        case '\n' -> out.append("\\n");
        case '\r' -> out.append("\\r");
        case '\t' -> out.append("\\t");
        case '\u00A0' -> out.append("\\u00a0");
        case '"', '\\' -> out.append(quoted ? "\\" : "").append(c);
        default -> {
          switch (Character.getType(c)) {
            case Character.CONTROL,
                Character.FORMAT,
                Character.LINE_SEPARATOR,
                Character.PARAGRAPH_SEPARATOR ->
                out.append("\\u").append(HexFormat.of().toHexDigits(c));
            default -> out.append(c);
          }
        }
      }
    }
    return end < text.length() ? out.append("...") : out;
  }

  private static StringBuilder quote(StringBuilder out, String text) {
    return escape(out.append('"'), text, true).append('"');
  }
}
