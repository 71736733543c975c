package dev.carpool.relay;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.NameTable;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Rewrite;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Command;
import dev.carpool.sql.Effects;
import dev.carpool.stats.Stats;
import io.netty.buffer.ByteBuf;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Relays Parse, Bind, Describe, Execute and Close. Each method consumes the client's message, or
 * returns false if the message must wait and be offered again. Belongs to the client's event loop.
 */
final class ExtendedRelay {
  private static final int MAX_COMMAND_PORTALS = 1000;

  private final Pipeline link;
  private final RequestReader requests;
  private final NameTable names;
  private final UnnamedStatement unnamed;
  private final NamedStatements named;
  private final SqlNamedStatements sqlNames;
  private final CommandTracker commands;

  /** The portals whose statement is a command that Carpool must follow. */
  private final Map<String, PreparedStatement> commandPortals = new HashMap<>(0);

  ExtendedRelay(
      Pipeline link,
      UnnamedStatement unnamed,
      NamedStatements named,
      SqlNamedStatements sqlNames,
      CommandTracker commands) {
    this.link = link;
    this.requests = link.requests;
    this.names = link.session.statements;
    this.unnamed = unnamed;
    this.named = named;
    this.sqlNames = sqlNames;
    this.commands = commands;
  }

  void transactionBegins() {
    commandPortals.clear();
  }

  boolean parse() {
    int nameEnd = stringEnd(requests.body());
    String name = names.name(requests.in(), requests.body(), nameEnd);
    PreparedStatement existing = name.isEmpty() ? null : names.get(name);
    if (existing != null) {
      if (!sqlNames.isExposed(name, existing)) {
        sqlNames.occupy(name);
      }
      link.forward(link.responses, null);
      return true;
    }
    PreparedStatement statement = null;
    if (requests.isOversized()) {
      link.noteOversized();
    } else {
      statement =
          link.service.statementCache.parse(
              requests.in(), nameEnd + 1, requests.end(), link.session.parseContext());
      if (!sqlNames.prepareFor(statement.analysis())) {
        return false;
      }
    }
    PgError overLimit = name.isEmpty() ? null : named.overLimit();
    if (overLimit != null) {
      link.refuse(overLimit);
      return false;
    }
    if (name.isEmpty()) {
      unnamed.replacing(statement);
      link.forward(unnamed, statement);
    } else if (statement != null) {
      named.parse(name, statement);
    } else {
      link.forward(link.responses, null);
    }
    return true;
  }

  boolean bind() {
    int portalEnd = stringEnd(requests.body());
    int nameEnd = stringEnd(portalEnd + 1);
    String name = names.name(requests.in(), portalEnd + 1, nameEnd);
    PreparedStatement statement = name.isEmpty() ? unnamed.current() : names.get(name);
    if ((name.isEmpty() && unnamed.isUndecided())
        || (statement != null && !sqlNames.prepareFor(statement.analysis()))
        || (name.isEmpty() && !unnamed.bringInStep())) {
      return false;
    }
    byte[] target = statement == null ? UnnamedStatement.NAME : target(name, statement);
    if (target == null) {
      return false;
    }
    if (statement != null) {
      link.service.stats.count(Stats.BINDS, name.isEmpty() ? 0 : 1);
      byte[] substitute = noteBound(statement, nameEnd + 1);
      target = substitute == null ? target : substitute;
    } else {
      link.noteUnknownStatement();
    }
    trackPortal(portalEnd, statement);
    if (target.length == 0) {
      link.forward(link.responses, null);
      return true;
    }
    ServerConnection server = link.server();
    int body = requests.body();
    server
        .out
        .buffer()
        .writeByte('B')
        .writeInt(requests.length() - 1 - (nameEnd - portalEnd - 1) + target.length)
        .writeBytes(requests.in(), body, portalEnd + 1 - body)
        .writeBytes(target);
    server.replies.expect('B', link.responses, name);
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
    if (statement != null && statement.isKnownToReturnNoRows() && link.server().status() == 'E') {
      describeFromMemory(statement);
      return true;
    }
    if ((statement != null && !sqlNames.prepareFor(statement.analysis()))
        || (isUnnamed && !unnamed.bringInStep())) {
      return false;
    }
    if (isUnnamed) {
      link.forward(unnamed.describing(), null);
      return true;
    }
    byte[] target =
        name == null || statement == null ? UnnamedStatement.NAME : target(name, statement);
    if (target == null) {
      return false;
    }
    if (target.length == 0) {
      link.forward(link.responses, null);
    } else {
      link.server().target('D', target, link.responses, null);
      requests.drop();
    }
    return true;
  }

  void close() {
    String name = statementName();
    if (name == null) {
      link.forward(link.responses, null);
    } else if (name.isEmpty()) {
      unnamed.replacing(null);
      link.forward(unnamed, null);
    } else {
      named.close(name);
    }
  }

  void execute() {
    PreparedStatement statement =
        commandPortals.isEmpty() ? null : commandPortals.remove(portal(stringEnd(requests.body())));
    if (statement == null) {
      link.forward(link.responses, null);
      return;
    }
    Analysis analysis = statement.analysis();
    Command command = analysis.commands().get(0);
    if (CommandTracker.changesNames(command)) {
      Runnable record =
          () -> commands.completed(command, analysis, statement.sql(), statement.context());
      link.forward(link.blocking(link.responses.onSuccess(record)), null);
      link.server().askForReplies();
    } else {
      link.forward(link.responses, null);
      commands.sequel(command).forEach(sql -> link.server().statements.runOnce(sql, link.helper()));
    }
  }

  /** In an aborted transaction such a statement can be described, but not parsed again. */
  private void describeFromMemory(PreparedStatement statement) {
    Runnable answer =
        () -> {
          ByteBuf out = link.responses.out.buffer();
          int start = Messages.begin(out, 't');
          Messages.end(out.writeBytes(statement.types()), start);
          Messages.empty(out, 'n');
        };
    link.server().target('C', ServerStatements.NO_SUCH_NAME, Reply.SWALLOW.onSuccess(answer), null);
    requests.drop();
  }

  /** The name to send: empty to keep the client's, null if the message must wait. */
  private byte @Nullable [] target(String name, PreparedStatement statement) {
    if (name.isEmpty() || sqlNames.isExposed(name, statement)) {
      return UnnamedStatement.NAME;
    }
    if (statement.kind() != PreparedStatement.Kind.SQL) {
      return named.locate(name, statement);
    }
    sqlNames.expose(name);
    link.awaitHelpers();
    return null;
  }

  /**
   * Records what a Bind will run, and returns a statement to bind in its place, if there is one.
   */
  private byte @Nullable [] noteBound(PreparedStatement statement, int parameters) {
    Analysis analysis = statement.analysis();
    link.run(analysis);
    for (int index : analysis.settingParameters()) {
      noteSetting(requests.isWhole() ? parameter(parameters, index) : null);
    }
    if (!analysis.commands().isEmpty()) {
      commands.noteExecuted(analysis, statement.sql());
    }
    if (analysis.sequenceCalls().isEmpty() || statement.kind() == PreparedStatement.Kind.SQL) {
      return null;
    }
    Rewrite rewrite = new Rewrite(statement.sql());
    commands.answerSequenceCalls(analysis, rewrite);
    return rewrite.isEmpty() ? null : named.prepare(statement.rewritten(rewrite.apply()), false);
  }

  private void noteSetting(@Nullable String name) {
    if (name == null || !name.chars().allMatch(c -> c < 128)) {
      link.footprint.note(Effects.COMPUTED_SETTING);
      return;
    }
    String setting = name.toLowerCase(Locale.ROOT);
    link.footprint.noteSetting(setting);
    link.footprint.note(setting.equals("seed") ? Effects.SEED : 0);
    link.footprint.note(Effects.PARSE_SETTINGS.contains(setting) ? Effects.SETS_PARSE : 0);
  }

  /** A parameter of a whole Bind whose formats start at {@code at}; null if it has none such. */
  private @Nullable String parameter(int at, int index) {
    ByteBuf in = requests.in();
    long end = requests.end();
    long next = at + 2 > end ? end : at + 4L + 2L * in.getUnsignedShort(at);
    for (int i = 0; next + 4 <= end; i++) {
      int length = Math.max(0, in.getInt((int) next));
      if (i == index) {
        return next + 4 + length > end ? null : in.toString((int) next + 4, length, ISO_8859_1);
      }
      next += 4L + length;
    }
    return null;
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
