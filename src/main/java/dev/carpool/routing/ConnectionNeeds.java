package dev.carpool.routing;

import dev.carpool.backend.BackendTraits;
import dev.carpool.backend.CompiledTypes;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Reach;
import dev.carpool.pool.Waiter.Fit;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.DeferredBegin;
import dev.carpool.session.Parameters;
import dev.carpool.session.Premises;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingUses;
import io.vertx.core.Future;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Which server connections one client's next transaction may have: those whose {@link
 * BackendTraits} it could not tell from a backend of its own. Nobody knows what a transaction will
 * run, so it is assumed to run anything. Belongs to the client's event loop.
 */
public final class ConnectionNeeds {
  private static final String TEMP_BUFFERS = "temp_buffers";

  /**
   * How old a connection's knowledge of the routines may be, for a client that they could reset, or
   * that could meet their old types.
   */
  private static final long SURVEY_NANOS = TimeUnit.SECONDS.toNanos(1);

  /** The same, for a statement that is known to meet them. */
  private static final long TYPES_NANOS = TimeUnit.MILLISECONDS.toNanos(50);

  /** What a statement that names nothing may do, and still see nothing of its backend. */
  private static final int BLIND =
      Effects.SETS
          | Effects.SETS_LOCAL
          | Effects.SETS_PARSE
          | Effects.RESETS
          | Effects.RESETS_ALL
          | Effects.UNSHAREABLE;

  private final PoolGroup group;
  private final Session session;
  private final long loggedInAt;
  private final Predicate<String> isNotResetValue;
  private @Nullable Analysis statement;
  private SettingUses text = SettingUses.NONE;
  private SettingUses bound = SettingUses.NONE;
  private boolean oneRequest;

  /** Whether it needs a connection that was opened with its client's startup values. */
  private boolean ownStartup;

  private boolean ranDdl;

  /** Whether the request is taken for a migration's, once that has been asked. */
  private @Nullable Boolean migrates;

  public ConnectionNeeds(PoolGroup group, Session session) {
    this.group = group;
    this.session = session;
    loggedInAt = group.loop.now();
    isNotResetValue =
        name -> !name.equals(SettingUses.ANY) && session.resetValues().get(name) == null;
  }

  /** Works the needs out from the request that opens the transaction, if that has been read. */
  public void update(RequestPreview request) {
    Analysis first = request.analysis();
    ranDdl |= statement != null && statement != first && (statement.effects() & Effects.DDL) != 0;
    migrates = null;
    statement = first;
    text = first == null ? SettingUses.NONE : first.settings();
    bound = request.boundSettings();
    group.customSettings.learn(text);
    oneRequest =
        first != null
            && first.names().isEmpty()
            && (first.effects() & ~BLIND) == 0
            && !text.has(SettingUses.READ)
            && (first.statements() == 1 || text.allMatch(SettingUses.CHANGED, this::isSetFirst))
            && (first.flow() & Flow.OPENS) == 0
            && (!session.isInTransaction()
                || ((first.flow() & Flow.CLOSES) != 0 && first.statements() == 1))
            && first.commands().stream()
                .noneMatch(
                    command ->
                        command.kind() == Command.Kind.EXECUTE
                            || command.kind() == Command.Kind.PREPARE);
    // A client that its request pins would go on to meet all that the connection has.
    boolean mayPin = session.isSessionMode() || group.config().maxPreparedStatements() == 0;
    oneRequest |= first == null && !mayPin && !session.isInTransaction() && request.onlyPrepares();
    // Nothing could be repeated elsewhere for a client that never leaves its connection.
    ownStartup = session.isSessionMode() && session.resetValues() != Parameters.NONE;
    if (!ownStartup && !oneRequest && session.resetValues() != Parameters.NONE) {
      ownStartup =
          resets(group.catalog.survey.uses())
              || resets(group.customSettings.resetLate())
              || (first != null && resets(group.catalog.settingsOf(first)))
              || resets(bound);
    }
  }

  /** Whether the fit was judged for the opening request alone, so that no other may follow it. */
  public boolean isForOneRequest() {
    return oneRequest;
  }

  public Fit fit(ServerConnection server) {
    BackendTraits traits = server.state.traits;
    Parameters resetValues = traits.resetValues();
    if ((resetValues == Parameters.NONE ? ownStartup : resetValues != session.resetValues())
        || (traits.hadTemp() && changesTempBuffers(server))
        || (!oneRequest && !hidesOthers(server))) {
      return Fit.NONE;
    }
    if (session.settings() != server.state.settings()) {
      for (String name : session.settings().asMap().keySet()) {
        if (SettingUses.isCustom(name) && !traits.defined().contains(name)) {
          return Fit.SPOILS;
        }
      }
    }
    return Fit.FULL;
  }

  /** The startup parameters with which a new connection fits. */
  public Map<String, String> startup() {
    return ownStartup ? session.resetValues().asMap() : Map.of();
  }

  /** Whether the transaction must not start on this connection before {@link #refreshFacts}. */
  public boolean needsFacts(ServerConnection server) {
    boolean resettable = !oneRequest && session.resetValues() != server.state.traits.resetValues();
    boolean sequences =
        statement != null && SequenceUsage.needsFacts(statement, session, server, group.catalog);
    boolean unjudged =
        statement != null
            && (server.state.traits.definesByData()
                || session.unseen.hasDoubts()
                || server.state.traits.types.bindsPathOf(session))
            && group.catalog.lastKnown(statement) == null;
    if (sequences || unjudged || doubtsTypes(server) || session.premises.areOverdue()) {
      return true;
    }
    if (!resettable) {
      return false;
    }
    Reach reach = statement == null ? null : group.catalog.lastKnown(statement);
    if (statement != null && reach == null) {
      return true;
    }
    boolean plainRead =
        reach != null && Effects.isPlainRead(reach.effects()) && !session.isInTransaction();
    return !plainRead
        && (!group.catalog.survey.isCurrentFor(server)
            || group.loop.now() - server.ddl.checkedAt() > SURVEY_NANOS);
  }

  /** Asks the catalog, on a free connection, what the choice of a connection rests on. */
  public Future<?> refreshFacts(ServerConnection server) {
    Catalog catalog = group.catalog;
    List<Analysis> statements = statement == null ? List.of() : List.of(statement);
    return catalog
        .checkForDdl(server)
        .compose(
            checked ->
                session.resetValues() == Parameters.NONE
                    ? Future.succeededFuture()
                    : catalog.survey(server, false))
        .compose(surveyed -> confirmTypes(server))
        .compose(confirmed -> catalog.resolve(statements, server))
        .onSuccess(
            reaches -> reaches.forEach(reach -> group.customSettings.learn(reach.settings())))
        .compose(resolved -> confirmPremises(server));
  }

  /** The error for a client whose last transaction {@link #refreshFacts} could not vouch for. */
  public @Nullable PgError breach() {
    if (!session.premises.areOverdue()) {
      return null;
    }
    return Objects.requireNonNullElse(
        session.premises.breach(),
        PgError.fatal(SqlState.CONNECTION_FAILURE, "the connection to PostgreSQL was lost"));
  }

  private Future<?> confirmPremises(ServerConnection server) {
    Premises premises = session.premises;
    return group
        .catalog
        .resolve(premises.statements(), server)
        .onSuccess(
            done -> {
              if (premises.areOverdue() && premises.breach() == null) {
                premises.clear();
              }
            });
  }

  /** A client that logged in after some DDL must not meet what was compiled before it. */
  private boolean doubtsTypes(ServerConnection server) {
    CompiledTypes types = server.state.traits.types;
    return !types.isEmpty()
        && !oneRequest
        && (!types.isConfirmedSince(group.catalog.factsSince(server))
            || server.ddl.checkedAt() - loggedInAt < 0
            || group.loop.now() - server.ddl.checkedAt()
                > (meetsStrangers(types) ? TYPES_NANOS : SURVEY_NANOS));
  }

  private boolean meetsStrangers(CompiledTypes types) {
    Reach reach =
        statement == null || !types.hasStrangersFor(session)
            ? null
            : group.catalog.lastKnown(statement);
    return reach != null && !reach.fixedTypes().isEmpty();
  }

  /** Where the types are hidden, any change to a relation may be one to them. */
  private Future<?> confirmTypes(ServerConnection server) {
    CompiledTypes types = server.state.traits.types;
    long since = group.catalog.factsSince(server);
    boolean doubted =
        !server.access().hasTypes() && !types.isConfirmedSince(server.ddl.relationsChangedAt());
    return group
        .catalog
        .resolve(types.texts(), server)
        .onSuccess(
            reaches -> types.confirm(reaches.stream().map(Reach::layout).toList(), since, doubted));
  }

  /** Whether a failure of the request will leave no doubt that the client has this setting. */
  private boolean isSetFirst(String name) {
    return !SettingUses.isCustom(name)
        || session.defines(name)
        || text.has(name, SettingUses.FIRST);
  }

  private boolean resets(SettingUses uses) {
    return !uses.allMatch(SettingUses.RESET_UNSEEN, isNotResetValue);
  }

  private boolean hidesOthers(ServerConnection server) {
    BackendTraits traits = server.state.traits;
    if (!traits.defined().isEmpty()) {
      for (String name : traits.defined()) {
        if (!session.defines(name)
            && !server.defaults().loginTrigger().settings().containsKey(name)
            && !text.has(name, SettingUses.FIRST)
            && !bound.has(name, SettingUses.FIRST)) {
          return false;
        }
      }
    }
    return traits.types.suit(session)
        && !(traits.types.bindsPathOf(session) && mayChangePath())
        && !(traits.types.hasStrangersFor(session) && migrates())
        && (!traits.hasUncheckedNames(group.customSettings.count())
            || traits.areUncheckedNamesOf(session));
  }

  private boolean mayChangePath() {
    DeferredBegin begin = session.deferredBegin();
    Reach reach = statement == null ? null : group.catalog.lastKnown(statement);
    boolean mayGoOn =
        session.isInTransaction() || statement == null || (statement.flow() & Flow.OPENS) != 0;
    return (mayGoOn && group.changesPathLate())
        || (reach == null ? text.mayChangePath() : reach.mayChangePath())
        || bound.mayChangePath()
        || (begin != null
            && begin.settings().stream().anyMatch(set -> set.name().equals("search_path")));
  }

  private boolean migrates() {
    if (migrates == null) {
      migrates = group.migrations.claims(session, statement, loggedInAt, ranDdl, group.loop.now());
    }
    return migrates;
  }

  private boolean changesTempBuffers(ServerConnection server) {
    return text.has(TEMP_BUFFERS, SettingUses.CHANGED)
        || !Objects.equals(
            session.settings().get(TEMP_BUFFERS), server.state.settings().get(TEMP_BUFFERS));
  }
}
