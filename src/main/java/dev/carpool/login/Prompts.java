package dev.carpool.login;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.auth.Credential.Md5Hash;
import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.auth.Md5;
import dev.carpool.auth.ScramServer;
import dev.carpool.auth.ScramVerifier;
import dev.carpool.auth.Secret;
import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupAuth;
import dev.carpool.transport.Handshake;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.io.EOFException;
import java.util.Optional;

/** The three ways of asking a client for its password. Owned by the channel's event loop. */
final class Prompts {
  private final Handshake wire;
  private final byte[] binding;

  Prompts(Handshake wire, byte[] binding) {
    this.wire = wire;
    this.binding = binding;
  }

  Future<Password> cleartext() {
    return ask(StartupAuth.CLEARTEXT, "").map(body -> new Password(password(body)));
  }

  /** Whether the client knows the hash. */
  Future<Boolean> md5(Md5Hash hash) {
    byte[] salt = Md5.newSalt();
    return ask(StartupAuth.MD5, new String(salt, ISO_8859_1))
        .map(body -> password(body).equals(Md5.response(hash, salt)));
  }

  /** The client's keys, if they match the verifier. */
  Future<Optional<ScramKeys>> scram(ScramVerifier verifier) {
    ScramServer scram = new ScramServer(verifier, binding);
    return ask(StartupAuth.SASL, String.join("\0", scram.mechanisms()) + "\0\0")
        .compose(
            body -> {
              String mechanism = Messages.readString(body, 0, body.writerIndex());
              body.skipBytes(mechanism.length() + 1);
              if (body.readableBytes() < 4 || body.readInt() != body.readableBytes()) {
                throw PgError.violation("invalid length of SASL response");
              }
              String challenge = scram.challenge(mechanism, body.toString(ISO_8859_1));
              return ask(StartupAuth.SASL_CONTINUE, challenge);
            })
        .map(body -> scram.verify(body.toString(ISO_8859_1)).map(this::conclude));
  }

  private ScramKeys conclude(ScramServer.Proven proven) {
    wire.write(out -> StartupAuth.request(out, StartupAuth.SASL_FINAL, proven.serverFinal()));
    return proven.keys();
  }

  private Future<ByteBuf> ask(int code, String data) {
    wire.send(out -> StartupAuth.request(out, code, data));
    return wire.take(Messages.HEADER)
        .compose(
            header -> {
              int type = header.readUnsignedByte();
              if (type == ClientMessage.TERMINATE) {
                return Future.failedFuture(new EOFException());
              }
              if (type != 'p') {
                throw PgError.violation("expected password response, got message type " + type);
              }
              return wire.take(StartupAuth.bodyLength(header.readInt()));
            });
  }

  private static Secret password(ByteBuf body) {
    int length = body.readableBytes() - 1;
    if (length < 0 || body.bytesBefore((byte) 0) != length) {
      throw PgError.violation("invalid password packet size");
    }
    if (length == 0) {
      throw PgError.fatal(SqlState.INVALID_PASSWORD, "empty password returned by client");
    }
    return new Secret(ByteBufUtil.getBytes(body, 0, length));
  }

  Channel channel() {
    return wire.channel();
  }
}
