package dev.carpool.transport;

import com.ongres.scram.common.util.TlsServerEndpoint;
import dev.carpool.config.BackendTls;
import dev.carpool.config.ConfigException;
import dev.carpool.config.HostPort;
import dev.carpool.config.ListenerTls;
import dev.carpool.config.SslMode;
import dev.carpool.config.TlsVersion;
import io.netty.channel.Channel;
import io.netty.handler.ssl.ApplicationProtocolConfig;
import io.netty.handler.ssl.ClientAuth;
import io.netty.handler.ssl.SslContext;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.handler.ssl.SslHandler;
import io.netty.handler.ssl.SslProvider;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.cert.X509Certificate;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Stream;
import javax.net.ssl.SSLException;
import javax.net.ssl.SSLPeerUnverifiedException;
import org.jspecify.annotations.Nullable;

/** One set of TLS settings and certificates, ready to use. Immutable; safe on any thread. */
public final class Tls {
  /** The ALPN name without which a direct TLS connection is refused. */
  public static final String ALPN = "postgresql";

  private final SslContext context;
  private final byte[] ownBinding;

  private Tls(SslContextBuilder builder, TlsVersion oldest, byte[] ownBinding) {
    this.ownBinding = ownBinding;
    try {
      context =
          builder
              .protocols(oldest.andLater())
              .applicationProtocolConfig(
                  new ApplicationProtocolConfig(
                      ApplicationProtocolConfig.Protocol.ALPN,
                      ApplicationProtocolConfig.SelectorFailureBehavior.NO_ADVERTISE,
                      ApplicationProtocolConfig.SelectedListenerFailureBehavior.ACCEPT,
                      ALPN))
              // PostgreSQL and libpq never resume a session, so remembering them wastes memory.
              .sessionCacheSize(1)
              .build();
    } catch (SSLException e) {
      throw new ConfigException("cannot set up TLS: " + e.getMessage(), e);
    }
  }

  /**
   * Loads the certificates for a backend, blocking. Throws {@link ConfigException}.
   *
   * @param onJdk use the JDK's TLS, which is slower than BoringSSL but verifies signatures of
   *     Ed25519, Ed448, P-521 and RSA-PSS keys too
   */
  public static Watched<Tls> watch(BackendTls settings, boolean onJdk) {
    return new Watched<>(
        present(settings.rootCert(), settings.crl(), settings.cert(), settings.key()),
        () -> load(settings, onJdk));
  }

  /** A handler for a client's connection. */
  public SslHandler accept(Channel channel) {
    return context.newHandler(channel.alloc());
  }

  /** A handler for a connection to a server, which is verified against the name dialled. */
  public SslHandler connect(Channel channel, HostPort dialled) {
    return context.newHandler(channel.alloc(), dialled.host(), dialled.port());
  }

  /** The SCRAM channel binding data of a listener's certificate; empty if it defines none. */
  public byte[] ownBinding() {
    return ownBinding;
  }

  /** The SCRAM channel binding data of a server's certificate; empty without TLS. */
  public static byte[] peerBinding(Channel channel) {
    return peer(channel).map(Tls::binding).orElse(new byte[0]);
  }

  /** The certificate that the other end showed, if any. */
  public static Optional<X509Certificate> peer(Channel channel) {
    SslHandler handler = channel.pipeline().get(SslHandler.class);
    try {
      return handler == null
          ? Optional.empty()
          : Optional.of((X509Certificate) handler.engine().getSession().getPeerCertificates()[0]);
    } catch (SSLPeerUnverifiedException none) {
      return Optional.empty();
    }
  }

  /** Loads a listener's certificates, blocking. Throws {@link ConfigException}. */
  public static Tls load(ListenerTls settings) {
    Pem.Identity identity = Pem.identity(settings.certFile(), settings.keyFile());
    SslContextBuilder builder = SslContextBuilder.forServer(identity.key(), identity.chain());
    if (settings.caFile() != null) {
      builder
          .trustManager(Authorities.load(settings.caFile(), settings.crlFile()))
          .clientAuth(
              switch (settings.clientCert()) {
                case NONE -> ClientAuth.NONE;
                case OPTIONAL -> ClientAuth.OPTIONAL;
                case REQUIRED -> ClientAuth.REQUIRE;
              });
    }
    return new Tls(builder, settings.minVersion(), binding(identity.chain().get(0)));
  }

  private static Tls load(BackendTls settings, boolean onJdk) {
    SslContextBuilder builder =
        SslContextBuilder.forClient()
            .sslProvider(onJdk ? SslProvider.JDK : null)
            .trustManager(ServerTrust.load(settings))
            .endpointIdentificationAlgorithm(
                settings.mode() == SslMode.VERIFY_FULL ? "HTTPS" : null);
    if (settings.cert() != null && settings.key() != null) {
      Pem.Identity identity = Pem.identity(settings.cert(), settings.key());
      builder.keyManager(identity.key(), identity.chain());
    }
    return new Tls(builder, settings.minVersion(), new byte[0]);
  }

  private static byte[] binding(X509Certificate certificate) {
    try {
      return TlsServerEndpoint.getChannelBindingHash(certificate);
    } catch (GeneralSecurityException signatureNamesNoHash) {
      return new byte[0];
    }
  }

  private static List<Path> present(@Nullable Path... files) {
    return Stream.of(files).filter(Objects::nonNull).toList();
  }
}
