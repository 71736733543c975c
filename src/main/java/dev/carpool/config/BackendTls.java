package dev.carpool.config;

import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** TLS toward PostgreSQL. The verifying modes have a root certificate; a certificate has a key. */
public record BackendTls(
    SslMode mode,
    @Nullable Path rootCert,
    @Nullable Path cert,
    @Nullable Path key,
    @Nullable Path crl,
    TlsVersion minVersion) {
  public static final BackendTls NONE =
      new BackendTls(SslMode.DISABLE, null, null, null, null, TlsVersion.V1_2);

  /** As in libpq, a Unix socket has no TLS, whatever the mode. */
  public BackendTls toward(HostPort host) {
    return host.isSocket() ? NONE : this;
  }
}
