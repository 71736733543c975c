package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Admits a client only on a real login with its credential that is at most ten seconds old, because
 * pooled connections outlive a changed password, NOLOGIN and REVOKE CONNECT. One login runs at a
 * time, and takes no pool slot. One for each pool, on its event loop.
 */
public final class LoginCheck {
  static final String APPLICATION_NAME = "carpool: login check";
  private static final String SET_NAME = "SET application_name = '" + APPLICATION_NAME + "'";
  private static final long VALID_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** For a backend that is terminated between the login and its first answer. */
  private static final int MAX_TRIES = 3;

  /** Each backend counts its own changes, so the count says nothing about another. */
  private record Proof(
      Credential credential, boolean passwordChecked, long at, Backend backend, long changes) {}

  private final ServerConnector connector;
  private @Nullable Proof proof;

  // The limit on logins in progress bounds both.
  private final Map<Credential, Future<Proof>> pending = new HashMap<>();
  private final Queue<Runnable> turns = new ArrayDeque<>();
  private boolean busy;
  private boolean advancing;

  public LoginCheck(ServerConnector connector) {
    this.connector = connector;
  }

  /**
   * Succeeds if PostgreSQL accepts the credential; the pool then has its {@code SessionDefaults}.
   *
   * @param mustCheckPassword nobody but PostgreSQL vouches for the client
   */
  public Future<Void> prove(Credential credential, boolean mustCheckPassword) {
    return find(credential)
        .compose(
            proven ->
                proven.passwordChecked || !mustCheckPassword
                    ? Future.succeededFuture()
                    : Future.failedFuture(unchecked(connector.config().user())));
  }

  /** Runs a login of Carpool's own when those before it have ended. */
  <T> Future<T> inTurn(Supplier<Future<T>> login) {
    Promise<T> result = Promise.promise();
    turns.add(
        () ->
            Future.succeededFuture()
                .compose(now -> login.get())
                .onComplete(
                    outcome -> {
                      result.handle(outcome);
                      busy = false;
                      advance();
                    }));
    advance();
    return result.future();
  }

  /** A loop, because thousands of turns may each end at once. */
  private void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    while (!busy && !turns.isEmpty()) {
      busy = true;
      turns.remove().run();
    }
    advancing = false;
  }

  /** Clients that arrive together with one credential share one login, and its refusal. */
  private Future<Proof> find(Credential credential) {
    Proof known = fresh(credential);
    Future<Proof> found = known != null ? Future.succeededFuture(known) : pending.get(credential);
    if (found == null) {
      found = inTurn(() -> logIn(credential, MAX_TRIES));
      pending.put(credential, found);
      found.onComplete(done -> pending.remove(credential));
    }
    return found;
  }

  private @Nullable Proof fresh(Credential credential) {
    Proof last = proof;
    return last != null
            && last.credential.equals(credential)
            && connector.loop().now() - last.at < VALID_NANOS
            && connector.loop().now() - last.at < last.backend.roleHoldsFor()
            && last.backend == connector.backend()
            && last.changes == connector.changes().get()
        ? last
        : null;
  }

  private Future<Proof> logIn(Credential credential, int tries) {
    long began = connector.loop().now();
    Backend backend = connector.backend();
    long changes = connector.changes().get();
    return connector
        .open(credential, Map.of())
        .compose(
            session -> {
              ServerConnection server = connector.adopt(session);
              return connector
                  .learnDefaults(server)
                  .map(new Proof(credential, session.passwordChecked(), began, backend, changes))
                  // In the same turn: a pool that knows its defaults may open connections at any
                  // tick.
                  .map(this::accepted)
                  .compose(proven -> name(server).map(proven))
                  .andThen(done -> server.close())
                  .recover(
                      lost ->
                          tries > 1 && Outage.isTemporary(PgError.from(lost))
                              ? logIn(credential, tries - 1)
                              : Future.failedFuture(lost));
            })
        .onFailure(failure -> refused(credential, PgError.from(failure)));
  }

  /** Not in the startup packet, because the session defaults must show the default name. */
  private static Future<Void> name(ServerConnection server) {
    return new InternalQuery(server).once(SET_NAME).send().otherwiseEmpty();
  }

  private Proof accepted(Proof next) {
    proof = next;
    connector.credential(next.credential);
    return next;
  }

  /** A stranger's wrong password says nothing about the connections that are open. */
  private void refused(Credential credential, PgError error) {
    if (proof != null && proof.credential.equals(credential) && !Outage.isTemporary(error)) {
      proof = null;
      connector.pool().retireAll();
    }
  }

  /** The refusal for a client whose password nobody has checked. */
  public static PgError unchecked(String user) {
    return PgError.fatal(
            SqlState.INVALID_AUTHORIZATION,
            "PostgreSQL did not check the password of user \"%s\", so Carpool cannot vouch for it"
                .formatted(user))
        .withHint(
            "Make pg_hba.conf ask Carpool's address for a password, or set auth_file, or set"
                + " auth_type to trust.");
  }
}
