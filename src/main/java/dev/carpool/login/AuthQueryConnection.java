package dev.carpool.login;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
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
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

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

  record Target(BackendConfig backend, String database, String user) {}

  private final Context context;
  private final Backend backend;
  private final Target target;
  private final Supplier<String> password;
  private final Consumer<AuthQueryConnection> onClose;
  private final ConnectionCap.Claim claim = new ConnectionCap.Claim(true, () -> {});
  private final Future<PgConnection> connection;
  private ConnectionCap.@Nullable Slot slot;
  private long usedAt = System.nanoTime();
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
    this.backend = backend;
    this.target = target;
    this.password = password;
    this.onClose = onClose;
    connection =
        awaitSlot(patience, usedAt).compose(granted -> connect(backend.hosts(target.backend())));
    connection.onFailure(
        cause -> {
          releaseSlot();
          context.owner().setTimer(RETRY_MILLIS, id -> close());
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
              usedAt = System.nanoTime();
            });
  }

  private Future<Void> awaitSlot(Duration patience, long since) {
    slot = backend.cap().ask(claim, since, 1, Integer.MAX_VALUE);
    if (slot != null) {
      return Future.succeededFuture();
    }
    if (!patience.isZero() && System.nanoTime() - since >= patience.toNanos()) {
      backend.cap().withdraw(claim);
      return Future.failedFuture(
          PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "max_server_connections leaves no room"));
    }
    return context.owner().timer(REVIEW_MILLIS).compose(later -> awaitSlot(patience, since));
  }

  /** Until the probes have chosen a host, the first that answers will do. */
  private Future<PgConnection> connect(List<HostPort> hosts) {
    HostPort host = hosts.get(0);
    Future<PgConnection> opening =
        context
            .executeBlocking(() -> options(target, host, password.get()), false)
            .compose(options -> PgConnection.connect(context.owner(), options));
    return opening
        .timeout(target.backend().connectTimeout().toMillis(), TimeUnit.MILLISECONDS)
        .onSuccess(
            opened -> {
              opened.closeHandler(ended -> close());
              // Left to itself, the client logs notices and the end of an idle connection.
              opened.exceptionHandler(cause -> close());
              opened.noticeHandler(notice -> {});
              reviewLater(host);
            })
        .recover(
            cause -> {
              opening.onSuccess(PgConnection::close);
              return hosts.size() > 1
                  ? connect(hosts.subList(1, hosts.size()))
                  : Future.failedFuture(cause);
            });
  }

  private void reviewLater(HostPort host) {
    context
        .owner()
        .setTimer(
            REVIEW_MILLIS,
            id -> {
              if (queries == 0
                  && (System.nanoTime() - usedAt > IDLE_NANOS
                      || backend.cap().isContended()
                      || backend.isSuperseded(host, target.backend()))) {
                close();
              } else if (!closed) {
                reviewLater(host);
              }
            });
  }

  private void close() {
    if (!closed) {
      closed = true;
      onClose.accept(this);
      connection.compose(PgConnection::close).onComplete(done -> releaseSlot());
    }
  }

  private void releaseSlot() {
    if (slot != null) {
      slot.release();
    }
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
}
