package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.pool.Replacement;
import dev.carpool.protocol.PgError;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The credential with which a pool opens connections, and what PostgreSQL last said of it.
 * Connected clients cannot be asked for another, so once it has stopped working they live on the
 * connections that are open. Belongs to the pool's event loop.
 */
final class PoolCredential implements Replacement {
  /** How long an answer of PostgreSQL's is taken for the next. */
  private static final long ANSWER_STANDS = TimeUnit.SECONDS.toNanos(1);

  /** Each refusal is a line in the server's log, and may count toward locking an account. */
  private static final long LONGEST_PAUSE = TimeUnit.MINUTES.toNanos(1);

  private final Loop loop;
  private final Function<Credential, Future<LoginResult>> trial;
  private @Nullable Credential current;
  private @Nullable PgError refusal;
  private long answeredAt;
  private long nextTrialAt;
  private long pause = ANSWER_STANDS;
  private boolean trying;
  private boolean mayExpire;
  private boolean hasClients;

  /** {@code trial} logs in and out again. */
  PoolCredential(Loop loop, Function<Credential, Future<LoginResult>> trial) {
    this.loop = loop;
    this.trial = trial;
  }

  /** Null until a login has succeeded. */
  @Nullable Credential get() {
    return current;
  }

  /** Takes on the credential of a client that is being admitted. */
  void proven(Credential credential, LoginResult login) {
    current = credential;
    hasClients = true;
    accepted(credential, login);
  }

  void hasClients(boolean any) {
    hasClients = any;
  }

  void accepted(Credential credential, LoginResult login) {
    if (credential.equals(current)) {
      refusal = null;
      answeredAt = loop.now();
      nextTrialAt = answeredAt;
      pause = ANSWER_STANDS;
      // PostgreSQL wants a password in clear to pass it on, as it does a cloud's token.
      mayExpire = login.passwordInClear() && credential instanceof Credential.Password;
    }
  }

  /** A stranger's wrong password says nothing about the pool's. */
  void failed(Credential credential, PgError error) {
    if (credential.equals(current) && !Outage.isTemporary(error)) {
      refusal = error;
      answeredAt = loop.now();
    }
  }

  /** What a login would be told, if one has just been refused. */
  @Nullable PgError recentRefusal() {
    return loop.now() - answeredAt < ANSWER_STANDS ? refusal : null;
  }

  @Nullable PgError refusal() {
    return refusal;
  }

  @Override
  public boolean isRuledOut() {
    return hasClients && refusal != null;
  }

  @Override
  public boolean isAssuredLater() {
    return !(hasClients && mayExpire) && isAssured();
  }

  @Override
  public boolean isAssured() {
    Credential credential = current;
    long now = loop.now();
    if (!hasClients
        || credential == null
        || (refusal == null && now - answeredAt < ANSWER_STANDS)) {
      return true;
    }
    if (!trying && now - nextTrialAt >= 0) {
      trying = true;
      // Not from within the pool, which a login may ask for room.
      loop.after(0, () -> tryOut(credential));
    }
    return false;
  }

  private void tryOut(Credential credential) {
    trial
        .apply(credential)
        .andThen(done -> trying = false)
        .onComplete(
            login -> accepted(credential, login),
            failure -> {
              failed(credential, PgError.from(failure));
              nextTrialAt = loop.now() + pause;
              pause = Math.min(LONGEST_PAUSE, 2 * pause);
            });
  }
}
