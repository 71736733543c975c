package dev.carpool.admin.http;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.core.http.HttpServerRequest;
import io.vertx.core.net.HostAndPort;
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
  private final Guesses guesses = new Guesses(System::nanoTime);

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
          HostPort.isLoopback(config.get(Settings.HTTP_HOST))
              && host != null
              && HostPort.isLoopback(host.host());
      return Future.succeededFuture(local ? Decision.ALLOW : Decision.NO_LOGIN_CONFIGURED);
    }
    String header = request.getHeader("Authorization");
    if (header == null || !header.regionMatches(true, 0, "Basic ", 0, 6)) {
      return Future.succeededFuture(Decision.ASK_FOR_LOGIN);
    }
    String address = request.remoteAddress().hostAddress();
    if (!guesses.mayTry(address)) {
      return Future.succeededFuture(Decision.TOO_MANY_GUESSES);
    }
    // Read each time, so that a rotated password counts at once.
    return vertx
        .executeBlocking(() -> Files.readString(file.get()).strip())
        .onFailure(failure -> LOG.warn("cannot read http_password_file: {}", failure.toString()))
        .map(password -> check(address, header.substring(6).strip(), user.get(), password));
  }

  private Decision check(String address, String given, String user, String password) {
    // Again, since any number of requests may have been waiting for the file.
    if (!guesses.mayTry(address)) {
      return Decision.TOO_MANY_GUESSES;
    }
    if (password.isEmpty()) {
      return Decision.ASK_FOR_LOGIN;
    }
    byte[] expected = Base64.getEncoder().encode((user + ":" + password).getBytes(UTF_8));
    if (MessageDigest.isEqual(given.getBytes(UTF_8), expected)) {
      guesses.right(address);
      return Decision.ALLOW;
    }
    guesses.wrong(address);
    return Decision.ASK_FOR_LOGIN;
  }
}
