package dev.carpool.notify;

import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import java.util.ArrayDeque;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** One client's channels, and the notifications that wait for it. Belongs to its event loop. */
public final class Subscription {
  private static final int MAX_UNREAD_BYTES = 8 << 20;

  /** The client, as a subscription sees it. */
  public interface Listener {
    /** Whether the client is between transactions, when PostgreSQL would notify it. */
    boolean isBetweenTransactions();

    String clientEncoding();

    /** Notifications can no longer be delivered in full, so the client must be disconnected. */
    void cannotListen(PgError reason);
  }

  /** A whole NotificationResponse, which all its listeners share. */
  @SuppressWarnings("ArrayRecordComponent")
  record Notification(String channel, byte[] message) {
    boolean isAscii() {
      return IntStream.range(Messages.HEADER + 4, message.length).allMatch(at -> message[at] >= 0);
    }
  }

  final Set<String> channels;
  final Listener listener;

  /**
   * The channels that the listening connection delivers, and that the client's pooled connection
   * repeats.
   */
  private Set<String> repeated = Set.of();

  /**
   * The payload of the marker at which the listening connection takes over from the pooled
   * connection.
   */
  @Nullable String awaitedMarker;

  private boolean handedOver;
  private final ListenConnection listenConnection;
  private final Outbox out;
  private final ArrayDeque<Notification> waiting = new ArrayDeque<>();
  private long waitingBytes;

  Subscription(
      ListenConnection listenConnection, Set<String> channels, Listener listener, Outbox out) {
    this.channels = channels;
    this.listenConnection = listenConnection;
    this.listener = listener;
    this.out = out;
  }

  public ListenConnection listenConnection() {
    return listenConnection;
  }

  /** The transaction's own connection listens on the session's channels too. */
  public void transactionBegins() {
    repeated = new LinkedHashSet<>(channels);
    handedOver = false;
  }

  /**
   * Takes a notification from the client's pooled connection, which is the source for a new channel
   * until the listening connection takes over. The caller releases the buffer.
   */
  public void fromPooledConnection(ByteBuf in, int start, int end) {
    int at = start + Messages.HEADER + 4;
    String channel = Messages.readString(in, at, end);
    if (channel.equals(ListenConnection.MARKER_CHANNEL)) {
      handedOver |= Messages.readString(in, at + channel.length() + 1, end).equals(awaitedMarker);
    } else if (!handedOver && !repeated.contains(channel)) {
      out.forward(in, start, end);
    }
  }

  /** Writes what has waited for the client's transaction to end. */
  public void deliverWaiting() {
    for (Notification next = waiting.pollFirst(); next != null; next = waiting.pollFirst()) {
      if (channels.contains(next.channel)) {
        out.buffer().writeBytes(next.message);
      }
    }
    waitingBytes = 0;
  }

  public void close() {
    waiting.clear();
    listenConnection.leave(this, Set.copyOf(channels));
  }

  void deliver(Notification notification) {
    waiting.addLast(notification);
    waitingBytes += notification.message.length;
    if (waitingBytes + out.backlog() > MAX_UNREAD_BYTES) {
      listener.cannotListen(
          PgError.fatal(
              SqlState.PROGRAM_LIMIT_EXCEEDED,
              "terminating connection because it has left more than %d MB of notifications unread"
                  .formatted(MAX_UNREAD_BYTES >> 20)));
    } else if (!listenConnection.encoding().equals(listener.clientEncoding())
        && !notification.isAscii()) {
      listener.cannotListen(
          PgError.fatal(
              SqlState.FEATURE_NOT_SUPPORTED,
              "terminating connection because notifications cannot follow a change of"
                  + " client_encoding: set it before LISTEN"));
    } else if (listener.isBetweenTransactions()) {
      deliverWaiting();
    }
  }
}
