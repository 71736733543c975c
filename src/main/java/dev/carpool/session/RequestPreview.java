package dev.carpool.session;

import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.sql.Analysis;
import io.netty.buffer.ByteBuf;
import org.jspecify.annotations.Nullable;

/**
 * Recognises one complete statement at the head of a client's inbox: a Query, or Bind, Execute and
 * Sync on the unnamed portal, with an optional unnamed Parse and Describe. Offsets count from the
 * head. Reused for each of the client's requests, on its event loop.
 */
public final class RequestPreview {
  private static final int MAX_BYTES = 64 * 1024;

  /** Where a request's statement comes from. */
  public enum Source {
    QUERY,
    PARSE,
    EARLIER_UNNAMED,
    NAMED
  }

  public Source source = Source.QUERY;
  public @Nullable Analysis analysis;

  /** Null for a Query. */
  public @Nullable PreparedStatement statement;

  public int bindStart;

  /** Where the Bind's names end. */
  public int bindRest;

  public int bindEnd;
  public boolean describes;
  public int executeEnd;
  public int length;

  /** Reads the request without consuming it; false if it has none of the forms. */
  public boolean recognise(Inbox inbox, Session session, StatementCache statementCache) {
    ByteBuf in = inbox.buffer();
    int head = inbox.start();
    int limit = head + Math.min(inbox.available(), MAX_BYTES);
    statement = null;
    analysis = null;
    int queryEnd = end(in, head, limit, 'Q');
    if (queryEnd > 0) {
      source = Source.QUERY;
      length = queryEnd - head;
      int sql = head + Messages.HEADER;
      if (Messages.stringEnd(in, sql, queryEnd) != queryEnd - 1) {
        return false;
      }
      analysis = statementCache.analyze(in, sql, queryEnd - 1, session.parseContext());
      return true;
    }
    int bind = Math.max(head, end(in, head, limit, 'P'));
    int afterBind = end(in, bind, limit, 'B');
    int execute = Math.max(afterBind, end(in, afterBind, limit, 'D'));
    int afterExecute = end(in, execute, limit, 'E');
    int afterSync = end(in, Math.max(afterExecute, end(in, afterExecute, limit, 'H')), limit, 'S');
    describes = execute != afterBind;
    if (afterSync < 0
        || !isUnnamed(in, bind + Messages.HEADER)
        || !isUnnamed(in, execute + Messages.HEADER)
        || (describes && in.getShort(afterBind + Messages.HEADER) != 'P' << 8)) {
      return false;
    }
    int name = bind + Messages.HEADER + 1;
    int nameEnd = Messages.stringEnd(in, name, afterBind);
    if (bind != head) {
      if (nameEnd != name || !isUnnamed(in, head + Messages.HEADER)) {
        return false;
      }
      source = Source.PARSE;
      statement =
          statementCache.parse(in, head + Messages.HEADER + 1, bind, session.parseContext());
    } else if (nameEnd == name) {
      source = Source.EARLIER_UNNAMED;
      statement = session.unnamed();
    } else {
      source = Source.NAMED;
      statement = session.statements.get(session.statements.name(in, name, nameEnd));
    }
    bindStart = bind - head;
    bindRest = nameEnd + 1 - head;
    bindEnd = afterBind - head;
    executeEnd = afterExecute - head;
    length = afterSync - head;
    if (statement == null
        || statement.kind() == PreparedStatement.Kind.SQL
        || statement.readsDifferentlyUnder(session.parseContext())) {
      return false;
    }
    analysis = statement.analysis();
    return true;
  }

  /** The end of the whole message of this type at {@code at}, or -1 if there is none. */
  private static int end(ByteBuf in, int at, int limit, char type) {
    if (at < 0 || limit - at < Messages.HEADER || in.getByte(at) != type) {
      return -1;
    }
    int length = in.getInt(at + 1);
    return length >= 4 && length < limit - at ? at + 1 + length : -1;
  }

  private static boolean isUnnamed(ByteBuf in, int name) {
    return in.getByte(name) == 0;
  }
}
