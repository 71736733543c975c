package dev.carpool.admin;

import dev.carpool.admin.console.Console;
import dev.carpool.admin.http.Routes;
import dev.carpool.admin.metrics.Metrics;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.transport.Transports;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.VerticleBase;
import io.vertx.core.http.HttpConnection;
import io.vertx.core.http.HttpServer;
import io.vertx.core.http.HttpServerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.LinkedHashSet;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/** Serves operators from an event loop of its own, so that watching the poolers slows none. */
public final class AdminVerticle extends VerticleBase {
  private static final int MAX_HTTP_CONNECTIONS = 256;

  /** Longer than the usual scrape intervals, so that Prometheus keeps its connection. */
  private static final int HTTP_IDLE_SECONDS = 75;

  private final Control control;
  private final Metrics metrics;
  private final String version;
  private final Monitor monitor;
  private final Set<HttpConnection> connections = new LinkedHashSet<>();
  private volatile @Nullable Console console;
  private volatile @Nullable HttpServer server;

  public AdminVerticle(Control control, Metrics metrics, String version) {
    this.control = control;
    this.metrics = metrics;
    this.version = version;
    monitor = new Monitor(control, System::nanoTime, metrics::lag);
    metrics.report(monitor, control, version);
  }

  @Override
  public Future<?> start() {
    console = new Console(context, control, monitor, version);
    monitor.subscribe();
    vertx.setPeriodic(1000, timer -> monitor.probe());
    return Future.succeededFuture();
  }

  /**
   * Opens the HTTP port. Call it once started, on a thread that may block.
   *
   * @param replacing whether the process that this one replaces may have the port open
   */
  public Future<?> listen(boolean replacing) {
    Config config = control.config();
    HostPort address = new HostPort(config.get(Settings.HTTP_HOST), config.get(Settings.HTTP_PORT));
    boolean shareable = config.get(Settings.TAKEOVER_DIR).isPresent();
    HttpServerOptions options =
        new HttpServerOptions()
            .setHttp2ClearTextEnabled(false)
            .setIdleTimeout(HTTP_IDLE_SECONDS)
            .setReusePort(shareable);
    return (shareable && !replacing ? checkFree(address) : Future.succeededFuture())
        .compose(free -> Transports.on(context, () -> listen(options, address)))
        .recover(
            failure ->
                Future.failedFuture(
                    new ConfigException(
                        "cannot listen for HTTP on "
                            + address
                            + " (http_host, http_port): "
                            + failure.getMessage(),
                        failure)));
  }

  /** Leaves the HTTP port to a successor, once the requests in progress have been answered. */
  public Future<?> stopListening() {
    return Objects.requireNonNull(server).shutdown(1, TimeUnit.SECONDS);
  }

  private Future<HttpServer> listen(HttpServerOptions options, HostPort address) {
    return vertx
        .createHttpServer(options)
        .connectionHandler(this::admit)
        .requestHandler(new Routes(vertx, control, monitor, metrics, version))
        .listen(address.port(), address.host())
        .andThen(listening -> server = listening.result());
  }

  /** A port that can be shared with a successor would also be shared by accident. */
  private static Future<Void> checkFree(HostPort address) {
    try (Socket probe = new Socket()) {
      probe.setReuseAddress(true);
      probe.bind(new InetSocketAddress(address.host(), address.port()));
      return Future.succeededFuture();
    } catch (IOException e) {
      return Future.failedFuture(e);
    }
  }

  /** At the limit the oldest connection goes, so that idle sockets cannot lock the probes out. */
  private void admit(HttpConnection connection) {
    if (connections.size() >= MAX_HTTP_CONNECTIONS) {
      HttpConnection oldest = connections.iterator().next();
      connections.remove(oldest);
      oldest.close();
    }
    connections.add(connection);
    connection.closeHandler(unused -> connections.remove(connection));
  }

  /** The console, once started. */
  public Console console() {
    return Objects.requireNonNull(console);
  }

  /** The admin event loop's context, once started. */
  public Context context() {
    return context;
  }

  /** The HTTP port, once it is open. */
  public int port() {
    return Objects.requireNonNull(server).actualPort();
  }
}
