package dev.carpool.catalog;

import dev.carpool.backend.DdlWatch;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.NodeCache.Entry;
import dev.carpool.protocol.PgError;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Says what statements reach in one database. Belongs to one event loop.
 *
 * <p>Facts do not expire. A verdict holds for a transaction if its facts were asked for after the
 * last DDL that the transaction's backend had heard of, which its {@link DdlWatch} tells.
 */
public final class Catalog {
  public static final Counter LOOKUPS =
      Counter.of("catalog_lookups", "Times that the catalog was asked what names reach.");

  /** How long a statement that was parsed earlier may stand in for a client's new Parse. */
  private static final long PARSE_NANOS = TimeUnit.SECONDS.toNanos(5);

  /** Names that nobody has asked for yet fill a query up to this many. */
  private static final int BATCH = 256;

  /** What an analysis keeps: its reach, and when the oldest fact behind that was asked for. */
  private record Verdict(Catalog owner, Reach reach, long checked) {}

  private record Flight(long began, Future<Void> landed) {}

  public final RoutineSurvey survey;

  private final Supplier<AtomicLong> ddlCounter;
  private final LongSupplier clock;
  private final Stats stats;
  private final long createdAt;
  private final NodeCache cache;
  private final Map<String, Flight> flights = new HashMap<>();
  private long changesSeen;
  private long changesSeenAt;

  /** {@code ddlCounter} gives the count of DDL that has passed through any pool of the backend. */
  public Catalog(
      Supplier<AtomicLong> ddlCounter, LongSupplier clock, Stats stats, LongConsumer charge) {
    cache = new NodeCache(charge);
    this.ddlCounter = ddlCounter;
    this.clock = clock;
    this.stats = stats;
    createdAt = clock.getAsLong();
    changesSeenAt = createdAt;
    survey = new RoutineSurvey(createdAt);
  }

  public int cachedBytes() {
    return cache.bytes();
  }

  /** Forgets the oldest facts. */
  public void shrinkTo(int bytes) {
    cache.shrinkTo(bytes);
  }

  /** Returns what the text reaches by facts from this time or later, or null if there are none. */
  public @Nullable Reach reach(Analysis analysis, long since) {
    if (analysis.reach() instanceof Verdict kept
        && kept.owner == this
        && (kept.checked - since >= 0 || analysis.names().isEmpty())) {
      return kept.reach;
    }
    Walk walk = new Walk(analysis, clock.getAsLong());
    return walk.advance(name -> trusted(name, since)).isEmpty() ? keep(analysis, walk) : null;
  }

  /** Returns the latest verdict on the text, however old, or null if there has been none. */
  public @Nullable Reach lastKnown(Analysis analysis) {
    return reach(analysis, createdAt);
  }

  /** Records that a client's DDL may have run, for every pool of the backend. */
  public void changed() {
    ddlCounter.get().incrementAndGet();
  }

  /** Returns a time after which no DDL is known to have run, and any other may be unnoticed. */
  public long settledSince() {
    return Math.max(lastChange(), clock.getAsLong() - PARSE_NANOS);
  }

  /** Returns how new facts must be to hold for all that a connection's last check covers. */
  public long factsSince(ServerConnection server) {
    return Math.max(lastChange(), server.ddl.changedAt());
  }

  /** Returns a time after which no DDL has passed through any pool of the backend. */
  private long lastChange() {
    long changes = ddlCounter.get().get();
    if (changes != changesSeen) {
      changesSeenAt = clock.getAsLong();
      changesSeen = changes;
    }
    return changesSeenAt;
  }

  /** Gives a reach for each text that holds for all that a free connection has run so far. */
  public Future<List<Reach>> resolve(List<Analysis> analyses, ServerConnection server) {
    List<Analysis> asked = List.copyOf(analyses);
    boolean named = asked.stream().anyMatch(analysis -> !analysis.names().isEmpty());
    Future<Void> checked =
        named && !server.ddl.isCurrent() ? checkForDdl(server) : Future.succeededFuture();
    return checked.compose(done -> resolve(asked, factsSince(server), runner(server)));
  }

  /** Brings the survey up to date with a free connection's last check for DDL. */
  public Future<Void> survey(ServerConnection server) {
    return survey.isCurrentFor(server)
        ? Future.succeededFuture()
        : survey.take(runner(server), clock.getAsLong());
  }

  /**
   * Checks a free connection for DDL. A server that refuses one form of the check gets the next.
   */
  public Future<Void> checkForDdl(ServerConnection server) {
    return new InternalQuery(server)
        .checkForDdl()
        .send()
        .recover(
            failure ->
                server.isOpen() && DdlWatch.isRefusal(PgError.from(failure))
                    ? checkForDdl(server)
                    : Future.failedFuture(failure));
  }

  /**
   * Looks up the names that have no facts from this time or later, and gives a reach for each text,
   * in order. It sends one query at a time, or none if others have asked the same.
   */
  Future<List<Reach>> resolve(List<Analysis> analyses, long since, SqlRunner runner) {
    return new Resolution(analyses, since, runner).step();
  }

  private SqlRunner runner(ServerConnection server) {
    return (sql, parameters) -> {
      stats.count(LOOKUPS);
      InternalQuery query = new InternalQuery(server).shield();
      List<String[]> rows = query.query(sql, parameters);
      return query.send().map(rows);
    };
  }

  private Reach keep(Analysis analysis, Walk walk) {
    Verdict verdict = new Verdict(this, walk.reach(), walk.checked());
    analysis.reach(verdict);
    return verdict.reach;
  }

  private @Nullable Entry trusted(String name, long since) {
    Entry entry = cache.get(name);
    return entry != null && entry.checked() - since >= 0 ? entry : null;
  }

  /** One call of resolve. Its standard is fixed when it begins, so DDL cannot keep it going. */
  private final class Resolution {
    private final List<Analysis> analyses;
    private final long since;
    private final SqlRunner runner;
    private final List<Walk> walks = new ArrayList<>();

    /** Its own last answer, which the cache may already have dropped. */
    private final Map<String, Entry> answer = new HashMap<>();

    Resolution(List<Analysis> analyses, long since, SqlRunner runner) {
      this.analyses = analyses;
      this.since = since;
      this.runner = runner;
      long now = clock.getAsLong();
      analyses.forEach(analysis -> walks.add(new Walk(analysis, now)));
    }

    Future<List<Reach>> step() {
      Set<String> missing = new LinkedHashSet<>();
      walks.forEach(walk -> missing.addAll(walk.advance(this::entry)));
      if (missing.isEmpty()) {
        List<Reach> reaches = new ArrayList<>();
        for (int i = 0; i < walks.size(); i++) {
          reaches.add(keep(analyses.get(i), walks.get(i)));
        }
        return Future.succeededFuture(reaches);
      }
      Flight joined = null;
      for (String name : missing) {
        Flight flight = flights.get(name);
        if (flight == null || flight.began - since < 0) {
          return ask(missing).compose(done -> step());
        }
        joined = flight;
      }
      return Objects.requireNonNull(joined).landed.compose(done -> step());
    }

    private @Nullable Entry entry(String name) {
      Entry own = answer.get(name);
      return own != null ? own : trusted(name, since);
    }

    private Future<Void> ask(Set<String> missing) {
      List<String> names = List.copyOf(withLikelyNext(missing));
      Promise<Void> landed = Promise.promise();
      Flight flight = new Flight(clock.getAsLong(), landed.future());
      names.forEach(name -> flights.put(name, flight));
      // Inside compose, a runner that throws fails the future like any other.
      return Future.succeededFuture()
          .compose(start -> Lookup.run(names, runner))
          .andThen(
              result -> {
                names.forEach(name -> flights.remove(name, flight));
                answer.clear();
                for (int i = 0; result.succeeded() && i < names.size(); i++) {
                  Entry entry = new Entry(names.get(i), result.result().get(i), flight.began);
                  answer.put(entry.name(), entry);
                  cache.put(entry);
                }
                // After a failure, those who waited ask on their own connections.
                landed.complete();
              })
          .mapEmpty();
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
