package dev.carpool.notify;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.connect.ServerConnector;
import dev.carpool.protocol.Messages;
import dev.carpool.sql.Effects;
import dev.carpool.topology.DatabaseSite;
import io.netty.buffer.ByteBuf;
import io.vertx.core.Future;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Gives notifications the login ID of the client that sent them. One for each pool, on its event
 * loop.
 *
 * <p>A notification names only a backend. So a client that may have notified keeps its server
 * connection until every listening connection has answered a Sync, which PostgreSQL does only after
 * the notifications that were committed before it. Whatever a listener reads is then from the
 * backend's present client. Where that chain breaks, the real process ID stays.
 */
public final class Notifiers {
  /** The effects with which a statement may notify. */
  public static final int MAY_NOTIFY = Effects.NOTIFY | Effects.OPAQUE;

  private static final int PATIENCE_MILLIS = 500;

  private static final class Sender {
    int client;

    /** A catch-up that was not waited out. Until another succeeds, no client is named. */
    @Nullable Future<?> overdue;
  }

  private static final class Listener {
    final DatabaseSite site;

    /** It is a client's own connection in session mode, which cannot always be asked. */
    final boolean lent;

    int syncs;

    /** How many catch-ups it could not take part in, and how many of them it has made up for. */
    long missed;

    long madeUp;

    Listener(DatabaseSite site, boolean lent) {
      this.site = site;
      this.lent = lent;
    }
  }

  private final ServerConnector connector;
  private final Audience audience;
  private final NotifyDirectory directory;
  private final Map<ServerConnection, Sender> senders = new HashMap<>();
  private final Map<ServerConnection, Listener> listeners = new HashMap<>();

  public Notifiers(ServerConnector connector, Audience audience) {
    this.connector = connector;
    this.audience = audience;
    this.directory = audience.directory();
  }

  /** Records that a client is sending a statement that may notify. */
  public void mayNotify(ServerConnection server, int client) {
    Sender sender = senders.computeIfAbsent(server, first -> new Sender());
    if (sender.client != client && sender.overdue == null) {
      sender.client = client;
      directory.sender(server, client);
    }
  }

  /** Records a connection that is about to LISTEN. {@code lent}: it is a client's own. */
  public void willListen(ServerConnection server, boolean lent) {
    Listener listener = new Listener(siteOf(server), lent);
    if (listeners.putIfAbsent(server, listener) == null) {
      directory.listens(listener.site, audience.pooler(), true);
    }
  }

  /** Ends a client's turn on a connection, unless that takes a wait for listeners. */
  public boolean settleAtOnce(ServerConnection server, int effects) {
    if ((effects & MAY_NOTIFY) != 0 && !directory.listeners(siteOf(server)).isEmpty()) {
      return false;
    }
    Sender sender = senders.isEmpty() ? null : senders.get(server);
    if (sender != null && sender.overdue == null) {
      forgetSender(server);
    }
    return true;
  }

  /** Ends a client's turn on a connection. Fails only if the connection has closed meanwhile. */
  public Future<Void> settle(ServerConnection server, int effects) {
    forgetListener(server);
    if (settleAtOnce(server, effects)) {
      return Future.succeededFuture();
    }
    Sender sender = senders.computeIfAbsent(server, first -> new Sender());
    if (sender.overdue != null && !sender.overdue.isComplete()) {
      return Future.succeededFuture();
    }
    DatabaseSite site = siteOf(server);
    Future<?> heard =
        Future.all(
            directory.listeners(site).stream()
                .distinct()
                .map(pooler -> audience.catchUp(pooler, site))
                .toList());
    return connector
        .loop()
        .atMost(PATIENCE_MILLIS, heard)
        .compose(
            over -> {
              forgetSender(server);
              if (!heard.succeeded()) {
                sender.overdue = heard;
                senders.put(server, sender);
              }
              return server.isOpen()
                  ? Future.succeededFuture()
                  : Future.failedFuture("the connection is closed");
            });
  }

  /** Completes when this pool's listeners have read, or will not name, what has been committed. */
  public Future<?> catchUp(DatabaseSite site) {
    List<Future<?>> answers = new ArrayList<>();
    listeners.forEach(
        (server, listener) -> {
          if (listener.site.equals(site) && canAsk(server, listener)) {
            answers.add(ask(server, listener));
          } else if (listener.site.equals(site)) {
            listener.missed++;
          }
        });
    return Future.join(answers).otherwiseEmpty();
  }

  /**
   * Writes the sender's login ID into a notification, if it is known. The caller releases the
   * buffer.
   *
   * @param holder the login ID of the client that has the connection on which it came
   */
  public void nameSender(ServerConnection server, int holder, ByteBuf in, int start) {
    int at = start + Messages.HEADER;
    Listener listener = listeners.get(server);
    if (in.getInt(at) == server.pid()) {
      in.setInt(at, holder);
    } else if (listener != null && listener.madeUp == listener.missed) {
      in.setInt(at, directory.senderOf(server.address(), in.getInt(at)));
    }
  }

  /** Forgets closed connections, and asks those that could not be asked before. */
  public void tick() {
    for (ServerConnection server : List.copyOf(senders.keySet())) {
      if (!server.isOpen()) {
        forgetSender(server);
      }
    }
    Map.copyOf(listeners)
        .forEach(
            (server, listener) -> {
              if (!server.isOpen()) {
                forgetListener(server);
              } else if (listener.madeUp != listener.missed && server.isFree()) {
                ask(server, listener);
              }
            });
  }

  /** A Sync would end a client's batch, and in its transaction it brings no notification. */
  private static boolean canAsk(ServerConnection server, Listener listener) {
    boolean idle =
        server.isFree() || (listener.syncs > 0 && server.replies.size() == listener.syncs);
    return server.isOpen() && (!listener.lent || (idle && server.channel().config().isAutoRead()));
  }

  private static Future<Void> ask(ServerConnection server, Listener listener) {
    long missed = listener.missed;
    listener.syncs++;
    return new InternalQuery(server)
        .send()
        .andThen(
            done -> {
              listener.syncs--;
              listener.madeUp = missed;
            });
  }

  private void forgetSender(ServerConnection server) {
    senders.remove(server);
    directory.sender(server, 0);
  }

  private void forgetListener(ServerConnection server) {
    Listener listener = listeners.remove(server);
    if (listener != null) {
      directory.listens(listener.site, audience.pooler(), false);
    }
  }

  private DatabaseSite siteOf(ServerConnection server) {
    return new DatabaseSite(server.address(), connector.config().backendDatabase());
  }
}
