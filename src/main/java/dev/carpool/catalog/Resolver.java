package dev.carpool.catalog;

import dev.carpool.backend.InternalQuery;
import dev.carpool.catalog.NodeCache.Entry;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/** Gets the facts that walks need, and keeps them. Belongs to one event loop. */
final class Resolver {
  /** How long others wait for a look-up, and for how many late ones, before they ask themselves. */
  private static final long JOIN_MILLIS = 200;

  private static final int MAX_LATE_JOINS = 2;

  /** Names that nobody has asked for yet fill a query up to this many. */
  private static final int BATCH = 256;

  private static final int MAX_BATCH = 2048;

  /** {@code landed} says whether the look-up ended in time. */
  private record Flight(long began, Future<Boolean> landed) {}

  final NodeCache cache;

  private final LongSupplier clock;
  private final Scheduler scheduler;
  private final long createdAt;
  private final TableSweep sweep;

  private final Map<String, Flight> flights = new HashMap<>();

  /** Names whose look-up timed out. They stand for unseen code until {@link #slowUntil}. */
  private final Set<String> slow = new HashSet<>();

  private long slowUntil;

  Resolver(LongSupplier clock, Scheduler scheduler, long createdAt, LongConsumer charge) {
    cache = new NodeCache(charge);
    sweep = new TableSweep(cache, clock);
    this.clock = clock;
    this.scheduler = scheduler;
    this.createdAt = createdAt;
  }

  /** Takes a walk as far as facts from this time or later go, and says whether that is its end. */
  boolean advance(Walk walk, long since) {
    return walk.advance(name -> trusted(name, since)).isEmpty();
  }

  /** Takes walks to their ends. It sends one query at a time, or none if others ask the same. */
  Future<Void> finish(List<Walk> walks, long since, SqlRunner runner) {
    if (!slow.isEmpty() && clock.getAsLong() - slowUntil > 0) {
      slow.clear();
    }
    return new Resolution(walks, since, runner).step();
  }

  private @Nullable Entry trusted(String name, long since) {
    Entry entry = cache.get(name);
    return entry != null && entry.checked() - since >= 0 ? entry : null;
  }

  private void rest(List<String> names) {
    if (slow.size() < MAX_BATCH) {
      slowUntil = slow.isEmpty() ? clock.getAsLong() + CatalogSql.REST_NANOS : slowUntil;
      slow.addAll(names);
    }
  }

  /** One call of finish. Its standard is fixed when it begins, so DDL cannot keep it going. */
  private final class Resolution {
    private final List<Walk> walks;
    private final long since;
    private final SqlRunner runner;
    private final long began = clock.getAsLong();

    /** Its own last answer, which the cache may already have dropped. */
    private final Map<String, Entry> answer = new HashMap<>();

    private int lateJoins;
    private boolean expired;

    Resolution(List<Walk> walks, long since, SqlRunner runner) {
      this.walks = walks;
      this.since = since;
      this.runner = runner;
    }

    Future<Void> step() {
      expired |= clock.getAsLong() - began > InternalQuery.DEADLINE_NANOS;
      Set<String> missing = new LinkedHashSet<>();
      walks.forEach(walk -> missing.addAll(walk.advance(this::entry)));
      if (missing.isEmpty()) {
        return Future.succeededFuture();
      }
      Flight joined = null;
      for (String name : missing) {
        Flight flight = flights.get(name);
        if (flight == null || flight.began - since < 0 || lateJoins == MAX_LATE_JOINS) {
          return ask(missing)
              .compose(done -> expired ? Future.succeededFuture() : sweep.lookedUp(since, runner))
              .compose(done -> step());
        }
        joined = flight;
      }
      return Objects.requireNonNull(joined)
          .landed
          .compose(
              inTime -> {
                lateJoins += inTime ? 0 : 1;
                return step();
              });
    }

    /** What stands in for missing facts is older than any connection, so no verdict rests on it. */
    private @Nullable Entry entry(String name) {
      Entry own = answer.get(name);
      Entry known = own != null ? own : trusted(name, since);
      return known == null && (expired || slow.contains(name))
          ? new Entry(name, Lookup.UNREAD, createdAt)
          : known;
    }

    private Future<Void> ask(Set<String> missing) {
      List<String> names = withLikelyNext(missing).stream().limit(MAX_BATCH).toList();
      Promise<Boolean> landed = Promise.promise();
      Flight flight = new Flight(clock.getAsLong(), landed.future());
      names.forEach(name -> flights.put(name, flight));
      flight.landed.onSuccess(inTime -> names.forEach(name -> flights.remove(name, flight)));
      scheduler.after(JOIN_MILLIS, () -> landed.tryComplete(false));
      // Inside compose, a runner that throws fails the future like any other.
      return Future.succeededFuture()
          .compose(start -> Lookup.run(names, runner, scheduler))
          .transform(
              result -> {
                answer.clear();
                for (int i = 0; result.succeeded() && i < result.result().size(); i++) {
                  Entry entry = new Entry(names.get(i), result.result().get(i), flight.began);
                  answer.put(entry.name(), entry);
                  cache.put(entry);
                }
                if (result.failed()
                    && CatalogSql.timedOut(result.cause(), clock.getAsLong() - flight.began)) {
                  expired = true;
                  rest(names);
                }
                // After another failure, those who waited ask on their own connections.
                landed.tryComplete(true);
                return result.succeeded() || expired
                    ? Future.succeededFuture()
                    : Future.failedFuture(result.cause());
              });
    }

    /** Adds where the names led last time, which saves round trips. */
    private Set<String> withLikelyNext(Set<String> missing) {
      Set<String> names = new LinkedHashSet<>(missing);
      Deque<String> pending = new ArrayDeque<>(missing);
      while (!pending.isEmpty() && names.size() < BATCH) {
        Entry stale = cache.get(pending.remove());
        for (String next : stale == null ? List.<String>of() : stale.node().names()) {
          if (entry(next) == null && names.add(next)) {
            pending.add(next);
          }
        }
      }
      return names;
    }
  }
}
