package dev.carpool.login;

import dev.carpool.auth.Hashing;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.DatabaseSite;
import dev.carpool.transport.Descriptors;
import dev.carpool.transport.Transports;
import io.netty.channel.Channel;
import io.netty.channel.EventLoop;
import io.vertx.core.Context;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One pooler's logins in progress, with the limits on their number and time. Owned by the pooler's
 * event loop.
 *
 * <p>Past {@code max_logins_in_progress}, newcomers wait briefly, unread, so that a burst of honest
 * clients gets in; and logins that have gone silent give way, so that idle sockets lock nobody out.
 */
public final class ClientLogin {
  private static final long SWEEP_MILLIS = 100;
  private static final long SILENT_NANOS = TimeUnit.SECONDS.toNanos(2);
  private static final long MAX_WAIT_NANOS = TimeUnit.SECONDS.toNanos(5);

  private final Supplier<Security> security;
  private final LoginServices services;
  private final EventLoop loop;

  // Both are in order of arrival.
  private final Set<Attempt> running = new LinkedHashSet<>();
  private final Set<Attempt> waiting = new LinkedHashSet<>();
  private @Nullable PgError closed;
  private boolean sweepScheduled;
  private boolean starting;

  /** Makes the logins of the pooler on a context; each takes the security current at its start. */
  public ClientLogin(
      Context context,
      Supplier<Security> security,
      LoginTarget target,
      ServerLogin serverLogin,
      MemoryBudget memory) {
    this.security = security;
    loop = Transports.eventLoop(context);
    services =
        new LoginServices(
            context,
            target,
            new Throttle(target, loop),
            new HandshakeLimiter(loop),
            new Hashing(context),
            new AuthQuery(context, target),
            new Versions(context, serverLogin),
            new LargeLogins(memory),
            new RefusalLog());
  }

  /** Takes over a newly accepted channel. */
  public void accept(Channel channel, String listener) {
    Attempt attempt = new Attempt(channel, security.get(), listener, services, closed, this::ended);
    if (Descriptors.areScarce(channel)) {
      attempt.refuse(
          PgError.fatal(
              SqlState.TOO_MANY_CONNECTIONS,
              "sorry, too many clients already (Carpool is near its limit on open files)"));
    } else if (waiting.isEmpty() && running.size() < limit()) {
      running.add(attempt);
      attempt.start();
    } else if (waiting.size() < config().get(Settings.MAX_CLIENT_CONNECTIONS)) {
      channel.config().setAutoRead(false);
      waiting.add(attempt);
    } else {
      attempt.refuse(tooMany());
    }
    scheduleSweep();
  }

  /** How many clients have connected and are not yet logged in. */
  public int inProgress() {
    return running.size() + waiting.size();
  }

  /**
   * Gives this error to whoever connects from now on, unless it is to cancel or for the console.
   */
  public void refuseNew(PgError error) {
    closed = error;
  }

  /** Whether any login in progress may still be admitted. */
  public boolean expectsClients() {
    return Stream.concat(running.stream(), waiting.stream()).anyMatch(Attempt::isInTime);
  }

  /** Refuses every login in progress, as at shutdown. */
  public void refuseAll(PgError error) {
    List.copyOf(waiting).forEach(attempt -> attempt.refuse(error));
    List.copyOf(running).forEach(attempt -> attempt.refuse(error));
  }

  /** Closes the idle connections that {@code auth_query} has to a database. */
  public void vacate(DatabaseSite site) {
    services.authQuery().vacate(site);
  }

  private void ended(Attempt attempt) {
    waiting.remove(attempt);
    running.remove(attempt);
    if (starting) {
      return;
    }
    starting = true;
    while (!waiting.isEmpty() && running.size() < limit()) {
      Attempt next = oldest(waiting);
      waiting.remove(next);
      running.add(next);
      next.start();
    }
    starting = false;
  }

  private void scheduleSweep() {
    if (!sweepScheduled && inProgress() > 0) {
      sweepScheduled = true;
      var unused = loop.schedule(this::sweep, SWEEP_MILLIS, TimeUnit.MILLISECONDS);
    }
  }

  private void sweep() {
    sweepScheduled = false;
    long now = System.nanoTime();
    long timeout = config().get(Settings.LOGIN_TIMEOUT).toNanos();
    while (!running.isEmpty() && oldest(running).age(now) > timeout) {
      oldest(running)
          .refuse(PgError.fatal(SqlState.QUERY_CANCELED, "login took longer than login_timeout"));
    }
    if (!waiting.isEmpty()) {
      running.stream()
          .filter(attempt -> attempt.keptWaiting(now) > SILENT_NANOS)
          .limit(waiting.size())
          .toList()
          .forEach(attempt -> attempt.refuse(tooMany()));
    }
    while (!waiting.isEmpty() && oldest(waiting).age(now) > Math.min(timeout, MAX_WAIT_NANOS)) {
      oldest(waiting).refuse(tooMany());
    }
    scheduleSweep();
  }

  private PgError tooMany() {
    return PgError.fatal(
        SqlState.TOO_MANY_CONNECTIONS,
        "too many logins in progress (max_logins_in_progress is " + limit() + ")");
  }

  private int limit() {
    return config().get(Settings.MAX_LOGINS_IN_PROGRESS);
  }

  private Config config() {
    return security.get().config();
  }

  private static Attempt oldest(Set<Attempt> attempts) {
    return attempts.iterator().next();
  }
}
