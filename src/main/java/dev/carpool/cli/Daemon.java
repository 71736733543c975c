package dev.carpool.cli;

import dev.carpool.Carpool;
import dev.carpool.admin.snapshot.Shutdown;
import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.config.Settings;
import dev.carpool.logging.Logging;
import dev.carpool.pooler.Operations;
import dev.carpool.reload.ReloadMetrics;
import dev.carpool.reload.Reloader;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import picocli.CommandLine.ExitCode;

/** The life of the process: start, reload on demand, and stop at a signal. Main thread. */
final class Daemon {
  private static final Logger LOG = LoggerFactory.getLogger(Daemon.class);

  /** What shells report for a process that SIGINT ended. */
  private static final int INTERRUPTED = 130;

  private final CompletableFuture<String> stop = new CompletableFuture<>();
  private final AtomicBoolean hurry = new AtomicBoolean();

  /** Runs until asked to stop, and returns the exit status. */
  int run(ConfigLoader loader, boolean takesOver) {
    try (Reloader reloader = new Reloader(loader)) {
      Logging.apply(reloader.config());
      Runtime.getRuntime().addShutdownHook(new Thread(Logging::stop, "carpool-log-flush"));
      loader
          .ignoredVariables()
          .forEach(name -> LOG.warn("ignoring {}, which is not a setting", name));
      if (takesOver && reloader.config().get(Settings.TAKEOVER_DIR).isEmpty()) {
        throw new ConfigException("--takeover needs takeover_dir, in both processes");
      }
      handleSignals(reloader);
      Carpool carpool =
          Carpool.start(
              reloader.config(), new Operations.Owner(reloader::reloadNow, this::stop), takesOver);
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
        // The wait can be long, and a new backend or password must reach its clients too.
        carpool.shutdown(hurry::get).await();
        reloader.close();
      } finally {
        carpool.close();
      }
      LOG.info("stopped");
      return ExitCode.OK;
    }
  }

  /** Installs the handlers, before start-up so that an early SIGHUP does not end the process. */
  private void handleSignals(Reloader reloader) {
    Signals.on("TERM", () -> stop(Shutdown.WAIT_FOR_CLIENTS, "SIGTERM"));
    Signals.on(
        "INT",
        () -> {
          // A second Ctrl-C means now. A second SIGTERM does not: supervisors often send two.
          if (hurry.get()) {
            System.exit(INTERRUPTED);
          }
          stop(Shutdown.WAIT_FOR_SERVERS, "SIGINT");
        });
    Signals.on(
        "HUP",
        () -> {
          // The outcome is logged and counted.
          var unused = reloader.reloadNow();
        });
  }

  /** A stop that is under way can be hastened, but not slowed. */
  private void stop(Shutdown how, String why) {
    if (how == Shutdown.WAIT_FOR_SERVERS) {
      hurry.set(true);
    }
    stop.complete(
        why + (hurry.get() ? "; waiting for open transactions" : "; waiting for clients to leave"));
  }
}
