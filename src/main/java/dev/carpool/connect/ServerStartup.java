package dev.carpool.connect;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.carpool.auth.Credential;
import dev.carpool.auth.Credential.Md5Hash;
import dev.carpool.auth.Credential.Password;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.auth.Hashing;
import dev.carpool.auth.Md5;
import dev.carpool.auth.ScramClient;
import dev.carpool.auth.Secret;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.HostPort;
import dev.carpool.protocol.Messages;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.ServerMessage;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupAuth;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.Tls;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.vertx.core.Future;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * What a server says from the StartupMessage to its first ReadyForQuery, and Carpool's answers.
 * Owned by the channel's event loop.
 */
final class ServerStartup {
  /** PostgreSQL sends about twenty. The bound also limits the depth of the chain of futures. */
  private static final int MAX_MESSAGES = 150;

  /** The longest message. */
  static final int MAX_LENGTH = 65_536;

  // The type bytes of the messages that come only at login.
  private static final byte AUTHENTICATION = 'R';
  private static final byte BACKEND_KEY_DATA = 'K';
  static final byte NEGOTIATE_VERSION = 'v';

  private record Message(int type, ByteBuf body) {}

  private final Handshake wire;
  private final HostPort address;
  private final Hashing hashing;
  private final String user;
  private final Credential credential;
  private final Map<String, String> parameters = new LinkedHashMap<>();
  private byte[] cancelKey = {};
  private int messages;

  ServerStartup(
      Handshake wire, HostPort address, Hashing hashing, String user, Credential credential) {
    this.wire = wire;
    this.address = address;
    this.hashing = hashing;
    this.user = user;
    this.credential = credential;
  }

  Future<LoginResult> run() {
    return expect(AUTHENTICATION)
        .compose(
            request -> {
              int method = request.readInt();
              return method == StartupAuth.OK
                  ? ready(method)
                  : prove(method, request)
                      .compose(proved -> authentication(StartupAuth.OK))
                      .compose(ok -> ready(method));
            });
  }

  private Future<LoginResult> ready(int method) {
    return expect(ServerMessage.READY_FOR_QUERY)
        .map(
            idle ->
                new LoginResult(
                    wire.channel(),
                    address,
                    parameters,
                    cancelKey,
                    method != StartupAuth.OK,
                    method == StartupAuth.CLEARTEXT));
  }

  private Future<Void> prove(int method, ByteBuf request) {
    return switch (method) {
      case StartupAuth.CLEARTEXT -> sendPassword(password("a clear-text password").bytes());
      case StartupAuth.MD5 -> {
        Md5Hash hash =
            credential instanceof Md5Hash stored
                ? stored
                : Md5.hash(password("an MD5 password"), user);
        yield sendPassword(Md5.response(hash, ByteBufUtil.getBytes(request)));
      }
      case StartupAuth.SASL -> scram(List.of(request.toString(ISO_8859_1).split("\0", -1)));
      default ->
          throw PgError.fatal(
              SqlState.INVALID_AUTHORIZATION,
              "PostgreSQL asks for authentication method " + method + ", which Carpool lacks");
    };
  }

  private Future<Void> sendPassword(Secret secret) {
    byte[] terminated = Arrays.copyOf(secret.reveal(), secret.reveal().length + 1);
    wire.send(out -> StartupAuth.response(out, terminated));
    return Future.succeededFuture();
  }

  private Future<Void> scram(List<String> mechanisms) {
    ScramClient scram = new ScramClient(mechanisms, Tls.peerBinding(wire.channel()));
    wire.send(out -> StartupAuth.saslInitialResponse(out, scram.mechanism(), scram.first()));
    return authentication(StartupAuth.SASL_CONTINUE)
        .compose(serverFirst -> keys(scram.challenge(serverFirst)))
        .compose(
            keys -> {
              wire.send(out -> StartupAuth.response(out, Messages.bytes(scram.prove(keys))));
              return authentication(StartupAuth.SASL_FINAL)
                  .map(
                      serverFinal -> {
                        scram.verify(keys, serverFinal);
                        if (credential instanceof Password password) {
                          hashing.remember(password, keys);
                        }
                        return keys;
                      });
            })
        .mapEmpty();
  }

  private Future<ScramKeys> keys(ScramClient.Challenge challenge) {
    // Keys made with another salt are sent all the same, so that the refusal is PostgreSQL's own.
    return credential instanceof ScramKeys keys
        ? Future.succeededFuture(keys)
        : hashing.keys(password("a SCRAM password"), challenge.salt(), challenge.iterations());
  }

  private Password password(String wanted) {
    if (credential instanceof Password password) {
      return password;
    }
    throw PgError.fatal(
            SqlState.INVALID_PASSWORD,
            "PostgreSQL asks for " + wanted + " for user \"" + user + "\", and Carpool has none")
        .withHint("Set backend_password_file, or store the password in auth_file in that form.");
  }

  /** The data of the next Authentication message, which must have this code. */
  private Future<String> authentication(int code) {
    return expect(AUTHENTICATION)
        .map(
            body -> {
              if (body.readInt() != code) {
                throw violation("an authentication message out of turn");
              }
              return body.toString(ISO_8859_1);
            });
  }

  /** The body of the next message of a type, after taking in those that may come at any time. */
  private Future<ByteBuf> expect(int type) {
    return next()
        .compose(
            message -> {
              ByteBuf body = message.body();
              int end = body.writerIndex();
              if (message.type() == type && end >= (type == AUTHENTICATION ? 4 : 1)) {
                return Future.succeededFuture(body);
              }
              switch (message.type()) {
                case ServerMessage.ERROR -> throw PgError.read(body, 0, end).asFatal();
                case ServerMessage.PARAMETER_STATUS -> {
                  String name = Messages.readString(body, 0, end);
                  parameters.put(name, Messages.readString(body, name.length() + 1, end));
                }
                case BACKEND_KEY_DATA -> cancelKey = ByteBufUtil.getBytes(body);
                case ServerMessage.NOTICE, ServerMessage.NOTIFICATION, NEGOTIATE_VERSION -> {}
                default -> throw violation("a message of type " + message.type());
              }
              return expect(type);
            });
  }

  private Future<Message> next() {
    if (++messages > MAX_MESSAGES) {
      throw violation("more than " + MAX_MESSAGES + " messages");
    }
    return wire.take(Messages.HEADER)
        .compose(
            header -> {
              int type = header.getUnsignedByte(0);
              int length = header.getInt(1);
              if (length < 4 || length - 4 > MAX_LENGTH) {
                throw violation("something that is not PostgreSQL's protocol");
              }
              return wire.take(length - 4).map(body -> new Message(type, body));
            });
  }

  private PgError violation(String what) {
    return PgError.fatal(
        SqlState.CONNECTION_FAILURE, "the server at " + address + " sent " + what + " at login");
  }
}
