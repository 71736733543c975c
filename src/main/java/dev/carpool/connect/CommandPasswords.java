package dev.carpool.connect;

import dev.carpool.auth.Credential.Password;
import dev.carpool.protocol.PgError;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.WorkerExecutor;
import io.vertx.core.shareddata.Shareable;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The passwords that {@code backend_password_command} has given, each renewed in the background
 * while it is in use. The last good one stands when a run fails: PostgreSQL says when it has
 * expired. All poolers share one, which is safe on any event loop.
 */
final class CommandPasswords implements Shareable {
  private static final Logger LOG = LoggerFactory.getLogger(CommandPasswords.class);
  private static final int MAX_PASSWORDS = 10_000;
  private static final int MAX_AT_ONCE = 8;

  /** However many logins are refused, a run's outcome stands this long. */
  private static final long RUN_STANDS = TimeUnit.SECONDS.toNanos(1);

  private static final long RETRY_MILLIS = 10_000;
  private static final long KEPT_UNUSED = TimeUnit.HOURS.toNanos(1);

  /** A client can name any role, so a password that has opened no connection is soon forgotten. */
  private static final long KEPT_UNACCEPTED = TimeUnit.SECONDS.toNanos(10);

  private static final class Entry {
    @Nullable Password good;
    @Nullable CompletableFuture<Password> lastRun;
    boolean accepted;
    boolean running;
    boolean failing;
    long endedAt;
    long usedAt;
    long timer = -1;
  }

  private final Vertx vertx;
  private final int capacity;
  private final WorkerExecutor workers;
  private final Map<PasswordRun, Entry> entries = new HashMap<>();

  private CommandPasswords(Vertx vertx, int capacity) {
    this.vertx = vertx;
    this.capacity = capacity;
    workers = vertx.createSharedWorkerExecutor("carpool-password", MAX_AT_ONCE);
  }

  /** The table that all poolers share. The first call makes it, with room for so many passwords. */
  static CommandPasswords shared(Vertx vertx, int capacity) {
    return vertx
        .sharedData()
        .<String, CommandPasswords>getLocalMap("carpool")
        .computeIfAbsent("passwords", first -> new CommandPasswords(vertx, capacity));
  }

  /** Logs in with a command's password, and once more with a newer one if that is refused. */
  static <T> Future<T> logIn(
      Context context, PasswordRun run, Function<Password, Future<T>> login) {
    CommandPasswords all = shared(context.owner(), MAX_PASSWORDS);
    Function<@Nullable Password, Future<Password>> otherThan =
        refused -> Future.fromCompletionStage(all.get(run, refused), context);
    return otherThan
        .apply(null)
        .compose(
            first ->
                login
                    .apply(first)
                    .recover(
                        refusal ->
                            PgError.from(refusal).sqlState().startsWith("28")
                                ? otherThan
                                    .apply(first)
                                    .compose(
                                        next ->
                                            next.equals(first)
                                                ? Future.failedFuture(refusal)
                                                : login.apply(next))
                                : Future.failedFuture(refusal)))
        .andThen(
            done -> {
              if (done.succeeded()) {
                all.accepted(run);
              }
            });
  }

  private synchronized void accepted(PasswordRun run) {
    Entry entry = entries.get(run);
    if (entry != null) {
      entry.accepted = true;
    }
  }

  /**
   * Makes room in a full table by dropping what has opened no connection; false if nothing goes.
   */
  private boolean dropUnaccepted() {
    return entries
        .values()
        .removeIf(
            entry -> {
              boolean drop = !entry.accepted && !entry.running;
              if (drop) {
                vertx.cancelTimer(entry.timer);
                entry.timer = -1;
              }
              return drop;
            });
  }

  private synchronized CompletableFuture<Password> get(
      PasswordRun run, @Nullable Password refused) {
    if (entries.size() >= capacity && !entries.containsKey(run) && !dropUnaccepted()) {
      return CompletableFuture.failedFuture(
          PasswordRun.failure(capacity + " passwords are in use already"));
    }
    Entry entry = entries.computeIfAbsent(run, first -> new Entry());
    entry.usedAt = System.nanoTime();
    if (entry.good != null && !entry.good.equals(refused)) {
      return CompletableFuture.completedFuture(entry.good);
    }
    return entry.lastRun != null && (entry.running || entry.usedAt - entry.endedAt < RUN_STANDS)
        ? entry.lastRun
        : start(run, entry);
  }

  private CompletableFuture<Password> start(PasswordRun run, Entry entry) {
    CompletableFuture<Password> result = new CompletableFuture<>();
    entry.lastRun = result;
    entry.running = true;
    vertx.cancelTimer(entry.timer);
    long askedAt = System.nanoTime();
    workers
        .executeBlocking(() -> run.run(askedAt), false)
        .onComplete(
            done -> {
              ended(run, entry, done.result(), done.cause());
              if (done.succeeded()) {
                result.complete(done.result());
              } else {
                result.completeExceptionally(
                    done.cause() instanceof PgError known
                        ? known
                        : PasswordRun.failure("its output was lost"));
              }
            });
    return result;
  }

  private synchronized void ended(
      PasswordRun run, Entry entry, @Nullable Password password, @Nullable Throwable failure) {
    long delay = run.command().refresh().toMillis();
    if (failure == null) {
      entry.good = password;
    } else {
      delay = Math.min(delay, RETRY_MILLIS);
    }
    if (failure != null && !entry.failing) {
      LOG.warn("{} (for {} at {})", failure.getMessage(), run.user(), run.host());
    } else if (failure == null && entry.failing) {
      LOG.info("backend_password_command works again (for {} at {})", run.user(), run.host());
    }
    entry.failing = failure != null;
    entry.running = false;
    entry.endedAt = System.nanoTime();
    entry.timer = vertx.setTimer(delay, timer -> refresh(run, entry, timer));
  }

  private synchronized void refresh(PasswordRun run, Entry entry, long timer) {
    if (entry.running || entry.timer != timer) {
      return;
    }
    long kept = entry.accepted ? KEPT_UNUSED : KEPT_UNACCEPTED;
    if (entry.good == null || System.nanoTime() - entry.usedAt > kept) {
      entries.remove(run);
    } else {
      try {
        var unused = start(run, entry);
      } catch (RejectedExecutionException stopping) {
        entries.remove(run);
      }
    }
  }
}
