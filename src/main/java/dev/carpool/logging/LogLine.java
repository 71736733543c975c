package dev.carpool.logging;

import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.classic.spi.IThrowableProxy;
import ch.qos.logback.classic.spi.ThrowableProxyUtil;
import ch.qos.logback.core.LayoutBase;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import dev.carpool.config.LogFormat;
import java.io.IOException;
import java.io.StringWriter;
import java.io.UncheckedIOException;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.util.HexFormat;
import java.util.Locale;
import java.util.regex.Pattern;

/**
 * Writes an event as exactly one line, whatever clients have put in it. Runs on the log's writer
 * thread; any thread may change the format.
 */
public final class LogLine extends LayoutBase<ILoggingEvent> {
  static final int MAX_FIELD_CHARS = 16_384;

  private static final DateTimeFormatter TIME =
      new DateTimeFormatterBuilder().appendInstant(3).toFormatter(Locale.ROOT);
  private static final JsonFactory JSON =
      JsonFactory.builder().disable(JsonWriteFeature.WRITE_HEX_UPPER_CASE).build();
  private static final Pattern BARE = Pattern.compile("[\\w.:/@\\[\\]-]{1,256}");

  private volatile LogFormat format = LogFormat.TEXT;

  void format(LogFormat format) {
    this.format = format;
  }

  @Override
  public String doLayout(ILoggingEvent event) {
    String time = TIME.format(event.getInstant());
    String logger = event.getLoggerName().substring(event.getLoggerName().lastIndexOf('.') + 1);
    String message = cut(String.valueOf(event.getFormattedMessage()));
    IThrowableProxy thrown = event.getThrowableProxy();
    String trace = thrown == null ? null : cut(ThrowableProxyUtil.asString(thrown).strip());
    StringWriter line = new StringWriter();
    if (format == LogFormat.JSON) {
      try (JsonGenerator json = JSON.createGenerator(line)) {
        json.writeStartObject();
        json.writeStringField("time", time);
        json.writeStringField("level", event.getLevel().toString());
        json.writeStringField("logger", logger);
        json.writeStringField("message", message);
        if (trace != null) {
          json.writeStringField("exception", trace);
        }
        json.writeEndObject();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    } else {
      line.append(time + " " + event.getLevel() + " " + logger + ": " + message);
      if (trace != null) {
        line.append(" exception=").append(BARE.matcher(trace).matches() ? trace : quote(trace));
      }
    }
    // JSON allows some characters that steer a terminal. Their escapes here are valid JSON too.
    return printable(line.toString()) + "\n";
  }

  /** The text with nothing in it that could end a line or steer a terminal. */
  public static String escape(String text) {
    return printable(cut(text));
  }

  private static String cut(String text) {
    return text.length() > MAX_FIELD_CHARS ? text.substring(0, MAX_FIELD_CHARS) + "..." : text;
  }

  private static String printable(String text) {
    StringBuilder out = new StringBuilder(text.length());
    for (int i = 0; i < text.length(); i++) {
      char c = text.charAt(i);
      switch (c) {
        case '\n' -> out.append("\\n");
        case '\r' -> out.append("\\r");
        case '\t' -> out.append("\\t");
        case '\u00A0' -> out.append("\\u00a0");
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
    return out.toString();
  }

  private static String quote(String text) {
    return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"") + '"';
  }
}
