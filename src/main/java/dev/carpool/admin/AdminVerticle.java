package dev.carpool.admin;

import dev.carpool.admin.console.Console;
import dev.carpool.admin.http.Routes;
import dev.carpool.admin.metrics.Metrics;
import dev.carpool.admin.monitor.Monitor;
import dev.carpool.admin.snapshot.Control;
import dev.carpool.config.ConfigException;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.VerticleBase;
import io.vertx.core.http.HttpConnection;
import io.vertx.core.http.HttpServerOptions;
import java.util.LinkedHashSet;
import java.util.Objects;
import java.util.Set;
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
  private volatile int port;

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
    String host = control.config().get(Settings.HTTP_HOST);
    int wanted = control.config().get(Settings.HTTP_PORT);
    return vertx
        .createHttpServer(
            new HttpServerOptions()
                .setHttp2ClearTextEnabled(false)
                .setIdleTimeout(HTTP_IDLE_SECONDS))
        .connectionHandler(this::admit)
        .requestHandler(new Routes(vertx, control, monitor, metrics, version))
        .listen(wanted, host)
        .onSuccess(server -> port = server.actualPort())
        .recover(
            failure ->
                Future.failedFuture(
                    new ConfigException(
                        "cannot listen for HTTP on "
                            + new HostPort(host, wanted)
                            + " (http_host, http_port): "
                            + failure.getMessage(),
                        failure)));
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

  /** The HTTP port, once started. */
  public int port() {
    return port;
  }
}
