package dev.carpool.login;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.StartupPacket;
import dev.carpool.protocol.StartupPacket.Encryption;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.Tls;
import io.netty.handler.ssl.SslHandler;
import io.vertx.core.Future;
import java.io.EOFException;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Settles a client's encryption, and reads up to its StartupMessage or CancelRequest. Owned by the
 * channel's event loop.
 */
final class StartupReader {
  private static final byte TLS_HANDSHAKE_RECORD = 0x16;

  private final Handshake wire;
  private final HandshakeLimiter handshakes;
  private final @Nullable Tls certificates;
  private final Set<Encryption> settled = EnumSet.noneOf(Encryption.class);
  private boolean encrypted;

  StartupReader(Handshake wire, Security.ListenerRules listenerRules, HandshakeLimiter handshakes) {
    this.handshakes = handshakes;
    this.wire = wire;
    // As in PostgreSQL, a Unix socket has no TLS.
    certificates =
        wire.channel().localAddress() instanceof InetSocketAddress ? listenerRules.tls() : null;
  }

  Future<StartupPacket> read() {
    return wire.peek().compose(first -> first == TLS_HANDSHAKE_RECORD ? directTls() : packet());
  }

  boolean encrypted() {
    return encrypted;
  }

  /** The SCRAM channel binding data; empty without TLS. */
  byte[] binding() {
    return encrypted && certificates != null ? certificates.ownBinding() : new byte[0];
  }

  private Future<StartupPacket> packet() {
    // A client that is closed while it connects says Terminate, and expects no answer.
    return wire.peek()
        .compose(
            first ->
                first == ClientMessage.TERMINATE
                    ? Future.failedFuture(new EOFException())
                    : wire.take(4))
        .compose(length -> wire.take(StartupPacket.bodyLength(length.readInt())))
        .map(StartupPacket::parse)
        .compose(
            packet ->
                packet instanceof Encryption request
                    ? answer(request).compose(answered -> packet())
                    : Future.succeededFuture(packet));
  }

  private Future<Void> answer(Encryption request) {
    if (!settled.add(request)) {
      throw PgError.violation("encryption has already been negotiated");
    }
    if (wire.hasUnread()) {
      throw PgError.violation("received unencrypted data after " + request + " request");
    }
    if (request == Encryption.GSS || certificates == null) {
      wire.send(out -> out.writeByte('N'));
      return Future.succeededFuture();
    }
    wire.send(out -> out.writeByte('S'));
    return secure(certificates);
  }

  private Future<StartupPacket> directTls() {
    if (certificates == null) {
      throw PgError.violation("direct TLS was asked for, but this listener has no tls_cert_file");
    }
    return secure(certificates)
        .compose(
            secured -> {
              // Without ALPN, a client of some other protocol could be steered here.
              SslHandler handler = wire.channel().pipeline().get(SslHandler.class);
              if (!Tls.ALPN.equals(handler.applicationProtocol())) {
                throw PgError.violation("direct TLS needs the ALPN protocol \"" + Tls.ALPN + "\"");
              }
              return packet();
            });
  }

  private Future<Void> secure(Tls tls) {
    encrypted = true;
    settled.addAll(EnumSet.allOf(Encryption.class));
    return wire.peek()
        .compose(hello -> handshakes.next())
        .compose(turn -> wire.secure(() -> tls.accept(wire.channel())));
  }
}
