package dev.carpool.logging;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.util.LogbackMDCAdapter;
import dev.carpool.config.LogFormat;
import io.vertx.core.json.JsonObject;
import java.io.ByteArrayOutputStream;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.slf4j.Logger;

class LoggingTest {
  private static final String HOSTILE = "a\nb\r\"c\\ \u001b[2J\u2028\u202e\u009b\177\0é";

  private final LoggerContext loggers = new LoggerContext();
  private final LogLine layout = new LogLine();
  private final Logger log = loggers.getLogger("dev.carpool.frontend.ClientConnection");
  private final CompletableFuture<Boolean> readable = new CompletableFuture<>();
  private final ByteArrayOutputStream written = new ByteArrayOutputStream();

  @BeforeEach
  void install() {
    loggers.setMDCAdapter(new LogbackMDCAdapter());
    Logging.install(
        loggers,
        layout,
        new FilterOutputStream(written) {
          @Override
          public void write(byte[] bytes, int offset, int length) {
            readable.join();
            written.write(bytes, offset, length);
          }
        });
  }

  @AfterEach
  void stop() {
    readable.complete(true);
    loggers.stop();
  }

  @Test
  void textIsOneLineWithNoControlCharacters() {
    log.warn("closed {}", HOSTILE, new IOException(HOSTILE));
    assertThat(line())
        .matches("[ -~é]+\n")
        .contains(
            " WARN ClientConnection: closed a\\nb\\r\"c\\ \\u001b",
            " exception=\"java.io.IOException: a\\nb\\r\\\"c\\\\ \\u001b");
  }

  @Test
  void jsonGivesTheTextBack() {
    layout.format(LogFormat.JSON);
    log.info("closed {}", HOSTILE, new IOException(HOSTILE));
    assertThat(line()).matches("[ -~é]+\n");
    assertThat(new JsonObject(line()).getMap())
        .containsEntry("message", "closed " + HOSTILE)
        .containsEntry("level", "INFO")
        .containsOnlyKeys("time", "level", "logger", "message", "exception");
    assertThat(new JsonObject(line()).getString("exception")).contains(HOSTILE);
  }

  @Test
  void longFieldsAreCut() {
    log.info("x".repeat(10 * LogLine.MAX_FIELD_CHARS));
    assertThat(line()).hasSizeLessThan(LogLine.MAX_FIELD_CHARS + 100).endsWith("...\n");
  }

  @Test
  @Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void stalledOutputDropsEventsAndSaysSo() {
    for (int i = 0; i < 3 * LogQueue.CAPACITY; i++) {
      log.info("event {}", i);
    }
    readable.complete(true);
    await().until(() -> text().contains("event " + (LogQueue.CAPACITY - 2) + "\n"));
    await()
        .untilAsserted(
            () -> {
              log.info("later");
              assertThat(text()).containsPattern("dropped \\d+ log events");
            });
  }

  private String line() {
    readable.complete(true);
    return await().until(this::text, text -> text.endsWith("\n"));
  }

  private String text() {
    return written.toString(StandardCharsets.UTF_8);
  }
}
