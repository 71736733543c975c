package dev.carpool.connect;

import dev.carpool.auth.Credential;
import dev.carpool.auth.Hashing;
import dev.carpool.auth.SecretFiles;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.config.SslMode;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupPacket;
import dev.carpool.topology.Backend;
import dev.carpool.transport.Dialer;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Tls;
import dev.carpool.transport.Watched;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.handler.ssl.SslHandler;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.io.FileNotFoundException;
import java.net.InetSocketAddress;
import java.net.SocketTimeoutException;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import javax.net.ssl.SSLException;

/**
 * Opens server connections and sends cancel requests. Every failure is a {@link PgError}: the
 * server's own, or 08001 if there was no connection, or 08006 if it broke or timed out. Owned by
 * one event loop.
 */
public final class ServerLogin {
  /** Settings that reloads have replaced would otherwise pile up. */
  private static final int MAX_TLS_SETTINGS = 1024;

  private static final int MAX_JDK_HOSTS = 1024;

  /** Bounds what login checks cost a backend, however many pools have logins. */
  private static final int CHECKS_AT_ONCE = 8;

  /**
   * A check that waits for a slot, a lock or a distant server is no load, and holds up no other.
   */
  private static final long CHECK_TURN_MILLIS = 100;

  private record TlsChoice(BackendTls settings, boolean onJdk) {}

  private final Context context;
  private final Loop loop;
  private final Dialer dialer;
  private final Hashing hashing;
  private final Map<TlsChoice, Future<Watched<Tls>>> tlsBySettings = new HashMap<>();

  /** The servers whose last handshake needed the JDK's TLS. */
  private final Set<HostPort> jdkHosts = new HashSet<>();

  private final Map<Backend, Turns> checks = new WeakHashMap<>();

  public ServerLogin(Context context) {
    this.context = context;
    loop = Loop.of(context);
    dialer = new Dialer(context);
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
            new Call<LoggedIn>(
                    address,
                    backend,
                    wire -> {
                      wire.send(out -> out.writeBytes(packet.slice()));
                      return new ServerStartup(wire, address, hashing, user, secret)
                          .run()
                          .map(session -> new LoggedIn(session, wire));
                    })
                .run();
    (credential instanceof Credential.Command given
            ? CommandPasswords.logIn(
                context,
                new PasswordRun(given.command(), address, user, backend.connectTimeout()),
                login::apply)
            : resolve(credential).compose(login))
        .onComplete(done -> done.handOver(opened), cause -> opened.fail(PgError.from(cause)));
    return opened.future();
  }

  /** Sends a CancelRequest. Succeeds when the server has acted on it and closed the socket. */
  public Future<Void> cancel(HostPort address, BackendConfig backend, byte[] cancelKey) {
    return new Call<Void>(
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
            })
        .run();
  }

  /** The newest minor protocol version that a server speaks, which it tells anyone who asks. */
  public Future<Integer> newestMinorVersion(
      HostPort address, BackendConfig backend, String database, String user) {
    return new Call<Integer>(
            address,
            backend,
            wire -> {
              wire.send(out -> StartupPacket.write(out, 9999, user, database, Map.of()));
              return wire.take(9)
                  .map(
                      reply -> {
                        if (reply.getByte(0) != 'v') {
                          throw PgError.fatal(
                              SqlState.CONNECTION_FAILURE, "the server named no protocol version");
                        }
                        return reply.getUnsignedShort(7);
                      })
                  .andThen(done -> close(wire));
            })
        .run();
  }

  /**
   * Succeeds if a server answers. It is asked for GSS encryption and then left, which needs no
   * login and which it does not log, as it would an abandoned TLS handshake.
   */
  public Future<?> knock(HostPort address, BackendConfig backend) {
    return new Call<ByteBuf>(
            address,
            backend,
            wire -> {
              wire.send(out -> out.writeInt(8).writeInt(StartupPacket.GSS_CODE));
              return wire.take(1).andThen(done -> close(wire));
            })
        .inPlainText();
  }

  /**
   * Succeeds if a server gets as far as deciding on a login, as pg_isready does: it is not starting
   * or stopping, and TLS works. No password is sent. The server may log a line.
   */
  public Future<?> ping(HostPort address, BackendConfig backend) {
    return new Call<ByteBuf>(
            address,
            backend,
            wire -> {
              wire.send(out -> StartupPacket.write(out, 0, "carpool", "postgres", Map.of()));
              return wire.take(Messages.HEADER)
                  .compose(header -> readiness(wire, header))
                  .andThen(done -> close(wire));
            })
        .run();
  }

  private static Future<ByteBuf> readiness(Handshake wire, ByteBuf header) {
    int length = header.getInt(1) - 4;
    if (header.getByte(0) != 'E' || length < 0 || length > ServerStartup.MAX_LENGTH) {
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

  private Future<Credential> resolve(Credential credential) {
    return credential instanceof Credential.PasswordFile file
        ? context.executeBlocking(() -> SecretFiles.password(file.path()), false)
        : Future.succeededFuture(credential);
  }

  private Future<Tls> tls(TlsChoice choice) {
    Future<Watched<Tls>> known = tlsBySettings.get(choice);
    if (known == null || known.failed()) {
      if (tlsBySettings.size() >= MAX_TLS_SETTINGS) {
        tlsBySettings.clear();
      }
      known = context.executeBlocking(() -> Tls.watch(choice.settings, choice.onJdk), false);
      tlsBySettings.put(choice, known);
    }
    return known.compose(watched -> watched.get(context));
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

  /**
   * One conversation with a server, over the first kind of connection that sslmode allows and
   * works. Unlike libpq, it never goes on in plain text with a server that has offered TLS.
   */
  private final class Call<T> {
    private final HostPort address;
    private final BackendConfig backend;
    private final SslMode mode;
    private final Function<Handshake, Future<T>> conversation;
    private final long deadline;
    private boolean offeredTls;
    private boolean onJdk;
    private boolean handshaking;

    Call(HostPort address, BackendConfig backend, Function<Handshake, Future<T>> conversation) {
      this.address = address;
      this.backend = backend;
      this.conversation = conversation;
      mode = backend.tls().toward(address).mode();
      onJdk = jdkHosts.contains(address);
      deadline = loop.now() + backend.connectTimeout().toNanos();
    }

    Future<T> run() {
      return attempt(mode != SslMode.DISABLE && mode != SslMode.ALLOW)
          .recover(this::tryWithTls)
          .recover(cause -> Future.failedFuture(explain(SqlState.CONNECTION_FAILURE, cause)));
    }

    /** For a conversation that has nothing to hide. */
    Future<T> inPlainText() {
      return dial(false)
          .recover(cause -> Future.failedFuture(explain(SqlState.CONNECTION_FAILURE, cause)));
    }

    /** As libpq does, when pg_hba.conf rules out plain text. */
    private Future<T> tryWithTls(Throwable first) {
      if (mode != SslMode.ALLOW || !ruledOut(first)) {
        return Future.failedFuture(first);
      }
      return attempt(true)
          .recover(second -> Future.failedFuture(ruledOut(second) ? first : second));
    }

    private boolean ruledOut(Throwable cause) {
      return cause instanceof PgError error
          ? error.sqlState().equals(SqlState.INVALID_AUTHORIZATION)
          : cause instanceof SSLException || cause.getCause() instanceof SSLException;
    }

    /** A server does not say what kind of key it has, so a failed handshake gets the other TLS. */
    private Future<T> attempt(boolean askForTls) {
      return dial(askForTls)
          .recover(
              first -> {
                if (!handshaking || first instanceof SocketTimeoutException) {
                  return Future.failedFuture(first);
                }
                boolean wasJdk = onJdk;
                onJdk = !wasJdk;
                // The JDK got further, or says more plainly what is wrong.
                return dial(true)
                    .recover(second -> Future.failedFuture(wasJdk && handshaking ? first : second));
              });
    }

    private Future<T> dial(boolean askForTls) {
      handshaking = false;
      return dialer
          .connect(address, Duration.ofNanos(deadline - loop.now()))
          .recover(cause -> Future.failedFuture(explain(SqlState.UNABLE_TO_CONNECT, cause)))
          .compose(
              channel -> converse(new Handshake(channel, 2 * ServerStartup.MAX_LENGTH), askForTls));
    }

    private Future<T> converse(Handshake wire, boolean askForTls) {
      Promise<T> result = Promise.promise();
      Runnable expire =
          () -> {
            var late = new SocketTimeoutException("no answer within backend_connect_timeout");
            wire.abort(late);
            result.tryFail(late);
          };
      var timer =
          wire.channel().eventLoop().schedule(expire, deadline - loop.now(), TimeUnit.NANOSECONDS);
      (askForTls ? negotiateTls(wire) : Future.<Void>succeededFuture())
          .compose(ready -> conversation.apply(wire))
          .onComplete(result::tryComplete, result::tryFail);
      return result
          .future()
          .andThen(
              done -> {
                timer.cancel(false);
                if (done.failed()) {
                  close(wire);
                }
              });
    }

    private Future<Void> negotiateTls(Handshake wire) {
      wire.send(out -> out.writeInt(8).writeInt(StartupPacket.SSL_CODE));
      return wire.take(1)
          .compose(
              reply -> {
                byte answer = reply.readByte();
                if ((answer != 'S' && answer != 'N') || wire.hasUnread()) {
                  // Nothing is authenticated yet, so these bytes could be anyone's: show none.
                  throw failure(SqlState.CONNECTION_FAILURE, "unexpected answer to SSLRequest");
                }
                if (answer == 'N' && mode.compareTo(SslMode.REQUIRE) >= 0) {
                  throw failure(
                      SqlState.UNABLE_TO_CONNECT,
                      "it does not support TLS, which backend_sslmode requires");
                }
                if (answer == 'N' && offeredTls) {
                  throw failure(SqlState.CONNECTION_FAILURE, "it offered TLS, and then did not");
                }
                offeredTls = answer == 'S';
                return offeredTls
                    ? tls(new TlsChoice(backend.tls(), onJdk)).compose(tls -> secure(wire, tls))
                    : Future.succeededFuture();
              });
    }

    private Future<Void> secure(Handshake wire, Tls tls) {
      handshaking = true;
      return wire.secure(() -> tls.connect(wire.channel(), address))
          .andThen(
              done -> {
                handshaking = done.failed();
                if (!onJdk || done.failed()) {
                  jdkHosts.remove(address);
                } else if (jdkHosts.size() < MAX_JDK_HOSTS) {
                  jdkHosts.add(address);
                }
              });
    }

    private PgError explain(String sqlState, Throwable cause) {
      if (cause instanceof PgError error) {
        return error;
      }
      Throwable root = cause;
      while (root.getCause() != null) {
        root = root.getCause();
      }
      if (root instanceof FileNotFoundException) {
        return failure(sqlState, "there is no socket " + address.socketFile());
      }
      String reason = root.getMessage() == null ? "the connection was closed" : root.getMessage();
      return failure(sqlState, ruledOut(cause) ? "TLS failed: " + reason : reason);
    }

    private PgError failure(String sqlState, String reason) {
      return PgError.fatal(
          sqlState, "could not connect to PostgreSQL at " + address + ": " + reason);
    }
  }
}
