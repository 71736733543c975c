package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.auth.Hashing;
import dev.carpool.auth.SecretFiles;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.HostPort;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupPacket;
import dev.carpool.topology.Backend;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.handler.ssl.SslHandler;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.function.Function;

/**
 * Logs in to servers, sends cancel requests, and checks whether a server is up. Every failure is a
 * {@link PgError}: the server's own, or 08001 if there was no connection, or 08006 if it broke or
 * timed out. Owned by one event loop.
 */
public final class ServerLogin {
  /** Bounds what login checks cost a backend, however many pools have logins. */
  private static final int CHECKS_AT_ONCE = 8;

  /**
   * A check that waits for a slot, a lock or a distant server is no load, and holds up no other.
   */
  private static final long CHECK_TURN_MILLIS = 100;

  private final Context context;
  private final Loop loop;
  private final ServerDialer dialer;
  private final Hashing hashing;
  private final Map<Backend, Turns> checks = new WeakHashMap<>();

  public ServerLogin(Context context) {
    this.context = context;
    loop = Loop.of(context);
    dialer = new ServerDialer(context);
    hashing = new Hashing(context);
  }

  /**
   * Logs in. The caller adds its handler to the channel in the future's callback, and is then given
   * whatever followed the first ReadyForQuery.
   *
   * @param database text, as is {@code user}
   * @param startupParameters wire strings
   */
  public Future<LoginResult> open(
      HostPort address,
      BackendConfig backend,
      String database,
      String user,
      Credential credential,
      Map<String, String> startupParameters) {
    ByteBuf packet = Unpooled.buffer();
    StartupPacket.write(packet, 0, user, database, startupParameters);
    if (packet.readableBytes() - 4 > StartupPacket.MAX_LENGTH) {
      // PostgreSQL would hang up without a word, which looks like an outage.
      return Future.failedFuture(
          PgError.fatal(
              SqlState.PROGRAM_LIMIT_EXCEEDED,
              "the startup packet for PostgreSQL would be longer than "
                  + StartupPacket.MAX_LENGTH
                  + " bytes"));
    }
    Promise<LoginResult> opened = Promise.promise();
    Function<Credential, Future<LoggedIn>> login =
        secret ->
            dialer.call(
                address,
                backend,
                wire -> {
                  wire.send(out -> out.writeBytes(packet.slice()));
                  return new ServerStartup(wire, address, hashing, user, secret)
                      .run()
                      .map(session -> new LoggedIn(session, wire));
                });
    (credential instanceof Credential.Command given
            ? CommandPasswords.logIn(
                context,
                new PasswordRun(given.command(), address, user, backend.connectTimeout()),
                login::apply)
            : readPassword(credential).compose(login))
        .onComplete(done -> done.handOver(opened), cause -> opened.fail(PgError.from(cause)));
    return opened.future();
  }

  /** Sends a CancelRequest. Succeeds when the server has acted on it and closed the socket. */
  public Future<Void> cancel(HostPort address, BackendConfig backend, byte[] cancelKey) {
    return dialer.call(
        address,
        backend,
        wire -> {
          wire.send(
              out ->
                  out.writeInt(8 + cancelKey.length)
                      .writeInt(StartupPacket.CANCEL_CODE)
                      .writeBytes(cancelKey));
          return wire.ended()
              .recover(
                  end ->
                      end instanceof SocketTimeoutException
                          ? Future.failedFuture(end)
                          : Future.succeededFuture())
              .andThen(done -> close(wire));
        });
  }

  /** The newest minor protocol version that a server speaks, which it tells anyone who asks. */
  public Future<Integer> newestMinorVersion(
      HostPort address, BackendConfig backend, String database, String user) {
    return dialer.call(
        address,
        backend,
        wire -> {
          wire.send(out -> StartupPacket.write(out, 9999, user, database, Map.of()));
          return wire.take(9)
              .map(
                  reply -> {
                    if (reply.getByte(0) != ServerStartup.NEGOTIATE_VERSION) {
                      throw PgError.fatal(
                          SqlState.CONNECTION_FAILURE, "the server named no protocol version");
                    }
                    return reply.getUnsignedShort(7);
                  })
              .andThen(done -> close(wire));
        });
  }

  /**
   * Succeeds if a server answers. It is asked for GSS encryption and then left, which needs no
   * login and which it does not log, as it would an abandoned TLS handshake.
   */
  public Future<?> knock(HostPort address, BackendConfig backend) {
    return dialer.callInPlainText(
        address,
        backend,
        wire -> {
          wire.send(out -> out.writeInt(8).writeInt(StartupPacket.GSS_CODE));
          return wire.take(1).andThen(done -> close(wire));
        });
  }

  /**
   * Succeeds if a server gets as far as deciding on a login, as pg_isready does: it is not starting
   * or stopping, and TLS works. No password is sent. The server may log a line.
   */
  public Future<?> ping(HostPort address, BackendConfig backend) {
    return dialer.call(
        address,
        backend,
        wire -> {
          wire.send(out -> StartupPacket.write(out, 0, "carpool", "postgres", Map.of()));
          return wire.take(Messages.HEADER)
              .compose(header -> readiness(wire, header))
              .andThen(done -> close(wire));
        });
  }

  private static Future<ByteBuf> readiness(Handshake wire, ByteBuf header) {
    int length = header.getInt(1) - 4;
    if (header.getByte(0) != ServerMessage.ERROR
        || length < 0
        || length > ServerStartup.MAX_LENGTH) {
      return Future.succeededFuture();
    }
    return wire.take(length)
        .map(
            body -> {
              PgError error = PgError.read(body, 0, length);
              if (error.sqlState().equals(SqlState.CANNOT_CONNECT_NOW)) {
                throw error;
              }
              return body;
            });
  }

  /** The queue in which the login checks of all this loop's pools wait for one backend. */
  Turns checks(Backend backend) {
    return checks.computeIfAbsent(
        backend, first -> new Turns(loop, CHECKS_AT_ONCE, CHECK_TURN_MILLIS));
  }

  /** Every address that a host's name has just now. */
  Future<List<InetSocketAddress>> resolve(HostPort host) {
    return dialer.resolve(host);
  }

  private Future<Credential> readPassword(Credential credential) {
    return credential instanceof Credential.PasswordFile file
        ? context.executeBlocking(() -> SecretFiles.password(file.path()), false)
        : Future.succeededFuture(credential);
  }

  private static void close(Handshake wire) {
    var unused = wire.channel().close();
  }

  private record LoggedIn(LoginResult session, Handshake wire) {
    void handOver(Promise<LoginResult> opened) {
      Channel channel = session.channel();
      ByteBuf rest = wire.finish();
      opened.complete(session);
      if (!rest.isReadable()) {
        return;
      }
      var tls = channel.pipeline().context(SslHandler.class);
      if (tls != null) {
        tls.fireChannelRead(rest).fireChannelReadComplete();
      } else {
        channel.pipeline().fireChannelRead(rest).fireChannelReadComplete();
      }
    }
  }
}
