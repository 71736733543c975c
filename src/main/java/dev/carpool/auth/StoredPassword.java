package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.US_ASCII;
import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.auth.Credential.Md5Hash;
import dev.carpool.auth.Credential.Password;
import dev.carpool.protocol.PgError;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A user's entry in {@code auth_file}, or what {@code auth_query} found. Immutable. */
public sealed interface StoredPassword
    permits StoredPassword.Plain, StoredPassword.Hashed, ScramVerifier {

  /** The password itself. */
  record Plain(Password password) implements StoredPassword {}

  /** PostgreSQL's MD5 form. */
  record Hashed(Md5Hash hash) implements StoredPassword {}

  /** A random password for an unknown user, stored in the same way as a real one. */
  static StoredPassword decoy(String user, Optional<StoredPassword> model) {
    Password random = new Password(new Secret(Digests.random(32)));
    ScramVerifier scram = ScramVerifier.decoy(user);
    StoredPassword like = model.orElse(scram);
    if (like instanceof ScramVerifier real) {
      return new ScramVerifier(
          scram.storedKey(), scram.serverKey(), scram.salt(), real.iterations());
    }
    return like instanceof Hashed ? new Hashed(Md5.hash(random, user)) : new Plain(random);
  }

  /**
   * Reads any of the forms of {@code pg_authid.rolpassword}.
   *
   * @throws IllegalArgumentException for a damaged verifier, which must not become a password
   */
  static StoredPassword parse(String text) {
    if (text.matches("md5[0-9a-f]{32}")) {
      return new Hashed(new Md5Hash(new Secret(text.substring(3).getBytes(US_ASCII))));
    }
    if (!text.startsWith(Scram.PLAIN + "$")) {
      return new Plain(new Password(new Secret(text.getBytes(UTF_8))));
    }
    Matcher parts = Pattern.compile("[^$]+\\$(\\d+):([^$]+)\\$([^:]+):(.+)").matcher(text);
    if (!parts.matches()) {
      throw new IllegalArgumentException("the SCRAM verifier is incomplete");
    }
    try {
      return new ScramVerifier(
          new Secret(Scram.key(parts.group(3))),
          new Secret(Scram.key(parts.group(4))),
          Digests.base64(Scram.decode(parts.group(2))),
          Scram.iterations(parts.group(1)));
    } catch (PgError e) {
      throw new IllegalArgumentException("the SCRAM verifier is damaged", e);
    }
  }
}
