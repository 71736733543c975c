package dev.carpool.config;

import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One place where clients connect, with its TLS and login rules.
 *
 * @param port zero is any free port
 * @param tls null when the listener has no certificate
 * @param authType the method when there is no HBA file
 */
public record ListenerConfig(
    String name,
    String host,
    int port,
    @Nullable Path unixSocketDir,
    @Nullable ListenerTls tls,
    @Nullable Path hbaFile,
    AuthType authType,
    List<Cidr> proxyProtocolFrom) {
  /** The name of the listener that the top-level keys describe. */
  public static final String MAIN = "main";

  public ListenerConfig {
    proxyProtocolFrom = List.copyOf(proxyProtocolFrom);
  }
}
