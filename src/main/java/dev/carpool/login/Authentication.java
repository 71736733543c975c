package dev.carpool.login;

import dev.carpool.auth.AuthFile;
import dev.carpool.auth.Credential;
import dev.carpool.auth.Credential.Md5Hash;
import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.Md5;
import dev.carpool.auth.Peer;
import dev.carpool.auth.ScramVerifier;
import dev.carpool.auth.StoredPassword;
import dev.carpool.auth.StoredPassword.Hashed;
import dev.carpool.auth.StoredPassword.Plain;
import dev.carpool.config.AuthType;
import dev.carpool.config.Config;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.config.Unlisted;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.SocketOwner;
import io.vertx.core.Future;
import java.util.Optional;

/** Runs the login method that the rules chose for one client. Owned by the channel's event loop. */
final class Authentication {
  /** What came of it: a secret to log in to PostgreSQL with, and whether it is still unchecked. */
  record Proof(Credential secret, boolean provenByBackend) {
    /** Carpool's own password never stands in for one that nobody has checked. */
    Credential credential(PoolConfig pool) {
      if (!provenByBackend && pool.backendPasswordCommand() != null) {
        return new Credential.Command(pool.backendPasswordCommand());
      }
      return provenByBackend || pool.backendPasswordFile() == null
          ? secret
          : new Credential.PasswordFile(pool.backendPasswordFile());
    }
  }

  private final Prompts prompts;
  private final Security security;
  private final LoginServices services;
  private final Peer peer;

  /** Why the password will be refused, for the log. */
  private String fault = "the password is wrong";

  /** The client is challenged with a made-up password, and is refused whatever it answers. */
  private boolean decoy;

  Authentication(Prompts prompts, Security security, LoginServices services, Peer peer) {
    this.prompts = prompts;
    this.security = security;
    this.services = services;
    this.peer = peer;
  }

  /** Runs a method; {@code local} says that the connection never leaves this host. */
  Future<Proof> run(AuthType method, boolean local) {
    Config config = security.config();
    String role = config.backendUser(peer.database()).orElse(null);
    if (role == null) {
      return identify(method, local);
    }
    // Loading refuses a rule that would let a client in unchecked. A rule for replication escapes
    // that test, since it names no database.
    if (!method.isCheckedByCarpool(config.storesPasswords(peer.database()))
        || peer.physicalReplication()) {
      throw PgError.fatal(
          SqlState.INVALID_AUTHORIZATION,
          "database \""
              + peer.database()
              + "\" has a backend_user, which this kind of login may not become");
    }
    return identify(method, local)
        .compose(
            proof ->
                role.equals(peer.user())
                    ? Future.succeededFuture(proof)
                    : authFile().map(file -> own(file.find(role))));
  }

  private Future<Proof> identify(AuthType method, boolean local) {
    if (method == AuthType.TRUST || method == AuthType.CERT) {
      return withoutPassword(method);
    }
    if (method == AuthType.PEER) {
      return socketOwner();
    }
    if (method == AuthType.TOKEN) {
      return token();
    }
    if (method.isCheckedByCarpool(security.config().storesPasswords(peer.database()))) {
      return lookUp().compose(stored -> check(method, stored)).map(this::accept);
    }
    if (method != AuthType.PASSWORD && !local && !peer.tls()) {
      throw new Refusal(
          RefusalReason.TLS_REQUIRED,
          PgError.fatal(
                  SqlState.INVALID_AUTHORIZATION,
                  "Carpool does not ask for a password over an unencrypted network connection")
              .withHint(
                  "Set tls_cert_file and connect with TLS, or set auth_file or auth_query to use"
                      + " SCRAM. On a network that you trust, set auth_type to password."));
    }
    return prompts.cleartext().map(password -> new Proof(password, true));
  }

  private Future<Proof> socketOwner() {
    boolean onSocket = peer.address() == null;
    return services
        .context()
        .executeBlocking(() -> onSocket && SocketOwner.is(prompts.channel(), peer.user()), false)
        .compose(
            same -> {
              if (!same) {
                throw new Refusal(
                    RefusalReason.HBA,
                    PgError.fatal(
                        SqlState.INVALID_AUTHORIZATION,
                        "Peer authentication failed for user \"" + peer.user() + "\""),
                    onSocket
                        ? "the client runs as another user"
                        : "the client is not on a Unix socket");
              }
              return withoutPassword(AuthType.PEER);
            });
  }

  private Future<Proof> token() {
    if (!peer.tls() && peer.address() != null) {
      throw new Refusal(
          RefusalReason.TLS_REQUIRED,
          PgError.fatal(SqlState.INVALID_AUTHORIZATION, "a token may only be sent over TLS"));
    }
    return prompts
        .cleartext()
        .compose(
            token ->
                services.hashing().run(() -> security.tokens().fault(token.bytes(), peer.user())))
        .compose(
            problem -> {
              if (problem.isPresent()) {
                throw Refusal.wrongPassword(RefusalReason.TOKEN, peer.user(), problem.get());
              }
              return withoutPassword(AuthType.TOKEN);
            });
  }

  /** The client has given no password, so PostgreSQL gets the stored one, if that can do. */
  private Future<Proof> withoutPassword(AuthType method) {
    // The console has lists of its own, which are enough once the name is proven.
    boolean anyUser =
        security.config().get(Settings.UNLISTED_USERS) == Unlisted.ALLOW
            || (method != AuthType.TRUST && Config.CONSOLE_NAMES.contains(peer.database()));
    return authFile()
        .compose(
            file ->
                anyUser || file.lists(peer.user())
                    ? Future.succeededFuture(own(file.find(peer.user())))
                    : lookUp().map(this::ownIfKnown));
  }

  private Proof ownIfKnown(StoredPassword stored) {
    if (decoy) {
      throw new Refusal(
          RefusalReason.OTHER,
          PgError.fatal(
              SqlState.INVALID_AUTHORIZATION,
              "authentication failed for user \"" + peer.user() + "\""),
          fault + ", and unlisted_users is refuse");
    }
    return own(Optional.of(stored));
  }

  private static Proof own(Optional<StoredPassword> found) {
    StoredPassword stored = found.orElse(null);
    if (stored instanceof Plain plain) {
      return new Proof(plain.password(), false);
    }
    return new Proof(stored instanceof Hashed md5 ? md5.hash() : Credential.NONE, false);
  }

  /** An unknown user gets somebody else's kind of challenge, and is refused at the usual point. */
  private Future<StoredPassword> lookUp() {
    return authFile()
        .compose(
            file -> {
              Optional<StoredPassword> listed = file.find(peer.user());
              if (listed.isPresent()) {
                return Future.succeededFuture(listed.get());
              }
              if (security.config().authQuery(peer.database()).isEmpty()) {
                return Future.succeededFuture(
                    decoy(file.typical(), "not in auth_file, and this database has no auth_query"));
              }
              return services
                  .authQuery()
                  .find(security.config(), file, peer.database(), peer.user())
                  .map(
                      found ->
                          found.orElseGet(
                              () ->
                                  decoy(
                                      services.authQuery().typical(),
                                      "auth_query found no valid password")));
            });
  }

  private StoredPassword decoy(Optional<StoredPassword> model, String reason) {
    decoy = true;
    fault = reason;
    return StoredPassword.decoy(peer.user(), model);
  }

  private Future<Optional<Credential>> check(AuthType method, StoredPassword stored) {
    if (method == AuthType.PASSWORD) {
      return prompts
          .cleartext()
          .compose(given -> matches(given, stored).map(right -> onlyIf(right, given)));
    }
    if (stored instanceof ScramVerifier verifier) {
      return prompts.scram(verifier).map(keys -> keys.map(Credential.class::cast));
    }
    if (stored instanceof Plain plain) {
      Password password = plain.password();
      if (method == AuthType.MD5) {
        return prompts.md5(Md5.hash(password, peer.user())).map(right -> onlyIf(right, password));
      }
      return (decoy
              ? Future.succeededFuture(ScramVerifier.decoy(peer.user()))
              : services.hashing().verifier(peer.user(), password))
          .compose(prompts::scram)
          .map(keys -> onlyIf(keys.isPresent(), password));
    }
    if (method == AuthType.SCRAM_SHA_256) {
      return check(method, decoy(Optional.empty(), decoy ? fault : "only an MD5 hash is stored"));
    }
    Md5Hash hash = ((Hashed) stored).hash();
    return prompts.md5(hash).map(right -> onlyIf(right, hash));
  }

  private Future<Boolean> matches(Password given, StoredPassword stored) {
    if (stored instanceof ScramVerifier verifier) {
      return services.hashing().matches(given, verifier);
    }
    return Future.succeededFuture(
        stored instanceof Hashed md5
            ? Md5.hash(given, peer.user()).equals(md5.hash())
            : stored.equals(new Plain(given)));
  }

  private Proof accept(Optional<Credential> proven) {
    if (proven.isEmpty()) {
      services.authQuery().forget(peer.user());
    }
    return proven
        .filter(credential -> !decoy)
        .map(credential -> new Proof(credential, false))
        .orElseThrow(() -> Refusal.wrongPassword(RefusalReason.PASSWORD, peer.user(), fault));
  }

  private Future<AuthFile> authFile() {
    return security.authFile().get(services.context());
  }

  private static Optional<Credential> onlyIf(boolean right, Credential credential) {
    return right ? Optional.of(credential) : Optional.empty();
  }
}
