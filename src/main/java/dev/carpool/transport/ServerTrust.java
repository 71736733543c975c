package dev.carpool.transport;

import dev.carpool.config.BackendTls;
import dev.carpool.config.ConfigException;
import io.netty.handler.ssl.util.InsecureTrustManagerFactory;
import io.netty.util.AsciiString;
import io.netty.util.NetUtil;
import java.net.Socket;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManager;
import javax.net.ssl.X509ExtendedTrustManager;

/**
 * Checks a server's certificate, and takes every name that libpq takes. The JDK's rules for HTTPS
 * refuse some, such as one with an underscore. Immutable; safe on any thread.
 */
public final class ServerTrust extends X509ExtendedTrustManager {
  private static final Integer DNS_NAME = 2;
  private static final Integer IP_ADDRESS = 7;

  private final X509ExtendedTrustManager jdk;

  private ServerTrust(X509ExtendedTrustManager jdk) {
    this.jdk = jdk;
  }

  /** Reads the root certificates, blocking. As in libpq, they are used in every mode. */
  public static TrustManager load(BackendTls settings) {
    if (settings.rootCert() != null) {
      return new ServerTrust(Authorities.load(settings.rootCert(), settings.crl()));
    }
    if (settings.mode().verifies()) {
      throw new ConfigException("this backend_sslmode needs backend_sslrootcert");
    }
    return InsecureTrustManagerFactory.INSTANCE.getTrustManagers()[0];
  }

  /** Without the engine, the JDK checks the chain and not the name. */
  @Override
  public void checkServerTrusted(X509Certificate[] chain, String authType, SSLEngine engine)
      throws CertificateException {
    if (engine.getPeerHost() != null && names(chain[0], engine.getPeerHost())) {
      jdk.checkServerTrusted(chain, authType);
    } else {
      jdk.checkServerTrusted(chain, authType, engine);
    }
  }

  @Override
  public void checkServerTrusted(X509Certificate[] chain, String authType, Socket socket)
      throws CertificateException {
    jdk.checkServerTrusted(chain, authType, socket);
  }

  @Override
  public void checkServerTrusted(X509Certificate[] chain, String authType)
      throws CertificateException {
    jdk.checkServerTrusted(chain, authType);
  }

  @Override
  public void checkClientTrusted(X509Certificate[] chain, String authType, SSLEngine engine)
      throws CertificateException {
    checkClientTrusted(chain, authType);
  }

  @Override
  public void checkClientTrusted(X509Certificate[] chain, String authType, Socket socket)
      throws CertificateException {
    checkClientTrusted(chain, authType);
  }

  @Override
  public void checkClientTrusted(X509Certificate[] chain, String authType)
      throws CertificateException {
    throw new CertificateException("only servers are trusted");
  }

  @Override
  public X509Certificate[] getAcceptedIssuers() {
    return jdk.getAcceptedIssuers();
  }

  /** The common name counts only if no alternative name is of the host's kind. */
  private static boolean names(X509Certificate certificate, String host)
      throws CertificateException {
    byte[] address = NetUtil.createByteArrayFromIpAddressString(host);
    Collection<List<?>> alternatives =
        Objects.requireNonNullElse(certificate.getSubjectAlternativeNames(), List.of());
    boolean commonNameCounts = true;
    for (List<?> alternative : alternatives) {
      Object kind = alternative.get(0);
      String name = String.valueOf(alternative.get(1));
      if ((kind.equals(DNS_NAME) && matches(name, host))
          || (kind.equals(IP_ADDRESS)
              && address != null
              && Arrays.equals(address, NetUtil.createByteArrayFromIpAddressString(name)))) {
        return true;
      }
      commonNameCounts &= !kind.equals(address == null ? DNS_NAME : IP_ADDRESS);
    }
    return commonNameCounts
        && CommonName.of(certificate).filter(name -> matches(name, host)).isPresent();
  }

  /** A wildcard stands for the whole first label. Only ASCII letters have another case. */
  private static boolean matches(String pattern, String host) {
    int dot = host.indexOf('.');
    return AsciiString.contentEqualsIgnoreCase(pattern, host)
        || (dot > 0 && AsciiString.contentEqualsIgnoreCase(pattern, "*" + host.substring(dot)));
  }
}
