package dev.carpool.connect;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.Secret;
import dev.carpool.config.HostPort;
import dev.carpool.config.PasswordCommand;
import dev.carpool.protocol.PgError;
import java.io.IOException;
import java.io.InputStream;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** How {@code backend_password_command} is run for one role on one host. Immutable. */
record PasswordRun(PasswordCommand command, HostPort host, String user, Duration timeout) {
  /**
   * The SQLSTATE of a failed run: of a class that counts as temporary, so clients wait, and that
   * casts no doubt on a host.
   */
  static final String FAILED = "57000";

  /** Room for the largest tokens, and less than a pipe holds. */
  private static final int MAX_OUTPUT = 32 * 1024;

  private static final int POLL_MILLIS = 50;

  /** Blocks. Throws a {@link PgError} that shows neither the command nor what it printed. */
  Password run(long askedAt) throws IOException, InterruptedException {
    requireTimeLeft(askedAt);
    Process process = start();
    try (InputStream output = process.getInputStream()) {
      process.getOutputStream().close();
      // The output stays in the pipe, since a read would wait for any child that has inherited it.
      while (!process.waitFor(POLL_MILLIS, TimeUnit.MILLISECONDS)
          && output.available() <= MAX_OUTPUT) {
        requireTimeLeft(askedAt);
      }
      if (output.available() > MAX_OUTPUT) {
        throw failure("it printed more than " + MAX_OUTPUT + " bytes");
      }
      if (process.exitValue() != 0) {
        throw failure("its exit status was " + process.exitValue());
      }
      String line =
          new String(output.readNBytes(output.available()), ISO_8859_1)
              .lines()
              .findFirst()
              .orElse("");
      if (line.isEmpty() || line.indexOf(0) >= 0) {
        throw failure("the first line of its output is not a password");
      }
      return new Password(new Secret(line.getBytes(ISO_8859_1)));
    } finally {
      if (process.isAlive()) {
        List<ProcessHandle> children = process.descendants().toList();
        process.destroyForcibly();
        children.forEach(ProcessHandle::destroyForcibly);
      }
    }
  }

  static PgError failure(String reason) {
    return PgError.fatal(FAILED, "backend_password_command failed: " + reason);
  }

  /** The role's name is a client's text, so it goes in a variable and never into a command line. */
  private Process start() {
    var builder =
        new ProcessBuilder(command.words()).redirectError(ProcessBuilder.Redirect.DISCARD);
    builder
        .environment()
        .putAll(
            Map.of("PGHOST", host.host(), "PGPORT", Integer.toString(host.port()), "PGUSER", user));
    try {
      return builder.start();
    } catch (IOException e) {
      throw failure("its program is missing or cannot be run");
    }
  }

  private void requireTimeLeft(long askedAt) {
    if (System.nanoTime() - askedAt > timeout.toNanos()) {
      throw failure("it did not end within backend_connect_timeout");
    }
  }
}
