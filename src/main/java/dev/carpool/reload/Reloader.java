package dev.carpool.reload;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import io.vertx.config.ConfigRetriever;
import io.vertx.config.ConfigRetrieverOptions;
import io.vertx.config.ConfigStoreOptions;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.json.JsonObject;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps the running configuration in step with its file and the files that it names. All work is
 * done on one thread of its own, so reloads never overlap; any thread may call the methods.
 */
public final class Reloader implements AutoCloseable {
  /**
   * How reloading has gone, for metrics.
   *
   * @param lastFailed whether what is on disk was refused
   * @param needRestart the changed keys that keep their running value
   */
  record Status(
      long succeeded,
      long failed,
      boolean lastFailed,
      Instant lastSuccess,
      List<String> needRestart) {}

  /** What was on disk. The content is null if there is no file or it cannot be read. */
  private record Disk(@Nullable Buffer content, Checksums files) {}

  public static final Duration SCAN_PERIOD = Duration.ofSeconds(1);

  private static final Logger LOG = LoggerFactory.getLogger(Reloader.class);
  private static final String CONTENT = "content";

  private final ConfigLoader loader;
  private final ExecutorService thread = Executors.newSingleThreadExecutor(Reloader::daemon);
  private final AtomicBoolean scanning = new AtomicBoolean();

  private volatile Config running;
  private volatile Status status = new Status(0, 0, false, Instant.now(), List.of());
  private volatile @Nullable Function<Config, Future<Void>> target;
  private volatile @Nullable ConfigRetriever retriever;

  private Disk tried;
  private Disk lastScan;

  /** Loads the first configuration, or throws {@link ConfigException}. Blocks. */
  public Reloader(ConfigLoader loader) {
    this.loader = loader;
    Buffer content = read();
    running = parse(content);
    // Taken before the poolers read the files, so a change in between is seen as one.
    tried = new Disk(content, Checksums.of(running));
    lastScan = tried;
  }

  /** The configuration in force. */
  public Config config() {
    return running;
  }

  Status status() {
    return status;
  }

  /** Starts watching. The target must apply a configuration whole, or fail and change nothing. */
  public void watch(Vertx vertx, Duration period, Function<Config, Future<Void>> target) {
    this.target = target;
    ConfigRetrieverOptions options = new ConfigRetrieverOptions().setScanPeriod(period.toMillis());
    // Raw bytes, since the YAML format of vertx-config accepts empty files and duplicate keys.
    loader
        .file()
        .ifPresent(
            file ->
                options.addStore(
                    new ConfigStoreOptions()
                        .setType("file")
                        .setFormat("raw")
                        .setOptional(true)
                        .setConfig(
                            JsonObject.of(
                                "path",
                                file.toAbsolutePath().toString(),
                                "raw.key",
                                CONTENT,
                                "raw.type",
                                "binary"))));
    // Unlike a listener, the processor sees every scan, and the other files need that beat.
    retriever = ConfigRetriever.create(vertx, options).setConfigurationProcessor(this::delivered);
  }

  /** Reloads at once, changed or not. The future completes on the caller's context. */
  public Future<Void> reloadNow() {
    CompletableFuture<Void> done = new CompletableFuture<>();
    thread.execute(
        () -> reload(null).ifPresentOrElse(done::completeExceptionally, () -> done.complete(null)));
    Context caller = Vertx.currentContext();
    return caller == null
        ? Future.fromCompletionStage(done)
        : Future.fromCompletionStage(done, caller);
  }

  @Override
  public void close() {
    target = null;
    ConfigRetriever open = retriever;
    if (open != null) {
      open.close().onFailure(e -> LOG.warn("cannot stop watching the config file", e));
    }
  }

  private JsonObject delivered(JsonObject scan) {
    if (scanning.compareAndSet(false, true)) {
      thread.execute(
          () -> {
            try {
              scanned(scan.getBuffer(CONTENT));
            } finally {
              scanning.set(false);
            }
          });
    }
    return new JsonObject();
  }

  private void scanned(@Nullable Buffer content) {
    Disk now = new Disk(content, tried.files().again());
    // Two equal scans in a row: half a file can be valid, and a certificate comes before its key.
    boolean settled = now.equals(lastScan);
    lastScan = now;
    if (settled && !now.equals(tried)) {
      reload(content);
    }
  }

  /** Loads and applies the delivered content, or else the file. Returns why it was refused. */
  private Optional<ConfigException> reload(@Nullable Buffer delivered) {
    Function<Config, Future<Void>> poolers = target;
    if (poolers == null) {
      return Optional.of(new ConfigException("Carpool is starting or stopping"));
    }
    Buffer content = delivered;
    Checksums files = Checksums.of(List.of());
    try {
      content = delivered != null ? delivered : read();
      Config.Update update = running.update(parse(content));
      // Kept on failure too, so that mending or adding one of them brings another attempt.
      files = Checksums.of(update.config());
      poolers.apply(update.config()).await();
      accept(update);
      return Optional.empty();
    } catch (Exception e) {
      // A failed future rethrows checked exceptions too.
      String reason = Objects.requireNonNullElse(e.getMessage(), e.toString());
      LOG.error("reload refused, the running configuration stays: {}", reason);

      status =
          new Status(
              status.succeeded(),
              status.failed() + 1,
              true,
              status.lastSuccess(),
              status.needRestart());
      return Optional.of(new ConfigException(reason, e));
    } finally {
      tried = new Disk(content, files);
    }
  }

  private void accept(Config.Update update) {
    running = update.config();

    if (!update.needRestart().isEmpty()) {
      LOG.warn(
          "these keys need a restart and keep their running value: {}",
          String.join(", ", update.needRestart()));
    }
    LOG.info("configuration reloaded");
    status =
        new Status(
            status.succeeded() + 1, status.failed(), false, Instant.now(), update.needRestart());
  }

  private @Nullable Buffer read() {
    return loader.file().map(ConfigLoader::read).map(Buffer::buffer).orElse(null);
  }

  private Config parse(@Nullable Buffer content) {
    return content == null ? loader.load() : loader.load(content.getBytes());
  }

  private static Thread daemon(Runnable task) {
    Thread thread = new Thread(task, "carpool-reload");
    thread.setDaemon(true);
    return thread;
  }
}
