package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.pool.Purpose;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Admits a client only on a real login with its credential that began less than a second before the
 * client asked, because pooled connections outlive a changed password, NOLOGIN and REVOKE CONNECT,
 * and nothing that a role may read shows a changed password. One login runs at a time, and takes no
 * pool slot. One for each pool, on its event loop.
 */
public final class LoginCheck {
  static final String APPLICATION_NAME = "carpool: login check";
  private static final String SET_NAME = "SET application_name = '" + APPLICATION_NAME + "'";
  private static final long VALID_NANOS = TimeUnit.SECONDS.toNanos(1);

  /**
   * A client that finds an older proof has it renewed, so that a busy pool's clients never wait.
   */
  private static final long RENEW_NANOS = TimeUnit.MILLISECONDS.toNanos(700);

  /** For a backend that is terminated between the login and its first answer. */
  private static final int MAX_TRIES = 3;

  /** Each backend counts its own changes, so the count says nothing about another. */
  private record Proof(
      Credential credential, boolean passwordChecked, long at, Backend backend, long changes) {}

  private final ServerConnector connector;
  private final DefaultsCheck defaults;
  private final Turns turns;
  private @Nullable Proof proof;

  /** The limit on logins in progress bounds it. */
  private final Map<Credential, Future<Proof>> pending = new HashMap<>();

  public LoginCheck(ServerConnector connector) {
    this.connector = connector;
    defaults = new DefaultsCheck(connector);
    turns = new Turns(connector.loop(), 1, 0);
  }

  /**
   * Succeeds if PostgreSQL accepts the credential; the pool then has its {@code SessionDefaults}.
   *
   * @param mustCheckPassword nobody but PostgreSQL vouches for the client
   */
  public Future<Void> prove(Credential credential, boolean mustCheckPassword) {
    return find(credential, connector.loop().now())
        .compose(
            proven ->
                proven.passwordChecked || !mustCheckPassword
                    ? Future.succeededFuture()
                    : Future.failedFuture(unchecked(connector.config().user())));
  }

  /** Runs a login of Carpool's own when those before it have ended. */
  <T> Future<T> inTurn(Supplier<Future<T>> login) {
    return turns.run(login);
  }

  private Future<Proof> find(Credential credential, long askedAt) {
    Proof last = proof;
    if (last != null
        && last.credential.equals(credential)
        && askedAt - last.at < VALID_NANOS
        && askedAt - last.at < last.backend.roleHoldsFor()
        && last.backend == connector.backend()
        && last.changes == connector.changes().get()) {
      if (askedAt - last.at >= RENEW_NANOS && turns.isQuiet() && connector.checks().isQuiet()) {
        var unused = renew(credential);
      }
      return Future.succeededFuture(last);
    }
    // A login that was under way may have been accepted long ago.
    return renew(credential)
        .compose(
            next ->
                askedAt - next.at < VALID_NANOS ? Future.succeededFuture(next) : renew(credential));
  }

  /** Clients that arrive together with one credential share one login, and its refusal. */
  private Future<Proof> renew(Credential credential) {
    Future<Proof> shared = pending.get(credential);
    if (shared != null) {
      return shared;
    }
    Promise<Proof> next = Promise.promise();
    pending.put(credential, next.future());
    inTurn(() -> connector.checks().run(() -> logIn(credential, MAX_TRIES)))
        .andThen(done -> pending.remove(credential))
        .onComplete(next);
    return next.future();
  }

  private Future<Proof> logIn(Credential credential, int tries) {
    long began = connector.loop().now();
    Backend backend = connector.backend();
    long changes = connector.changes().get();
    return connector
        .open(credential, Map.of(), Purpose.ERRAND)
        .compose(
            session -> {
              ServerConnection server = connector.adopt(session);
              var next = new Proof(credential, session.passwordChecked(), began, backend, changes);
              Future<Proof> checked =
                  defaults
                      .run(server, began)
                      .compose(
                          current -> {
                            // In the same turn: a pool that knows its defaults may open connections
                            // at any tick.
                            proof = next;
                            connector.proven(credential, session);
                            return connector.defaults.identities.unlessReplaced(
                                name(server).map(next));
                          });
              return connector
                  .inTime(server, checked)
                  .andThen(done -> server.close())
                  .recover(
                      lost ->
                          tries > 1 && Outage.isTemporary(PgError.from(lost))
                              ? logIn(credential, tries - 1)
                              : Future.failedFuture(lost));
            })
        .onFailure(failure -> refused(credential, PgError.from(failure)));
  }

  /**
   * Names the connection. The startup packet cannot, because the session defaults must show the
   * default name.
   */
  private static Future<Void> name(ServerConnection server) {
    return new InternalQuery(server).once(SET_NAME).send().otherwiseEmpty();
  }

  private void refused(Credential credential, PgError error) {
    if (proof != null && proof.credential.equals(credential) && !Outage.isTemporary(error)) {
      proof = null;
    }
    connector.credential.failed(credential, error);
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
