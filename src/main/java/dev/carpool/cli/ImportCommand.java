package dev.carpool.cli;

import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.PgBouncerImport;
import java.nio.file.Path;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Parameters;

/** {@code carpool import pgbouncer.ini}: prints the equivalent YAML. Main thread. */
@Command(
    name = "import",
    description = "Print the YAML equivalent of a pgbouncer.ini, and list what has none.")
final class ImportCommand extends CliCommand {
  @SuppressWarnings("NullAway.Init")
  @Parameters(paramLabel = "FILE", description = "The pgbouncer.ini.")
  Path file;

  @Override
  public Integer call() {
    PgBouncerImport result = new PgBouncerImport(file);
    String yaml = result.yaml();
    spec.commandLine().getOut().append(yaml).flush();
    if (!result.notes().isEmpty()) {
      spec.commandLine()
          .getErr()
          .println(
              "carpool: read the " + result.notes().size() + " note(s) at the end of the output");
    }
    try {
      ConfigLoader.parse(yaml);
    } catch (ConfigException e) {
      throw new ConfigException("the output needs an edit before use: " + e.getMessage(), e);
    }
    return ExitCode.OK;
  }
}
