package dev.carpool.config;

import java.nio.file.Path;
import org.jspecify.annotations.Nullable;

/** TLS toward clients. There is a CA file whenever client certificates are asked for. */
public record ListenerTls(
    Path certFile,
    Path keyFile,
    TlsMode mode,
    @Nullable Path caFile,
    ClientCert clientCert,
    @Nullable Path crlFile,
    TlsVersion minVersion) {}
