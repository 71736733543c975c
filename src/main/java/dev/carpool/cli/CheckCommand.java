package dev.carpool.cli;

import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.logging.LogLine;
import dev.carpool.login.Security;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.Map;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code carpool check FILE}: validates a config file without opening a socket. Main thread. */
@Command(
    name = "check",
    description = "Validate a config file, with the CARPOOL_* variables applied.")
final class CheckCommand extends CliCommand {
  private final Map<String, String> environment;

  @SuppressWarnings("NullAway.Init")
  @Parameters(paramLabel = "FILE", description = "The YAML file.")
  Path path;

  @Option(
      names = "--skip-files",
      description = "Do not open the auth, HBA and TLS files that it names.")
  boolean skipFiles;

  @Option(names = "--print", description = "Print every setting, as SHOW CONFIG would.")
  boolean print;

  CheckCommand(Map<String, String> environment) {
    this.environment = environment;
  }

  @Override
  public Integer call() {
    Config config = new ConfigLoader(path, environment, Map.of()).load();
    if (!skipFiles) {
      config.files().forEach(ConfigLoader::read);
      Security.load(config);
    }
    PrintWriter out = spec.commandLine().getOut();
    if (print) {
      config
          .rows()
          .forEach(row -> out.println(LogLine.escape(row.key() + " = " + row.value()).strip()));
    } else {
      out.println(path + ": ok");
    }
    return ExitCode.OK;
  }
}
