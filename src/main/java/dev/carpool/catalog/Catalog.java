package dev.carpool.catalog;

import dev.carpool.backend.DdlWatch;
import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.session.Parameters;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Says what statements reach in one database, under any search path. Belongs to one event loop.
 *
 * <p>Facts do not expire. A verdict holds for a transaction if its facts were asked for after the
 * last DDL that the transaction's backend had heard of, which its {@link DdlWatch} tells.
 */
public final class Catalog {
  public static final Counter LOOKUPS =
      Counter.of("catalog_lookups", "Times that the catalog was asked what names reach.");

  /** How long a statement that was parsed earlier may stand in for a client's new Parse. */
  private static final long PARSE_NANOS = TimeUnit.SECONDS.toNanos(5);

  /** What an analysis keeps: its reach, and when the oldest fact behind that was asked for. */
  private record Verdict(Catalog owner, Reach reach, long checked) {}

  public final RoutineSurvey survey;
  public final Declarations declarations;
  public final PathVerdicts paths;

  private final Supplier<AtomicLong> ddlCounter;
  private final LongSupplier clock;
  private final Stats stats;
  private final long createdAt;
  private final Resolver resolver;
  private final Hazards hazards;
  private long changesSeen;
  private long changesSeenAt;

  /** {@code ddlCounter} gives the count of DDL that has passed through any pool of the backend. */
  public Catalog(
      Supplier<AtomicLong> ddlCounter,
      LongSupplier clock,
      Scheduler scheduler,
      Stats stats,
      LongConsumer charge) {
    this.ddlCounter = ddlCounter;
    this.clock = clock;
    this.stats = stats;
    createdAt = clock.getAsLong();
    changesSeenAt = createdAt;
    resolver = new Resolver(clock, scheduler, createdAt, charge);
    survey = new RoutineSurvey(clock, scheduler);
    paths = new PathVerdicts(resolver, clock, this::runner, this::factsSince, charge);
    hazards = new Hazards(clock, scheduler);
    declarations = new Declarations(clock, scheduler);
  }

  public int cachedBytes() {
    return resolver.cache.bytes() + paths.bytes();
  }

  /** Forgets the oldest facts. */
  public void shrinkTo(int bytes) {
    paths.shrinkTo((int) ((long) paths.bytes() * bytes / Math.max(1, cachedBytes())));
    resolver.cache.shrinkTo(bytes - paths.bytes());
  }

  /** Returns what the text reaches by facts from this time or later, or null if there are none. */
  public @Nullable Reach reach(Analysis analysis, long since) {
    if (analysis.reach() instanceof Verdict kept
        && kept.owner == this
        && (kept.checked - since >= 0 || analysis.names().isEmpty())) {
      return kept.reach;
    }
    Walk walk = walk(analysis, clock.getAsLong());
    return resolver.advance(walk, since) ? keep(analysis, walk) : null;
  }

  /** Returns the latest verdict on the text, however old, or null if there has been none. */
  public @Nullable Reach lastKnown(Analysis analysis) {
    return reach(analysis, createdAt);
  }

  /** Whether the text has a verdict, and by the latest is a plain read. */
  public boolean isPlainRead(Analysis analysis) {
    Reach reach = lastKnown(analysis);
    return reach != null && Effects.isPlainRead(reach.effects());
  }

  /** The effects that a text shows, and those that its latest verdict adds. */
  public int effectsOf(Analysis analysis) {
    Reach reach = lastKnown(analysis);
    return analysis.effects() | (reach == null ? 0 : reach.effects());
  }

  /** What a text does to settings by the latest verdict, or else by itself. */
  public SettingUses settingsOf(Analysis analysis) {
    Reach reach = lastKnown(analysis);
    return reach == null ? analysis.settings() : reach.settings();
  }

  /** What a text that has run does to settings. One that was never judged may call any routine. */
  public SettingUses settingsAtWorst(Analysis analysis) {
    Reach reach = analysis.isUnread() ? null : lastKnown(analysis);
    return reach == null ? survey.atWorst() : reach.settings();
  }

  /** Finds what gives a text one of its effects; null if nothing that it names is known to. */
  public @Nullable Culprit blame(Analysis text, int effect) {
    return Culprit.find(text, effect, resolver.cache);
  }

  /** Counts the times that a routine was found to do something else than before. */
  public int routineChanges() {
    return resolver.cache.routineChanges();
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
    return checked.compose(
        done -> {
          Future<List<Reach>> found = resolve(asked, factsSince(server), runner(server));
          return found.isComplete() ? found : found.onSuccess(all -> doubtRoutines(all, server));
        });
  }

  /**
   * Corrects what would pin for good in the reaches that {@link #resolve} gave. Code that was not
   * read may do what any code of the database does, and code that the search path hides did not
   * run.
   *
   * @param settings those that all the texts began under, or null if they are not known
   * @param horizon the {@link PathVerdicts#horizon} when they began
   */
  public Future<List<Reach>> findPins(
      List<Analysis> analyses,
      List<Reach> reaches,
      @Nullable Parameters settings,
      long horizon,
      ServerConnection server) {
    List<Analysis> texts = List.copyOf(analyses);
    return withHazards(reaches, server)
        .compose(
            anywhere -> {
              if (settings == null || !pinsThroughNames(texts, anywhere)) {
                return Future.succeededFuture(anywhere);
              }
              return paths
                  .narrow(texts, anywhere, settings, horizon, server)
                  .compose(narrowed -> withHazards(narrowed, server))
                  .map(
                      here ->
                          IntStream.range(0, texts.size())
                              .mapToObj(i -> anywhere.get(i).pinnedBy(here.get(i).effects()))
                              .toList());
            });
  }

  /** Whether some text reaches what pins for good, beyond what it shows by itself. */
  private static boolean pinsThroughNames(List<Analysis> texts, List<Reach> reaches) {
    return IntStream.range(0, texts.size())
        .map(i -> reaches.get(i).effects() & ~texts.get(i).effects())
        .anyMatch(reached -> (reached & Effects.UNVERIFIABLE) != 0);
  }

  private Future<List<Reach>> withHazards(List<Reach> reaches, ServerConnection server) {
    if (reaches.stream().noneMatch(Reach::partial)) {
      return Future.succeededFuture(reaches);
    }
    return hazards
        .since(factsSince(server), runner(server))
        .map(
            bits ->
                reaches.stream()
                    .map(reach -> reach.partial() ? reach.pinnedBy(reach.effects() | bits) : reach)
                    .toList());
  }

  /** A routine that was read only after it ran may have been replaced in between. */
  private static void doubtRoutines(List<Reach> reaches, ServerConnection server) {
    if (reaches.stream().anyMatch(reach -> (reach.effects() & Effects.RUNS_ROUTINE) != 0)) {
      server.state.noteUnknownCode();
    }
  }

  /**
   * Brings the survey up to date with a free connection's last check for DDL.
   *
   * @param whole also where only views, policies or the like may have changed
   */
  public Future<Void> survey(ServerConnection server, boolean whole) {
    return survey.refresh(
        whole ? factsSince(server) : server.ddl.routinesChangedAt(), runner(server));
  }

  /** Brings the declarations and their reach up to date with a free connection's last check. */
  public Future<?> judgeDeclarations(ServerConnection server) {
    return declarations
        .refresh(server, runner(server))
        .compose(
            done ->
                server.isOpen()
                    ? resolve(List.of(declarations.text()), factsSince(server), runner(server))
                    : Future.failedFuture("the connection is closed"))
        .onSuccess(reaches -> declarations.judged(reaches.get(0)));
  }

  /** Asks for the names of a text that has no {@link #lastKnown} verdict. */
  public Future<?> lookUp(Analysis text, ServerConnection server) {
    return resolve(List.of(text), createdAt, runner(server));
  }

  /** Checks a free connection for DDL, and audits it if the check cannot tell. */
  public Future<Void> checkForDdl(ServerConnection server) {
    return checkOnce(server)
        .compose(checked -> server.ddl.owesAudit() ? checkOnce(server) : Future.succeededFuture());
  }

  /** Sends the check, and again if it is refused, since the second leaves out what was refused. */
  private static Future<Void> checkOnce(ServerConnection server) {
    return new InternalQuery(server)
        .checkForDdl()
        .send()
        .recover(
            failure ->
                server.isOpen() && DdlWatch.isRefusal(PgError.from(failure))
                    ? new InternalQuery(server).checkForDdl().send().otherwiseEmpty()
                    : Future.failedFuture(failure));
  }

  /**
   * Looks up the names that have no facts from this time or later, and gives a reach for each text,
   * in order. It sends one query at a time, or none if others have asked the same.
   */
  Future<List<Reach>> resolve(List<Analysis> analyses, long since, SqlRunner runner) {
    List<Reach> known = new ArrayList<>(analyses.size());
    for (Analysis analysis : analyses) {
      Reach reach = reach(analysis, since);
      if (reach == null) {
        break;
      }
      known.add(reach);
    }
    if (known.size() == analyses.size()) {
      return Future.succeededFuture(known);
    }
    long now = clock.getAsLong();
    List<Walk> walks = analyses.stream().map(text -> walk(text, now)).toList();
    return resolver
        .finish(walks, since, runner)
        .map(
            done ->
                IntStream.range(0, walks.size())
                    .mapToObj(i -> keep(analyses.get(i), walks.get(i)))
                    .toList());
  }

  private Walk walk(Analysis text, long now) {
    return declarations.prepare(new Walk(text, Schemas.ALL, now), text);
  }

  private SqlRunner runner(ServerConnection server) {
    return (sql, parameters) -> {
      stats.count(LOOKUPS);
      InternalQuery query = new InternalQuery(server.forLookups()).shieldLookup();
      List<String[]> rows = query.query(sql, parameters);
      return query.send().map(rows);
    };
  }

  private Reach keep(Analysis analysis, Walk walk) {
    Verdict verdict = new Verdict(this, walk.reach(), walk.checked());
    analysis.reach(verdict);
    return verdict.reach;
  }
}
