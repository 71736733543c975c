package dev.carpool.protocol;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A packet with no type byte, with which a client opens. The caller releases every buffer. */
public sealed interface StartupPacket {
  /** PostgreSQL's own limit on what follows the length. */
  int MAX_LENGTH = 10_000;

  int PROTOCOL_3_0 = 3 << 16;
  int CANCEL_CODE = 1234 << 16 | 5678;
  int SSL_CODE = 1234 << 16 | 5679;
  int GSS_CODE = 1234 << 16 | 5680;

  /** PostgreSQL cuts a role or database name to this many bytes. */
  int MAX_NAME = 63;

  /** A request to encrypt the connection. */
  enum Encryption implements StartupPacket {
    SSL,
    GSS
  }

  /** A CancelRequest; the key is the process id and the secret, as in BackendKeyData. */
  @SuppressWarnings("ArrayRecordComponent")
  record Cancel(byte[] key) implements StartupPacket {}

  /**
   * A StartupMessage. The user and database are decoded text; the rest are wire strings.
   *
   * @param replication the parameter's value if it asks for a replication connection
   * @param options the command-line switches, unparsed
   * @param extensions the names of the {@code _pq_.} protocol options
   */
  record Startup(
      int minorVersion,
      String user,
      String database,
      @Nullable String replication,
      String options,
      List<Map.Entry<String, String>> settings,
      List<String> extensions)
      implements StartupPacket {}

  /** The size of the body, given the length word, which is checked before anything is allocated. */
  static int bodyLength(int length) {
    if (length < 8 || length > MAX_LENGTH + 4) {
      throw PgError.violation("invalid length of startup packet")
          .withDetail("The length is " + length + " and the limit is " + MAX_LENGTH + " bytes.");
    }
    return length - 4;
  }

  /** Parses what follows the length word, or throws the {@link PgError} to answer with. */
  static StartupPacket parse(ByteBuf body) {
    int code = body.readInt();
    if (code == CANCEL_CODE) {
      return new Cancel(ByteBufUtil.getBytes(body));
    }
    if (code == SSL_CODE || code == GSS_CODE) {
      return code == SSL_CODE ? Encryption.SSL : Encryption.GSS;
    }
    if (code >>> 16 != 3) {
      throw PgError.fatal(
          SqlState.FEATURE_NOT_SUPPORTED,
          "unsupported frontend protocol %d.%d: server supports 3.0 to 3.2"
              .formatted(code >>> 16, code & 0xffff));
    }
    return parseStartup(code & 0xffff, body);
  }

  /** Appends a StartupMessage. The user and database are text; the parameters are wire strings. */
  static void write(
      ByteBuf out, int minorVersion, String user, String database, Map<String, String> parameters) {
    int start = out.writerIndex();
    out.writeInt(0).writeInt(PROTOCOL_3_0 + minorVersion);
    Messages.string(out, "user").writeBytes(user.getBytes(UTF_8)).writeByte(0);
    Messages.string(out, "database").writeBytes(database.getBytes(UTF_8)).writeByte(0);
    parameters.forEach((name, value) -> Messages.string(Messages.string(out, name), value));
    Messages.end(out.writeByte(0), start);
  }

  private static Startup parseStartup(int minorVersion, ByteBuf body) {
    String user = "";
    String database = "";
    String options = "";
    String replication = null;
    List<Map.Entry<String, String>> settings = new ArrayList<>();
    List<String> extensions = new ArrayList<>();
    int at = body.readerIndex();
    int last = body.writerIndex() - 1;
    while (at < last && body.getByte(at) != 0) {
      String name = Messages.readString(body, at, last);
      at += name.length() + 1;
      String value = Messages.readString(body, at, last);
      at += value.length() + 1;
      switch (name) {
        case "user" -> user = name(value);
        case "database" -> database = name(value);
        case "options" -> options = value;
        case "replication" -> replication = replicates(value) ? value : null;
        default -> {
          if (name.startsWith("_pq_.")) {
            extensions.add(name);
          } else {
            settings.add(Map.entry(name, value));
          }
        }
      }
    }
    if (at != last || body.getByte(last) != 0) {
      throw PgError.violation("invalid startup packet layout: expected terminator as last byte");
    }
    if (user.isEmpty()) {
      throw PgError.fatal(
          SqlState.INVALID_AUTHORIZATION, "no PostgreSQL user name specified in startup packet");
    }
    String named = database.isEmpty() ? user : database;
    return new Startup(minorVersion, user, named, replication, options, settings, extensions);
  }

  /** Cuts as PostgreSQL does, so that a rule about a name cannot be dodged by a longer spelling. */
  private static String name(String wire) {
    ByteBuffer bytes = ByteBuffer.wrap(Messages.bytes(wire), 0, Math.min(wire.length(), MAX_NAME));
    try {
      return UTF_8.newDecoder().decode(bytes).toString();
    } catch (CharacterCodingException e) {
      throw PgError.fatal(
          SqlState.INVALID_AUTHORIZATION, "the user and database names must be valid UTF-8");
    }
  }

  /** PostgreSQL refuses a bad value before it asks for a password, so a stranger's stops here. */
  private static boolean replicates(String value) {
    if (value.matches("(?i)f|fa|fal|fals|false|no?|off?|0")) {
      return false;
    }
    if (value.matches("database|(?i:t|tr|tru|true|y|ye|yes|on|1)")) {
      return true;
    }
    throw PgError.fatal(
            SqlState.INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"replication\": \"" + value + "\"")
        .withHint("Valid values are: \"false\", 0, \"true\", 1, \"database\".");
  }
}
