package dev.carpool.relay;

import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.session.ParseContext;
import dev.carpool.session.Rewrite;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Command;
import io.netty.buffer.ByteBuf;
import java.util.BitSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Relays one Query that needs edits or holds commands Carpool must follow, and watches its results
 * go by. Sequels are spliced into the text, so that they take effect before the Query's next
 * statement, and their results are swallowed. Belongs to the client's event loop.
 */
final class QueryRelay implements Reply {
  private final Pipeline pipeline;
  private final CommandTracker commands;
  private final SqlNamedStatements sqlNames;
  private final Reply ready;
  private final Analysis analysis;

  private final ParseContext context;
  private final Map<Integer, Command> commandByResult = new HashMap<>();
  private final BitSet spliced = new BitSet();
  private final Rewrite rewrite;
  private byte[] text;
  private int result;
  private @Nullable Command discard;

  /** {@code ready} serves the end of a Query. */
  QueryRelay(
      Pipeline pipeline,
      CommandTracker commands,
      SqlNamedStatements sqlNames,
      Reply ready,
      Analysis analysis,
      byte[] text,
      ParseContext context) {
    this.pipeline = pipeline;
    this.commands = commands;
    this.sqlNames = sqlNames;
    this.ready = ready;
    this.analysis = analysis;
    this.text = text;
    this.rewrite = new Rewrite(text);
    this.context = context;
  }

  /** Consumes the Query. */
  void send(Statements statements) {
    commands.forEachExecuted(analysis, text, statements::executed);
    statements.edit(analysis, rewrite);
    Set<String> mentioned = new HashSet<>();
    boolean wiped = false;
    int added = 0;
    int second = statements.owesPlanDiscard(analysis) ? Analyzer.afterFirstStatement(text) : -1;
    if (second >= 0) {
      rewrite.replace(second, second, "DISCARD PLANS;");
      spliced.set(++added);
    }
    for (Command command : analysis.commands()) {
      String prepare = mentioned.add(command.name()) && !wiped ? sqlNames.inline(command) : null;
      wiped |= command.kind() == Command.Kind.DEALLOCATE_ALL;
      if (prepare != null) {
        sqlNames.vacate(command.name());
        rewrite.replace(command.start(), command.start(), prepare);
        spliced.set(command.index() + added++);
      }
      int position = command.index() + added;
      if (CommandTracker.changesNames(command)) {
        commandByResult.put(position, command);
        continue;
      }
      List<String> sequel = commands.sequel(command);
      if (!sequel.isEmpty()) {
        rewrite.replace(command.end(), command.end(), ";" + String.join(";", sequel));
        spliced.set(position + 1, position + 1 + sequel.size());
        added += sequel.size();
      }
    }
    Reply reply = commandByResult.isEmpty() ? this : pipeline.blocking(this);
    if (rewrite.isEmpty()) {
      pipeline.forward(reply, analysis);
    } else {
      ServerConnection server = pipeline.server();
      ByteBuf out = server.out.buffer();
      int start = Messages.begin(out, ClientMessage.QUERY);
      rewrite.writeTo(out);
      Messages.end(out.writeByte(0), start);
      server.replies.expect(ClientMessage.QUERY, reply, analysis);
      pipeline.drop();
    }
    // The answer may take long, and only a PREPARE needs the text by then.
    rewrite.dropText();
    if (CommandTracker.has(analysis, Command.Kind.PREPARE)) {
      commands.keepsText(text.length);
    } else {
      text = new byte[0];
    }
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return isHidden(type) ? null : ready.sink(type);
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    if (!isHidden(type)) {
      ready.read(type, in, start, end, rewrite);
    }
    if (type == ServerMessage.COMMAND_COMPLETE) {
      Command command = commandByResult.get(result++);
      if (command != null && command.kind() == Command.Kind.DISCARD_ALL) {
        discard = command;
      } else if (command != null) {
        commands.completed(command, analysis, text, context);
      }
    }
  }

  /** DISCARD ALL must stand alone, so its sequel follows, and the client gets that one's end. */
  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    if (text.length > 0) {
      commands.keepsText(0);
    }
    if (discard != null && outcome == Outcome.COMPLETED) {
      commands.completed(discard, analysis, text, context);
      pipeline.server().sync(pipeline.blocking(ready), subject);
    } else {
      ready.ended(outcome, subject);
    }
  }

  private boolean isHidden(byte type) {
    return spliced.get(result) && type != ServerMessage.ERROR;
  }
}
