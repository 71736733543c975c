package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.NameTable;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Stats;
import dev.carpool.tracking.TransactionEffects;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Relays Parse, Bind, Describe, Execute and Close. Each method consumes the client's message, or
 * returns false if the message must wait and be offered again. Belongs to the client's event loop.
 */
final class ExtendedRelay {
  private static final int MAX_COMMAND_PORTALS = 1000;
  private static final int UNNAMED_EXECUTE_BYTES = Messages.HEADER + 5;

  /** An unnamed statement of this size is never refused for lack of memory. */
  private static final int SMALL_BYTES = 64 * 1024;

  private final Pipeline pipeline;
  private final RequestReader requests;
  private final Session session;
  private final PoolGroup group;
  private final TransactionEffects effects;
  private final UnnamedStatement unnamed;
  private final NamedStatements named;
  private final SqlNamedStatements sqlNames;
  private final CommandTracker commands;
  private final Statements statements;
  private final NameTable names;

  /** The portals whose statement is a command that Carpool must follow. */
  private final Map<String, PreparedStatement> commandPortals = new HashMap<>(0);

  // Whether the last Bind and the last Execute were of the unnamed portal.
  private boolean bindsUnnamed;
  private boolean executesUnnamed;

  private boolean limited;

  ExtendedRelay(
      Pipeline pipeline,
      RequestReader requests,
      Session session,
      PoolGroup group,
      TransactionEffects effects,
      UnnamedStatement unnamed,
      NamedStatements named,
      SqlNamedStatements sqlNames,
      CommandTracker commands,
      Statements statements) {
    this.pipeline = pipeline;
    this.requests = requests;
    this.session = session;
    this.group = group;
    this.effects = effects;
    this.unnamed = unnamed;
    this.named = named;
    this.sqlNames = sqlNames;
    this.commands = commands;
    this.statements = statements;
    this.names = session.statements;
  }

  /** What the last Execute ran, if that was the last statement bound, in the unnamed portal. */
  @Nullable Analysis executed() {
    return executesUnnamed && bindsUnnamed ? pipeline.running() : null;
  }

  /** Whether that Execute had a row limit. */
  boolean wasLimited() {
    return limited;
  }

  void transactionBegins() {
    bindsUnnamed = false;
    commandPortals.clear();
  }

  /** {@code previewed} is the message's statement, if it has been read already. */
  boolean parse(@Nullable PreparedStatement previewed) {
    int nameEnd = stringEnd(requests.body());
    String name = names.name(requests.in(), requests.body(), nameEnd);
    PreparedStatement existing = name.isEmpty() ? null : names.get(name);
    if (existing != null) {
      if (!sqlNames.isExposed(name, existing)) {
        sqlNames.occupy(name);
      }
      pipeline.forward();
      return true;
    }
    PreparedStatement statement = null;
    if (requests.isOversized()) {
      effects.noteOversized();
    } else {
      statement =
          previewed != null
              ? previewed
              : group.statementCache.parse(
                  requests.in(), nameEnd + 1, requests.end(), session.parseContext());
      if (!statements.prepareToRead(statement.analysis())) {
        return false;
      }
    }
    PgError overLimit =
        name.isEmpty() && requests.length() < SMALL_BYTES
            ? null
            : named.overLimit(!name.isEmpty(), requests.length());
    if (overLimit != null) {
      pipeline.refuse(overLimit);
      return false;
    }
    if (name.isEmpty()) {
      unnamed.replacing(statement);
      pipeline.forward(unnamed, statement);
    } else if (statement != null) {
      named.parse(name, statement, effects.hasUnrecordedStatements());
    } else {
      pipeline.forward();
    }
    return true;
  }

  boolean bind() {
    int portalEnd = stringEnd(requests.body());
    int nameEnd = stringEnd(portalEnd + 1);
    String name = names.name(requests.in(), portalEnd + 1, nameEnd);
    PreparedStatement statement = name.isEmpty() ? unnamed.current() : names.get(name);
    if ((name.isEmpty() && unnamed.isUndecided())
        || (statement != null && !statements.prepareToRun(statement.analysis()))
        || (name.isEmpty() && !unnamed.bringInStep())) {
      return false;
    }
    byte[] target = statement == null ? UnnamedStatement.NAME : target(name, statement);
    if (target == null) {
      return false;
    }
    if (statement != null) {
      group.stats.count(Stats.BINDS, name.isEmpty() ? 0 : 1);
      byte[] substitute = noteBound(statement, nameEnd + 1);
      target = substitute == null ? target : substitute;
    } else {
      pipeline.runs(null);
      effects.noteUnknownStatement();
    }
    trackPortal(portalEnd, statement);
    if (statements.followsPortals()) {
      statements.portalBound(portal(portalEnd));
    }
    bindsUnnamed = portalEnd == requests.body();
    if (target.length == 0) {
      pipeline.forward();
      return true;
    }
    ServerConnection server = pipeline.server();
    int body = requests.body();
    server
        .out
        .buffer()
        .writeByte(ClientMessage.BIND)
        .writeInt(requests.length() - 1 - (nameEnd - portalEnd - 1) + target.length)
        .writeBytes(requests.in(), body, portalEnd + 1 - body)
        .writeBytes(target);
    server.replies.expect(ClientMessage.BIND, pipeline.toClient(), name);
    requests.forward(server.out, nameEnd);
    return true;
  }

  boolean describe() {
    String name = statementName();
    boolean isUnnamed = name != null && name.isEmpty();
    if (isUnnamed && unnamed.isUndecided()) {
      return false;
    }
    PreparedStatement statement =
        name == null ? null : isUnnamed ? unnamed.current() : names.get(name);
    if (statement != null
        && statement.isKnownToReturnNoRows()
        && pipeline.server().status() == ServerMessage.FAILED_TRANSACTION) {
      describeFromMemory(statement);
      return true;
    }
    if ((statement != null && !statements.prepareToRead(statement.analysis()))
        || (isUnnamed && !unnamed.bringInStep())) {
      return false;
    }
    if (isUnnamed) {
      pipeline.forward(unnamed.describing(), null);
      return true;
    }
    byte[] target =
        name == null || statement == null ? UnnamedStatement.NAME : target(name, statement);
    if (target == null) {
      return false;
    }
    if (target.length == 0) {
      pipeline.forward();
    } else {
      pipeline.server().target(ClientMessage.DESCRIBE, target, pipeline.toClient(), null);
      requests.drop();
    }
    return true;
  }

  void close() {
    String name = statementName();
    if (name == null) {
      closePortal();
    } else if (name.isEmpty()) {
      unnamed.replacing(null);
      pipeline.forward(unnamed, null);
    } else {
      named.close(name);
    }
  }

  void execute() {
    executesUnnamed = requests.length() == UNNAMED_EXECUTE_BYTES;
    limited = !executesUnnamed || requests.in().getInt(requests.body() + 1) != 0;
    if (statements.followsPortals()) {
      statements.portalRuns(portal(stringEnd(requests.body())));
    }
    PreparedStatement statement =
        commandPortals.isEmpty() ? null : commandPortals.remove(portal(stringEnd(requests.body())));
    if (statement == null) {
      pipeline.forward();
      return;
    }
    Analysis analysis = statement.analysis();
    Command command = analysis.commands().get(0);
    if (CommandTracker.changesNames(command)) {
      Runnable record =
          () -> commands.completed(command, analysis, statement.sql(), statement.context());
      pipeline.forward(pipeline.blocking(pipeline.toClient().onSuccess(record)), null);
      pipeline.server().askForReplies();
    } else {
      pipeline.forward();
      commands.sequel(command).forEach(pipeline::run);
    }
  }

  /**
   * A command's portal is forgotten only once its Close has succeeded: an error skips the Close,
   * and the portal can outlast a ROLLBACK TO.
   */
  private void closePortal() {
    int start = requests.body() + 1;
    String portal =
        commandPortals.isEmpty() ? null : names.name(requests.in(), start, stringEnd(start));
    if (portal == null || !commandPortals.containsKey(portal)) {
      pipeline.forward();
      return;
    }
    Runnable forget = () -> commandPortals.remove(portal);
    pipeline.forward(pipeline.blocking(pipeline.toClient().onSuccess(forget)), null);
    pipeline.server().askForReplies();
  }

  /** In an aborted transaction such a statement can be described, but not parsed again. */
  private void describeFromMemory(PreparedStatement statement) {
    pipeline.answer(
        out -> {
          int start = Messages.begin(out, ServerMessage.PARAMETER_DESCRIPTION);
          Messages.end(out.writeBytes(statement.types()), start);
          Messages.empty(out, ServerMessage.NO_DATA);
        });
  }

  /** The name to send: empty to keep the client's, null if the message must wait. */
  private byte @Nullable [] target(String name, PreparedStatement statement) {
    if (name.isEmpty() || sqlNames.isExposed(name, statement)) {
      return UnnamedStatement.NAME;
    }
    // Under a private name, a statement that lists the others would list itself.
    if (statement.kind() != PreparedStatement.Kind.SQL
        && (statement.analysis().effects() & Effects.READS_PREPARED) == 0) {
      return named.locate(name, statement);
    }
    sqlNames.expose(name);
    pipeline.awaitHelpers();
    return null;
  }

  /**
   * Records what a Bind will run, and returns a statement to bind in its place, if there is one.
   */
  private byte @Nullable [] noteBound(PreparedStatement statement, int parameters) {
    Analysis analysis = statement.analysis();
    statements.bound(statement, requests.in(), parameters, requests.end());
    if (!analysis.commands().isEmpty()) {
      commands.forEachExecuted(analysis, statement.sql(), statements::executed);
    }
    if (!statements.isEdited(analysis) || statement.kind() == PreparedStatement.Kind.SQL) {
      return null;
    }
    Rewrite rewrite = new Rewrite(statement.sql());
    statements.edit(analysis, rewrite);
    return rewrite.isEmpty() ? null : named.prepare(statement.rewritten(rewrite.apply()), null);
  }

  private void trackPortal(int portalEnd, @Nullable PreparedStatement statement) {
    if (statement != null && !statement.analysis().commands().isEmpty()) {
      if (commandPortals.size() >= MAX_COMMAND_PORTALS) {
        throw PgError.fatal(
            SqlState.PROGRAM_LIMIT_EXCEEDED,
            "too many bound and unexecuted PREPARE, EXECUTE, DEALLOCATE or RESET commands");
      }
      commandPortals.put(portal(portalEnd), statement);
    } else if (!commandPortals.isEmpty()) {
      commandPortals.remove(portal(portalEnd));
    }
  }

  private String portal(int end) {
    return names.name(requests.in(), requests.body(), end);
  }

  /** The statement that a Describe or Close names, or null if it names a portal. */
  private @Nullable String statementName() {
    int name = requests.body() + 1;
    int end = stringEnd(name);
    return requests.in().getByte(name - 1) == 'S' ? names.name(requests.in(), name, end) : null;
  }

  private int stringEnd(int at) {
    return Messages.stringEnd(requests.in(), at, requests.end());
  }
}
