package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.backend.ServerConnection;
import dev.carpool.config.HostPort;
import dev.carpool.pool.Backoff;
import dev.carpool.pool.ConnectionCap;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The way to one new connection: a host, a slot, a login. A pooled connection brings its slot and
 * has one try, since its pool does the waiting. One of Carpool's own waits here, through an outage
 * too. Belongs to the pool's event loop.
 */
final class ConnectAttempt {
  /** Where PostgreSQL enforces the CONNECTION LIMIT of a role and of a database. */
  private static final Set<String> NARROW_LIMITS =
      Set.of("InitializeSessionUserId", "CheckMyDatabase");

  private final ServerConnector connector;
  private final HostSelector hosts;
  private final ConnectionCap cap;
  private final Credential credential;
  private final Map<String, String> startup;
  private final boolean own;
  private final ConnectionCap.Claim claim;
  private final Backoff backoff = new Backoff();
  private final Promise<LoginResult> result = Promise.promise();
  private final long since = System.nanoTime();
  private ConnectionCap.@Nullable Slot slot;
  private @Nullable Try current;

  /** Compared by identity, so that the outcome of an abandoned login is known for what it is. */
  private static final class Try {
    final HostPort host;

    Try(HostPort host) {
      this.host = host;
    }
  }

  ConnectAttempt(
      ServerConnector connector,
      HostSelector hosts,
      Credential credential,
      Map<String, String> startup,
      ConnectionCap.@Nullable Slot slot) {
    this.connector = connector;
    this.hosts = hosts;
    this.cap = hosts.backend().cap();
    this.credential = credential;
    this.startup = startup;
    this.slot = slot;
    this.own = slot == null;
    this.claim = new ConnectionCap.Claim(true, () -> connector.loop().after(0, this::advance));
  }

  Future<LoginResult> result() {
    return result.future();
  }

  /** Takes the next step, if one can be taken now. */
  void advance() {
    long now = System.nanoTime();
    if (result().isComplete() || !backoff.isOver(now)) {
      return;
    }
    if (current != null) {
      // A host that swallows packets would hold this up until the timeout.
      if (hosts.backend().isSuperseded(current.host, connector.config().backend())) {
        failed(hosts.noHost());
      }
      return;
    }
    if (!connector.uses(hosts)) {
      end(PgError.fatal(SqlState.ADMIN_SHUTDOWN, "the backend has changed"));
      return;
    }
    HostPort host = hosts.choose(credential);
    if (host == null) {
      awaitHost(now);
    } else if (takeSlot(now)) {
      logIn(new Try(host));
    }
  }

  private void awaitHost(long now) {
    cap.withdraw(claim);
    PgError obstacle = hosts.obstacle(credential);
    if (obstacle != null) {
      failed(obstacle);
    } else if (now - since > 3 * connector.config().backend().connectTimeout().toNanos()) {
      failed(hosts.noHost());
    }
  }

  private boolean takeSlot(long now) {
    // It claims to hold many, so that it takes no connection that is in demand before it has
    // waited.
    slot = slot != null ? slot : cap.ask(claim, since, 1, Integer.MAX_VALUE);
    long patience = connector.config().queryWaitTimeout().toNanos();
    if (slot == null && patience > 0 && now - since >= patience) {
      end(
          PgError.fatal(
              SqlState.TOO_MANY_CONNECTIONS,
              "no server connection within query_wait_timeout: " + connector.capReached()));
    }
    return slot != null;
  }

  private void logIn(Try attempt) {
    current = attempt;
    hosts
        .logIn(attempt.host, credential, startup, false)
        .onComplete(
            done -> {
              LoginResult session = done.result();
              if (current == attempt && session != null && hosts.accepts(session)) {
                ConnectionCap.Slot held = Objects.requireNonNull(slot);
                var unused = session.channel().closeFuture().addListener(closed -> held.release());
                connector.outage().ended();
                result.complete(session);
                return;
              }
              if (session != null) {
                new ServerConnection(session, connector).close();
              }
              if (current == attempt) {
                failed(session == null ? PgError.from(done.cause()) : hosts.noHost());
              }
            });
  }

  private void failed(PgError error) {
    current = null;
    boolean full = error.sqlState().equals(SqlState.TOO_MANY_CONNECTIONS);
    if (full && !NARROW_LIMITS.contains(error.routine())) {
      Objects.requireNonNull(slot).refused();
    } else if (full && own) {
      connector.pool().makeRoom();
    }
    long now = System.nanoTime();
    boolean expected =
        !error.sqlState().startsWith("08")
            || hosts.backend().wasReached(connector.config().backend());
    if (ServerConnector.isTemporary(error)
        && expected
        && connector.outage().isWorthWaiting(error, now, connector.config().queryWaitTimeout())
        && own) {
      releaseSlot();
      backoff.failed(now);
    } else {
      end(error);
    }
  }

  private void end(PgError error) {
    cap.withdraw(claim);
    releaseSlot();
    result.fail(error);
  }

  private void releaseSlot() {
    if (slot != null) {
      slot.release();
      slot = null;
    }
  }
}
