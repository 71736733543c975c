package dev.carpool.notify;

import dev.carpool.memory.Holding;
import dev.carpool.memory.MemoryBudget;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Session;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Decides when one client is sent its notifications, and from where. Belongs to its event loop. */
public final class Subscription implements ChannelLog.Subscriber {
  private static final int STEP_BYTES = 64 * 1024;

  /** The part of the buffer budget that may go ahead of one ReadyForQuery. */
  private static final int BACKLOG_DIVISOR = 20;

  /** The client, as a subscription sees it. */
  public interface Listener {
    /** Whether the client is between transactions, when PostgreSQL would notify it. */
    boolean isBetweenTransactions();

    String clientEncoding();

    /** Notifications can no longer be delivered in full, so the client must be disconnected. */
    void cannotListen(PgError reason);
  }

  final Session session;
  private final Listener listener;
  final Unread unread = new Unread(this);

  private final ListenConnection listenConnection;
  private final Deliveries deliveries;
  private final MemoryBudget memory;
  private final Outbox out;

  /** The channels that the listening connection takes over at the marker with this payload. */
  private Set<String> joining = Set.of();

  private @Nullable String awaitedMarker;
  private boolean handedOver;

  /** The sequence number of the first notification since the latest transaction began. */
  private long begunAt;

  private boolean queued;

  Subscription(
      ListenConnection listenConnection,
      Deliveries deliveries,
      Session session,
      Listener listener,
      Outbox out) {
    this.listenConnection = listenConnection;
    this.deliveries = deliveries;
    this.memory = deliveries.loop.memory;
    this.session = session;
    this.listener = listener;
    this.out = out;
  }

  public ListenConnection listenConnection() {
    return listenConnection;
  }

  /** What it keeps stored. Others may be keeping the same. */
  public long unreadBytes() {
    return unread.bytes();
  }

  public void transactionBegins() {
    handedOver = false;
    begunAt = listenConnection.nextSequence();
  }

  /**
   * Takes a notification from the client's pooled connection, which is the source for a new channel
   * until the listening connection takes over, and repeats the others. The caller releases the
   * buffer.
   */
  public void fromPooledConnection(ByteBuf in, int start, int end) {
    int at = start + Messages.HEADER + 4;
    String channel = Messages.readString(in, at, end);
    if (channel.equals(ListenConnection.MARKER_CHANNEL)) {
      if (Messages.readString(in, at + channel.length() + 1, end).equals(awaitedMarker)) {
        handedOver = true;
        joining = Set.of();
      }
    } else if (!handedOver && (joining.contains(channel) || !session.channels.contains(channel))) {
      out.forward(in, start, end);
    }
  }

  /** Writes what has waited for the client's transaction to end, as far as buffers allow. */
  public void deliverWaiting() {
    while (hasRoom() && write(Long.MAX_VALUE) > 0) {
      // What is left follows as the client reads.
    }
    resume();
  }

  /** Asks for a turn, if there is something that the client can be sent now. */
  public void resume() {
    if (!queued && canProceed()) {
      queued = true;
      deliveries.add(this::takeTurn);
    }
  }

  public void close() {
    listenConnection.leave(this, Set.copyOf(session.channels));
  }

  void awaitMarker(String marker, Set<String> channels) {
    awaitedMarker = marker;
    joining = channels;
  }

  @Override
  public void cutOff(PgError reason) {
    if (listener.isBetweenTransactions()) {
      deliverWaiting();
    }
    listener.cannotListen(reason);
  }

  @Override
  public void fallBehind(ChannelLog.Cursor cursor) {
    unread.add(cursor);
    resume();
  }

  /** Writes what a backend of its own would have sent before the latest transaction. */
  void deliverOverdue() {
    while (write(begunAt) > 0) {
      if (memory.isExceeded(Holding.Kind.BUFFER) && out.backlog() > MemoryBudget.READ_BYTES) {
        listener.cannotListen(memory.limits.exceeded(Holding.Kind.BUFFER).asFatal());
        return;
      }
    }
    ChannelLog.Entry stuck = unread.first();
    if (stuck != null && stuck.sequence < begunAt) {
      refuseRecoding();
    }
  }

  /** Writes one step, and returns its size. */
  private int takeTurn() {
    queued = false;
    if (!canProceed()) {
      return 0;
    }
    int written = write(Long.MAX_VALUE);
    if (written > 0) {
      out.flush();
      resume();
    } else {
      refuseRecoding();
    }
    return written;
  }

  private void refuseRecoding() {
    listener.cannotListen(
        PgError.fatal(
            SqlState.FEATURE_NOT_SUPPORTED,
            "terminating connection because notifications cannot follow a change of"
                + " client_encoding: set it before LISTEN"));
  }

  private boolean canProceed() {
    return unread.first() != null && out.backlog() == 0 && listener.isBetweenTransactions();
  }

  private boolean hasRoom() {
    return out.backlog() == 0
        || (!memory.isShortOfBuffers()
            && out.backlog() < memory.limits.buffers() / BACKLOG_DIVISOR);
  }

  /** A full step is flushed, since only that shows a backlog. */
  private int write(long until) {
    if (unread.first() == null) {
      return 0;
    }
    int room = Math.min(STEP_BYTES, memory.share());
    boolean recoded = !listenConnection.encoding().equals(listener.clientEncoding());
    int written = unread.write(out, room, until, recoded);
    if (written >= room) {
      out.flush();
    }
    return written;
  }
}
