package dev.carpool.admin.http;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.Settings;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.http.HttpServerRequest;
import io.vertx.core.net.HostAndPort;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.Base64;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Decides who may see the dashboard. Admin event loop only. */
final class Access {
  private static final Logger LOG = LoggerFactory.getLogger(Access.class);

  /** The answer to a request. */
  enum Decision {
    ALLOW,
    ASK_FOR_LOGIN,
    TOO_MANY_GUESSES,
    NO_LOGIN_CONFIGURED
  }

  private final Vertx vertx;
  private final Control control;

  Access(Vertx vertx, Control control) {
    this.vertx = vertx;
    this.control = control;
  }

  Future<Decision> decide(HttpServerRequest request) {
    Config config = control.config();
    Optional<String> user = config.get(Settings.HTTP_USER);
    Optional<Path> file = config.get(Settings.HTTP_PASSWORD_FILE);
    if (user.isEmpty() || file.isEmpty()) {
      // The peer's address proves nothing behind a sidecar proxy, so the listener itself must be
      // on loopback. The Host check stops a web page whose own name resolves to 127.0.0.1.
      HostAndPort host = request.authority();
      boolean local =
          isLoopback(config.get(Settings.HTTP_HOST)) && host != null && isLoopback(host.host());
      return Future.succeededFuture(local ? Decision.ALLOW : Decision.NO_LOGIN_CONFIGURED);
    }
    String header = request.getHeader("Authorization");
    if (header == null || !header.regionMatches(true, 0, "Basic ", 0, 6)) {
      return Future.succeededFuture(Decision.ASK_FOR_LOGIN);
    }
    // Read each time, so that a rotated password counts at once.
    return vertx
        .executeBlocking(() -> Files.readString(file.get()).strip())
        .onFailure(failure -> LOG.warn("cannot read http_password_file: {}", failure.toString()))
        .map(
            password -> {
              byte[] expected =
                  Base64.getEncoder().encode((user.get() + ":" + password).getBytes(UTF_8));
              byte[] given = header.substring(6).strip().getBytes(UTF_8);
              return !password.isEmpty() && MessageDigest.isEqual(given, expected)
                  ? Decision.ALLOW
                  : Decision.ASK_FOR_LOGIN;
            });
  }

  private static boolean isLoopback(String host) {
    InetAddress address = NetUtil.createInetAddressFromIpAddressString(host);
    return address == null ? host.equalsIgnoreCase("localhost") : address.isLoopbackAddress();
  }
}
