package dev.carpool.tracking;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.catalog.Reach;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Description;
import dev.carpool.session.Pin;
import dev.carpool.session.Premises;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Flow;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.StatementKind;
import dev.carpool.stats.Counter;
import io.vertx.core.Future;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What happens between the end of a client's transaction and the return of its server connection:
 * whatever the transaction left is carried or pinned. Belongs to the client's event loop.
 */
public final class StateCapture {
  public static final Counter PROBES =
      Counter.of(
          "probes", "Times that a server connection was asked what state a transaction left.");

  private static final Premises.Kind LEFT_NOTHING =
      new Premises.Kind("may have left state on a server connection that was lost", false);

  private static final Logger LOG = LoggerFactory.getLogger(StateCapture.class);

  private final PoolGroup group;
  private final Session session;
  private final TransactionEffects effects;
  private final SequenceCapture sequences;
  private final ChannelCapture channels;
  private final TypeCapture types;
  private final Reply followed = Reply.SWALLOW.then(outcome -> this.following--);

  /** The batches of {@link #followRequest} that are unanswered. */
  private int following;

  /** {@code subscriber} subscribes the client to its pool's listening connection. */
  public StateCapture(
      PoolGroup group,
      Session session,
      TransactionEffects effects,
      Supplier<Subscription> subscriber) {
    this.group = group;
    this.session = session;
    this.effects = effects;
    this.sequences = new SequenceCapture(group, session, effects);
    this.channels = new ChannelCapture(session, subscriber);
    this.types = new TypeCapture(group.catalog, session, effects);
  }

  public @Nullable Subscription subscription() {
    return channels.subscription();
  }

  /** Whether a request is one whole transaction that cannot tell which channels its client has. */
  public boolean ignoresChannels(@Nullable Analysis request) {
    if (request == null
        || session.isInTransaction()
        || (request.flow() & (Flow.OPENS | Flow.COPIES_IN)) != 0
        || !request.commands().isEmpty()) {
      return false;
    }
    Reach reach = group.catalog.lastKnown(request);
    return reach != null
        && ((request.effects() | reach.effects()) & ChannelCapture.MAY_LISTEN) == 0;
  }

  /** Where in a request's own batch its check for DDL may go, which saves the server a write. */
  public enum Place {
    NOWHERE,
    /** In the client's transaction, so that its error is the client's. */
    INSIDE,
    /** The same, in a transaction that stays open, and whose end may then be answered at once. */
    INSIDE_BLOCK,
    /** Behind the COMMIT or ROLLBACK. */
    BEHIND
  }

  /** Returns the place behind a request's last statement, which has been recorded. */
  public Place placeBehind(Analysis last, ServerConnection server) {
    if (!mayCheck(server) || last.statements() != 1) {
      return Place.NOWHERE;
    }
    if (last.endsTransaction()) {
      return effects.endsPlainly() ? Place.BEHIND : Place.NOWHERE;
    }
    int expected = effects.expected();
    if (last.kind() != StatementKind.PLANNABLE || !server.mayCheckInTransaction()) {
      return Place.NOWHERE;
    }
    if (effects.endsPlainly()) {
      boolean isLast =
          !Effects.mayRunAtCommit(expected) && (expected & Effects.ADVANCES_SEQUENCE) == 0;
      return isLast ? Place.INSIDE : Place.NOWHERE;
    }
    return last.oftenComesLast()
            && Effects.isPlainRead(last.effects())
            && effects.onlyReads(expected)
            && session.pins.isEmpty()
        ? Place.INSIDE_BLOCK
        : Place.NOWHERE;
  }

  /**
   * Adds, behind the end of a transaction, the questions that would otherwise cost a round trip.
   */
  public void follow(ServerConnection server) {
    effects.claims.follow(server);
    server.checkForDdl();
    sequences.follow(server);
  }

  /**
   * Sends those questions in a batch of their own, behind a request that had no {@link Place} for
   * them.
   */
  public void followRequest(ServerConnection server) {
    if (!server.ddl.isSent() && effects.endsPlainly() && mayCheck(server)) {
      follow(server);
      server.sync(followed, null);
      following++;
    }
  }

  /** Whether such a batch is unanswered. */
  public boolean isFollowing() {
    return following > 0;
  }

  private boolean mayCheck(ServerConnection server) {
    return effects.hasNames()
        && !session.isSessionMode()
        && !channels.listens()
        && !effects.shows(Effects.LISTEN)
        && !server.ddl.isBlind()
        // Under this default, a query may wait for other transactions.
        && !session.value("default_transaction_deferrable").equals("on");
  }

  /**
   * Settles an open transaction that is known to have only read, and returns false for any other.
   */
  public boolean settleEarly(ServerConnection server) {
    return !channels.listens()
        && effects.onlyReads(effects.knownEffects(group.catalog.factsSince(server)))
        && settleAtOnce(server);
  }

  /** Settles a transaction that needs no message, and returns false for any other. */
  public boolean settleAtOnce(ServerConnection server) {
    if (session.isSessionMode()) {
      effects.forgetDdl();
      return true;
    }
    if (effects.hasNames() && (!server.ddl.isCurrent() || server.ddl.lacksAudit())) {
      return false;
    }
    effects.narrow();
    int known = effects.knownEffects(group.catalog.factsSince(server));
    if ((known & ~TransactionEffects.STATELESS) != 0
        || sequences.mustAsk(server, known)
        || server.state.traits.hasUncheckedNames(group.customSettings.count())
        || !session.pins.isEmpty()
        || !effects.prepared().isEmpty()
        || session.premises.breach() != null
        || (channels.listens() && (known & (ChannelCapture.MAY_LISTEN | Effects.NOTIFY)) != 0)
        || (known != 0 && unjudgedRead(server) != null)
        || !group.notifiers.settleAtOnce(server, known)) {
      return false;
    }
    conclude(server, known);
    return true;
  }

  /** Fails only if the connection is lost, or the client's notifications cannot be served. */
  public Future<Void> settle(ServerConnection server) {
    describePrepared(server);
    // The examination may need no message, and must not free a connection that owes answers.
    Future<Void> described =
        effects.prepared().isEmpty() ? Future.succeededFuture() : new InternalQuery(server).send();
    return described
        .compose(done -> examine(server))
        .recover(
            failure ->
                server.isOpen() ? examineAgain(server, failure) : Future.failedFuture(failure))
        .transform(
            result -> {
              if (server.isOpen()) {
                group.pin(session, Pin.PROBE_FAILED, result.failed());
              }
              if (result.succeeded()) {
                return result.result();
              }
              LOG.info(
                  "cannot read a session's state: {}", PgError.from(result.cause()).sqlState());
              return Future.succeededFuture();
            });
  }

  /**
   * Whether the client can go on though its connection was lost before it was examined. Its next
   * connection confirms the verdicts.
   */
  public boolean forget(ServerConnection lost) {
    TransactionEffects.Summary left = effects.lastKnown();
    if (left == null
        || !leavesNothing(left.effects(), left.settings())
        || !session.pins.isEmpty()
        || session.premises.holdsAnswer()) {
      return false;
    }
    Predicate<Analysis> stateless =
        text -> {
          Reach reach = group.catalog.lastKnown(text);
          return reach != null && leavesNothing(reach.effects(), reach.settings());
        };
    for (Analysis text : effects.analyses()) {
      if (!text.names().isEmpty() && !session.premises.assume(text, LEFT_NOTHING, stateless)) {
        return false;
      }
    }
    session.premises.postpone();
    if (left.has(Effects.ADVANCES_SEQUENCE)) {
      session.sequences.forget();
    }
    conclude(lost, left.effects());
    return true;
  }

  private boolean leavesNothing(int left, SettingUses uses) {
    return (left & ~TransactionEffects.STATELESS) == 0
        && uses.allMatch(SettingUses.CHANGED, effects.isNothingNew);
  }

  /** Asks the catalog what the transaction's statements reach, on the client's own connection. */
  Future<TransactionEffects.Summary> resolve(ServerConnection server) {
    if (effects.shows(Effects.DDL)) {
      group.catalog.changed();
    }
    // Another's look-up can outlast this connection, and the client is then in its next
    // transaction.
    return group
        .catalog
        .resolve(effects.analyses(), server)
        .onSuccess(
            reaches ->
                effects.note(
                    effects.hasNames() && server.ddl.lacksAudit() ? TransactionEffects.UNREAD : 0))
        .compose(
            reaches ->
                !server.isOpen()
                    ? Future.succeededFuture(reaches)
                    : group.catalog.findPins(
                        effects.analyses(),
                        reaches,
                        session.pins.isEmpty() && effects.keepsPath() ? session.settings() : null,
                        effects.horizon(),
                        server))
        .compose(reaches -> judgeDeclarations(server).map(reaches))
        .compose(
            reaches ->
                server.isOpen()
                    ? Future.succeededFuture(effects.summarize(reaches))
                    : Future.failedFuture("the connection is closed"))
        .onSuccess(left -> group.customSettings.learn(left.settings()))
        .compose(left -> group.notifiers.settle(server, left.effects()).map(left));
  }

  private Future<?> judgeDeclarations(ServerConnection server) {
    if (!server.isOpen() || !effects.mayCallAnything()) {
      return Future.succeededFuture();
    }
    Future<Void> checked =
        effects.hasNames() ? Future.succeededFuture() : group.catalog.checkForDdl(server);
    return checked.compose(done -> group.catalog.judgeDeclarations(server));
  }

  /** The outer future is the probe's; the inner one is the handover of the client's channels. */
  private Future<Future<Void>> examine(ServerConnection server) {
    return resolve(server)
        .compose(
            left ->
                left.maySetAnything()
                    ? learnReaders(server).map(left)
                    : Future.succeededFuture(left))
        .compose(left -> probe(server, left));
  }

  private Future<Future<Void>> probe(ServerConnection server, TransactionEffects.Summary left) {
    Set<Pin> pinned = Set.copyOf(session.pins);
    pinForGood(Pin.LOADED_LIBRARY, left.has(Effects.LOAD));
    pinForGood(Pin.RANDOM_SEED, left.has(Effects.SEED));
    pinForGood(Pin.COMPUTED_SETTING, left.has(Effects.COMPUTED_SETTING));
    if (left.has(Effects.DDL) && !effects.shows(Effects.DDL)) {
      group.catalog.changed();
    }
    SessionProbe probe = new SessionProbe(group, session, server, left);
    boolean listens = channels.listens() && left.has(ChannelCapture.MAY_LISTEN);
    return probe
        .run(listens, sequences, effects.analyses())
        .map(
            probed -> {
              blamePins(pinned);
              Analysis read = unjudgedRead(server);
              Analysis text = read != null ? read : unjudgedStatement(server);
              types.notePath(server, left);
              conclude(server, left.effects());
              Future<Void> listening = channels.handOver(server, probe.channels(), left);
              return text == null
                  ? listening
                  : listening.compose(
                      done -> group.catalog.paths.learn(text, session.settings(), server));
            });
  }

  /** Returns the transaction's only statement, if the client's search path may let it be shared. */
  private @Nullable Analysis unjudgedRead(ServerConnection server) {
    Analysis text = effects.analyses().size() == 1 ? effects.analyses().get(0) : null;
    if (text == null
        || !Effects.isPlainRead(text.effects())
        || !session.pins.isEmpty()
        || group.config().maxStreamsPerConnection() == 1) {
      return null;
    }
    Reach reach = group.catalog.lastKnown(text);
    return reach != null
            && !Effects.isPlainRead(reach.effects())
            && group.catalog.paths.isWanted(
                text, session.settings(), server, here -> Effects.isPlainRead(here.effects()))
        ? text
        : null;
  }

  /** Returns a statement that the client's search path may spare its probe. */
  private @Nullable Analysis unjudgedStatement(ServerConnection server) {
    if (!session.pins.isEmpty()
        || !effects.keepsPath()
        || effects.shows(~TransactionEffects.STATELESS)) {
      return null;
    }
    for (Analysis text : effects.analyses()) {
      Reach reach = group.catalog.lastKnown(text);
      if (reach != null
          && (reach.effects() & ~TransactionEffects.STATELESS) != 0
          && group.catalog.paths.isWanted(
              text, session.settings(), server, PathClaims::leavesNothing)) {
        return text;
      }
    }
    return null;
  }

  /** Code that was not read may have set what only some routine that has not yet run reads. */
  private Future<Void> learnReaders(ServerConnection server) {
    return group
        .catalog
        .survey(server, session.premises.isFull())
        .onSuccess(done -> group.customSettings.learn(group.catalog.survey.uses()));
  }

  /** A routine may have deallocated Carpool's own statements, or a short timeout have struck. */
  private Future<Future<Void>> examineAgain(ServerConnection server, Throwable failure) {
    if (PgError.from(failure).sqlState().equals(SqlState.INVALID_STATEMENT_NAME)) {
      server.statements.wiped();
      effects.note(Effects.PREPARES);
    }
    return examine(server);
  }

  /** Records what a departed client's transactions left that DISCARD ALL does not undo. */
  void noteLasting(ServerConnection server, TransactionEffects.Summary left) {
    left.settings().names(SettingUses.CHANGED).forEach(server.state.traits::define);
    if (left.maySetAnything()) {
      server.state.traits.mayDefineOthers(session, -1, true);
      server.state.noteUnreadCode(session);
    }
    types.notePath(server, left);
    types.noteLayouts(server, left.effects());
  }

  private void blamePins(Set<Pin> before) {
    for (Pin pin : session.pins) {
      if (!before.contains(pin)) {
        group.statements.pinned(effects.analyses(), pin);
      }
    }
  }

  private void pinForGood(Pin pin, boolean caused) {
    group.pin(session, pin, caused || session.pins.contains(pin));
  }

  private void conclude(ServerConnection server, int left) {
    if ((left & (Effects.UNKNOWN | Effects.OPAQUE)) != 0) {
      server.state.noteUnknownCode();
      group.statements.scrubbed(effects.analyses());
    }
    if ((left & (Effects.UNKNOWN | Effects.OPAQUE | Effects.RUNS_ROUTINE)) != 0) {
      types.noteLayouts(server, left);
    }
    if ((left & Effects.OPAQUE) != 0) {
      server.state.noteUnreadCode(session);
    }
    if ((left & Effects.TEMP) != 0 || session.pins.contains(Pin.TEMP_OBJECTS)) {
      server.state.traits.noteTemp();
    }
    server.state.notePlans(
        session.id(),
        session,
        left | (effects.changedRoleUnforeseen() ? Effects.KEEPS_OWN_VALUES : 0));
    sequences.conclude(server, left);

    effects.clear();
  }

  /** Learns the result columns of what PREPARE made. One that no longer parses stays as it is. */
  private void describePrepared(ServerConnection server) {
    for (String name : effects.prepared()) {
      PreparedStatement statement = session.statements.get(name);
      if (statement != null && server.statements.exposed.get(name) == statement) {
        Description description = new Description(Reply.SWALLOW);
        Runnable record =
            () -> {
              PreparedStatement described = description.applyTo(statement);
              session.statements.set(name, described);
              server.statements.exposed.set(name, described);
            };
        server.target(
            ClientMessage.DESCRIBE, Messages.bytes(name), description.onSuccess(record), null);
        server.sync(Reply.SWALLOW, null);
      }
    }
  }
}
