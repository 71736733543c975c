package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.auth.Credential.Md5Hash;
import dev.carpool.auth.Credential.Password;

/** PostgreSQL's MD5 challenge and response. */
public final class Md5 {
  private Md5() {}

  public static byte[] newSalt() {
    return Digests.random(4);
  }

  public static Md5Hash hash(Password password, String user) {
    return new Md5Hash(new Secret(Digests.md5Hex(password.bytes().reveal(), user.getBytes(UTF_8))));
  }

  /** The password that answers a challenge. */
  public static Secret response(Md5Hash hash, byte[] salt) {
    String hex = new String(Digests.md5Hex(hash.hex().reveal(), salt), US_ASCII);
    return new Secret(("md5" + hex).getBytes(US_ASCII));
  }
}
