package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.auth.Credential.ScramKeys;
import java.util.Arrays;

/** What a server stores for SCRAM: enough to check a proof, not to make one. */
public record ScramVerifier(Secret storedKey, Secret serverKey, String salt, int iterations)
    implements StoredPassword {

  /** A verifier that nothing satisfies, which a client cannot tell from a real one. */
  public static ScramVerifier decoy(String user) {
    Secret key = new Secret(Digests.random(Scram.KEY_LENGTH));
    return new ScramVerifier(key, key, saltFor(user), Scram.DEFAULT_ITERATIONS);
  }

  static ScramVerifier of(ScramKeys keys) {
    return new ScramVerifier(
        Scram.storedKey(keys), keys.serverKey(), keys.salt(), keys.iterations());
  }

  /** A salt that stays the same from one attempt to the next, as a real one does. */
  static String saltFor(String user) {
    return Digests.base64(Arrays.copyOf(Digests.keyed(("salt " + user).getBytes(UTF_8)), 16));
  }

  public boolean accepts(ScramKeys keys) {
    return Scram.storedKey(keys).equals(storedKey);
  }
}
