package dev.carpool.transport;

import java.security.cert.X509Certificate;
import java.util.Optional;
import javax.naming.InvalidNameException;
import javax.naming.ldap.LdapName;
import javax.naming.ldap.Rdn;

/** Reads the common name of a certificate's subject. */
public final class CommonName {
  private CommonName() {}

  /** The first, which is the one that PostgreSQL and libpq take; empty unless that is text. */
  public static Optional<String> of(X509Certificate certificate) {
    try {
      return new LdapName(certificate.getSubjectX500Principal().getName())
          .getRdns().stream()
              .filter(part -> part.getType().equalsIgnoreCase("CN"))
              .findFirst()
              .map(Rdn::getValue)
              .filter(String.class::isInstance)
              .map(String.class::cast);
    } catch (InvalidNameException e) {
      return Optional.empty();
    }
  }
}
