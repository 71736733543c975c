package dev.carpool.transport;

import dev.carpool.config.ConfigException;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A value made from files, and made again when it is asked for after they have changed. While they
 * are unusable, as in the middle of a rotation, the last good value stands. Safe on any thread.
 */
public final class Watched<T> {
  private static final Logger LOG = LoggerFactory.getLogger(Watched.class);
  private static final long RECHECK_NANOS = TimeUnit.MILLISECONDS.toNanos(250);

  private final List<Path> files;
  private final Supplier<T> loader;
  private List<Object> stamps;
  private volatile T value;
  private volatile long checked = System.nanoTime();

  /** Loads the value, blocking. The loader throws {@link ConfigException}. */
  public Watched(List<Path> files, Supplier<T> loader) {
    this.files = files;
    this.loader = loader;
    stamps = stamps(files);
    value = loader.get();
  }

  /** The value as the files now stand. They are looked at on a worker thread. */
  public Future<T> get(Context context) {
    return fresh() ? Future.succeededFuture(value) : context.executeBlocking(this::check, false);
  }

  /** The value as the files stood when they were last looked at. */
  public T last() {
    return value;
  }

  private boolean fresh() {
    return files.isEmpty() || System.nanoTime() - checked < RECHECK_NANOS;
  }

  private synchronized T check() {
    if (fresh()) {
      return value;
    }
    List<Object> now = stamps(files);
    if (!now.equals(stamps)) {
      stamps = now;
      try {
        value = loader.get();
        LOG.info("read {} again", files);
      } catch (ConfigException e) {
        LOG.warn("{}; the last good version stays in use", e.getMessage());
      }
    }
    checked = System.nanoTime();
    return value;
  }

  private static List<Object> stamps(List<Path> files) {
    List<Object> stamps = new ArrayList<>();
    for (Path file : files) {
      try {
        BasicFileAttributes is = Files.readAttributes(file, BasicFileAttributes.class);
        stamps.add(
            Arrays.asList(is.lastModifiedTime(), is.size(), is.fileKey(), Files.isReadable(file)));
      } catch (IOException e) {
        stamps.add(e.toString());
      }
    }
    return stamps;
  }
}
