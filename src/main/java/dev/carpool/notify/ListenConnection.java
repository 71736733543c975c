package dev.carpool.notify;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.LeaseHolder;
import dev.carpool.backend.ServerConnection;
import dev.carpool.backend.Sql;
import dev.carpool.connect.ServerConnector;
import dev.carpool.notify.Subscription.Notification;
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
  public static final Counter NOTIFICATIONS =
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

  private final Map<String, Set<Subscription>> subscribers = new HashMap<>();
  private final Map<String, Handover> handovers = new HashMap<>();
  private @Nullable Future<ServerConnection> connection;
  private int catchingUp;

  public ListenConnection(ServerConnector connector, Notifiers notifiers, String encoding) {
    this.notifiers = notifiers;
    this.connector = connector;
    this.encoding = encoding;
  }

  String encoding() {
    return encoding;
  }

  /** Starts to deliver the session's channels, which {@link #takeOver} then keeps up to date. */
  public Subscription subscribe(Session session, Subscription.Listener listener, Outbox out) {
    Subscription subscription = new Subscription(this, session.channels, listener, out);
    session.channels.forEach(channel -> subscribersOf(channel).add(subscription));
    return subscription;
  }

  /**
   * Makes the channels that a free pooled connection listens on the subscription's, and no more.
   */
  public Future<Void> takeOver(
      Subscription subscription, Set<String> wanted, ServerConnection from) {
    Set<String> dropped = new HashSet<>(subscription.channels);
    dropped.removeAll(wanted);
    leave(subscription, dropped);
    Set<String> added = new LinkedHashSet<>(wanted);
    added.removeAll(subscription.channels);
    if (wanted.isEmpty()) {
      return Future.succeededFuture();
    }
    Future<Void> moved =
        added.isEmpty() ? Future.succeededFuture() : join(subscription, added, from);
    return moved.compose(
        done -> {
          InternalQuery query = new InternalQuery(from);
          query.query("UNLISTEN *");
          return query.send();
        });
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
    if (handovers.values().stream().anyMatch(handover -> now - handover.began > HANDOVER_NANOS)) {
      close(PgError.fatal(SqlState.CONNECTION_FAILURE, "the listening connection does not answer"));
    } else if (subscribers.isEmpty() && catchingUp == 0) {
      disconnect();
    }
  }

  /** Disconnects every listener, since none may silently miss a notification. */
  public void close(PgError cause) {
    PgError reason =
        PgError.fatal(
            cause.sqlState(),
            "terminating connection because notifications cannot be delivered: " + cause.message());
    Set<Subscription> everyone = new HashSet<>();
    subscribers.values().forEach(everyone::addAll);
    List<Handover> stuck = List.copyOf(handovers.values());
    subscribers.clear();
    handovers.clear();
    disconnect();
    everyone.forEach(subscription -> subscription.listener.cannotListen(reason));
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
        handover.subscription.channels.addAll(handover.channels);
        handover.done.tryComplete();
      }
      return;
    }
    notifiers.nameSender(Objects.requireNonNull(connection).result(), 0, in, start);
    Notification notification =
        new Notification(channel, ByteBufUtil.getBytes(in, start, end - start));
    for (Subscription subscription : List.copyOf(subscribers.getOrDefault(channel, Set.of()))) {
      if (subscription.channels.contains(channel)) {
        connector.stats().count(NOTIFICATIONS);
        subscription.deliver(notification);
      }
    }
  }

  @Override
  public void lost(PgError error, boolean ranNothing) {
    close(error);
  }

  void leave(Subscription subscription, Set<String> channels) {
    for (String channel : channels) {
      subscription.channels.remove(channel);
      Set<Subscription> others = subscribers.get(channel);
      if (others != null && others.remove(subscription) && others.isEmpty()) {
        subscribers.remove(channel);
        connect().onSuccess(server -> run(server, "UNLISTEN ", Set.of(channel)));
      }
    }
  }

  private Future<Void> join(
      Subscription subscription, Set<String> channels, ServerConnection from) {
    String marker = UUID.randomUUID().toString();
    Handover handover =
        new Handover(subscription, channels, connector.loop().now(), Promise.promise());
    handovers.put(marker, handover);
    subscription.awaitedMarker = marker;
    channels.forEach(channel -> subscribersOf(channel).add(subscription));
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

  private Set<Subscription> subscribersOf(String channel) {
    return subscribers.computeIfAbsent(channel, first -> new LinkedHashSet<>());
  }

  private Future<Void> run(ServerConnection server, String command, Set<String> channels) {
    InternalQuery query = new InternalQuery(server);
    channels.forEach(channel -> query.once(command + Sql.identifier(channel)));
    return query.send();
  }

  private Future<ServerConnection> connect() {
    Future<ServerConnection> current = connection;
    if (current == null || current.failed()) {
      current =
          connector
              .openOwn(Map.of("application_name", "carpool: listen", "client_encoding", encoding))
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
