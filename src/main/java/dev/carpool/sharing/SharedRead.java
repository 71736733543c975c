package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements.Prepared;
import dev.carpool.protocol.Inbox;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.Sink;
import dev.carpool.session.Description;
import dev.carpool.session.Parameters;
import dev.carpool.session.PreparedStatement;
import dev.carpool.session.RequestPreview;
import dev.carpool.session.RequestPreview.Source;
import dev.carpool.session.Session;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A client's seat for sharing, reused for each of its reads. The request stays in the client's
 * inbox and the replies are held in its outbox until the read has succeeded, so that it can be run
 * again unseen. Belongs to the client's event loop.
 */
public final class SharedRead implements Reply, Sink {
  private static final int MAX_REPLY_BYTES = 2 * ShapeHistory.SMALL_BYTES;
  private static final byte[] UNNAMED = new byte[0];
  private static final Object LAST = new Object();

  final ReadClient client;
  final Session session;
  final RequestPreview request = new RequestPreview();
  final Inbox inbox;

  /** The group for these settings and this baseline; null if they may not share. */
  @Nullable ReadQueue group;

  @Nullable Parameters groupSettings;
  @Nullable SessionDefaults groupDefaults;

  private final Outbox out;
  private @Nullable Batch batch;
  private int seat;
  private @Nullable Prepared prepared;
  private long mark;
  private boolean borrowsParse;
  private boolean spoiled;
  private boolean withdrawn;

  public SharedRead(ReadClient client, Session session, Inbox inbox, Outbox out) {
    this.client = client;
    this.session = session;
    this.inbox = inbox;
    this.out = out;
  }

  /** The statement of the request that was last offered, if it was one complete statement. */
  public @Nullable Analysis analysis() {
    return request.analysis;
  }

  /** Takes the read back, with no callback, if it has not been sent. */
  public boolean withdraw() {
    return batch == null && group != null && group.withdraw(this);
  }

  /** The client has gone: whatever comes for it is dropped. */
  public void abandon() {
    if (!withdraw() && batch != null) {
      unhold();
    }
    withdrawn = true;
  }

  ShapeHistory history() {
    return ShapeHistory.of(Objects.requireNonNull(request.analysis));
  }

  /** Whether it failed, rather than merely did not run. */
  boolean isSpoiled() {
    return spoiled;
  }

  /** Leaves its batch without an answer; false if its client has gone. */
  boolean leaveUnanswered() {
    batch = null;
    if (!withdrawn) {
      unhold();
    }
    return !withdrawn;
  }

  /** Appends the read, without its Sync, to a batch. */
  void send(ServerConnection server, Batch into, int position, int statementLimit, Stats stats) {
    batch = into;
    seat = position;
    spoiled = false;
    prepared = null;
    out.hold();
    mark = out.position();
    ByteBuf in = inbox.buffer();
    int head = inbox.start();
    ReplyQueue replies = server.replies;
    PreparedStatement statement = request.statement;
    borrowsParse = into.lendsParse(request.source, statement);
    if (borrowsParse) {
      Messages.empty(out.buffer(), '1');
      server.out.forward(in, head + request.bindStart, head + request.executeEnd);
    } else if (statement == null) {
      sendQuery(server.out.buffer(), in, head);
      replies.expect('P', this, null);
    } else if (request.source == Source.PARSE) {
      server.out.forward(in, head, head + request.executeEnd);
      replies.expect('P', this, null);
    } else {
      byte[] name = ensurePrepared(server, statement, statementLimit, stats);
      ByteBuf to = server.out.buffer();
      int rest = request.bindEnd - request.bindRest;
      to.writeByte('B').writeInt(6 + name.length + rest).writeByte(0).writeBytes(name).writeByte(0);
      server.out.forward(in, head + request.bindRest, head + request.executeEnd);
    }
    replies.expect('B', this, null);
    if (statement == null || request.describes) {
      replies.expect('D', this, null);
    }
    replies.expect('E', this, LAST);
  }

  @Override
  public @Nullable Sink sink(byte type) {
    spoiled |= type == 'E';
    if (type == 'N' && batch != null) {
      batch.noticed();
    }
    boolean unasked = request.source == Source.QUERY && (type == '1' || type == '2');
    return unasked ? null : this;
  }

  @Override
  public void forward(ByteBuf source, int start, int end) {
    spoiled |= out.position() - mark + (end - start) > MAX_REPLY_BYTES;
    if (!spoiled && !withdrawn) {
      out.forward(source, start, end);
    }
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    spoiled |= prepared != null && prepared.isSpoiled();
    spoiled |= borrowsParse && batch != null && batch.hadNotice();
    if (subject == LAST && outcome == Outcome.COMPLETED && !spoiled && batch != null) {
      batch.answered(seat);
      batch = null;
      if (!withdrawn) {
        finish();
      }
    }
  }

  private void finish() {
    if (request.source == Source.QUERY || request.source == Source.PARSE) {
      session.unnamed(request.statement);
    }
    inbox.consume(request.length);
    out.letGo();
    client.answered();
  }

  private void unhold() {
    out.rewind(mark);
    out.letGo();
  }

  /** A Query would end the batch's transaction, so it goes as Parse, Bind, Describe, Execute. */
  private void sendQuery(ByteBuf to, ByteBuf in, int head) {
    int text = request.length - Messages.HEADER;
    to.writeByte('P').writeInt(7 + text).writeByte(0);
    to.writeBytes(in, head + Messages.HEADER, text).writeShort(0);
    to.writeByte('B').writeInt(12).writeLong(0);
    Messages.target(to, 'D', 'P', UNNAMED);
    Messages.execute(to, UNNAMED);
  }

  private byte[] ensurePrepared(
      ServerConnection server, PreparedStatement statement, int limit, Stats stats) {
    boolean named = request.source == Source.NAMED;
    if (named) {
      stats.count(Stats.BINDS);
      prepared = server.statements.find(statement);
      if (prepared != null) {
        return prepared.name();
      }
    }
    stats.count(Stats.SERVER_PARSES);
    Reply check = Reply.SWALLOW.then(outcome -> spoiled |= outcome == Outcome.FAILED);
    Prepared entry = named ? server.statements.prepare(statement, limit, check, stats) : null;
    byte[] name = entry == null ? UNNAMED : entry.name();
    prepared = entry;
    if (entry == null) {
      Messages.parse(server.out.buffer(), name, statement.sql(), statement.types());
      server.replies.expect('P', check, null);
    }
    if (statement.hasColumns()) {
      // The read runs before its columns are known to be right, which is safe: nobody sees it yet.
      Description description = new Description(check);
      Reply verify =
          description.then(
              outcome -> {
                boolean confirmed = description.confirms(statement);
                spoiled |= outcome == Outcome.COMPLETED && !confirmed;
                if (entry != null && !confirmed) {
                  server.statements.spoil(entry);
                  prepared = null;
                }
              });
      server.target('D', name, verify, null);
    }
    return name;
  }
}
