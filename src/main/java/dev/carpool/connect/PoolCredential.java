package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.pool.Replacement;
import dev.carpool.protocol.PgError;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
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

  /**
   * How long a new client goes without a connection. Most run something before then, on a
   * connection that is opened to suit them.
   */
  private static final long FIRST_CONNECTION_DELAY = TimeUnit.SECONDS.toNanos(5);

  private final Loop loop;
  private final BooleanSupplier serverHasRoom;
  private final Function<Credential, Future<LoginResult>> trial;
  private @Nullable Credential current;
  private @Nullable PgError refusal;
  private long answeredAt;
  private long nextTrialAt;
  private long pause = ANSWER_STANDS;
  private boolean trying;
  private boolean mayExpire;
  private boolean hasClients;

  /** Whether a client has logged in, and when, since the pool last had a connection. */
  private boolean unconnected;

  private long unconnectedSince;

  /** {@code trial} logs in and out again. */
  PoolCredential(
      Loop loop, Function<Credential, Future<LoginResult>> trial, BooleanSupplier serverHasRoom) {
    this.serverHasRoom = serverHasRoom;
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
    unconnectedSince = unconnected ? unconnectedSince : loop.now();
    unconnected = true;
    accepted(credential, login);
  }

  void copy(PoolCredential other) {
    if (!Objects.equals(current, other.current)) {
      current = other.current;
      refusal = null;
    }
  }

  void hasClients(boolean any) {
    hasClients = any;
  }

  /**
   * Whether to open a connection for clients that have logged in and run nothing. It says so once;
   * call it at each tick.
   */
  boolean wantsFirstConnection(boolean hasNone) {
    unconnected &= hasClients && hasNone;
    if (!unconnected || loop.now() - unconnectedSince < FIRST_CONNECTION_DELAY) {
      return false;
    }
    unconnected = false;
    return refusal == null && keepsOne();
  }

  /**
   * Whether the pool keeps a connection for its idle clients, since any password may change unseen.
   * But idle pools must not fill the server, since those who do not come through this process could
   * not make them give way.
   */
  private boolean keepsOne() {
    return hasClients && (mayExpire || serverHasRoom.getAsBoolean());
  }

  void accepted(Credential credential, LoginResult login) {
    if (credential.equals(current)) {
      refusal = null;
      answeredAt = loop.now();
      nextTrialAt = answeredAt;
      pause = ANSWER_STANDS;
      // PostgreSQL wants a password in clear to pass it on, as it does a cloud's token.
      mayExpire =
          login.passwordInClear()
              && (credential instanceof Credential.Password
                  || credential instanceof Credential.Command);
    }
  }

  /** Records a failed login. A stranger's wrong password says nothing about the pool's. */
  void failed(Credential credential, PgError error) {
    if (credential.equals(current) && Outage.isRefusal(error)) {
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
    return !keepsOne() && isAssured();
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
