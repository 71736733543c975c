package dev.carpool.frontend;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.relay.RequestReader;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Description;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.Session;
import dev.carpool.session.SettingReplies;
import dev.carpool.sql.SettingStatement;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.util.Objects;

/**
 * Answers the Parse and Describe of a setting in a transaction that has not reached a server yet.
 * Sent on, they would tie the transaction to a connection before its tenant is known, and only a
 * new backend suits any tenant. Belongs to the client's event loop.
 */
final class EarlyParse {
  private static final int MAX_BYTES = 8192;

  private final PoolGroup group;
  private final Session session;
  private final RequestReader requests;
  private final Outbox out;

  EarlyParse(PoolGroup group, Session session, RequestReader requests, Outbox out) {
    this.group = group;
    this.session = session;
    this.requests = requests;
    this.out = out;
  }

  /** Consumes the client's next message, if it is one of these. */
  boolean answer() {
    byte type = requests.type();
    boolean answered =
        (type == ClientMessage.PARSE || type == ClientMessage.DESCRIBE)
            && requests.length() <= MAX_BYTES
            && (type == ClientMessage.PARSE ? parse() : describe());
    if (answered) {
      requests.drop();
    }
    return answered;
  }

  private boolean parse() {
    ByteBuf in = requests.in();
    int end = requests.end();
    int nameEnd = Messages.stringEnd(in, requests.body(), end);
    String name = session.statements.name(in, requests.body(), nameEnd);
    if (name.isEmpty() ? requests.isFollowedBy(ClientMessage.BIND) : !isFree(name)) {
      return false;
    }
    PreparedStatement parsed =
        group.statementCache.parse(in, nameEnd + 1, end, session.parseContext());
    SettingStatement setting = group.router.certain.parses(parsed, session);
    if (setting == null) {
      return false;
    }
    PreparedStatement statement = group.statementCache.intern(described(parsed, setting));
    if (name.isEmpty()) {
      session.unnamed(statement);
    } else {
      statement.needsParseSince(group.catalog.settledSince());
      session.statements.set(name, statement);
      group.stats.count(Stats.CLIENT_PARSES);
    }
    if (setting.isCall()) {
      // The Parse of a SELECT takes a snapshot.
      Objects.requireNonNull(session.deferredBegin()).queried();
    }
    Messages.empty(out.buffer(), ServerMessage.PARSE_COMPLETE);
    return true;
  }

  private boolean isFree(String name) {
    return session.statements.get(name) == null
        && group.statementRefusal(session, true, requests.length()) == null;
  }

  private boolean describe() {
    ByteBuf in = requests.in();
    int start = requests.body() + 1;
    int nameEnd = Messages.stringEnd(in, start, requests.end());
    String name = session.statements.name(in, start, nameEnd);
    PreparedStatement statement = name.isEmpty() ? session.unnamed() : session.statements.get(name);
    if (statement == null || in.getByte(start - 1) != 'S' || nameEnd + 1 != requests.end()) {
      return false;
    }
    SettingStatement setting = group.router.certain.parses(statement, session);
    if (setting != null) {
      writeDescription(out.buffer(), statement, setting);
    }
    return setting != null;
  }

  private static PreparedStatement described(PreparedStatement parsed, SettingStatement setting) {
    ByteBuf replies = Unpooled.buffer();
    writeDescription(replies, parsed, setting);
    Description description = new Description(Reply.SWALLOW);
    for (int start = 0, end; start < replies.writerIndex(); start = end) {
      end = start + 1 + replies.getInt(start + 1);
      description.read(replies.getByte(start), replies, start, end, null);
    }
    replies.release();
    return description.applyTo(parsed);
  }

  private static void writeDescription(
      ByteBuf to, PreparedStatement statement, SettingStatement setting) {
    SettingReplies.parameters(to, setting, statement.types());
    SettingReplies.columns(to, setting, false);
  }
}
