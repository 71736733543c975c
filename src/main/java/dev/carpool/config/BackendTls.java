package dev.carpool.config;

import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** TLS toward PostgreSQL. The verifying modes have a root certificate; a certificate has a key. */
public record BackendTls(
    SslMode mode, @Nullable Path rootCert, @Nullable Path cert, @Nullable Path key) {}
