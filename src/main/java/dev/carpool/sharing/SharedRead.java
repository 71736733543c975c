package dev.carpool.sharing;

import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.ServerStatements.Prepared;
import dev.carpool.catalog.Ties;
import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.ServerMessage;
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
import dev.carpool.topology.WalPosition;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * A client's place in a shared batch, reused for each of its reads. The request stays in the
 * client's inbox and the replies are held in its outbox until the read has succeeded, so that it
 * can be run again unseen. Belongs to the client's event loop.
 */
public final class SharedRead implements Reply, Sink, BatchVerdicts.Read {
  private static final int MAX_REPLY_BYTES = 2 * ShapeHistory.SMALL_BYTES;

  /** For a read that is a batch by itself, while such replies take under a tenth of all buffers. */
  private static final int MAX_SOLO_BYTES = 32 << 20;

  private static final byte[] UNNAMED = new byte[0];

  // The subjects of its Execute, of a Bind that has no Describe of its own, and of a Describe.
  private static final Object LAST = new Object();
  private static final Object BORROWS = new Object();
  private static final Object LENDS = new Object();

  /** What has come of the read in its latest batch. */
  private enum Result {
    NOT_RUN,
    SUCCEEDED,
    /** It failed, or its replies may not be those that it would get alone. */
    SPOILED,
    /** It is spoiled because its replies could not be held. */
    TOO_LARGE
  }

  final ReadClient client;

  /** For Carpool's own messages ahead of the read, which spoil it if they fail. */
  final Reply preparation = Reply.SWALLOW.then(outcome -> spoilIf(outcome == Outcome.FAILED));

  private final RequestPreview request;

  /** The queue for its client's settings and defaults; null if those may not share. */
  private @Nullable ReadQueue queue;

  private @Nullable Session session;
  private @Nullable Parameters queueSettings;
  private @Nullable SessionDefaults queueDefaults;
  private final Outbox out;
  private @Nullable Batch batch;

  private @Nullable Prepared prepared;
  private @Nullable WalPosition needs;

  /** Where its replies begin in the client's outbox. */
  private long mark;

  private long share;
  private long charged;
  private Result result = Result.NOT_RUN;
  private boolean borrowsParse;
  private boolean withdrawn;

  public SharedRead(ReadClient client, RequestPreview request, Outbox out) {
    this.client = client;
    this.request = request;
    this.out = out;
  }

  /** Waits for a batch. Call it only when {@link Sharing#obstacle} has found none. */
  public void enqueue() {
    Objects.requireNonNull(queue).add(this);
  }

  /** The same on a standby, which must first have come this far. */
  public void enqueue(WalPosition position) {
    needs = position;
    enqueue();
  }

  public boolean isSent() {
    return batch != null;
  }

  /** Whether the replies of its last run were more than can be held. */
  public boolean isTooLarge() {
    return result == Result.TOO_LARGE;
  }

  /** Stops a read that is a batch by itself, so that it is repeated alone. */
  public void interrupt() {
    if (batch != null && batch.isSolo()) {
      batch.giveUp();
    }
  }

  /** Whether an enqueued read is kept waiting by the lack of a server connection. */
  public boolean isAwaitingConnection() {
    return batch == null && queue != null && queue.isAwaitingConnection();
  }

  /** The nanoseconds of its batch that fell to the read that was answered last. */
  public long share() {
    return share;
  }

  /** Takes the read back, with no callback, if it has not been sent. */
  public boolean withdraw() {
    return batch == null && queue != null && queue.withdraw(this);
  }

  /** The client has gone: whatever comes for it is dropped. */
  public void abandon() {
    if (!withdraw() && batch != null) {
      unhold();
    }
    withdrawn = true;
    interrupt();
  }

  WalPosition needs() {
    return Objects.requireNonNull(needs);
  }

  long replyBytes() {
    return out.position() - mark;
  }

  @Override
  public int forbiddenTies() {
    return needs == null ? 0 : Ties.SERVER | (needs.clock() == 0 ? Ties.CLOCK : 0);
  }

  /** Whether its queue, or its lack of one, is still that for its client's settings. */
  boolean keepsQueueFor(Session client) {
    Parameters before = queueSettings;
    queueSettings = client.settings();
    return before != null
        && queueDefaults == client.defaults()
        && (before == queueSettings
            || TenantSettings.areAllThatDiffers(before, queueSettings, queueDefaults));
  }

  @Override
  public Session session() {
    return Objects.requireNonNull(session);
  }

  boolean hasQueue() {
    return queue != null;
  }

  void useQueue(Session session, @Nullable ReadQueue next) {
    this.session = session;
    queueSettings = session.settings();
    queueDefaults = session.defaults();
    queue = next;
  }

  ShapeHistory history() {
    return ShapeHistory.of(analysis());
  }

  @Override
  public Analysis analysis() {
    return Objects.requireNonNull(request.analysis());
  }

  @Override
  public Parameters settings() {
    return Objects.requireNonNull(queueSettings);
  }

  @Override
  public boolean hasRun() {
    return result != Result.NOT_RUN;
  }

  /** Whether it failed, rather than merely did not run. */
  public boolean isSpoiled() {
    return result == Result.SPOILED || result == Result.TOO_LARGE;
  }

  /** Leaves its batch without an answer; false if its client has gone. */
  boolean leaveUnanswered() {
    leaveBatch();
    if (!withdrawn) {
      unhold();
    }
    return !withdrawn;
  }

  /** Appends the read, without its Sync, to a batch. */
  void send(ServerConnection server, Batch into, int statementLimit, Stats stats) {
    batch = into;
    result = Result.NOT_RUN;
    prepared = null;
    out.hold();
    mark = out.position();

    ReplyQueue replies = server.replies;
    PreparedStatement statement = request.statement();
    borrowsParse = into.lendsParse(request.source(), statement);
    if (!borrowsParse && request.source() != Source.NAMED) {
      // A named statement is held to its columns. Any other takes those of its latest Parse.
      into.columns.forget();
    }
    boolean borrowsColumns =
        request.describes() && into.columns.serves(statement, request.describedFormat());
    if (borrowsParse) {
      Messages.empty(out.buffer(), ServerMessage.PARSE_COMPLETE);
      request.forward(server.out, false, !borrowsColumns);
    } else if (statement == null) {
      request.writeAsExtended(server.out.buffer());
      replies.expect(ClientMessage.PARSE, this, null);
    } else if (request.source() == Source.PARSE) {
      request.forward(server.out, true, !borrowsColumns);
      replies.expect(ClientMessage.PARSE, this, null);
    } else {
      request.forward(
          server.out, ensurePrepared(server, statement, statementLimit, stats), !borrowsColumns);
    }
    replies.expect(ClientMessage.BIND, this, borrowsColumns ? BORROWS : null);
    if (request.describes() && !borrowsColumns) {
      replies.expect(ClientMessage.DESCRIBE, this, statement == null ? null : LENDS);
    }
    replies.expect(ClientMessage.EXECUTE, this, LAST);
  }

  @Override
  public @Nullable Sink sink(byte type) {
    spoilIf(type == ServerMessage.ERROR);
    if (type == ServerMessage.NOTICE && batch != null) {
      batch.noticed();
    }
    boolean unasked =
        request.source() == Source.QUERY
            && (type == ServerMessage.PARSE_COMPLETE || type == ServerMessage.BIND_COMPLETE);
    return unasked ? null : this;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    Reply.super.read(type, in, start, end, subject);
    if (batch != null && subject == LENDS && type != ServerMessage.NOTICE) {
      batch.columns.keep(in, start, end);
    } else if (batch != null
        && subject == BORROWS
        && type == ServerMessage.BIND_COMPLETE
        && !withdrawn) {
      batch.columns.writeTo(out.buffer());
    }
  }

  @Override
  public void forward(ByteBuf source, int start, int end) {
    long bytes = replyBytes() + (end - start);
    if (isSpoiled() || withdrawn) {
      return;
    }
    if (bytes > MAX_REPLY_BYTES && !makeRoom(bytes)) {
      result = Result.TOO_LARGE;
    } else {
      out.forward(source, start, end);
    }
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    spoilIf(prepared != null && prepared.isSpoiled());
    spoilIf(borrowsParse && batch != null && batch.hadNotice());
    if (subject == LAST && outcome == Outcome.COMPLETED && !isSpoiled() && batch != null) {
      result = Result.SUCCEEDED;
      batch.readSucceeded();
    }
  }

  boolean hasSucceeded() {
    return result == Result.SUCCEEDED;
  }

  /** Lets the client have the replies of a read that has succeeded. */
  void answer(long nanos) {
    share = nanos;
    leaveBatch();
    if (!withdrawn) {
      request.consume();
      out.letGo();
      client.answered();
    }
  }

  private void spoilIf(boolean condition) {
    if (condition && !isSpoiled()) {
      result = Result.SPOILED;
    }
  }

  private boolean makeRoom(long bytes) {
    if (batch == null || !batch.isSolo() || bytes > MAX_SOLO_BYTES) {
      return false;
    }
    MemoryBudget memory = batch.memory();
    memory.charge(Holding.UNSENT, bytes - charged);
    charged = bytes;
    return memory.held(Holding.UNSENT) < memory.limits.buffers() / 10;
  }

  private void leaveBatch() {
    if (charged != 0 && batch != null) {
      batch.memory().charge(Holding.UNSENT, -charged);
      charged = 0;
    }
    batch = null;
  }

  private void unhold() {
    out.rewind(mark);
    out.letGo();
  }

  private byte[] ensurePrepared(
      ServerConnection server, PreparedStatement statement, int limit, Stats stats) {
    boolean named = request.source() == Source.NAMED;
    if (named) {
      stats.count(Stats.BINDS);
      prepared = server.statements.find(statement);
      if (prepared != null) {
        return prepared.name();
      }
    }
    stats.count(Stats.SERVER_PARSES);
    Prepared entry = named ? server.statements.prepare(statement, limit, preparation, stats) : null;
    byte[] name = entry == null ? UNNAMED : entry.name();
    prepared = entry;
    if (entry == null) {
      Messages.parse(server.out.buffer(), name, statement.sql(), statement.types());
      server.replies.expect(ClientMessage.PARSE, preparation, null);
    }
    if (statement.hasColumns()) {
      // The read runs before its columns are known to be right, which is safe: nobody sees it yet.
      Description description = new Description(preparation);
      Reply verify =
          description.then(
              outcome -> {
                boolean confirmed = description.confirms(statement);
                spoilIf(outcome == Outcome.COMPLETED && !confirmed);
                if (entry != null && !confirmed) {
                  server.statements.spoil(entry);
                  prepared = null;
                }
              });
      server.target(ClientMessage.DESCRIBE, name, verify, null);
    }
    return name;
  }
}
