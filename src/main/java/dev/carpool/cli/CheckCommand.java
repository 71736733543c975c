package dev.carpool.cli;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.ListenerConfig;
import dev.carpool.logging.LogLine;
import dev.carpool.login.Security;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Model.PositionalParamSpec;

/** {@code carpool check FILE}: validates a config file without opening a socket. Main thread. */
final class CheckCommand implements Callable<Integer> {
  private final Map<String, String> environment;
  private final PositionalParamSpec file = CommandSpecs.file("The YAML file.");
  private final OptionSpec skipFiles =
      OptionSpec.builder("--skip-files")
          .initialValue(false)
          .description("Do not open the auth, HBA and TLS files that it names.")
          .build();
  private final OptionSpec print =
      OptionSpec.builder("--print")
          .initialValue(false)
          .description("Print every setting, as SHOW CONFIG would.")
          .build();
  private final CommandSpec spec =
      CommandSpecs.command(
          this, "check", "Validate a config file, with the CARPOOL_* variables applied.");

  CheckCommand(Map<String, String> environment) {
    this.environment = environment;
    spec.addPositional(file).addOption(skipFiles).addOption(print);
  }

  CommandSpec spec() {
    return spec;
  }

  @Override
  public Integer call() {
    Path path = file.getValue();
    Config config = new ConfigLoader(path, environment, Map.of()).load();
    if (!skipFiles.<Boolean>getValue()) {
      config.files().forEach(ConfigLoader::read);
      Security.load(config);
      for (ListenerConfig listener : config.listeners()) {
        Path directory = listener.unixSocketDir();
        if (directory != null && !Files.isDirectory(directory)) {
          throw new ConfigException(directory + ": unix_socket_dir is not a directory");
        }
      }
    }
    PrintWriter out = spec.commandLine().getOut();
    if (print.<Boolean>getValue()) {
      config
          .rows()
          .forEach(row -> out.println(LogLine.escape(row.key() + " = " + row.value()).strip()));
    } else {
      out.println(path + ": ok");
    }
    return ExitCode.OK;
  }
}
