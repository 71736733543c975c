package dev.carpool.catalog;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.session.Parameters;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.Use;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.function.LongConsumer;
import java.util.function.LongSupplier;
import java.util.function.Predicate;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Says what a text reaches under one search path, for reads that are not plain under all, and for
 * statements that may leave state under some. Belongs to one event loop.
 *
 * <p>A client's settings only suggest a path: schemas are renamed, and privileges change, unseen by
 * the check for DDL. So a verdict counts only once a {@link Check}, sent behind the text, has found
 * the same schemas, and if nothing can have changed the path in between.
 */
public final class PathVerdicts {
  private static final String SQL = CatalogSql.load("schemas.sql").formatted("oid");

  /**
   * Has each schema's version too, to tell one that was renamed and renamed back. Taken for an OID,
   * that number can only widen the search.
   */
  private static final String VERSIONED =
      CatalogSql.load("schemas.sql")
          .formatted(
              Sql.qualified(
                  "@concat_ws(' ', oid, (SELECT n.xmin FROM @pg_namespace n WHERE n.oid OPERATOR(@=) s.oid))"));

  private static final String FORMER = CatalogSql.load("former.sql");

  private static final int MAX_NAMES = 512;
  private static final int MAX_TEXTS = 64;
  private static final int MAX_PATH = 512;
  private static final int MAX_WEIGHT = 2 << 20;

  /** How long a verdict that gains nothing stands. */
  private static final long RETRY_NANOS = TimeUnit.SECONDS.toNanos(10);

  /** Learning takes at most one part in this many of one connection's time. */
  private static final int SHARE = 5;

  private record Key(
      Analysis text, @Nullable String path, @Nullable String role, @Nullable String user) {
    Key(Analysis text, Parameters settings) {
      this(
          text,
          settings.get("search_path"),
          settings.get("role"),
          settings.get("session_authorization"));
    }

    /** Roughly the bytes that it and its verdict retain. */
    int weight() {
      return 512 + 96 * text.names().size() + (path == null ? 0 : 4 * path.length());
    }
  }

  /**
   * Has no reach if that could not be learned. {@code checked} is when its oldest fact was asked
   * for.
   */
  private record Verdict(
      String words, String schemas, @Nullable Reach reach, long checked, long madeAt) {
    static Verdict none(String words, long now) {
      return new Verdict(words, Schemas.ALL, null, now, now);
    }
  }

  private final Resolver resolver;
  private final LongSupplier clock;
  private final ToLongFunction<ServerConnection> factsSince;
  private final Function<ServerConnection, SqlRunner> runners;
  private final Map<Key, Verdict> verdicts = new LinkedHashMap<>(4, 0.75f, true);
  private final LongConsumer charge;
  private int weight;
  private long horizon;

  /** When {@link #learn} may next be called. */
  private long nextLesson;

  PathVerdicts(
      Resolver resolver,
      LongSupplier clock,
      Function<ServerConnection, SqlRunner> runners,
      ToLongFunction<ServerConnection> factsSince,
      LongConsumer charge) {
    this.charge = charge;
    this.factsSince = factsSince;
    this.resolver = resolver;
    this.clock = clock;
    this.runners = runners;
    nextLesson = clock.getAsLong();
  }

  /** Returns the reach of a text that was a plain read when last judged under these settings. */
  public @Nullable Reach lastKnown(Analysis text, Parameters settings) {
    Reach reach = narrowed(text, settings);
    return reach != null && Effects.isPlainRead(reach.effects()) ? reach : null;
  }

  /** The same, whatever the text does. */
  public @Nullable Reach narrowed(Analysis text, Parameters settings) {
    Verdict verdict = verdicts.get(new Key(text, settings));
    return verdict == null ? null : verdict.reach;
  }

  /** Whether {@link #learn} is due for a text that is not {@code good} under all paths. */
  public boolean isWanted(
      Analysis text, Parameters settings, ServerConnection server, Predicate<Reach> good) {
    long now = clock.getAsLong();
    if (now - nextLesson < 0) {
      return false;
    }
    Verdict known = verdicts.get(new Key(text, settings));
    if (known != null) {
      return (known.reach == null || !good.test(known.reach)) && now - known.madeAt > RETRY_NANOS;
    }
    return canAsk(text, settings, server);
  }

  /** Whether code with these effects finds all its names under the path that it began with. */
  public static boolean keepsPath(int effects, SettingUses settings) {
    return (effects & (Effects.DDL | Effects.TEMP)) == 0 && !settings.mayChangePath();
  }

  /** A transaction ID that no DDL which commits from now on is older than, or zero. */
  public long horizon() {
    return horizon;
  }

  /**
   * Judges the texts of a transaction that has ended under the path of its free connection, and in
   * the schemas that may have left that path {@code since} a {@link #horizon}. Gives the reaches
   * that they have {@code anywhere}, if that may not have been their path.
   */
  Future<List<Reach>> narrow(
      List<Analysis> texts,
      List<Reach> anywhere,
      Parameters settings,
      long since,
      ServerConnection server) {
    if (texts.size() > MAX_TEXTS
        || !texts.stream().allMatch(text -> canAsk(text, settings, server))) {
      return Future.succeededFuture(anywhere);
    }
    InternalQuery query = new InternalQuery(server);
    List<String[]> rows =
        query.query(SQL, texts.stream().map(PathVerdicts::words).collect(Collectors.joining(" ")));
    List<String[]> former =
        query.query(FORMER, Long.toString(Math.max(since, server.state.traits.horizon())));
    return query
        .send()
        .compose(
            asked -> {
              horizon = Long.parseLong(former.get(0)[1]);
              String schemas =
                  Stream.of((rows.get(0)[0] + " " + former.get(0)[0]).strip().split(" ", -1))
                      .distinct()
                      .collect(Collectors.joining(" "));
              List<Walk> walks =
                  texts.stream().map(text -> new Walk(text, schemas, clock.getAsLong())).toList();
              return resolver
                  .finish(walks, factsSince.applyAsLong(server), runners.apply(server))
                  .map(done -> walks.stream().map(Walk::reach).toList());
            })
        .map(
            here ->
                here.stream().allMatch(reach -> keepsPath(reach.effects(), reach.settings()))
                    ? here
                    : anywhere)
        .recover(
            failure ->
                CatalogSql.isRefusal(failure)
                    ? Future.succeededFuture(anywhere)
                    : Future.failedFuture(failure));
  }

  private static String sqlFor(ServerConnection server) {
    return server.access().denied().isEmpty() ? VERSIONED : SQL;
  }

  private static String words(Analysis text) {
    return text.names().stream()
        .filter(name -> Use.in(name) == Use.READ)
        .map(name -> name.substring(1))
        .collect(Collectors.joining(" "));
  }

  private static boolean canAsk(Analysis text, Parameters settings, ServerConnection server) {
    // Asking for a path that has pg_temp can create the temporary schema.
    String own = settings.get("search_path");
    String path = own != null ? own : server.defaults().value("search_path");
    return path != null
        && path.length() <= MAX_PATH
        && !path.toLowerCase(Locale.ROOT).contains("pg_temp")
        && text.names().size() <= MAX_NAMES
        && text.names().stream().allMatch(name -> Use.isAscii(name) && name.indexOf(' ') < 0);
  }

  /** Judges a text on a free connection that has these settings. Never fails. */
  public Future<Void> learn(Analysis text, Parameters settings, ServerConnection server) {
    long began = clock.getAsLong();
    nextLesson = began + InternalQuery.DEADLINE_NANOS;
    return new Check(new Key(text, settings), Verdict.none(words(text), began), server)
        .resolve()
        .andThen(done -> nextLesson = began + SHARE * (clock.getAsLong() - began))
        .<Void>mapEmpty()
        .otherwiseEmpty();
  }

  /** Adds a check to the open batch, behind the text. Returns null if there is no verdict. */
  public @Nullable Check check(Analysis text, Parameters settings, ServerConnection server) {
    Key key = new Key(text, settings);
    Verdict verdict = verdicts.get(key);
    if (verdict == null) {
      return null;
    }
    Check check = new Check(key, verdict, server);
    server.statements.runKept(sqlFor(server), false, check, null, verdict.words);
    return check;
  }

  int bytes() {
    return weight;
  }

  void shrinkTo(int limit) {
    int before = weight;
    Iterator<Key> eldest = verdicts.keySet().iterator();
    while (weight > limit) {
      weight -= eldest.next().weight();
      eldest.remove();
    }
    charge.accept(weight - before);
  }

  private void keep(Key key, Verdict verdict) {
    int growth = verdicts.put(key, verdict) == null ? key.weight() : 0;
    weight += growth;
    charge.accept(growth);
    shrinkTo(MAX_WEIGHT);
  }

  /** Asks one connection in which schemas it finds a text's names. */
  public final class Check implements OwnReply {
    private final Key key;
    private final Verdict expected;
    private final ServerConnection server;
    private @Nullable String found;

    private Check(Key key, Verdict expected, ServerConnection server) {
      this.key = key;
      this.expected = expected;
      this.server = server;
    }

    /** Returns the reach, if the verdict is confirmed and no older than the backend's facts. */
    public @Nullable Reach reach() {
      return expected.schemas.equals(found)
              && expected.checked - factsSince.applyAsLong(server) >= 0
          ? expected.reach
          : null;
    }

    /** Whether it gives this reach. If it has refuted its verdict, that is forgotten. */
    public boolean confirms(Reach claimed) {
      if (hasRun() && reach() == null && verdicts.remove(key, expected)) {
        weight -= key.weight();
        charge.accept(-key.weight());
      }
      return reach() == claimed;
    }

    public boolean hasRun() {
      return found != null;
    }

    /** Asks for whatever is missing, on the connection, which is free and checked for DDL. */
    public Future<Reach> resolve() {
      return schemas()
          .compose(this::judge)
          .onFailure(failure -> keep(key, Verdict.none(expected.words, clock.getAsLong())));
    }

    private Future<String> schemas() {
      if (found != null) {
        return Future.succeededFuture(found);
      }
      InternalQuery query = new InternalQuery(server);
      List<String[]> rows = query.query(sqlFor(server), expected.words);
      return query.send().map(done -> rows.get(0)[0]);
    }

    private Future<Reach> judge(String schemas) {
      Walk walk = new Walk(key.text, schemas, clock.getAsLong());
      return resolver
          .finish(List.of(walk), factsSince.applyAsLong(server), runners.apply(server))
          .map(
              done -> {
                Reach reach = walk.reach();
                keep(
                    key,
                    new Verdict(expected.words, schemas, reach, walk.checked(), clock.getAsLong()));
                return reach;
              });
    }

    @Override
    public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
      if (type == ServerMessage.DATA_ROW) {
        found = Messages.readRow(in, start + Messages.HEADER)[0];
      }
    }
  }
}
