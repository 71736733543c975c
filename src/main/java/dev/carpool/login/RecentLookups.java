package dev.carpool.login;

import dev.carpool.auth.StoredPassword;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * Lets a burst of one user's logins share an answer of {@code auth_query} that was asked for less
 * than half a second ago. Owned by one event loop.
 *
 * <p>Only a burst does: SCRAM needs the current salt before the client has said anything, so an old
 * answer refuses a new password.
 */
final class RecentLookups {
  static final long PERIOD_NANOS = TimeUnit.MILLISECONDS.toNanos(500);

  /** This many of a user's logins in each period get an answer of their own. */
  static final int FRESH = 8;

  private static final int MAX_ENTRIES = 4096;

  private record Lookup(int count, Future<Optional<StoredPassword>> answer) {}

  private final Map<String, Map<Object, Lookup>> byUser = new HashMap<>();
  private long since;
  private int added;

  /** Equal values of {@code source} stand for one query in one place. */
  Future<Optional<StoredPassword>> get(
      String user, Object source, long now, Supplier<Future<Optional<StoredPassword>>> ask) {
    if (added == 0 || added >= MAX_ENTRIES || now - since >= PERIOD_NANOS) {
      byUser.clear();
      added = 0;
      since = now;
    }
    Lookup last = byUser.getOrDefault(user, Map.of()).get(source);
    if (last != null && last.count >= FRESH && !last.answer.failed()) {
      return last.answer;
    }
    Lookup next = new Lookup(last == null ? 1 : last.count + 1, ask.get());
    byUser.computeIfAbsent(user, first -> new HashMap<>()).put(source, next);
    added++;
    return next.answer;
  }

  void forget(String user) {
    byUser.remove(user);
  }
}
