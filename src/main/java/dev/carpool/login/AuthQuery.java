package dev.carpool.login;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.auth.AuthFile;
import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.SecretFiles;
import dev.carpool.auth.StoredPassword;
import dev.carpool.config.AuthQueryConfig;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.connect.Outage;
import dev.carpool.login.AuthQueryConnection.Target;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import dev.carpool.topology.DatabaseSite;
import io.netty.channel.unix.Errors.NativeIoException;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.pgclient.PgException;
import io.vertx.sqlclient.ClosedConnectionException;
import io.vertx.sqlclient.Row;
import io.vertx.sqlclient.RowSet;
import java.io.FileNotFoundException;
import java.net.SocketException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;

/**
 * Runs {@code auth_query} on one connection per backend, which is closed when idle. Owned by one
 * event loop.
 *
 * <p>The user name, as a parameter, is all that a client supplies.
 */
final class AuthQuery {
  private static final int MAX_WAITING = 4096;

  private final Context context;
  private final Map<Target, AuthQueryConnection> connections = new HashMap<>();
  private final Map<List<HostPort>, Outage> outages = new HashMap<>();
  private final RecentLookups recent = new RecentLookups();
  private final LoginTarget pooler;
  private Optional<StoredPassword> typical = Optional.empty();
  private int waiting;

  AuthQuery(Context context, LoginTarget pooler) {
    this.pooler = pooler;
    this.context = context;
  }

  /** Empty if the query finds no row, or a null password. */
  Future<Optional<StoredPassword>> find(
      Config config, AuthFile file, String database, String user) {
    AuthQueryConfig auth = config.authQuery(database).orElseThrow();
    PoolConfig pool = config.pool(database, user);
    Target target =
        new Target(
            pool.backend(), auth.database(), auth.user(), Config.CONSOLE_NAMES.contains(database));
    return recent.get(
        user,
        List.of(target, auth.query()),
        System.nanoTime(),
        () -> ask(target, auth, pool, file));
  }

  /** Has the user's next login look afresh, as its password may just have changed. */
  void forget(String user) {
    recent.forget(user);
  }

  private Future<Optional<StoredPassword>> ask(
      Target target, AuthQueryConfig auth, PoolConfig pool, AuthFile file) {
    if (waiting >= MAX_WAITING) {
      throw PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "too many logins wait for auth_query");
    }

    Supplier<Future<RowSet<Row>>> query =
        () ->
            connection(target, () -> password(auth, file), pool.queryWaitTimeout())
                .query(auth.query(), pool.user());
    waiting++;
    return patiently(pool, query)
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

  /** Waits through a restart or a failover, as the login that follows would. */
  private Future<RowSet<Row>> patiently(PoolConfig pool, Supplier<Future<RowSet<Row>>> query) {
    Outage outage = outages.computeIfAbsent(pool.backend().hosts(), hosts -> new Outage());
    return query
        .get()
        // The connection may have died while idle.
        .recover(first -> query.get())
        .onSuccess(rows -> outage.ended())
        .recover(
            cause ->
                isOutage(cause)
                        && pooler.backend(pool.backend()).wasReached(pool.backend())
                        && outage.isWorthWaiting(
                            PgError.from(cause), System.nanoTime(), pool.queryWaitTimeout())
                    ? context
                        .owner()
                        .timer(AuthQueryConnection.RETRY_MILLIS)
                        .compose(later -> patiently(pool, query))
                    : Future.failedFuture(cause));
  }

  void vacate(DatabaseSite site) {
    Map.copyOf(connections)
        .forEach(
            (target, connection) -> {
              if (target.database().equals(site.database())
                  && target.backend().hosts().contains(site.address())) {
                connection.closeIfIdle();
              }
            });
  }

  private AuthQueryConnection connection(
      Target target, Supplier<String> password, Duration patience) {
    Backend backend = pooler.backend(target.backend());
    return connections.computeIfAbsent(
        target,
        absent ->
            new AuthQueryConnection(
                context,
                backend,
                target,
                password,
                patience,
                closed -> connections.remove(target, closed)));
  }

  private static boolean isOutage(Throwable cause) {
    return cause instanceof PgException refused
        ? refused.getSqlState().startsWith("57P")
            || refused.getSqlState().equals(SqlState.TOO_MANY_CONNECTIONS)
        : cause instanceof SocketException
            || cause instanceof FileNotFoundException
            || cause instanceof ClosedConnectionException
            || cause instanceof NativeIoException;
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

  private static String password(AuthQueryConfig auth, AuthFile file) {
    Optional<Password> listed =
        file.find(auth.user())
            .filter(StoredPassword.Plain.class::isInstance)
            .map(stored -> ((StoredPassword.Plain) stored).password());
    return Optional.ofNullable(auth.passwordFile())
        .map(SecretFiles::password)
        .or(() -> listed)
        .map(password -> new String(password.bytes().reveal(), UTF_8))
        .orElse("");
  }
}
