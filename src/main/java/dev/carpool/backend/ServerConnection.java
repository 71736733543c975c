package dev.carpool.backend;

import dev.carpool.config.HostPort;
import dev.carpool.pool.Pool;
import dev.carpool.pool.PoolEntry;
import dev.carpool.pool.Slot;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.ReplyQueue;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.CatalogAccess;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.stats.ServerCloseReason;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Outbox;
import dev.carpool.transport.ReadSizes;
import dev.carpool.transport.Transports;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.nio.ByteBuffer;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** A logged-in connection to PostgreSQL. Belongs to its pooler's event loop. */
public final class ServerConnection extends PoolEntry {
  /** In a Describe or Close, as opposed to a portal. */
  private static final char STATEMENT = 'S';

  private static final int CLOSE_STEP_MILLIS = 500;
  private static final int CLOSE_STEPS = 20;

  /** A backend publishes its statistics only when it is idle. */
  private static final int MAX_ENDS_BETWEEN_IDLES = 64;

  private static final int MIN_READ_BYTES = 32 * 1024;

  private static final int BASE_BYTES = 10_000;
  private static final int ENTRY_BYTES = 150;

  /** What a connection needs from whoever opened it. */
  public interface Listener {
    /** Sends a CancelRequest, and succeeds when the server has acted on it. */
    Future<Void> cancel(LoginResult login);

    /** The connection has failed, and is about to close. */
    void failed(ServerConnection server, PgError error, ServerCloseReason reason);
  }

  public final Outbox out;
  public final ReplyQueue replies = new ReplyQueue();
  public final ServerStatements statements;
  public final ServerSessionState state = new ServerSessionState();

  public final DdlWatch ddl;

  private final LoginResult login;
  private final Loop loop;
  private final Interner<Parameters> values;
  private final Listener listener;
  private final ServerReader reader = new ServerReader(this);
  private @Nullable Pool<ServerConnection> pool;
  private @Nullable SessionDefaults defaults;
  private @Nullable LeaseHolder holder;
  private @Nullable EarlyEnd ending;
  private ServerConnection lookups = this;
  private Parameters reported;
  private CatalogAccess access = CatalogAccess.UNKNOWN;
  private byte status = ServerMessage.NO_TRANSACTION;
  private int cancelsInFlight;
  private int holds;
  private int endsSinceIdle;
  private boolean open = true;

  public ServerConnection(
      LoginResult login, Loop loop, Interner<Parameters> values, Listener listener) {
    this.login = login;
    this.loop = loop;
    this.ddl = new DdlWatch(loop);
    this.statements = new ServerStatements(this, loop.memory);
    this.values = values;
    this.listener = listener;
    this.out = Outbox.toServer(login.channel(), loop);
    this.reported = Parameters.NONE.edit(values, map -> map.putAll(login.parameters()));
    ReadSizes.limit(login.channel(), () -> Math.max(MIN_READ_BYTES, loop.memory.share()));
    login.channel().pipeline().addLast(reader);
  }

  public @Nullable LeaseHolder holder() {
    return holder;
  }

  public void holder(@Nullable LeaseHolder next) {
    holder = next;
    pauseReading(false);
  }

  public SessionDefaults defaults() {
    return Objects.requireNonNull(defaults);
  }

  /** The parameters as the server last reported them. */
  public Parameters reported() {
    return reported;
  }

  /** The transaction status in the last ReadyForQuery. */
  public byte status() {
    return status;
  }

  public int pid() {
    return ByteBuffer.wrap(login.cancelKey()).getInt();
  }

  /** Roughly what it retains, but for its clients' statements. */
  public long bytes() {
    BackendTraits traits = state.traits;
    int entries = ddl.paths() + traits.defined().size() + state.sequences.size();
    return BASE_BYTES + (long) ENTRY_BYTES * entries + traits.types.bytes();
  }

  public HostPort address() {
    return login.address();
  }

  public Channel channel() {
    return login.channel();
  }

  public boolean isOpen() {
    return open;
  }

  /** Whether nothing is owed, no transaction is open, and no cancel can still strike. */
  public boolean isFree() {
    return open
        && status == ServerMessage.NO_TRANSACTION
        && replies.isIdle()
        && cancelsInFlight == 0;
  }

  public boolean isBeingCancelled() {
    return cancelsInFlight > 0;
  }

  /** Whether only part of a message has been relayed, so that nothing may be put after it. */
  public boolean isMidMessage() {
    return reader.isMidMessage();
  }

  public void sync(Reply reply, @Nullable Object subject) {
    Messages.empty(out.buffer(), ClientMessage.SYNC);
    replies.expect(ClientMessage.SYNC, reply, subject);
  }

  /**
   * Whether the next check for DDL may run in a client's transaction: it cannot be refused under
   * any role.
   */
  public boolean mayCheckInTransaction() {
    return ddl.isTested() && access.hasDdlCheck();
  }

  /** Adds a check for DDL to the open batch. */
  public void checkForDdl() {
    String sql = ddl.begin(state.settings(), false);
    if (sql != null) {
      statements.runKept(sql, false, ddl, ddl);
    }
  }

  /**
   * Ends the open transaction, and counts it as over.
   *
   * @param flush the server is to answer before it runs anything else
   */
  public EarlyEnd endEarly(String command, boolean flush, Runnable onDone) {
    EarlyEnd end = new EarlyEnd(onDone);
    ending = end;
    statements.runKept(command, false, end, end);
    if (flush) {
      askForReplies();
    }
    end.position = out.position();
    endsSinceIdle++;
    status = ServerMessage.NO_TRANSACTION;
    return end;
  }

  /** The latest {@link EarlyEnd}, until it has been answered. */
  @Nullable EarlyEnd ending() {
    return ending == null || ending.isDone() ? null : ending;
  }

  /** Whether this is its latest early end. */
  public boolean endsWith(EarlyEnd end) {
    return ending == end;
  }

  /** Whether nothing has been sent behind the latest early end. */
  private boolean isEndLast() {
    return ending != null && ending.position == out.position();
  }

  private void syncEnd() {
    EarlyEnd end = ending;
    if (end != null && !end.synced && isEndLast() && open && holder == null) {
      end.synced = true;
      sync(Reply.SWALLOW.then(outcome -> endSynced(end)), null);
      end.position = out.position();
    }
  }

  private void endSynced(EarlyEnd end) {
    if (status != ServerMessage.NO_TRANSACTION) {
      fail(lost(), true, ServerCloseReason.UNCLEAN);
    }
    end.finish();
  }

  /** Asks the server to send the replies that it has so far. */
  public void askForReplies() {
    Messages.empty(out.buffer(), ClientMessage.FLUSH);
  }

  /** Sends a Describe or Close of a statement. */
  public void target(int type, byte[] name, Reply reply, @Nullable Object subject) {
    Messages.target(out.buffer(), type, STATEMENT, name);
    replies.expect(type, reply, subject);
  }

  /** Sends a message whose reply shows that no more ReadyForQuery messages are coming. */
  public void fence() {
    Messages.target(out.buffer(), ClientMessage.CLOSE, STATEMENT, ServerStatements.NO_SUCH_NAME);
    replies.expect(ReplyQueue.FENCE, Reply.SWALLOW, null);
    askForReplies();
  }

  /** Leaves the server's next messages unread until some work, which has a deadline, has ended. */
  public void holdReplies(Future<?> until) {
    if (!until.isComplete()) {
      holds++;
      pauseReading(true);
      until.onComplete(done -> loop.atEndOfTurn(this::endHold));
    }
  }

  boolean isHeld() {
    return holds > 0;
  }

  private void endHold() {
    holds--;
    pauseReading(false);
    try {
      reader.drain();
    } catch (RuntimeException e) {
      channel().pipeline().fireExceptionCaught(e);
    }
  }

  public void pauseReading(boolean wanted) {
    boolean paused = wanted || isHeld();
    if (channel().config().isAutoRead() == paused) {
      channel().config().setAutoRead(!paused);
    }
  }

  /** Cancels what is running. The connection is not free until the server has seen the request. */
  public Future<Void> cancel() {
    cancelsInFlight++;
    return listener
        .cancel(login)
        .andThen(
            result -> {
              cancelsInFlight--;
              if (result.failed()) {
                // The request may still arrive, and strike someone else.
                retire();
              }
              progressed();
            });
  }

  /** Makes the connection one of a pool's, which may lend it before this returns. */
  public void join(Pool<ServerConnection> lender, Slot slot) {
    pool = lender;
    lender.opened(this, slot);
  }

  /** Returns a lent connection to its pool. It must be free, but for an {@link EarlyEnd}. */
  public void release() {
    holder(null);
    statements.checked(ddl.changedAt());
    if (endsSinceIdle >= MAX_ENDS_BETWEEN_IDLES) {
      syncEnd();
    }
    Objects.requireNonNull(pool).release(this);
    if (isEndLast()) {
      loop.atEndOfTurn(this::syncEnd);
    } else {
      ending = ending();
    }
  }

  /** Closes a lent connection. Its holder hears no more of it. */
  public void discard(ServerCloseReason reason) {
    Objects.requireNonNull(pool).close(this, reason);
  }

  /**
   * A connection that has a listener's channels matches nobody, so that it is kept for that
   * listener.
   */
  @Override
  protected Object key() {
    return state.hasChannels() ? state : state.settingsToMatch();
  }

  /**
   * Starts closing; for a lent connection, use {@link #discard}. Waits for the server to close its
   * end, because until then the backend holds a slot.
   */
  @Override
  public void close() {
    if (!open) {
      return;
    }
    boolean busy = !replies.isIdle() && !isEndLast();
    open = false;
    holder(null);
    if (!busy) {
      Messages.empty(out.buffer(), ClientMessage.TERMINATE);
    }
    out.flush();
    // End of file rolls back where a Sync would commit, and is safe in the middle of a message.
    Transports.endOutput(channel());
    awaitExit(CLOSE_STEPS, busy);
    replies.abandon();
    statements.closed();
  }

  /** Where the catalog is asked about what this connection has run. */
  public ServerConnection forLookups() {
    return lookups;
  }

  /**
   * Sends this standby connection's look-ups to the primary, since a standby's catalog may be older
   * than the question.
   */
  public void lookUpOn(ServerConnection primary) {
    lookups = primary;
  }

  public void defaults(SessionDefaults value) {
    defaults = value;
    access = value.access();
  }

  public CatalogAccess access() {
    return access;
  }

  public void access(CatalogAccess value) {
    access = value;
  }

  void report(String name, String value) {
    reported = reported.edit(values, map -> map.put(name, value));
  }

  void ready(byte transactionStatus) {
    status = transactionStatus;
    if (status == ServerMessage.NO_TRANSACTION) {
      ddl.idle();
      endsSinceIdle = 0;
    }
    if (!replies.ready() && holder != null) {
      holder.extraReady();
    }
  }

  void progressed() {
    if (holder != null) {
      holder.progressed();
    }
  }

  /**
   * Closes the connection, and tells its opener, its pool and its holder why.
   *
   * @param ranNothing see {@link LeaseHolder#lost}
   */
  public void fail(PgError error, boolean ranNothing, ServerCloseReason reason) {
    if (!open) {
      return;
    }
    LeaseHolder last = holder;
    listener.failed(this, error, reason);
    if (pool != null) {
      pool.close(this, reason);
    }
    close();
    if (last != null) {
      last.lost(error, ranNothing);
    }
  }

  /** Fails the connection, and does not wait for its host, which may never answer, to close it. */
  public void failOver(String message) {
    fail(PgError.fatal(SqlState.CONNECTION_FAILURE, message), false, ServerCloseReason.FAILOVER);
    var unused = channel().close();
  }

  /** Fails a connection that has not answered one of Carpool's own queries in time. */
  public void giveUp() {
    fail(
        PgError.fatal(SqlState.CONNECTION_FAILURE, "PostgreSQL does not answer"),
        false,
        ServerCloseReason.ABANDONED);
  }

  void disconnected() {
    fail(lost(), false, ServerCloseReason.LOST);
    if (pool != null) {
      pool.gone(this);
    }
  }

  public static PgError lost() {
    return PgError.fatal(SqlState.CONNECTION_FAILURE, "the connection to PostgreSQL was lost");
  }

  private void awaitExit(int stepsLeft, boolean busy) {
    if (stepsLeft == 0) {
      var unused = channel().close();
    } else if (channel().isActive()) {
      if (busy && cancelsInFlight == 0) {
        var unused = cancel();
      }
      loop.after(CLOSE_STEP_MILLIS, () -> awaitExit(stepsLeft - 1, busy));
    }
  }
}
