package dev.carpool.auth;

import com.ongres.scram.common.ScramFunctions;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.security.MessageDigest;
import java.util.List;

/** Carpool's end of one SCRAM exchange with PostgreSQL. No I/O; owned by one event loop. */
public final class ScramClient {
  private final String header;
  private final byte[] certificateHash;
  private final String nonce = Scram.nonce();
  private String transcript = "n=,r=" + nonce;
  private String withoutProof = "";

  /** What the server's first message says about the stored password. */
  public record Challenge(String salt, int iterations) {}

  /**
   * Chooses a mechanism from those offered.
   *
   * @param certificateHash the channel binding data; empty without TLS
   */
  public ScramClient(List<String> offered, byte[] certificateHash) {
    this.certificateHash = certificateHash;
    if (certificateHash.length > 0 && offered.contains(Scram.PLUS)) {
      header = Scram.BINDING_HEADER;
    } else if (offered.contains(Scram.PLAIN)) {
      // "y" lets the server notice that someone removed PLUS from its offer.
      header = certificateHash.length > 0 ? "y,," : "n,,";
    } else {
      throw PgError.fatal(
          SqlState.INVALID_AUTHORIZATION, "PostgreSQL offers no SASL mechanism that Carpool has");
    }
  }

  public String mechanism() {
    return header.equals(Scram.BINDING_HEADER) ? Scram.PLUS : Scram.PLAIN;
  }

  public String first() {
    return header + "n=,r=" + nonce;
  }

  public Challenge challenge(String serverFirst) {
    String[] parts = Scram.split(serverFirst);
    String combined = Scram.attribute(parts, 0, 'r');
    String salt = Scram.attribute(parts, 1, 's');
    if (!combined.startsWith(nonce)) {
      throw Scram.malformed("Nonce does not match.");
    }
    withoutProof = "c=" + Scram.binding(header, certificateHash) + ",r=" + combined;
    transcript += "," + serverFirst + "," + withoutProof;
    return new Challenge(
        Digests.base64(Scram.decode(salt)), Scram.iterations(Scram.attribute(parts, 2, 'i')));
  }

  public String prove(ScramKeys keys) {
    byte[] signature = Scram.sign(Scram.storedKey(keys), transcript);
    byte[] proof = ScramFunctions.clientProof(keys.clientKey().reveal(), signature);
    return withoutProof + ",p=" + Digests.base64(proof);
  }

  /** Throws unless the server has shown that it knows the password too. */
  public void verify(ScramKeys keys, String serverFinal) {
    byte[] signature = Scram.key(Scram.attribute(Scram.split(serverFinal), 0, 'v'));
    if (!MessageDigest.isEqual(signature, Scram.sign(keys.serverKey(), transcript))) {
      throw PgError.fatal(SqlState.INVALID_AUTHORIZATION, "PostgreSQL's SCRAM signature is wrong");
    }
  }
}
