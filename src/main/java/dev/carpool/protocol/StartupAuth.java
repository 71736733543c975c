package dev.carpool.protocol;

import io.netty.buffer.ByteBuf;
import java.util.List;

/** The messages between a StartupMessage and AuthenticationOk. The caller releases every buffer. */
public final class StartupAuth {
  public static final int OK = 0;
  public static final int CLEARTEXT = 3;
  public static final int MD5 = 5;
  public static final int SASL = 10;
  public static final int SASL_CONTINUE = 11;
  public static final int SASL_FINAL = 12;

  /** The longest answer from a client. A cloud's tokens run to a few thousand bytes. */
  public static final int MAX_PASSWORD = 16_384;

  private StartupAuth() {}

  /** The size of the body, given the length word, which is checked before anything is allocated. */
  public static int bodyLength(int length) {
    if (length < 4 || length - 4 > MAX_PASSWORD) {
      throw PgError.violation("invalid length of login message")
          .withDetail("The length is " + length + " and the limit is " + MAX_PASSWORD + " bytes.");
    }
    return length - 4;
  }

  /** A server's Authentication message. */
  public static void request(ByteBuf out, int code, String data) {
    int start = Messages.begin(out, 'R');
    Messages.end(out.writeInt(code).writeBytes(Messages.bytes(data)), start);
  }

  /** A client's SASLResponse, or with a terminator its PasswordMessage. */
  public static void response(ByteBuf out, byte[] data) {
    int start = Messages.begin(out, 'p');
    Messages.end(out.writeBytes(data), start);
  }

  public static void saslInitialResponse(ByteBuf out, String mechanism, String data) {
    int start = Messages.begin(out, 'p');
    Messages.string(out, mechanism).writeInt(data.length()).writeBytes(Messages.bytes(data));
    Messages.end(out, start);
  }

  public static void negotiateVersion(ByteBuf out, int minorVersion, List<String> unknown) {
    int start = Messages.begin(out, 'v');
    out.writeInt(StartupPacket.PROTOCOL_3_0 + minorVersion).writeInt(unknown.size());
    unknown.forEach(name -> Messages.string(out, name));
    Messages.end(out, start);
  }
}
