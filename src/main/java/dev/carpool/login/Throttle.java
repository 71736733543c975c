package dev.carpool.login;

import dev.carpool.auth.Credential;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import io.netty.channel.EventLoop;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.net.InetSocketAddress;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Paces logins on their way to {@link LoginTarget#admit}, so that a flood of failing logins does
 * not become a flood on PostgreSQL. It decides only when a login is tried, never whether it is
 * right. Owned by one event loop.
 *
 * <p>A credential that worked last time goes straight through. Others are tried a few at a time,
 * equal ones together and client addresses in turn, and slowly once too many have failed. No
 * failure is remembered, so a new password works at once.
 */
public final class Throttle {
  public static final int FAILURE_BURST = 30;
  public static final int FAILURES_PER_SECOND = 10;

  private static final int MAX_AT_ONCE = 4;
  private static final int MAX_QUEUED_WHILE_FAILING = 30;
  private static final int MAX_KNOWN = 20_000;

  /** A slow server or a paused database gives up its turn, so that it does not hold up others. */
  private static final long TURN_MILLIS = 1000;

  private record Key(
      String user,
      String database,
      @Nullable String replication,
      Credential credential,
      boolean provenByBackend) {}

  private record Waiter(Login login, Promise<Admitted> result) {}

  /** The logins with one key, which stand in the line of the address that came first. */
  private record Group(Object source, List<Waiter> waiters) {}

  private final LoginTarget target;
  private final EventLoop loop;

  /**
   * The keys that worked last time, as hashes so that no password is kept. A collision skips the
   * queue once, and is then removed.
   */
  private final Set<Integer> known =
      Collections.newSetFromMap(
          new LinkedHashMap<>(16, 0.75f, true) {
            @Override
            protected boolean removeEldestEntry(Map.Entry<Integer, Boolean> eldest) {
              return size() > MAX_KNOWN;
            }
          });

  private final Map<Key, Group> queued = new HashMap<>();
  private final Map<Object, Deque<Key>> lines = new LinkedHashMap<>();
  private int running;
  private double allowance = FAILURE_BURST;
  private long refilled = System.nanoTime();
  private boolean advancing;
  private boolean wakeScheduled;

  Throttle(LoginTarget target, EventLoop loop) {
    this.target = target;
    this.loop = loop;
  }

  /** Tries a login in its turn, unless {@code ended} fails first because the client has gone. */
  Future<Admitted> admit(Login login, Future<Void> ended) {
    Key key = key(login);
    if (known.contains(key.hashCode())) {
      return pass(login);
    }
    Waiter waiter = new Waiter(login, Promise.promise());
    enqueue(waiter);
    ended.onFailure(cause -> withdraw(key, waiter, cause));
    advance();
    return waiter.result().future();
  }

  /**
   * Drops the login of a client that has gone, so that the limit on logins in progress bounds the
   * queue too, however slow admission is.
   */
  private void withdraw(Key key, Waiter waiter, Throwable cause) {
    Group group = queued.get(key);
    if (group == null || !group.waiters().removeIf(other -> other.result() == waiter.result())) {
      return;
    }
    if (group.waiters().isEmpty()) {
      queued.remove(key);
      Deque<Key> line = Objects.requireNonNull(lines.get(group.source()));
      line.remove(key);
      if (line.isEmpty()) {
        lines.remove(group.source());
      }
    }
    waiter.result().fail(cause);
  }

  private void enqueue(Waiter waiter) {
    Object source =
        waiter.login().address() instanceof InetSocketAddress tcp ? tcp.getAddress() : "local";
    queued
        .computeIfAbsent(
            key(waiter.login()),
            key -> {
              lines.computeIfAbsent(source, first -> new ArrayDeque<>()).add(key);
              return new Group(source, new ArrayList<>());
            })
        .waiters()
        .add(waiter);
  }

  private Future<Admitted> pass(Login login) {
    Integer hash = key(login).hashCode();
    return Future.succeededFuture(login)
        .compose(target::admit)
        .andThen(
            outcome -> {
              if (outcome.succeeded()) {
                known.add(hash);
              } else if (aboutTheCredential(outcome.cause())) {
                known.remove(hash);
              }
            });
  }

  private void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    long now = System.nanoTime();
    allowance = Math.min(FAILURE_BURST, allowance + (now - refilled) * 1e-9 * FAILURES_PER_SECOND);
    refilled = now;
    while (!lines.isEmpty() && running < MAX_AT_ONCE && allowance >= 1) {
      Object source = lines.keySet().iterator().next();
      Deque<Key> line = Objects.requireNonNull(lines.remove(source));
      List<Waiter> group = take(line.remove());
      if (!line.isEmpty()) {
        lines.put(source, line);
      }
      tryFirst(group);
    }
    if (allowance < 1) {
      shed();
      wakeLater();
    }
    advancing = false;
  }

  /** Tries one of a group, whose fate the others share if it was about their credential. */
  private void tryFirst(List<Waiter> group) {
    running++;
    Promise<Void> turn = Promise.promise();
    var timer = loop.schedule(() -> turn.tryComplete(), TURN_MILLIS, TimeUnit.MILLISECONDS);
    turn.future()
        .onComplete(
            over -> {
              timer.cancel(false);
              running--;
            })
        .onComplete(over -> advance());
    pass(group.get(0).login())
        .onComplete(
            outcome -> {
              Throwable failure = outcome.cause();
              boolean wrong = failure != null && aboutTheCredential(failure);
              allowance -= wrong ? 1 : 0;
              group.get(0).result().handle(outcome);
              for (Waiter other : group.subList(1, group.size())) {
                if (wrong) {
                  other.result().fail(failure);
                } else {
                  pass(other.login()).onComplete(other.result());
                }
              }
              turn.tryComplete();
            });
  }

  /** Refuses the newest from the address with the most waiting, so that no wait grows long. */
  private void shed() {
    while (queued.size() > MAX_QUEUED_WHILE_FAILING) {
      var longest =
          Collections.max(lines.entrySet(), Comparator.comparing(e -> e.getValue().size()));
      List<Waiter> group = take(longest.getValue().removeLast());
      if (longest.getValue().isEmpty()) {
        lines.remove(longest.getKey());
      }
      PgError error =
          PgError.fatal(SqlState.TOO_MANY_CONNECTIONS, "too many logins are failing; try again");
      group.forEach(waiter -> waiter.result().fail(error));
    }
  }

  private void wakeLater() {
    if (!wakeScheduled && !lines.isEmpty()) {
      wakeScheduled = true;
      Runnable wake =
          () -> {
            wakeScheduled = false;
            advance();
          };
      var unused = loop.schedule(wake, 1000 / FAILURES_PER_SECOND, TimeUnit.MILLISECONDS);
    }
  }

  private List<Waiter> take(Key key) {
    return Objects.requireNonNull(queued.remove(key)).waiters();
  }

  /** Whether the credential failed, not the server, a limit or one client's startup parameters. */
  private static boolean aboutTheCredential(Throwable failure) {
    String state = PgError.from(failure).sqlState();
    return state.startsWith("28") || state.equals(SqlState.INVALID_CATALOG_NAME);
  }

  private static Key key(Login login) {
    return new Key(
        login.user(),
        login.database(),
        login.replication(),
        login.credential(),
        login.provenByBackend());
  }
}
