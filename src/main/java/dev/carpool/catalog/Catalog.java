package dev.carpool.catalog;

import dev.carpool.catalog.NodeCache.Entry;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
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
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Says what statements reach in one database. Belongs to one event loop.
 *
 * <p>Each name expires by itself, so the cost follows the names in use and not the size of the
 * database. Names that will soon expire travel with any query that is sent anyway.
 */
public final class Catalog {
  private static final long EXPIRY_NANOS = 5_000_000_000L;
  private static final long REFRESH_NANOS = 3_500_000_000L;

  /** From this age a name is checked again along with others. */
  private static final long AGING_NANOS = 2_500_000_000L;

  /** Names that nobody is waiting for fill a query up to this many. */
  private static final int BATCH = 256;

  /** What an analysis keeps: its reach, and what that rests on. */
  private static final class Verdict {
    final Catalog owner;
    final Reach reach;
    final long epoch;
    final long checked;

    /** The count of look-ups when the cache last had nothing newer to offer. */
    long triedAt = -1;

    Verdict(Catalog owner, Reach reach, long epoch, long checked) {
      this.owner = owner;
      this.reach = reach;
      this.epoch = epoch;
      this.checked = checked;
    }
  }

  private record Flight(long epoch, Future<Void> landed) {}

  private final AtomicLong ddlCounter;
  private final LongSupplier nanoClock;
  private final NodeCache cache = new NodeCache();
  private final Map<String, Flight> flights = new HashMap<>();
  private long lookups;
  private long changesSeen = -1;
  private long changesSeenAt;

  /** Creates a catalog that trusts nothing it learned before the counter last rose. */
  public Catalog(AtomicLong ddlCounter, LongSupplier nanoClock) {
    this.ddlCounter = ddlCounter;
    this.nanoClock = nanoClock;
  }

  /** Returns what the text reaches, or null if it must be resolved first. */
  public @Nullable Reach reach(Analysis analysis) {
    Verdict verdict = verdict(analysis, EXPIRY_NANOS);
    return verdict == null ? null : verdict.reach;
  }

  /** Returns all that the text may do, or {@link Effects#UNRESOLVED} if a look-up is due. */
  public int effects(Analysis analysis) {
    Reach reach = reach(analysis);
    return reach == null || refreshDue(analysis) ? Effects.UNRESOLVED : reach.effects();
  }

  /** Records that DDL may have run, for every pool of the backend. */
  public void changed() {
    ddlCounter.incrementAndGet();
  }

  /** Returns a time after which no DDL is known to have run, and any other may be unnoticed. */
  public long settledSince() {
    long now = nanoClock.getAsLong();
    long changes = ddlCounter.get();
    if (changes != changesSeen) {
      changesSeen = changes;
      changesSeenAt = now;
    }
    return Math.max(changesSeenAt, now - EXPIRY_NANOS);
  }

  /** Returns the latest verdict on the text, however old, or null if there has been none. */
  public @Nullable Reach lastKnown(Analysis analysis) {
    Reach fresh = reach(analysis);
    return fresh == null && analysis.reach() instanceof Verdict stale ? stale.reach : fresh;
  }

  /** Returns whether the text has no verdict that will last, and no look-up is under way. */
  public boolean refreshDue(Analysis analysis) {
    return flights.isEmpty() && verdict(analysis, REFRESH_NANOS) == null;
  }

  /**
   * Looks up the names that are unknown or due, and gives a reach for each analysis, in order. It
   * sends one query at a time, or none if others have asked the same. It fails if the runner does.
   */
  public Future<List<Reach>> resolve(List<Analysis> analyses, SqlRunner runner) {
    return new Resolution(analyses, runner).step();
  }

  private @Nullable Verdict verdict(Analysis analysis, long maxAge) {
    Verdict kept = analysis.reach() instanceof Verdict v && v.owner == this ? v : null;
    if (kept != null && analysis.names().isEmpty()) {
      return kept;
    }
    long epoch = ddlCounter.get();
    long now = nanoClock.getAsLong();
    if (kept != null && kept.epoch == epoch && now - kept.checked < maxAge) {
      return kept;
    }
    long attempt = 2 * lookups + (maxAge == EXPIRY_NANOS ? 1 : 0);
    if (kept != null && kept.triedAt == attempt) {
      return null;
    }
    Walk walk = new Walk(analysis, now);
    if (walk.advance(name -> trusted(cache.get(name), epoch, now - maxAge)).isEmpty()) {
      return keep(analysis, walk, epoch);
    }
    if (kept != null) {
      kept.triedAt = attempt;
    }
    return null;
  }

  private Verdict keep(Analysis analysis, Walk walk, long epoch) {
    Verdict verdict = new Verdict(this, walk.reach(), epoch, walk.checked());
    analysis.reach(verdict);
    return verdict;
  }

  private static @Nullable Entry trusted(@Nullable Entry entry, long epoch, long since) {
    return entry != null && entry.epoch >= epoch && entry.checked - since > 0 ? entry : null;
  }

  /**
   * One call of resolve. It trusts what was good when it began, so DDL cannot keep it going. Its
   * answers date from then too, since its queries may share one snapshot.
   */
  private final class Resolution {
    private final List<Analysis> analyses;
    private final SqlRunner runner;
    private final long epoch = ddlCounter.get();
    private final long began = nanoClock.getAsLong();
    private final List<Walk> walks = new ArrayList<>();

    /** Its own last answer, which the cache may already have dropped. */
    private final Map<String, Entry> answer = new HashMap<>();

    Resolution(List<Analysis> analyses, SqlRunner runner) {
      this.analyses = List.copyOf(analyses);
      this.runner = runner;
      analyses.forEach(analysis -> walks.add(new Walk(analysis, began)));
    }

    Future<List<Reach>> step() {
      Set<String> missing = new LinkedHashSet<>();
      walks.forEach(walk -> missing.addAll(walk.advance(this::entry)));
      if (missing.isEmpty()) {
        List<Reach> reaches = new ArrayList<>();
        for (int i = 0; i < walks.size(); i++) {
          reaches.add(keep(analyses.get(i), walks.get(i), epoch).reach);
        }
        return Future.succeededFuture(reaches);
      }
      Flight joined = null;
      for (String name : missing) {
        Flight flight = flights.get(name);
        if (flight == null || flight.epoch < epoch) {
          return ask(missing).compose(done -> step());
        }
        joined = flight;
      }
      return Objects.requireNonNull(joined).landed.compose(done -> step());
    }

    private @Nullable Entry entry(String name) {
      Entry own = answer.get(name);
      return own != null ? own : trusted(cache.get(name), epoch, began - REFRESH_NANOS);
    }

    private Future<Void> ask(Set<String> missing) {
      List<String> names = List.copyOf(withLikelyNext(missing));
      Promise<Void> landed = Promise.promise();
      Flight flight = new Flight(epoch, landed.future());
      names.forEach(name -> flights.put(name, flight));
      // Inside compose, a runner that throws fails the future like any other.
      return Future.succeededFuture()
          .compose(start -> Lookup.run(names, runner))
          .andThen(
              result -> {
                names.forEach(name -> flights.remove(name, flight));
                answer.clear();
                for (int i = 0; result.succeeded() && i < names.size(); i++) {
                  Entry entry = new Entry(names.get(i), result.result().get(i), epoch, began);
                  answer.put(entry.name, entry);
                  cache.put(entry);
                }
                lookups++;
                // After a failure, those who waited ask on their own connections.
                landed.complete();
              })
          .mapEmpty();
    }

    /** Adds where the names led last time, which saves round trips, and others that are aging. */
    private Set<String> withLikelyNext(Set<String> missing) {
      Set<String> names = new LinkedHashSet<>(missing);
      Deque<String> pending = new ArrayDeque<>(missing);
      while (!pending.isEmpty() && names.size() < BATCH) {
        Entry stale = cache.get(pending.remove());
        for (String next : stale == null ? List.<String>of() : stale.node.names()) {
          if (entry(next) == null && names.add(next)) {
            pending.add(next);
          }
        }
      }
      cache.offerAging(began - EXPIRY_NANOS, began - AGING_NANOS, names, BATCH);
      return names;
    }
  }
}
