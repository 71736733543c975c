package dev.carpool.notify;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.connect.ServerConnector;
import dev.carpool.pool.Purpose;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Session;
import dev.carpool.stats.Counter;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One server connection that listens for all the clients of a pool that share a client encoding.
 * Belongs to the pool's event loop.
 *
 * <p>A client's LISTEN runs on a pooled connection like any statement. To move it here with no gap
 * and no duplicate, both connections listen, and a marker is sent through PostgreSQL's own queue,
 * which gives everyone the same order: what precedes the marker is taken from the pooled
 * connection, and what follows it from this one.
 */
public final class ListenConnection implements LeaseHolder {
  private static final Counter NOTIFICATIONS =
      Counter.of("notifications", "Notifications delivered to listeners.");

  static final String MARKER_CHANNEL = "carpool_" + UUID.randomUUID().toString().replace("-", "");
  private static final long HANDOVER_NANOS = TimeUnit.SECONDS.toNanos(30);

  private static final String STAY_CONNECTED =
      "SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings"
          + " WHERE name = 'idle_session_timeout'";

  private record Handover(
      Subscription subscription, Set<String> channels, long began, Promise<Void> done) {}

  private final ServerConnector connector;
  private final Notifiers notifiers;
  private final String encoding;

  private final Deliveries deliveries;
  private final Map<String, ChannelLog> logs = new HashMap<>();
  private final Map<String, Handover> handovers = new HashMap<>();
  private @Nullable Future<ServerConnection> connection;
  private int catchingUp;
  private long nextSequence;

  /** When it was last left unread for its listeners' sake, which is no fault of the server's. */
  private long pausedAt;

  public ListenConnection(ServerConnector connector, Notifiers notifiers, String encoding) {
    this.notifiers = notifiers;
    this.connector = connector;
    this.encoding = encoding;
    deliveries = new Deliveries(connector.loop(), this::pauseReading);
    pausedAt = connector.loop().now();
  }

  long nextSequence() {
    return nextSequence;
  }

  String encoding() {
    return encoding;
  }

  /** A subscription with no channel yet; see {@link #takeOver}. */
  public Subscription subscribe(Session session, Subscription.Listener listener, Outbox out) {
    Subscription subscription = new Subscription(this, deliveries, session, listener, out);
    for (String channel : session.channels) {
      logOf(channel).subscribers.add(subscription);
      logOf(channel).start(subscription);
    }
    return subscription;
  }

  /**
   * Makes the channels that a free pooled connection listens on the subscription's, and no more.
   * That connection goes on listening, for the client's next transaction.
   */
  public Future<Void> takeOver(
      Subscription subscription, Set<String> wanted, ServerConnection from) {
    Session session = subscription.session;
    if (wanted.equals(session.channels)) {
      return Future.succeededFuture();
    }
    session.channelsChanged();
    Set<String> dropped = new HashSet<>(session.channels);
    dropped.removeAll(wanted);
    if (!dropped.isEmpty()) {
      subscription.deliverOverdue();
      leave(subscription, dropped);
    }
    Set<String> added = new LinkedHashSet<>(wanted);
    added.removeAll(session.channels);
    return added.isEmpty()
        ? Future.succeededFuture()
        : join(subscription, added, from)
            .compose(done -> run(from, "UNLISTEN ", Set.of(MARKER_CHANNEL)));
  }

  /** Completes when every notification that was committed before the call has been taken in. */
  public Future<Void> catchUp() {
    if (connection == null) {
      return Future.succeededFuture();
    }
    catchingUp++;
    return connection
        .compose(server -> new InternalQuery(server).send())
        .andThen(done -> catchingUp--);
  }

  /** Closes the connection once nobody needs it, and ends handovers that are stuck. */
  @Override
  public void tick(long now) {
    if (now - pausedAt > HANDOVER_NANOS
        && handovers.values().stream()
            .anyMatch(handover -> now - handover.began > HANDOVER_NANOS)) {
      close(PgError.fatal(SqlState.CONNECTION_FAILURE, "the listening connection does not answer"));
    } else if (logs.isEmpty() && catchingUp == 0) {
      disconnect();
    }
  }

  /** Disconnects every listener, since none may silently miss a notification. */
  public void close(PgError cause) {
    PgError reason =
        PgError.fatal(
            cause.sqlState(),
            "terminating connection because notifications cannot be delivered: " + cause.message());
    Set<ChannelLog.Subscriber> everyone = new HashSet<>();
    logs.values().forEach(log -> everyone.addAll(log.subscribers));
    List<Handover> stuck = List.copyOf(handovers.values());
    logs.clear();
    handovers.clear();
    disconnect();
    everyone.forEach(subscriber -> subscriber.cutOff(reason));
    stuck.forEach(handover -> handover.done.tryFail(reason));
  }

  @Override
  public void progressed() {}

  @Override
  public void unprompted(byte type, ByteBuf in, int start, int end) {
    if (type != ServerMessage.NOTIFICATION) {
      return;
    }
    int at = start + Messages.HEADER + 4;
    String channel = Messages.readString(in, at, end);
    if (channel.equals(MARKER_CHANNEL)) {
      Handover handover = handovers.remove(Messages.readString(in, at + channel.length() + 1, end));
      if (handover != null) {
        handover.channels.forEach(joined -> logOf(joined).start(handover.subscription));
        handover.subscription.session.channels.addAll(handover.channels);
        handover.done.tryComplete();
      }
      return;
    }
    notifiers.nameSender(Objects.requireNonNull(connection).result(), 0, in, start);
    ChannelLog log = logs.get(channel);
    if (log != null) {
      int readers = log.append(nextSequence++, ByteBufUtil.getBytes(in, start, end - start));
      connector.stats().count(NOTIFICATIONS, readers);
      deliveries.stored();
    }
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    close(error);
  }

  void leave(Subscription subscription, Set<String> channels) {
    subscription.unread.drop(channels);
    Set<String> deserted = new HashSet<>();
    for (String channel : channels) {
      boolean started = subscription.session.channels.remove(channel);
      ChannelLog log = logs.get(channel);
      if (log != null && log.subscribers.remove(subscription)) {
        if (started) {
          log.stop(subscription);
        }
        if (log.subscribers.isEmpty()) {
          logs.remove(channel);
          deserted.add(channel);
        }
      }
    }
    if (!deserted.isEmpty() && connection != null) {
      connection.onSuccess(server -> run(server, "UNLISTEN ", deserted));
    }
  }

  private Future<Void> join(
      Subscription subscription, Set<String> channels, ServerConnection from) {
    String marker = UUID.randomUUID().toString();
    Handover handover =
        new Handover(subscription, channels, connector.loop().now(), Promise.promise());
    handovers.put(marker, handover);
    subscription.awaitMarker(marker, channels);
    channels.forEach(channel -> logOf(channel).subscribers.add(subscription));
    connect()
        .compose(server -> run(server, "LISTEN ", channels))
        .compose(
            listening ->
                new InternalQuery(from)
                    .once("LISTEN " + MARKER_CHANNEL)
                    .once("NOTIFY " + MARKER_CHANNEL + ", '" + marker + "'")
                    .send())
        .onFailure(handover.done::tryFail);
    return handover
        .done
        .future()
        .onFailure(
            failure -> {
              handovers.remove(marker);
              leave(subscription, channels);
            });
  }

  private ChannelLog logOf(String channel) {
    return logs.computeIfAbsent(channel, name -> new ChannelLog(name, connector.loop().memory));
  }

  private void pauseReading(boolean paused) {
    pausedAt = paused ? connector.loop().now() : pausedAt;
    if (connection != null && connection.succeeded()) {
      connection.result().pauseReading(paused);
    }
  }

  private static Future<Void> run(ServerConnection server, String command, Set<String> channels) {
    InternalQuery query = new InternalQuery(server);
    channels.forEach(channel -> query.once(command + Sql.identifier(channel)));
    return query.send();
  }

  private Future<ServerConnection> connect() {
    Future<ServerConnection> current = connection;
    if (current == null || current.failed()) {
      current =
          connector
              .openOwn(
                  Map.of("application_name", "carpool: listen", "client_encoding", encoding),
                  Purpose.WATCH)
              .map(this::listenForMarkers);
      connection = current;
    }
    return current;
  }

  private ServerConnection listenForMarkers(ServerConnection server) {
    server.holder(this);
    notifiers.willListen(server, false);
    new InternalQuery(server).once(STAY_CONNECTED).send();
    run(server, "LISTEN ", Set.of(MARKER_CHANNEL));
    return server;
  }

  private void disconnect() {
    if (connection != null) {
      connection.onSuccess(ServerConnection::close);
      connection = null;
    }
  }
}
