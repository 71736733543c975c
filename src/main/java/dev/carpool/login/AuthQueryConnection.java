package dev.carpool.login;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.connect.ConnectAttempt;
import dev.carpool.connect.SlotClaim;
import dev.carpool.pool.Purpose;
import dev.carpool.topology.Backend;
import dev.carpool.transport.Loop;
import dev.carpool.transport.ServerTrust;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.buffer.Buffer;
import io.vertx.core.net.ClientSSLOptions;
import io.vertx.core.net.PemKeyCertOptions;
import io.vertx.core.net.TrustOptions;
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
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * The connection that runs {@code auth_query}. It counts toward {@code max_server_connections}, and
 * closes when it is idle, when its slot is wanted or when its host is superseded. Owned by one
 * event loop.
 */
final class AuthQueryConnection {
  private static final long IDLE_NANOS = TimeUnit.SECONDS.toNanos(5);
  private static final long REVIEW_MILLIS = 50;

  /** A connection that could not be opened is not tried again sooner, however many clients ask. */
  static final long RETRY_MILLIS = 250;

  /** All that the driver says of a server that has not offered TLS. */
  private static final String NO_TLS = "Postgres Server does not handle SSL connection";

  /** One that is {@code forConsole} takes no slot, so that an operator gets in at the cap. */
  record Target(BackendConfig backend, String database, String user, boolean forConsole) {}

  private final Context context;
  private final Loop loop;
  private final Backend backend;
  private final Target target;
  private final Supplier<String> password;
  private final Consumer<AuthQueryConnection> onClose;
  private final SlotClaim slot;
  private final Future<PgConnection> connection;

  private long usedAt;
  private int queries;
  private boolean closed;

  /**
   * Starts to connect.
   *
   * @param password may block
   * @param patience the longest wait for a slot; zero is no limit
   */
  AuthQueryConnection(
      Context context,
      Backend backend,
      Target target,
      Supplier<String> password,
      Duration patience,
      Consumer<AuthQueryConnection> onClose) {
    this.context = context;
    this.loop = Loop.of(context);
    this.backend = backend;
    this.target = target;
    this.password = password;
    this.onClose = onClose;
    usedAt = loop.now();
    slot = new SlotClaim(loop, List.of(backend.cap()), Purpose.ERRAND, null, () -> {});
    // Until the probes have chosen a host, the first that answers will do.
    connection =
        (target.forConsole ? Future.<Void>succeededFuture() : slot.await(patience))
            .compose(
                held ->
                    ConnectAttempt.firstHost(
                        backend.hosts(target.backend()), this::connect, any -> true));
    connection.onFailure(
        cause -> {
          slot.release();
          loop.after(RETRY_MILLIS, this::close);
        });
  }

  Future<RowSet<Row>> query(String sql, String user) {
    queries++;
    return connection
        .compose(
            opened ->
                opened
                    .preparedQuery(sql)
                    .execute(Tuple.of(user))
                    .timeout(target.backend().connectTimeout().toMillis(), TimeUnit.MILLISECONDS)
                    .onFailure(
                        cause -> {
                          if (!(cause instanceof PgException e
                              && e.getSeverity().equals("ERROR"))) {
                            close();
                          }
                        }))
        .andThen(
            done -> {
              queries--;
              usedAt = loop.now();
            });
  }

  private Future<PgConnection> connect(HostPort host) {
    Future<PgConnection> connecting =
        context
            .executeBlocking(() -> options(target, host, password.get()), false)
            .compose(this::logIn);
    return connecting
        .timeout(target.backend().connectTimeout().toMillis(), TimeUnit.MILLISECONDS)
        .onSuccess(
            opened -> {
              opened.closeHandler(ended -> close());
              // Left to itself, the driver logs notices and the end of an idle connection.
              opened.exceptionHandler(cause -> close());
              opened.noticeHandler(notice -> {});
              loop.after(REVIEW_MILLIS, () -> review(host));
            })
        .onFailure(cause -> connecting.onSuccess(PgConnection::close));
  }

  /** Logs in. The driver's own "prefer" would go on in plain text after any failure of TLS. */
  private Future<PgConnection> logIn(PgConnectOptions options) {
    if (options.getSslMode() != SslMode.PREFER) {
      return PgConnection.connect(context.owner(), options);
    }
    return logInWith(SslMode.REQUIRE, options)
        .recover(
            failure ->
                NO_TLS.equals(failure.getMessage())
                    ? logInWith(SslMode.DISABLE, options)
                    : Future.failedFuture(failure));
  }

  private Future<PgConnection> logInWith(SslMode mode, PgConnectOptions options) {
    return PgConnection.connect(context.owner(), new PgConnectOptions(options).setSslMode(mode));
  }

  void closeIfIdle() {
    if (queries == 0) {
      close();
    }
  }

  private void review(HostPort host) {
    if (queries == 0
        && (loop.now() - usedAt > IDLE_NANOS
            || backend.cap().isContended()
            || backend.isSuperseded(host, target.backend()))) {
      close();
    } else if (!closed) {
      loop.after(REVIEW_MILLIS, () -> review(host));
    }
  }

  private void close() {
    if (!closed) {
      closed = true;
      onClose.accept(this);
      connection.compose(PgConnection::close).onComplete(done -> slot.release());
    }
  }

  private static PgConnectOptions options(Target target, HostPort host, String password)
      throws IOException {
    BackendTls tls = target.backend().tls().toward(host);
    SslMode mode = SslMode.valueOf(tls.mode().name());
    ClientSSLOptions ssl =
        new ClientSSLOptions()
            .setEnabledSecureTransportProtocols(Set.copyOf(tls.minVersion().andLater()))
            .setHostnameVerificationAlgorithm(mode == SslMode.VERIFY_FULL ? "HTTPS" : "");
    if (tls.rootCert() != null) {
      ssl.setTrustOptions(TrustOptions.wrap(ServerTrust.load(tls)));
    } else {
      ssl.setTrustAll(!tls.mode().verifies());
    }
    // Values, not paths, because Vert.x would not notice a file that is rotated in place.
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
}
