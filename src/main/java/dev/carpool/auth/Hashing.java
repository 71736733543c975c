package dev.carpool.auth;

import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.WorkerExecutor;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * Derives SCRAM keys on a small pool of workers that all poolers share, and remembers those of
 * passwords that proved right. Owned by one event loop.
 */
public final class Hashing {
  private static final int MAX_REMEMBERED = 4096;
  private static final int MAX_QUEUED = 1024;

  private record Input(Secret passwordHash, String salt, int iterations) {}

  private final Context context;
  private final WorkerExecutor workers;
  private final Map<Input, ScramKeys> remembered =
      new LinkedHashMap<>(16, 0.75f, true) {
        @Override
        protected boolean removeEldestEntry(Map.Entry<Input, ScramKeys> eldest) {
          return size() > MAX_REMEMBERED;
        }
      };
  private final Map<Input, Future<ScramKeys>> pending = new HashMap<>();
  private int queued;

  public Hashing(Context context) {
    this.context = context;
    // A quarter of the cores, so that a flood of passwords leaves the rest to queries.
    int threads = Math.max(1, Runtime.getRuntime().availableProcessors() / 4);
    workers = context.owner().createSharedWorkerExecutor("carpool-hashing", threads);
  }

  public Future<ScramKeys> keys(Password password, String salt, int iterations) {
    Input input = input(password, salt, iterations);
    ScramKeys known = remembered.get(input);
    if (known != null) {
      return Future.succeededFuture(known);
    }
    Future<ScramKeys> running = pending.get(input);
    if (running != null) {
      return running;
    }
    Future<ScramKeys> started = run(() -> Scram.derive(password.bytes(), salt, iterations));
    pending.put(input, started);
    return started.andThen(done -> pending.remove(input));
  }

  /** Runs a costly check on the workers, unless too many are waiting already. */
  public <T> Future<T> run(Callable<T> check) {
    if (queued >= MAX_QUEUED) {
      return Future.failedFuture(
          PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "too many passwords are being checked"));
    }
    queued++;
    Promise<T> result = Promise.promise();
    workers
        .executeBlocking(check, false)
        .onComplete(done -> context.runOnContext(v -> result.handle(done)));
    return result.future().andThen(done -> queued--);
  }

  /** Whether a password is the one that a verifier was made from. */
  public Future<Boolean> matches(Password password, ScramVerifier verifier) {
    return keys(password, verifier.salt(), verifier.iterations())
        .map(
            keys -> {
              boolean right = verifier.accepts(keys);
              if (right) {
                remember(password, keys);
              }
              return right;
            });
  }

  /** Keeps the keys of a right password. Wrong ones are never kept, so they evict nothing. */
  public void remember(Password password, ScramKeys keys) {
    remembered.put(input(password, keys.salt(), keys.iterations()), keys);
  }

  /** The verifier with which to run SCRAM for a user whose password is stored in clear. */
  public Future<ScramVerifier> verifier(String user, Password stored) {
    return keys(stored, ScramVerifier.saltFor(user), Scram.DEFAULT_ITERATIONS)
        .onSuccess(derived -> remember(stored, derived))
        .map(ScramVerifier::of);
  }

  private static Input input(Password password, String salt, int iterations) {
    return new Input(new Secret(Digests.keyed(password.bytes().reveal())), salt, iterations);
  }
}
