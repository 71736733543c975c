package dev.carpool.login;

import dev.carpool.auth.Hba;
import dev.carpool.auth.HbaRule;
import dev.carpool.auth.Peer;
import dev.carpool.config.AuthType;
import dev.carpool.config.ClientCert;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.ListenerTls;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.config.TlsMode;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.protocol.StartupAuth;
import dev.carpool.protocol.StartupPacket;
import dev.carpool.protocol.StartupPacket.Startup;
import dev.carpool.protocol.StartupSettings;
import dev.carpool.session.Parameters;
import dev.carpool.transport.Handshake;
import dev.carpool.transport.ProxyHeader;
import dev.carpool.transport.Tls;
import io.netty.channel.Channel;
import io.netty.channel.unix.Errors.NativeIoException;
import io.netty.handler.ssl.NotSslRecordException;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import java.io.EOFException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.SocketAddress;
import java.net.SocketException;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ClosedChannelException;
import java.util.Map;
import java.util.function.Consumer;
import javax.net.ssl.SSLException;
import org.jspecify.annotations.Nullable;

/** One client's login, from its first byte to its admission. Owned by the channel's event loop. */
final class Attempt {
  private final Channel channel;
  private final Handshake wire;
  private final Security security;
  private final Security.ListenerRules listenerRules;
  private final LoginServices services;

  /** The refusal for a client that connected after Carpool began to stop. */
  private final @Nullable PgError tooLate;

  private final Consumer<Attempt> onEnd;
  private final StartupReader startupReader;
  private final long arrived = System.nanoTime();
  private final Consumer<PgError> evict = this::refuse;
  private SocketAddress address;
  private long heldBytes;
  private boolean cancelling;
  private boolean over;

  Attempt(
      Channel channel,
      Security security,
      String listener,
      LoginServices services,
      @Nullable PgError tooLate,
      Consumer<Attempt> onEnd) {
    this.channel = channel;
    this.tooLate = tooLate;
    this.security = security;
    this.services = services;
    this.onEnd = onEnd;
    listenerRules = security.listenerRules(listener);
    wire = new Handshake(channel, 2 * StartupAuth.MAX_PASSWORD);
    startupReader = new StartupReader(wire, listenerRules, services.handshakes());
    address =
        channel.remoteAddress() instanceof InetSocketAddress tcp
            ? tcp
            : UnixDomainSocketAddress.of(String.valueOf(channel.localAddress()));
  }

  void start() {
    wire.onRead(this::hold);
    channel.config().setAutoRead(true);
    wire.ended().onFailure(this::refuse);
    InetAddress peer = ip(address);
    boolean proxied =
        peer != null
            && listenerRules.config().proxyProtocolFrom().stream()
                .anyMatch(block -> block.contains(peer));
    (proxied ? ProxyHeader.read(wire) : Future.succeededFuture(address))
        .compose(
            real -> {
              address = real instanceof InetSocketAddress ? real : address;
              return startupReader.read();
            })
        .compose(
            packet ->
                packet instanceof StartupPacket.Cancel request
                    ? cancel(request.key())
                    : logIn((Startup) packet))
        .onFailure(this::refuse);
  }

  /** Whether it connected before Carpool began to stop. */
  boolean isInTime() {
    return tooLate == null;
  }

  /** The time since the client connected. */
  long age(long now) {
    return now - arrived;
  }

  /** How long the client has owed its next message; zero if the next move is Carpool's. */
  long keptWaiting(long now) {
    return wire.keptWaiting(now);
  }

  /** Tells the client and the log why, and closes the connection. Does nothing a second time. */
  void refuse(Throwable cause) {
    if (!end()) {
      return;
    }
    // Health checks connect and leave, and so does psql before it prompts for a password.
    if (!cancelling && !clientLeft(cause)) {
      Refusal refusal = cause instanceof Refusal own ? own : classify(explain(cause));
      services.log().refused(client(), String.valueOf(refusal.getMessage()));
      services.target().refused(refusal.reason());
      wire.send(refusal.error()::write);
    }
    wire.abort(cause);
    var unused = channel.close();
  }

  private boolean end() {
    if (over) {
      return false;
    }
    over = true;
    services.large().release(evict);
    onEnd.accept(this);
    return true;
  }

  private void hold(long bytes) {
    heldBytes += bytes;
    if (!over) {
      services.large().hold(evict, heldBytes);
    }
  }

  private Future<Void> cancel(byte[] key) {
    // A cancel gets no reply of any kind, and counts even if its sender leaves at once.
    cancelling = true;
    return services.target().cancel(key).andThen(done -> refuse(new EOFException()));
  }

  private Future<Void> logIn(Startup startup) {
    if (tooLate != null && !Config.CONSOLE_NAMES.contains(startup.database())) {
      throw tooLate;
    }
    hold(Parameters.weigh(startup.settings()) + 64L * startup.extensions().size());
    Peer peer =
        new Peer(
            startup.user(),
            startup.database(),
            ip(address),
            startupReader.encrypted(),
            Tls.peer(channel).orElse(null),
            startup.replication() != null && !startup.replication().equals("database"));
    requireTls(peer);
    return services
        .versions()
        .agree(startup, security.config())
        .compose(
            minor -> {
              if (minor < startup.minorVersion() || !startup.extensions().isEmpty()) {
                wire.write(out -> StartupAuth.negotiateVersion(out, minor, startup.extensions()));
              }
              return authenticate(peer, method(listenerRules.rules(), peer))
                  .compose(proof -> admit(startup, minor, proof));
            });
  }

  /** A listener that demands a certificate demands TLS too, or plain text would get round it. */
  private void requireTls(Peer peer) {
    ListenerTls tls = listenerRules.config().tls();
    if (tls == null || peer.tls() || peer.address() == null) {
      return;
    }
    if (tls.mode() == TlsMode.REQUIRED || tls.clientCert() == ClientCert.REQUIRED) {
      String setting = tls.mode() == TlsMode.REQUIRED ? "tls_mode" : "tls_client_cert";
      throw new Refusal(
          RefusalReason.TLS_REQUIRED,
          PgError.fatal(
              SqlState.INVALID_AUTHORIZATION, "TLS is required (" + setting + " is required)"));
    }
  }

  private AuthType method(Hba hba, Peer peer) {
    HbaRule rule =
        hba.match(peer)
            .orElseThrow(
                () -> new Refusal(RefusalReason.HBA, denied("no hba_file entry for", peer)));
    if (rule.method() == null) {
      throw new Refusal(
          RefusalReason.HBA, denied("hba_file rejects connection for", peer), rule.origin());
    }
    if (!rule.acceptsCertificate(peer)) {
      String message =
          peer.certificate() == null
              ? "connection requires a valid client certificate"
              : "certificate authentication failed for user \"" + peer.user() + "\"";
      throw new Refusal(
          RefusalReason.CERTIFICATE,
          PgError.fatal(SqlState.INVALID_AUTHORIZATION, message),
          rule.origin());
    }
    return rule.method();
  }

  private PgError denied(String verdict, Peer peer) {
    return PgError.fatal(
        SqlState.INVALID_AUTHORIZATION,
        "%s host \"%s\", user \"%s\", %s, %s"
            .formatted(
                verdict,
                host(),
                peer.user(),
                peer.physicalReplication() ? "replication" : "database \"" + peer.database() + "\"",
                peer.tls() ? "SSL encryption" : "no encryption"));
  }

  private Future<Authentication.Proof> authenticate(Peer peer, AuthType method) {
    // Behind a proxy, both legs must be local.
    boolean local = isLocal(address) && isLocal(channel.remoteAddress());
    return new Authentication(new Prompts(wire, startupReader.binding()), security, services, peer)
        .run(method, local);
  }

  private Future<Void> admit(Startup startup, int minor, Authentication.Proof proof) {
    if (over) {
      return Future.succeededFuture();
    }
    Config config = security.config();
    String role = config.backendUser(startup.database()).orElse(startup.user());
    PoolConfig pool = config.pool(startup.database(), role);
    Map<String, String> settings =
        StartupSettings.of(
            startup,
            config.sessionSettings(startup.database(), role),
            pool.ignoreStartupParameters()::contains,
            config.keptOptions(startup.database(), role));
    if (config.get(Settings.APPLICATION_NAME_ADD_HOST)) {
      settings.put("application_name", withClient(settings.getOrDefault("application_name", "")));
    }
    hold(Parameters.weigh(settings.entrySet()));
    Login login =
        new Login(
            role,
            startup.database(),
            settings,
            startup.replication(),
            minor,
            proof.credential(pool),
            proof.provenByBackend(),
            address,
            startupReader.encrypted(),
            listenerRules.config().name());
    return services.throttle().admit(login, wire.ended()).onSuccess(this::enter).mapEmpty();
  }

  private void enter(Admitted admitted) {
    if (channel.isActive() && end()) {
      wire.write(out -> StartupAuth.request(out, StartupAuth.OK, ""));
      admitted.start(channel, wire.finish());
    } else {
      admitted.abandon();
    }
  }

  /**
   * Appends the client's address to an application name. PostgreSQL keeps 63 bytes, so the name is
   * cut to fit, or a long one could end in a forged address.
   */
  private String withClient(String name) {
    if (name.isEmpty()) {
      return client();
    }
    String suffix = " - " + client();
    String printable = name.replaceAll("[^ -~]", "?");
    int room = StartupPacket.MAX_NAME - suffix.length();
    return printable.substring(0, Math.min(printable.length(), room)) + suffix;
  }

  private String host() {
    InetAddress ip = ip(address);
    return ip == null ? "[local]" : NetUtil.toAddressString(ip);
  }

  private String client() {
    return address instanceof InetSocketAddress tcp
        ? new HostPort(host(), tcp.getPort()).toString()
        : host();
  }

  private static @Nullable InetAddress ip(SocketAddress address) {
    return address instanceof InetSocketAddress tcp ? tcp.getAddress() : null;
  }

  private static boolean isLocal(SocketAddress address) {
    InetAddress ip = ip(address);
    return ip == null || ip.isLoopbackAddress();
  }

  private static boolean clientLeft(Throwable cause) {
    return cause instanceof EOFException
        || cause instanceof ClosedChannelException
        || cause instanceof SocketException
        || cause instanceof NativeIoException;
  }

  private static Refusal classify(PgError error) {
    return new Refusal(RefusalReason.of(error), error);
  }

  private static PgError explain(Throwable cause) {
    Throwable tls = cause instanceof SSLException ? cause : cause.getCause();
    if (tls instanceof SSLException) {
      // The message for a record that is not TLS is a dump of it, and it may hold a password.
      String reason = tls instanceof NotSslRecordException ? "not TLS" : tls.getMessage();
      return PgError.violation("TLS failed: " + reason);
    }
    return cause instanceof ProtocolException
        ? PgError.violation(String.valueOf(cause.getMessage()))
        : PgError.from(cause).asFatal();
  }
}
