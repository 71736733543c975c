package dev.carpool.cli;

import dev.carpool.Carpool;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.logging.Logging;
import dev.carpool.pooler.Operations;
import dev.carpool.reload.ReloadMetrics;
import dev.carpool.reload.Reloader;
import java.util.concurrent.CompletableFuture;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import picocli.CommandLine.ExitCode;

/** The life of the process: start, reload on demand, and stop at a signal. Main thread. */
final class Daemon {
  private static final Logger LOG = LoggerFactory.getLogger(Daemon.class);

  /** What shells report for a process that SIGINT ended. */
  private static final int INTERRUPTED = 130;

  private Daemon() {}

  /** Runs until asked to stop, and returns the exit status. */
  static int run(ConfigLoader loader) {
    try (Reloader reloader = new Reloader(loader)) {
      Logging.apply(reloader.config());
      Runtime.getRuntime().addShutdownHook(new Thread(Logging::stop, "carpool-log-flush"));
      loader
          .ignoredVariables()
          .forEach(name -> LOG.warn("ignoring {}, which is not a setting", name));
      CompletableFuture<String> stop = handleSignals(reloader);
      Carpool carpool =
          Carpool.start(
              reloader.config(),
              new Operations.Owner(
                  reloader::reloadNow, () -> stop.complete("SHUTDOWN on the console")));
      try {
        ReloadMetrics.register(reloader, carpool.meters());
        reloader.watch(
            carpool.vertx(),
            Reloader.SCAN_PERIOD,
            config -> carpool.reload(config).onSuccess(done -> Logging.apply(config)));
        LOG.info(
            "Carpool {} is listening on {}, with {} pooler(s) and backend {}",
            Carpool.VERSION,
            new HostPort(reloader.config().listeners().get(0).host(), carpool.port()),
            reloader.config().poolers(),
            reloader.config().backend().hosts());
        LOG.info("shutting down: {}", stop.join());
        reloader.close();
        carpool.shutdown().await();
      } finally {
        carpool.close();
      }
      LOG.info("stopped");
      return ExitCode.OK;
    }
  }

  /** Installs the handlers, before start-up so that an early SIGHUP does not end the process. */
  private static CompletableFuture<String> handleSignals(Reloader reloader) {
    CompletableFuture<String> stop = new CompletableFuture<>();
    Signals.on("TERM", () -> stop.complete("SIGTERM"));
    Signals.on(
        "INT",
        () -> {
          // A second Ctrl-C means now. A second SIGTERM does not: supervisors often send two.
          if (!stop.complete("SIGINT")) {
            System.exit(INTERRUPTED);
          }
        });
    Signals.on(
        "HUP",
        () -> {
          // The outcome is logged and counted.
          var unused = reloader.reloadNow();
        });
    return stop;
  }
}
