package dev.carpool.connect;

import dev.carpool.config.BackendConfig;
import dev.carpool.config.BackendTls;
import dev.carpool.config.HostPort;
import dev.carpool.config.SslMode;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupPacket;
import dev.carpool.transport.Dialer;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.Loop;
import dev.carpool.transport.Tls;
import dev.carpool.transport.Watched;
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
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import javax.net.ssl.SSLException;

/**
 * Connects to servers, over the first kind of connection that sslmode allows and that works. Unlike
 * libpq, it never goes on in plain text with a server that has offered TLS. Belongs to one event
 * loop.
 */
final class ServerDialer {
  /** Settings that reloads have replaced would otherwise pile up. */
  private static final int MAX_TLS_SETTINGS = 1024;

  private static final int MAX_JDK_HOSTS = 1024;

  private record TlsChoice(BackendTls settings, boolean onJdk) {}

  private final Context context;
  private final Loop loop;
  private final Dialer dialer;
  private final Map<TlsChoice, Future<Watched<Tls>>> tlsBySettings = new HashMap<>();

  /** The servers whose last handshake needed the JDK's TLS. */
  private final Set<HostPort> jdkHosts = new HashSet<>();

  ServerDialer(Context context) {
    this.context = context;
    loop = Loop.of(context);
    dialer = new Dialer(context);
  }

  /**
   * Connects and holds a conversation, within {@code backend_connect_timeout}. A failure is a
   * {@link PgError}, and closes the channel; after a success the channel is the conversation's.
   */
  <T> Future<T> call(
      HostPort address, BackendConfig backend, Function<Handshake, Future<T>> conversation) {
    return new Call<>(address, backend, conversation).run();
  }

  /** Like {@link #call}, with no TLS, for a conversation that has nothing to hide. */
  <T> Future<T> callInPlainText(
      HostPort address, BackendConfig backend, Function<Handshake, Future<T>> conversation) {
    return new Call<>(address, backend, conversation).inPlainText();
  }

  Future<List<InetSocketAddress>> resolve(HostPort host) {
    return dialer.resolve(host);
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

  /** One conversation, with one deadline for all its tries. */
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
                  var unused = wire.channel().close();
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
