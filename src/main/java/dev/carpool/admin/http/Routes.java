package dev.carpool.admin.http;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.carpool.admin.metrics.Metrics;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import io.vertx.core.Future;
import io.vertx.core.Handler;
import io.vertx.core.Vertx;
import io.vertx.core.http.HttpMethod;
import io.vertx.core.http.HttpServerRequest;
import io.vertx.core.http.HttpServerResponse;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Answers every HTTP request. Admin event loop only. */
public final class Routes implements Handler<HttpServerRequest> {
  private static final Logger LOG = LoggerFactory.getLogger(Routes.class);

  private static final String TEXT = "text/plain; charset=utf-8";
  private static final String SCRIPT = "text/javascript; charset=utf-8";
  private static final String POLICY =
      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
          + " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
          + " require-trusted-types-for 'script'";

  /** A pooler that has not answered for this long is stuck, not busy. */
  private static final Duration STUCK = Duration.ofSeconds(30);

  private record Reply(int status, String type, String body) {}

  private static final List<String> MODULES =
      List.of(
          "chart",
          "columns",
          "dashboard",
          "dom",
          "format",
          "health",
          "incidents",
          "overview",
          "page",
          "table");

  private final Map<String, Reply> assets = new HashMap<>();
  private final Control control;
  private final Monitor monitor;
  private final Metrics metrics;
  private final Access access;
  private final Status status;

  /** Reads the dashboard's files from the jar. */
  public Routes(Vertx vertx, Control control, Monitor monitor, Metrics metrics, String version) {
    this.control = control;
    this.monitor = monitor;
    this.metrics = metrics;
    access = new Access(vertx, control);
    status = new Status(monitor, control, version);
    assets.put("/", asset("index.html", "text/html; charset=utf-8"));
    assets.put("/dashboard.css", asset("dashboard.css", "text/css; charset=utf-8"));
    assets.put("/icon.svg", asset("icon.svg", "image/svg+xml"));
    MODULES.forEach(name -> assets.put("/" + name + ".js", asset(name + ".js", SCRIPT)));
  }

  private static Reply asset(String name, String type) {
    try (InputStream in = Routes.class.getResourceAsStream(name)) {
      return new Reply(
          200, type, new String(Objects.requireNonNull(in, name).readAllBytes(), UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void handle(HttpServerRequest request) {
    route(request)
        .onFailure(failure -> LOG.warn("HTTP request failed", failure))
        .otherwise(new Reply(500, TEXT, "failed; the log has the reason\n"))
        .onSuccess(reply -> send(request, reply));
  }

  private static void send(HttpServerRequest request, Reply reply) {
    HttpServerResponse response =
        request
            .response()
            .setStatusCode(reply.status())
            .putHeader("Content-Type", reply.type())
            .putHeader("X-Content-Type-Options", "nosniff")
            .putHeader("Cache-Control", "no-store");
    if (!reply.type().startsWith("text/plain")) {
      response.putHeader("Content-Security-Policy", POLICY);
    }
    if (reply.status() == 405) {
      response.putHeader("Allow", "GET, HEAD");
    }
    if (reply.status() == 401) {
      response.putHeader("WWW-Authenticate", "Basic realm=\"Carpool\", charset=\"UTF-8\"");
    }
    // Otherwise a client that pipelines requests and reads nothing would pile up replies here.
    if (response.writeQueueFull()) {
      request.connection().close();
    } else {
      response.end(reply.body());
    }
  }

  private Future<Reply> route(HttpServerRequest request) {
    if (!request.method().equals(HttpMethod.GET) && !request.method().equals(HttpMethod.HEAD)) {
      return text(405, "read-only");
    }
    String path = String.valueOf(request.path());
    return switch (path) {
      case "/metrics" ->
          monitor
              .refresh()
              .map(
                  unused ->
                      new Reply(200, "text/plain; version=0.0.4; charset=utf-8", metrics.scrape()));
      case "/healthz" ->
          monitor.silence().compareTo(STUCK) < 0 ? text(200, "ok") : text(503, "a pooler is stuck");
      case "/readyz" -> control.ready() ? text(200, "ok") : text(503, "starting or shutting down");
      case "/status.json" -> guarded(request, () -> status(request));
      default -> {
        Reply asset = assets.get(path);
        yield asset == null
            ? text(404, "not found")
            : guarded(request, () -> Future.succeededFuture(asset));
      }
    };
  }

  private Future<Reply> status(HttpServerRequest request) {
    Query query;
    try {
      query = new Query(request.params());
    } catch (IllegalArgumentException malformed) {
      return text(400, "malformed query");
    }
    return status.read(query).map(json -> new Reply(200, "application/json", json.encode()));
  }

  private Future<Reply> guarded(HttpServerRequest request, Supplier<Future<Reply>> reply) {
    return access
        .decide(request)
        .compose(
            decision ->
                switch (decision) {
                  case ALLOW -> reply.get();
                  case ASK_FOR_LOGIN -> text(401, "log in as http_user");
                  case TOO_MANY_GUESSES -> text(429, "too many wrong passwords; try again later");
                  case NO_LOGIN_CONFIGURED ->
                      text(
                          403,
                          "off loopback the dashboard needs a login: set http_user and"
                              + " http_password_file");
                });
  }

  private static Future<Reply> text(int status, String line) {
    return Future.succeededFuture(new Reply(status, TEXT, line + "\n"));
  }
}
