package dev.carpool.session;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PlainBind;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.Sink;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.SettingStatement;
import dev.carpool.sql.SettingUses;
import dev.carpool.sql.StatementKind;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Reads the request at the head of a client's inbox, once, if it is one complete statement: a
 * Query, or Bind, Execute and Sync on the unnamed portal, with an optional unnamed Parse and
 * Describe. Reused for each of the client's transactions, on its event loop.
 */
public final class RequestPreview {
  private static final int MAX_BYTES = 64 * 1024;
  private static final int MAX_BEGIN_BYTES = 256;
  private static final int DESCRIBE_BYTES = Messages.HEADER + 2;

  private static final byte[] UNNAMED = new byte[0];

  /** Parse, Describe and Close. */
  private static final String PREPARATIONS = "PDC";

  /**
   * What may let a Parse see its backend. PostgreSQL reads a literal of an array, row or range,
   * plain or escaped, and so runs the checks of the domains in it. SHOW looks its setting up, and
   * EXECUTE may need another text parsed.
   */
  private static final Pattern SEES_BACKEND =
      Pattern.compile("['$]\\s*+[{(\\[]|\\\\|&'|\\b(?i:show|execute)\\b");

  /** Where a request's statement comes from. */
  public enum Source {
    QUERY,
    PARSE,
    EARLIER_UNNAMED,
    NAMED
  }

  private final Inbox inbox;
  private final Session session;
  private final StatementCache statementCache;
  private Source source = Source.QUERY;
  private @Nullable Analysis analysis;
  private @Nullable PreparedStatement statement;
  private @Nullable SettingStatement setting;
  private boolean describes;
  private boolean leads;
  private boolean binary;

  // Offsets from the head of the inbox.
  private int bindStart;
  private int bindNamesEnd;
  private int bindEnd;
  private int executeStart;
  private int executeEnd;
  private int length;

  public RequestPreview(Inbox inbox, Session session, StatementCache statementCache) {
    this.inbox = inbox;
    this.session = session;
    this.statementCache = statementCache;
  }

  /** Reads the request without consuming it; null if it has none of the forms. */
  public @Nullable Analysis read() {
    ByteBuf in = inbox.buffer();
    int head = inbox.start();
    int limit = head + Math.min(inbox.available(), MAX_BYTES);
    clear();
    int queryEnd = end(in, head, limit, ClientMessage.QUERY);
    int sql = head + Messages.HEADER;
    if (queryEnd < 0) {
      readExtended(in, head, limit, false);
    } else if (Messages.stringEnd(in, sql, queryEnd) == queryEnd - 1) {
      source = Source.QUERY;
      length = queryEnd - head;
      analysis = statementCache.analyze(in, sql, queryEnd - 1, session.parseContext());
    }
    return analysis;
  }

  /** The same, for a BEGIN that has another statement behind it in its batch, as JDBC sends it. */
  public @Nullable Analysis readLeadingBegin() {
    readExtended(
        inbox.buffer(),
        inbox.start(),
        inbox.start() + Math.min(inbox.available(), MAX_BEGIN_BYTES),
        true);
    leads = true;
    if (analysis == null || analysis.kind() != StatementKind.BEGIN) {
      clear();
    }
    return analysis;
  }

  /** Whether the request has arrived whole, and runs nothing. */
  public boolean onlyPrepares() {
    ByteBuf in = inbox.buffer();
    int limit = inbox.start() + Math.min(inbox.available(), MAX_BYTES);
    int at = inbox.start();
    while (at >= 0 && at < limit && PREPARATIONS.indexOf(in.getByte(at)) >= 0) {
      at = end(in, at, limit, in.getByte(at));
    }
    boolean blind = end(in, at, limit, ClientMessage.SYNC) >= 0;
    for (int from = inbox.start(), to; blind && from < at; from = to) {
      to = end(in, from, limit, in.getByte(from));
      blind = !SEES_BACKEND.matcher(textToParse(in, from, to)).find();
    }
    return blind;
  }

  /** A statement that is described may have to be parsed again. */
  private String textToParse(ByteBuf in, int at, int end) {
    int body = at + Messages.HEADER;
    if (in.getByte(at) != ClientMessage.DESCRIBE) {
      return in.toString(body, end - body, StandardCharsets.ISO_8859_1);
    }
    String name = session.statements.name(in, body + 1, Messages.stringEnd(in, body + 1, end));
    PreparedStatement described = name.isEmpty() ? session.unnamed() : session.statements.get(name);
    return described == null ? "" : new String(described.sql(), StandardCharsets.ISO_8859_1);
  }

  /** Whether more of the request follows the statement that was read. */
  public boolean leads() {
    return leads;
  }

  /** The request has been answered. */
  public void clear() {
    analysis = null;
    statement = null;
    setting = null;
    leads = false;
  }

  /** The unanswered request's statement, if that request was read and has one of the forms. */
  public @Nullable Analysis analysis() {
    return analysis;
  }

  public Source source() {
    return source;
  }

  /** Null for a Query. */
  public @Nullable PreparedStatement statement() {
    return statement;
  }

  /** Whether it is owed a description of its rows. */
  public boolean describes() {
    return describes || source == Source.QUERY;
  }

  /** The uses of settings that its Bind adds to those of its text. */
  public SettingUses boundSettings() {
    int head = inbox.start();
    return analysis == null || source == Source.QUERY
        ? SettingUses.NONE
        : BoundSettings.of(analysis, inbox.buffer(), head + bindNamesEnd, head + bindEnd);
  }

  /** Whether it has no parameters, and nothing for a server to refuse that its analysis hides. */
  public boolean isBare() {
    int head = inbox.start();
    if (statement == null) {
      return isClean(queryText());
    }
    PlainBind bind = PlainBind.read(inbox.buffer(), head + bindNamesEnd, head + bindEnd);
    return statement.types().length == 2
        && bind != null
        && bind.parameters().isEmpty()
        && isClean(statement.sql());
  }

  /**
   * What the statement sets, if that is all that it does and the request is sure to run it whole.
   */
  public @Nullable SettingStatement setting() {
    if (setting != null || analysis == null || !SettingStatement.mayBe(analysis)) {
      return setting;
    }
    ByteBuf in = inbox.buffer();
    int head = inbox.start();
    if (statement == null) {
      setting = SettingStatement.read(queryText(), List.of());
      return setting;
    }
    PlainBind bind = PlainBind.read(in, head + bindNamesEnd, head + bindEnd);
    SettingStatement found =
        bind == null ? null : SettingStatement.read(statement.sql(), bind.parameters());
    boolean whole =
        found != null
            && SettingReplies.takesText(found, statement.types())
            // A limit of one row would suspend the portal.
            && !(found.isCall() && in.getInt(head + executeEnd - 4) == 1);
    binary = bind != null && bind.binaryResults();
    setting = whole ? found : null;
    return setting;
  }

  /** The tenant of the transaction that this request opens, once it has been routed. */
  public long tenant() {
    Parameters settings = session.settings();
    DeferredBegin begin = session.deferredBegin();
    return settings.tenant()
        + (begin == null ? 0 : Tenants.change(settings, begin.settings()))
        + (setting == null
            ? Tenants.change(analysis)
            : Tenants.change(settings, setting.assignments()));
  }

  /**
   * Writes the replies, all but ReadyForQuery, of a BEGIN, a transaction's end or a {@link
   * #setting}. The caller releases the buffer.
   */
  public void answer(ByteBuf out, String tag) {
    if (source == Source.PARSE) {
      Messages.empty(out, ServerMessage.PARSE_COMPLETE);
    }
    if (source != Source.QUERY) {
      Messages.empty(out, ServerMessage.BIND_COMPLETE);
    }
    if (setting != null && setting.isCall()) {
      if (describes()) {
        SettingReplies.columns(out, setting, binary && source != Source.QUERY);
      }
      SettingReplies.row(out, setting);
    } else if (source != Source.QUERY && describes) {
      Messages.empty(out, ServerMessage.NO_DATA);
    }
    Messages.text(out, ServerMessage.COMMAND_COMPLETE, tag);
  }

  /** The one format in which its Describe would show all columns, or -1 if that is in doubt. */
  public int describedFormat() {
    int head = inbox.start();
    return statement == null || executeStart - bindEnd != DESCRIBE_BYTES
        ? -1
        : PlainBind.resultFormat(inbox.buffer(), head + bindNamesEnd, head + bindEnd);
  }

  /** Sends an extended request on, without its Sync, from its Parse or else from its Bind. */
  public void forward(Sink out, boolean withParse, boolean withDescribe) {
    forwardFrom(withParse ? 0 : bindStart, out, withDescribe);
  }

  /** Sends it on from its Bind, with another name for the statement. */
  public void forward(Outbox out, byte[] name, boolean withDescribe) {
    int bindLength = 6 + name.length + bindEnd - bindNamesEnd;
    out.buffer()
        .writeByte(ClientMessage.BIND)
        .writeInt(bindLength)
        .writeByte(0)
        .writeBytes(name)
        .writeByte(0);
    forwardFrom(bindNamesEnd, out, withDescribe);
  }

  private void forwardFrom(int offset, Sink out, boolean withDescribe) {
    int head = inbox.start();
    if (!withDescribe) {
      out.forward(inbox.buffer(), head + offset, head + bindEnd);
    }
    out.forward(inbox.buffer(), head + (withDescribe ? offset : executeStart), head + executeEnd);
  }

  /** Whether a Query has a dollar sign, which a Parse could take for a parameter. */
  public boolean mayHaveParameters() {
    return inbox
            .buffer()
            .indexOf(inbox.start() + Messages.HEADER, inbox.start() + length, (byte) '$')
        >= 0;
  }

  /**
   * Writes a Query as Parse, Bind, Describe and Execute, which end no transaction. The caller
   * releases the buffer.
   */
  public void writeAsExtended(ByteBuf out) {
    int text = length - Messages.HEADER;
    out.writeByte(ClientMessage.PARSE).writeInt(7 + text).writeByte(0);
    out.writeBytes(inbox.buffer(), inbox.start() + Messages.HEADER, text).writeShort(0);
    out.writeByte(ClientMessage.BIND).writeInt(12).writeLong(0);
    Messages.target(out, ClientMessage.DESCRIBE, 'P', UNNAMED);
    Messages.execute(out, UNNAMED);
  }

  /** Takes a request that was answered without the relay out of the inbox. */
  public void consume() {
    if (source == Source.QUERY || source == Source.PARSE) {
      session.unnamed(statement);
    }
    inbox.consume(length);
  }

  private void readExtended(ByteBuf in, int head, int limit, boolean leading) {
    int bind = Math.max(head, end(in, head, limit, ClientMessage.PARSE));
    int afterBind = end(in, bind, limit, ClientMessage.BIND);
    int execute = Math.max(afterBind, end(in, afterBind, limit, ClientMessage.DESCRIBE));
    int afterExecute = end(in, execute, limit, ClientMessage.EXECUTE);
    int sync = Math.max(afterExecute, end(in, afterExecute, limit, ClientMessage.FLUSH));
    int next = afterExecute < 0 || afterExecute == limit ? 0 : in.getByte(afterExecute);
    int afterSync =
        !leading
            ? end(in, sync, limit, ClientMessage.SYNC)
            : next == ClientMessage.PARSE || next == ClientMessage.BIND ? afterExecute : -1;
    describes = execute != afterBind;
    if (afterSync < 0
        || !isUnnamed(in, bind)
        || !isUnnamed(in, execute)
        || (describes && in.getShort(afterBind + Messages.HEADER) != 'P' << 8)) {
      return;
    }
    int name = bind + Messages.HEADER + 1;
    int nameEnd = Messages.stringEnd(in, name, afterBind);
    if (bind == head) {
      source = nameEnd == name ? Source.EARLIER_UNNAMED : Source.NAMED;
      statement =
          nameEnd == name
              ? session.unnamed()
              : session.statements.get(session.statements.name(in, name, nameEnd));
    } else if (nameEnd == name && isUnnamed(in, head)) {
      source = Source.PARSE;
      statement =
          statementCache.parse(in, head + Messages.HEADER + 1, bind, session.parseContext());
    }
    bindStart = bind - head;
    bindNamesEnd = nameEnd + 1 - head;
    bindEnd = afterBind - head;
    executeStart = execute - head;
    executeEnd = afterExecute - head;
    length = afterSync - head;
    if (statement != null
        && statement.kind() != PreparedStatement.Kind.SQL
        && !statement.readsDifferentlyUnder(session.parseContext())) {
      analysis = statement.analysis();
    }
  }

  private byte[] queryText() {
    return ByteBufUtil.getBytes(
        inbox.buffer(), inbox.start() + Messages.HEADER, length - Messages.HEADER - 1);
  }

  /** Whether a text is valid in any encoding and version, and leaves no comment open. */
  private static boolean isClean(byte[] sql) {
    for (byte b : sql) {
      if (b <= 0 || b == '\013') {
        return false;
      }
    }
    String text = new String(sql, StandardCharsets.US_ASCII);
    int comment = text.indexOf("/*");
    return comment < 0
        || (comment == text.lastIndexOf("/*") && text.indexOf("*/", comment + 2) > 0);
  }

  /** The end of the whole message of this type at {@code at}, or -1 if there is none. */
  private static int end(ByteBuf in, int at, int limit, byte type) {
    if (at < 0 || limit - at < Messages.HEADER || in.getByte(at) != type) {
      return -1;
    }
    int length = in.getInt(at + 1);
    return length >= 4 && length < limit - at ? at + 1 + length : -1;
  }

  private static boolean isUnnamed(ByteBuf in, int message) {
    return in.getByte(message + Messages.HEADER) == 0;
  }
}
