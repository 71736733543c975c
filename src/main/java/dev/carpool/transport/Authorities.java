package dev.carpool.transport;

import dev.carpool.config.ConfigException;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.cert.CRL;
import java.security.cert.CertStore;
import java.security.cert.CollectionCertStoreParameters;
import java.security.cert.PKIXBuilderParameters;
import java.security.cert.TrustAnchor;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import javax.net.ssl.CertPathTrustManagerParameters;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509ExtendedTrustManager;
import org.jspecify.annotations.Nullable;

/** Makes the check of a peer's certificate chain, from files. */
final class Authorities {
  private Authorities() {}

  /**
   * Reads the files, blocking. With revocation lists, each issuer in a chain must have a current
   * one among them, as in PostgreSQL. Throws {@link ConfigException}.
   */
  static X509ExtendedTrustManager load(Path caFile, @Nullable Path crlFile) {
    List<CRL> lists = crlFile == null ? List.of() : Pem.revocations(crlFile);
    // The JDK would never ask whether an intermediate that the file lists has been revoked.
    Set<TrustAnchor> anchors =
        Pem.authorities(caFile).stream()
            .filter(authority -> lists.stream().noneMatch(list -> list.isRevoked(authority)))
            .map(authority -> new TrustAnchor(authority, null))
            .collect(Collectors.toSet());
    try {
      var parameters = new PKIXBuilderParameters(anchors, null);
      // A PKIXRevocationChecker would also fetch lists from the network, on the event loop.
      parameters.setRevocationEnabled(crlFile != null);
      parameters.addCertStore(
          CertStore.getInstance("Collection", new CollectionCertStoreParameters(lists)));
      var factory = TrustManagerFactory.getInstance("PKIX");
      factory.init(new CertPathTrustManagerParameters(parameters));
      return (X509ExtendedTrustManager) factory.getTrustManagers()[0];
    } catch (GeneralSecurityException e) {
      throw new ConfigException(caFile + ": cannot set up TLS: " + e.getMessage(), e);
    }
  }
}
