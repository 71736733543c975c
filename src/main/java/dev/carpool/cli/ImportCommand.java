package dev.carpool.cli;

import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.PgBouncerImport;
import java.util.concurrent.Callable;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.PositionalParamSpec;

/** {@code carpool import pgbouncer.ini}: prints the equivalent YAML. Main thread. */
final class ImportCommand implements Callable<Integer> {
  private final PositionalParamSpec file = CommandSpecs.file("The pgbouncer.ini.");
  private final CommandSpec spec =
      CommandSpecs.command(
          this, "import", "Print the YAML equivalent of a pgbouncer.ini, and list what has none.");

  ImportCommand() {
    spec.addPositional(file);
  }

  CommandSpec spec() {
    return spec;
  }

  @Override
  public Integer call() {
    PgBouncerImport result = new PgBouncerImport(file.getValue());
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
