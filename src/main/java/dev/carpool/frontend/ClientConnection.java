package dev.carpool.frontend;

import dev.carpool.backend.ServerConnection;
import dev.carpool.config.PoolMode;
import dev.carpool.login.Login;
import dev.carpool.notify.Subscription;
import dev.carpool.protocol.PgError;
import dev.carpool.relay.Pipeline;
import dev.carpool.relay.RequestReader;
import dev.carpool.relay.ResponseWriter;
import dev.carpool.routing.PoolGroup;
import dev.carpool.session.Session;
import dev.carpool.sql.Analysis;
import dev.carpool.stats.ClientCloseReason;
import dev.carpool.stats.Counter;
import dev.carpool.stats.Stats;
import dev.carpool.transport.Outbox;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import org.jspecify.annotations.Nullable;

/**
 * A client that has logged in. Between transactions its {@link PendingRequest} reads its requests
 * and finds them a server; during one, its {@link ServerLease} does the work. Every event ends in
 * {@link #advance}. Belongs to its pooler's event loop.
 */
public final class ClientConnection implements Subscription.Listener {
  public static final Counter CANCELS = Counter.of("cancels", "Cancel requests with a valid key.");
  public static final Counter WAIT_TIMEOUTS = Counter.error("wait_timeout");
  public static final Counter FAILED_RESTORES = Counter.error("restore_failed");

  /** Where a client is in the cycle of one transaction. */
  public enum Phase {
    /** Between transactions. It has a server connection only if it is pinned. */
    IDLE,
    /** Its read waits for, or is in, a shared batch. */
    SHARING,
    /** It waits for a server connection of its own. */
    QUEUED,
    /** Its messages go to a server connection. */
    LINKED,
    /** Carpool is finding out what its transaction left. */
    SETTLING,
    CLOSED
  }

  final Pipeline link;
  final PendingRequest dispatch;
  final ServerLease tenancy;
  final boolean sessionMode;

  private final long id;
  private final PoolGroup service;
  private final Login login;
  private final Channel channel;
  private final RequestReader requests = new RequestReader();
  private final ResponseWriter responses;
  private final long connectedAt = System.nanoTime();
  private Phase phase = Phase.IDLE;
  private long activeAt = connectedAt;
  private long countedBytes;
  private boolean advancing;

  public ClientConnection(PoolGroup service, Login login, Session session, Channel channel) {
    this.id = service.nextId();
    this.service = service;
    this.login = login;
    this.channel = channel;
    this.sessionMode = service.config().poolMode() == PoolMode.SESSION;
    this.responses =
        new ResponseWriter(new Outbox(channel, service.loop()), session, service.stats);
    this.link = new Pipeline(service, session, requests, responses);
    this.dispatch = new PendingRequest(this, link);
    this.tenancy = new ServerLease(this, link);
  }

  /** The client that has a server connection to itself, if one does. */
  public static @Nullable ClientConnection holding(ServerConnection server) {
    return server.holder() instanceof ServerLease tenancy ? tenancy.client : null;
  }

  /** The client behind a pool's waiter or a shared group's rider, if there is one. */
  public static @Nullable ClientConnection waitingAs(Object waiter) {
    return waiter instanceof PendingRequest dispatch ? dispatch.client : null;
  }

  public long id() {
    return id;
  }

  public Login login() {
    return login;
  }

  public Channel channel() {
    return channel;
  }

  public Session session() {
    return link.session;
  }

  public Phase phase() {
    return phase;
  }

  public @Nullable ServerConnection server() {
    return tenancy.server();
  }

  /** The statement that it sent last. */
  public @Nullable Analysis statement() {
    return phase == Phase.SHARING || phase == Phase.QUEUED ? dispatch.statement() : link.running();
  }

  public long connectedAt() {
    return connectedAt;
  }

  /** When its latest transaction asked for a server. */
  public long since() {
    return dispatch.since();
  }

  /** When it last sent or was sent anything. */
  public long activeAt() {
    return activeAt;
  }

  /** Whether a server is working on one of its requests. */
  public boolean isRunning() {
    return phase == Phase.LINKED && (responses.owesReady() || tenancy.awaitsFlushedReplies());
  }

  @Override
  public boolean isBetweenTransactions() {
    return phase == Phase.IDLE && responses.isBetweenTransactions();
  }

  @Override
  public String clientEncoding() {
    return link.session.parseContext().dialect().clientEncoding();
  }

  @Override
  public void cannotListen(PgError reason) {
    close(ClientCloseReason.LISTENER_LOST, reason);
  }

  /** Disconnects the client, with a FATAL error if there is one to give. */
  public void close(ClientCloseReason reason, @Nullable PgError error) {
    Phase was = phase;
    if (was == Phase.CLOSED) {
      return;
    }
    dispatch.abandon();
    phase = Phase.CLOSED;
    ServerConnection server = server();
    if (error != null && (server == null || !server.isMidMessage())) {
      responses.error(error);
    }
    responses.out.close();
    responses.closeRequests();
    service.closed(this, reason, error);
    if (was != Phase.SETTLING) {
      tenancy.end();
    }
    requests.inbox.clear();
  }

  public ResponseWriter responses() {
    return responses;
  }

  void enter(Phase next) {
    phase = next;
  }

  /** Takes bytes from the client, and releases them. */
  public void received(ByteBuf bytes) {
    if (phase == Phase.CLOSED) {
      bytes.release();
      return;
    }
    active();
    service.stats.count(Stats.BYTES_RECEIVED, bytes.readableBytes());
    requests.inbox.add(bytes);
    advance();
  }

  void active() {
    activeAt = System.nanoTime();
  }

  /** Does all that can be done now, then stops reading from whichever side is ahead. */
  public void advance() {
    if (advancing) {
      return;
    }
    advancing = true;
    try {
      while (phase == Phase.IDLE ? dispatch.step() : phase == Phase.LINKED && tenancy.step()) {
        // Each step consumes a message or changes the phase.
      }
    } catch (PgError violation) {
      close(ClientCloseReason.PROTOCOL_ERROR, violation);
    } finally {
      advancing = false;
    }
    if (phase == Phase.CLOSED) {
      return;
    }
    requests.tidy();
    if (channel.config().isAutoRead() != requests.wantsMore()) {
      channel.config().setAutoRead(requests.wantsMore());
    }
    ServerConnection server = server();
    if (server != null) {
      server.pauseReading(phase != Phase.SETTLING && !responses.out.isWritable());
    }
    long sent = Math.max(0, responses.out.position() - countedBytes);
    service.stats.count(Stats.BYTES_SENT, sent);
    countedBytes += sent;
  }

  /** Ends a request, after the notifications that waited for its transaction. */
  void ready(byte status) {
    if (status == 'I') {
      tenancy.deliverNotifications();
    }
    dispatch.requestEnded();
    active();
    responses.ready(status, activeAt);
  }

  /** Cancels the client's request, wherever it is. An idle client hears nothing. */
  public Future<Void> cancel() {
    ServerConnection server = server();
    if (phase != Phase.LINKED || server == null) {
      dispatch.cancel();
    } else if (!server.replies.isEmpty()) {
      dispatch.wantCancel();
      return server.cancel();
    }
    return Future.succeededFuture();
  }

  /** What a client sent before its Terminate is still run, as PostgreSQL would run it. */
  void disconnected() {
    if (phase == Phase.LINKED) {
      tenancy.leaveOnceAnswered();
    } else if (!requests.endsWithTerminate()) {
      close(ClientCloseReason.LEFT, null);
    }
    advance();
  }
}
