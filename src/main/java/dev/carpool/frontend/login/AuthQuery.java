package dev.carpool.frontend.login;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.auth.AuthFile;
import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.SecretFiles;
import dev.carpool.auth.StoredPassword;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.net.ClientSSLOptions;
import io.vertx.core.net.PemKeyCertOptions;
import io.vertx.core.net.PemTrustOptions;
import io.vertx.pgclient.PgConnectOptions;
import io.vertx.pgclient.PgConnection;
import io.vertx.pgclient.PgException;
import io.vertx.pgclient.SslMode;
import io.vertx.sqlclient.Row;
import io.vertx.sqlclient.RowSet;
import io.vertx.sqlclient.Tuple;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;

/**
 * Runs {@code auth_query} on one connection per backend, which is closed when idle. Owned by one
 * event loop.
 *
 * <p>Nothing is cached: SCRAM needs the current salt before the client has said anything, so a
 * cache would refuse a new password. The user name, as a parameter, is all that a client supplies.
 */
final class AuthQuery {
  private static final long IDLE_MILLIS = 5000;
  private static final int MAX_WAITING = 4096;

  /** A connection that could not be opened is not tried again sooner, however many clients ask. */
  private static final long RETRY_MILLIS = 500;

  private record Target(BackendConfig backend, String database, String user) {}

  private final Context context;
  private final Map<Target, Link> links = new HashMap<>();
  private Optional<StoredPassword> typical = Optional.empty();
  private int waiting;

  AuthQuery(Context context) {
    this.context = context;
  }

  /** Empty if the query finds no row, or a null password. */
  Future<Optional<StoredPassword>> find(
      Config config, AuthFile file, String database, String user) {
    if (waiting >= MAX_WAITING) {
      throw PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "too many logins wait for auth_query");
    }
    Target target =
        new Target(
            config.pool(database, user).backend(),
            config.get(Settings.AUTH_DATABASE),
            config.get(Settings.AUTH_USER).orElseThrow());
    waiting++;
    return query(target, config, file, user)
        // The connection may have died while idle.
        .recover(first -> query(target, config, file, user))
        .andThen(done -> waiting--)
        .map(this::read)
        .recover(
            cause ->
                Future.failedFuture(
                    new Refusal(
                        RefusalReason.AUTH_QUERY,
                        PgError.fatal(SqlState.CONNECTION_FAILURE, "auth_query failed")
                            .withHint("Carpool's log has the cause."),
                        cause instanceof PgException refused
                            ? refused.getErrorMessage()
                            : String.valueOf(cause.getMessage()))));
  }

  /** The last password found, whose form the challenge for an unknown user imitates. */
  Optional<StoredPassword> typical() {
    return typical;
  }

  private Future<RowSet<Row>> query(Target target, Config config, AuthFile file, String user) {
    return links
        .computeIfAbsent(target, absent -> new Link(target, connect(target, config, file, 0)))
        .query(config.get(Settings.AUTH_QUERY).orElseThrow(), user);
  }

  private Optional<StoredPassword> read(RowSet<Row> rows) {
    if (rows.size() > 1 || rows.columnsNames().size() != 2) {
      throw new IllegalStateException("it must return at most one row, of a name and a password");
    }
    Optional<StoredPassword> found =
        rows.stream()
            .findFirst()
            .map(row -> row.getString(1))
            .filter(secret -> !secret.isEmpty())
            .map(StoredPassword::parse);
    typical = found.or(() -> typical);
    return found;
  }

  /** Roles are the same on every host of a backend, so the first that answers will do. */
  private Future<PgConnection> connect(Target target, Config config, AuthFile file, int index) {
    BackendConfig backend = target.backend();
    Future<PgConnection> opening =
        context
            .executeBlocking(
                () -> options(target, backend.hosts().get(index), password(target, config, file)),
                false)
            .compose(options -> PgConnection.connect(context.owner(), options));
    return opening
        .timeout(backend.connectTimeout().toMillis(), TimeUnit.MILLISECONDS)
        .recover(
            cause -> {
              opening.onSuccess(PgConnection::close);
              return index + 1 < backend.hosts().size()
                  ? connect(target, config, file, index + 1)
                  : Future.failedFuture(cause);
            });
  }

  private static String password(Target target, Config config, AuthFile file) {
    Optional<Password> listed =
        file.find(target.user())
            .filter(StoredPassword.Plain.class::isInstance)
            .map(stored -> ((StoredPassword.Plain) stored).password());
    return config
        .get(Settings.AUTH_PASSWORD_FILE)
        .map(SecretFiles::password)
        .or(() -> listed)
        .map(password -> new String(password.bytes().reveal(), UTF_8))
        .orElse("");
  }

  private static PgConnectOptions options(Target target, HostPort host, String password)
      throws IOException {
    BackendTls tls = target.backend().tls();
    SslMode mode = SslMode.valueOf(tls.mode().name());
    ClientSSLOptions ssl =
        new ClientSSLOptions()
            .setHostnameVerificationAlgorithm(mode == SslMode.VERIFY_FULL ? "HTTPS" : "");
    // Values, not paths, because Vert.x would not notice a file that is rotated in place.
    if (tls.rootCert() != null) {
      ssl.setTrustOptions(new PemTrustOptions().addCertValue(contents(tls.rootCert())));
    } else {
      ssl.setTrustAll(mode != SslMode.VERIFY_CA && mode != SslMode.VERIFY_FULL);
    }
    if (tls.cert() != null && tls.key() != null) {
      ssl.setKeyCertOptions(
          new PemKeyCertOptions()
              .setCertValue(contents(tls.cert()))
              .setKeyValue(contents(tls.key())));
    }
    return new PgConnectOptions()
        .setHost(host.host())
        .setPort(host.port())
        .setDatabase(target.database())
        .setUser(target.user())
        .setPassword(password)
        .setSslMode(mode)
        .setSslOptions(ssl)
        .setCachePreparedStatements(true)
        .addProperty("application_name", "carpool: auth_query");
  }

  private static Buffer contents(Path file) throws IOException {
    return Buffer.buffer(Files.readAllBytes(file));
  }

  private final class Link {
    private final Target target;
    private final Future<PgConnection> connection;
    private boolean used;

    Link(Target target, Future<PgConnection> connection) {
      this.target = target;
      this.connection = connection;
      connection.onComplete(
          opened -> {
            opened.closeHandler(closed -> links.remove(target, this));
            // Left to itself, the client logs notices and the end of an idle connection.
            opened.exceptionHandler(cause -> close());
            opened.noticeHandler(notice -> {});
            closeWhenIdle();
          },
          cause -> context.owner().setTimer(RETRY_MILLIS, id -> close()));
    }

    Future<RowSet<Row>> query(String sql, String user) {
      used = true;
      return connection.compose(
          opened ->
              opened
                  .preparedQuery(sql)
                  .execute(Tuple.of(user))
                  .timeout(target.backend().connectTimeout().toMillis(), TimeUnit.MILLISECONDS)
                  .onFailure(
                      cause -> {
                        if (!(cause instanceof PgException e && e.getSeverity().equals("ERROR"))) {
                          close();
                        }
                      }));
    }

    private void closeWhenIdle() {
      used = false;
      context
          .owner()
          .setTimer(
              IDLE_MILLIS,
              id -> {
                if (used) {
                  closeWhenIdle();
                } else {
                  close();
                }
              });
    }

    private void close() {
      links.remove(target, this);
      connection.onSuccess(PgConnection::close);
    }
  }
}
