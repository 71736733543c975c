package dev.carpool.auth;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.auth.Credential.ScramKeys;
import dev.carpool.fixture.Fuzz;
import dev.carpool.protocol.PgError;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What real peers never do in a SCRAM exchange. */
public class ScramTest {
  private static final ScramKeys KEYS = Scram.derive(Credential.password("p").bytes(), "AAAA", 1);
  private static final ScramVerifier VERIFIER = ScramVerifier.of(KEYS);
  private static final byte[] CERTIFICATE = {1};

  @Test
  void aRelayWithAnotherCertificateIsFoundOut() {
    assertThat(exchange(List.of(Scram.PLUS), CERTIFICATE).keys()).isEqualTo(KEYS);
    assertThatThrownBy(() -> exchange(List.of(Scram.PLUS), new byte[] {2}))
        .hasMessageContaining("channel binding check failed");
  }

  @Test
  void aRelayThatHidesChannelBindingIsFoundOut() {
    assertThatThrownBy(() -> exchange(List.of(Scram.PLAIN), CERTIFICATE))
        .hasMessageContaining("channel binding negotiation");
  }

  @Test
  void aServerMustKnowThePasswordAndAskForBoundedWork() {
    var client = new ScramClient(List.of(Scram.PLAIN), new byte[0]);
    String nonce = client.first().substring("n,,n=,".length());
    assertThatThrownBy(() -> client.challenge(nonce + ",s=AAAA,i=999999999"))
        .isInstanceOf(PgError.class);
    assertThatThrownBy(() -> client.challenge("r=other,s=AAAA,i=1")).isInstanceOf(PgError.class);
    assertThatThrownBy(() -> client.verify(KEYS, "v=" + Digests.base64(new byte[32])))
        .hasMessageContaining("signature");
  }

  @Test
  void fuzzedMessagesAreRefusedCleanly(@TempDir Path directory) throws Exception {
    String proof = Digests.base64(new byte[32]);
    Fuzz.run(
        ScramTest.class,
        directory,
        20_000,
        Stream.of(
                "n,,n=,r=a\nc=biws,r=~,p=" + proof,
                "p=tls-server-end-point,,n=,r=a\nc=,r=~,p=",
                "r=~x,s=AAAA,i=4096\nv=" + proof)
            .map(seed -> seed.getBytes(ISO_8859_1))
            .toList());
  }

  /** Two messages on two lines, sent to each end. A tilde stands for the nonce. */
  public static void fuzzerTestOneInput(byte[] input) {
    String[] messages = (new String(input, ISO_8859_1) + "\n").split("\n", -1);
    try {
      var server = new ScramServer(VERIFIER, CERTIFICATE);
      String first = messages[0];
      String challenge = server.challenge(first.startsWith("p") ? Scram.PLUS : Scram.PLAIN, first);
      String nonce = challenge.substring(2, challenge.indexOf(','));
      if (server.verify(messages[1].replace("~", nonce)).isPresent()) {
        throw new AssertionError("admitted without the password");
      }
    } catch (PgError refused) {
      // The one way in which bad input may fail.
    }
    try {
      var client = new ScramClient(List.of(Scram.PLAIN), new byte[0]);
      client.challenge(messages[0].replace("~", client.first().substring("n,,n=,r=".length())));
      client.verify(KEYS, messages[1]);
      throw new AssertionError("trusted a server without the password");
    } catch (PgError refused) {
      // Likewise.
    }
  }

  private static ScramServer.Proven exchange(List<String> offerSeen, byte[] certificateSeen) {
    var server = new ScramServer(VERIFIER, CERTIFICATE);
    var client = new ScramClient(offerSeen, certificateSeen);
    client.challenge(server.challenge(client.mechanism(), client.first()));
    ScramServer.Proven proven = server.verify(client.prove(KEYS)).orElseThrow();
    client.verify(KEYS, proven.serverFinal());
    return proven;
  }
}
