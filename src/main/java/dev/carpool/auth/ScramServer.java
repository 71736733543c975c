package dev.carpool.auth;

import com.ongres.scram.common.ScramFunctions;
import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import java.util.List;
import java.util.Optional;

/** Carpool's end of one SCRAM exchange with a client. No I/O; owned by one event loop. */
public final class ScramServer {
  private final ScramVerifier verifier;
  private final byte[] certificateHash;
  private String header = "";
  private String nonce = "";
  private String transcript = "";

  /** A successful exchange: the client's keys, which PostgreSQL accepts too, and the last word. */
  public record Proven(ScramKeys keys, String serverFinal) {}

  /**
   * Prepares an exchange.
   *
   * @param certificateHash the channel binding data; empty without TLS
   */
  public ScramServer(ScramVerifier verifier, byte[] certificateHash) {
    this.verifier = verifier;
    this.certificateHash = certificateHash;
  }

  public List<String> mechanisms() {
    return certificateHash.length > 0 ? List.of(Scram.PLUS, Scram.PLAIN) : List.of(Scram.PLAIN);
  }

  /** Answers the client's first message. */
  public String challenge(String mechanism, String clientFirst) {
    if (!mechanisms().contains(mechanism)) {
      throw PgError.violation("client selected an invalid SASL authentication mechanism");
    }
    String[] parts = Scram.split(clientFirst);
    // The startup packet's user counts; this one is ignored, as in PostgreSQL.
    Scram.attribute(parts, 2, 'n');
    String clientNonce = Scram.attribute(parts, 3, 'r');
    header = parts[0] + "," + parts[1] + ",";
    checkHeader(mechanism);
    if (!clientNonce.chars().allMatch(c -> c > ' ' && c <= '~')) {
      throw Scram.malformed("The nonce has non-printable characters.");
    }
    nonce = clientNonce + Scram.nonce();
    String serverFirst = "r=" + nonce + ",s=" + verifier.salt() + ",i=" + verifier.iterations();
    transcript = clientFirst.substring(header.length()) + "," + serverFirst;
    return serverFirst;
  }

  /** Checks the client's proof. Empty means a wrong password. */
  public Optional<Proven> verify(String clientFinal) {
    String[] parts = Scram.split(clientFinal);
    if (!Scram.attribute(parts, 0, 'c').equals(Scram.binding(header, certificateHash))) {
      throw PgError.fatal(SqlState.INVALID_AUTHORIZATION, "SCRAM channel binding check failed");
    }
    if (!Scram.attribute(parts, 1, 'r').equals(nonce)) {
      throw Scram.malformed("Nonce does not match.");
    }
    byte[] proof = Scram.key(Scram.attribute(parts, parts.length - 1, 'p'));
    String signed = transcript + "," + clientFinal.substring(0, clientFinal.lastIndexOf(','));
    // A proof is the key XOR the signature, so the same step gives the key back.
    byte[] clientKey = ScramFunctions.clientProof(proof, Scram.sign(verifier.storedKey(), signed));
    ScramKeys keys =
        new ScramKeys(
            new Secret(clientKey), verifier.serverKey(), verifier.salt(), verifier.iterations());
    if (!verifier.accepts(keys)) {
      return Optional.empty();
    }
    byte[] signature = Scram.sign(verifier.serverKey(), signed);
    return Optional.of(new Proven(keys, "v=" + Digests.base64(signature)));
  }

  private void checkHeader(String mechanism) {
    if (mechanism.equals(Scram.PLUS)) {
      if (!header.equals(Scram.BINDING_HEADER)) {
        throw Scram.malformed("SCRAM-SHA-256-PLUS needs tls-server-end-point channel binding.");
      }
    } else if (header.equals("y,,") && certificateHash.length > 0) {
      // The client would have bound the channel, so someone removed PLUS from the offer.
      throw PgError.fatal(
          SqlState.INVALID_AUTHORIZATION, "SCRAM channel binding negotiation error");
    } else if (!header.equals("y,,") && !header.equals("n,,")) {
      throw Scram.malformed("Unexpected channel-binding flag or authorization identity.");
    }
  }
}
