package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.login.Login;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.stats.ClientCloseReason;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.slf4j.event.Level;

/** One pooler's clients of one database and user. Belongs to the pooler's event loop. */
public final class PoolClients implements ClientConnection.Owner {
  private static final Logger LOG = LoggerFactory.getLogger(PoolClients.class);

  private static final int TERMINATE_MILLIS = 1000;

  public final PoolGroup group;
  public final Occupancy occupancy;

  private final CancelKeys cancelKeys;
  private final Runnable onClose;
  private final Map<Integer, ClientConnection> byProcessId = new LinkedHashMap<>();
  private final Collection<ClientConnection> all = byProcessId.values();

  /** Those that have sent a request lately, so that reports need not visit the idle. */
  private final Set<ClientConnection> recent = new LinkedHashSet<>();

  private boolean draining;

  /**
   * Makes an empty list.
   *
   * @param group makes the group, given the way to disconnect its clients
   * @param onClose runs for each client that has left
   */
  public PoolClients(
      Function<Consumer<PgError>, PoolGroup> group, CancelKeys cancelKeys, Runnable onClose) {
    this.cancelKeys = cancelKeys;
    this.onClose = onClose;
    this.group = group.apply(error -> kill(ClientCloseReason.SERVER_LOST, error));
    this.occupancy = new Occupancy(this.group, all);
  }

  public Collection<ClientConnection> all() {
    return Collections.unmodifiableCollection(all);
  }

  public boolean has(int processId) {
    return byProcessId.containsKey(processId);
  }

  /** Does to a client what pg_cancel_backend or pg_terminate_backend would do to its backend. */
  public Future<?> signal(int processId, boolean terminates) {
    ClientConnection client = Objects.requireNonNull(byProcessId.get(processId));
    return terminates ? terminate(client) : client.onCancel();
  }

  /** The clients that have a server connection or want one. */
  public List<ClientConnection> busy() {
    recent.removeIf(ClientConnection::checkIdle);
    return List.copyOf(recent);
  }

  /** Greets a client that has been admitted, and serves it. Releases {@code unread}. */
  public void start(Login login, Session session, Channel channel, ByteBuf unread) {
    ClientConnection client =
        serve(login, session, cancelKeys.newKey(login.minorVersion()), channel);
    Messages.greeting(
        client.responses().out.buffer(), session.reported().asMap(), client.cancelKey);
    client.onReceived(unread);
  }

  /** Applies the time limits, and returns false once nobody needs the group any more. */
  public boolean tick(long now) {
    occupancy.tick(now);
    boolean needed = group.tick(now, !all.isEmpty());
    if (Timeouts.anySet(group.config())) {
      List.copyOf(all).forEach(client -> Timeouts.apply(client, group.config(), now));
    }
    return needed;
  }

  /** Disconnects each client once it is between transactions. */
  public void drain() {
    draining = true;
    List.copyOf(all).forEach(ClientConnection::advance);
  }

  /** Disconnects every client and server at once. */
  public void kill(ClientCloseReason reason, PgError error) {
    group.pool().retireAll();
    List.copyOf(all).forEach(client -> client.close(reason, error));
    group.disconnect(error);
  }

  @Override
  public boolean isDraining() {
    return draining;
  }

  @Override
  public void onBusy(ClientConnection client) {
    recent.add(client);
  }

  @Override
  public void onClosed(ClientConnection client, ClientCloseReason reason, @Nullable PgError error) {
    byProcessId.remove(client.session.processId());
    recent.remove(client);
    cancelKeys.revoke(client.cancelKey);
    group.stats.count(reason.counter);
    onClose.run();
    // The message of a server's error can quote a statement, so only the code is logged.
    LOG.atLevel(error == null ? Level.DEBUG : Level.INFO)
        .log(
            "client {} of {}/{} from {} closed: {}{}",
            client.session.id(),
            group.config().database(),
            group.config().user(),
            client.login.address(),
            reason.counter.reason(),
            error == null ? "" : ", SQLSTATE " + error.sqlState());
  }

  ClientConnection serve(Login login, Session session, byte[] cancelKey, Channel channel) {
    ClientConnection client = new ClientConnection(this, group, login, session, cancelKey, channel);
    session.processId(CancelKeys.pid(cancelKey));
    byProcessId.put(session.processId(), client);
    cancelKeys.register(
        cancelKey,
        () -> {
          group.stats.count(ClientConnection.CANCELS);
          return client.onCancel();
        });
    channel.pipeline().addLast(new ClientHandler(client));
    return client;
  }

  /** Completes when the client's backend, if it has one, has gone and given up its locks. */
  private Future<?> terminate(ClientConnection client) {
    PgError error =
        PgError.fatal(
            SqlState.ADMIN_SHUTDOWN, "terminating connection due to administrator command");
    ServerConnection server = client.server();
    if (server == null) {
      client.close(ClientCloseReason.KILLED, error);
      return Future.succeededFuture();
    }
    server.retire();
    Promise<Void> gone = Promise.promise();
    var unused = server.channel().closeFuture().addListener(closed -> gone.complete());
    // A cancel can be caught, and lets the requests behind it run.
    Future<?> stopped =
        server.replies.isIdle()
            ? Future.succeededFuture()
            : group
                .askAside(
                    Map.of("application_name", "carpool: terminate"),
                    own -> server.isOpen() && own.address().equals(server.address()),
                    "SELECT pg_terminate_backend($1)",
                    String.valueOf(server.pid()))
                .compose(sent -> gone.future());
    return group
        .loop
        .atMost(TERMINATE_MILLIS, stopped)
        .compose(
            over -> {
              client.close(ClientCloseReason.KILLED, error);
              return group.loop.atMost(TERMINATE_MILLIS, gone.future());
            });
  }
}
