package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.HostPort;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.pool.Backoff;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.pool.Purpose;
import dev.carpool.pool.Slot;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Loop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Gets one new connection a host, a slot and a login. A pooled connection brings its slot and has
 * one try, since its pool does the waiting. One of Carpool's own waits here, through an outage too.
 * Belongs to the pool's event loop.
 *
 * <p>A login that has no pool, and so cannot probe the hosts' roles, uses {@link #firstHost}.
 */
public final class ConnectAttempt {
  /** Where PostgreSQL enforces the CONNECTION LIMIT of a role and of a database. */
  private static final Set<String> NARROW_LIMITS =
      Set.of("InitializeSessionUserId", "CheckMyDatabase");

  /**
   * How long a replication client or a listener waits at its user's or database's limit. Meanwhile
   * the one counts as a login in progress, and the other holds a pooled connection.
   */
  private static final Duration TENANT_WAIT = Duration.ofSeconds(3);

  private final Loop loop;
  private final HostSelector hosts;
  private final Credential credential;
  private final Map<String, String> startup;
  private final boolean own;
  private final Purpose purpose;
  private final SlotClaim slot;
  private final Backoff backoff = new Backoff();
  private final Promise<LoginResult> result = Promise.promise();
  private final long since;
  private @Nullable Try current;

  /** Tells the login in progress from an abandoned one, whose outcome may still arrive. */
  private record Try(HostPort host, Future<LoginResult> login) {}

  ConnectAttempt(
      Loop loop,
      HostSelector hosts,
      List<ConnectionCap> caps,
      Credential credential,
      Map<String, String> startup,
      Purpose purpose,
      @Nullable Slot taken) {
    this.loop = loop;
    this.hosts = hosts;
    this.credential = credential;
    this.startup = startup;
    this.own = taken == null;
    this.purpose = purpose;
    this.since = loop.now();
    this.slot = new SlotClaim(loop, caps, purpose, taken, this::advance);
  }

  /** Tries the hosts in order until one takes the login, or fails in a way that ends the search. */
  public static <T> Future<T> firstHost(
      List<HostPort> hosts, Function<HostPort, Future<T>> logIn, Predicate<Throwable> tryNext) {
    return logIn
        .apply(hosts.get(0))
        .recover(
            failure ->
                hosts.size() > 1 && tryNext.test(failure)
                    ? firstHost(hosts.subList(1, hosts.size()), logIn, tryNext)
                    : Future.failedFuture(failure));
  }

  Future<LoginResult> result() {
    return result.future();
  }

  /** Takes the next step, if one can be taken now. */
  void advance() {
    long now = loop.now();
    if (result().isComplete() || !backoff.isOver(now)) {
      return;
    }
    if (current != null) {
      // A host that swallows packets would hold this up until the timeout.
      if (hosts.backend().isSuperseded(current.host, hosts.config().backend())) {
        failed(hosts.noHost());
      }
      return;
    }
    if (hosts.isReplaced()) {
      end(PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the backend has changed"));
      return;
    }
    HostPort host = hosts.choose(credential);
    if (host == null) {
      awaitHost(now);
    } else if (slot.take()) {
      logIn(host);
    } else if (slot.hasWaited(hosts.config().queryWaitTimeout())) {
      end(
          PgError.fatal(
              SqlState.TOO_MANY_CONNECTIONS,
              "no server connection within query_wait_timeout: " + slot.obstacle().reached()));
    } else if (purpose != Purpose.ERRAND
        && slot.hasWaited(TENANT_WAIT)
        && !slot.obstacle().setting().equals(Settings.MAX_SERVER_CONNECTIONS.name())) {
      end(
          PgError.fatal(
              SqlState.TOO_MANY_CONNECTIONS, "no server connection: " + slot.obstacle().reached()));
    }
  }

  private void awaitHost(long now) {
    slot.withdraw();
    PgError obstacle = hosts.obstacle(credential);
    if (obstacle != null) {
      failed(obstacle);
    } else if (now - since > 3 * hosts.config().backend().connectTimeout().toNanos()) {
      failed(hosts.noHost());
    }
  }

  private void logIn(HostPort host) {
    Try attempt = new Try(host, hosts.logIn(host, credential, startup));
    current = attempt;
    attempt.login.onComplete(
        done -> {
          LoginResult session = done.result();
          if (attempt.equals(current) && session != null && hosts.accepts(session)) {
            var unused = session.channel().closeFuture().addListener(closed -> slot.release());
            hosts.outage.ended();
            result.complete(session);
            return;
          }
          if (session != null) {
            hosts.close(session);
          }
          if (attempt.equals(current)) {
            failed(session == null ? PgError.from(done.cause()) : hosts.noHost());
          }
        });
  }

  private void failed(PgError error) {
    current = null;
    boolean full = error.sqlState().equals(SqlState.TOO_MANY_CONNECTIONS);
    if (full && !NARROW_LIMITS.contains(error.routine())) {
      slot.refused();
    } else if (full && own) {
      hosts.makeRoom();
    }
    long now = loop.now();
    PoolConfig config = hosts.config();
    boolean expected =
        !(error.sqlState().startsWith("08") || error.sqlState().equals(PasswordRun.FAILED))
            || hosts.backend().wasReached(config.backend());
    if (Outage.isTemporary(error)
        && expected
        && hosts.outage.isWorthWaiting(error, now, config.queryWaitTimeout())
        && own) {
      slot.release();
      backoff.failed(now);
    } else {
      end(error);
    }
  }

  private void end(PgError error) {
    slot.withdraw();
    slot.release();
    result.fail(error);
  }
}
