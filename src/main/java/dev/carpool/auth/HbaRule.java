package dev.carpool.auth;

import dev.carpool.config.AuthType;
import dev.carpool.transport.CommonName;
import java.security.cert.X509Certificate;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * One line of an HBA file, or a listener's {@code auth_type}. Immutable.
 *
 * @param origin where the rule is written, for the log
 * @param databases the only databases that it can match; null if it may match any
 * @param method null rejects
 */
public record HbaRule(
    String origin,
    Predicate<Peer> matches,
    @Nullable Set<String> databases,
    @Nullable AuthType method,
    CertificateCheck check) {

  /** What the rule asks of the client's certificate. */
  public enum CertificateCheck {
    NONE,
    VERIFY_CA,
    /** The certificate's common name must also be the user name. */
    VERIFY_FULL
  }

  /** Whether the client's certificate, or its lack of one, satisfies the rule. */
  public boolean acceptsCertificate(Peer peer) {
    X509Certificate certificate = peer.certificate();
    return switch (method == AuthType.CERT ? CertificateCheck.VERIFY_FULL : check) {
      case NONE -> true;
      case VERIFY_CA -> certificate != null;
      case VERIFY_FULL ->
          certificate != null && CommonName.of(certificate).equals(Optional.of(peer.user()));
    };
  }
}
