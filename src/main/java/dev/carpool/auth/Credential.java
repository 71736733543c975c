package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.config.PasswordCommand;
import java.nio.file.Path;

/**
 * What Carpool logs in to PostgreSQL with. Immutable. Equality takes constant time, and {@code
 * toString} shows no secret.
 */
public sealed interface Credential {
  /** Enough only for a server that asks for no password. */
  Credential NONE = new None();

  static Password password(String password) {
    return new Password(new Secret(password.getBytes(UTF_8)));
  }

  /** See {@link #NONE}. */
  record None() implements Credential {}

  /** A password or token, as the bytes that the client sent. */
  record Password(Secret bytes) implements Credential {}

  /** The 32 hex digits of MD5(password + user), which answer an MD5 challenge. */
  record Md5Hash(Secret hex) implements Credential {}

  /** The keys that answer a SCRAM challenge with this salt (in Base64) and iteration count. */
  record ScramKeys(Secret clientKey, Secret serverKey, String salt, int iterations)
      implements Credential {}

  /** A file whose first line is the password, read afresh for each server connection. */
  record PasswordFile(Path path) implements Credential {}

  /** A command that prints the password. */
  record Command(PasswordCommand command) implements Credential {}
}
