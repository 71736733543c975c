package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import com.ongres.scram.common.ScramFunctions;
import com.ongres.scram.common.ScramMechanism;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.protocol.PgError;
import java.util.Base64;
import javax.crypto.Mac;

/** What both ends of SCRAM-SHA-256 (RFC 5802, RFC 7677) share. Messages are wire strings. */
final class Scram {
  static final String PLAIN = "SCRAM-SHA-256";
  static final String PLUS = "SCRAM-SHA-256-PLUS";
  static final String BINDING_HEADER = "p=tls-server-end-point,,";
  static final int KEY_LENGTH = 32;
  static final int DEFAULT_ITERATIONS = 4096;

  /** PostgreSQL's limit on a SASL message. */
  private static final int MAX_MESSAGE = 1024;

  /** About a second of a worker's time. */
  private static final int MAX_ITERATIONS = 2_000_000;

  private static final ScramMechanism SHA_256 = ScramMechanism.SCRAM_SHA_256;

  private Scram() {}

  /** Runs PBKDF2, which is slow by design: never call this on an event loop. */
  static ScramKeys derive(Secret password, String salt, int iterations) {
    // The JDK's PBKDF2 takes chars, and a PostgreSQL password is any bytes.
    Mac mac = Digests.mac(SaslPrep.prepare(password.reveal()));
    mac.update(decode(salt));
    byte[] round = mac.doFinal(new byte[] {0, 0, 0, 1});
    byte[] salted = round.clone();
    for (int i = 1; i < iterations; i++) {
      round = mac.doFinal(round);
      for (int at = 0; at < salted.length; at++) {
        salted[at] ^= round[at];
      }
    }
    return new ScramKeys(
        new Secret(ScramFunctions.clientKey(SHA_256, salted)),
        new Secret(ScramFunctions.serverKey(SHA_256, salted)),
        salt,
        iterations);
  }

  static Secret storedKey(ScramKeys keys) {
    return new Secret(ScramFunctions.storedKey(SHA_256, keys.clientKey().reveal()));
  }

  /** The library's own signatures would encode the transcript, which is bytes already, as UTF-8. */
  static byte[] sign(Secret key, String transcript) {
    return ScramFunctions.hmac(SHA_256, key.reveal(), transcript.getBytes(ISO_8859_1));
  }

  static String nonce() {
    return Digests.base64(Digests.random(18));
  }

  /** The value of the {@code c} attribute. */
  static String binding(String header, byte[] certificateHash) {
    String hash = header.equals(BINDING_HEADER) ? new String(certificateHash, ISO_8859_1) : "";
    return Digests.base64((header + hash).getBytes(ISO_8859_1));
  }

  static String[] split(String message) {
    if (message.length() > MAX_MESSAGE) {
      throw malformed("It is longer than " + MAX_MESSAGE + " bytes.");
    }
    return message.split(",", -1);
  }

  static String attribute(String[] parts, int index, char name) {
    if (index >= parts.length || !parts[index].startsWith(name + "=")) {
      throw malformed("Expected attribute \"" + name + "\".");
    }
    return parts[index].substring(2);
  }

  static byte[] decode(String base64) {
    try {
      return Base64.getDecoder().decode(base64);
    } catch (IllegalArgumentException e) {
      throw malformed("Invalid Base64.");
    }
  }

  static byte[] key(String base64) {
    byte[] key = decode(base64);
    if (key.length != KEY_LENGTH) {
      throw malformed("A key or proof has the wrong length.");
    }
    return key;
  }

  static int iterations(String digits) {
    int count = digits.matches("[0-9]{1,9}") ? Integer.parseInt(digits) : 0;
    if (count < 1 || count > MAX_ITERATIONS) {
      throw malformed("The iteration count must be 1 to " + MAX_ITERATIONS + ".");
    }
    return count;
  }

  static PgError malformed(String detail) {
    return PgError.violation("malformed SCRAM message").withDetail(detail);
  }
}
