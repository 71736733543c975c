package dev.carpool.cli;

import dev.carpool.auth.AuthFile;
import dev.carpool.auth.Hba;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.PgBouncerImport;
import dev.carpool.config.Settings;
import dev.carpool.logging.LogLine;
import dev.carpool.login.Security;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Model.PositionalParamSpec;

/** {@code carpool import pgbouncer.ini}: prints the equivalent YAML. Main thread. */
final class ImportCommand implements Callable<Integer> {
  private final PositionalParamSpec file = CommandSpecs.file("The pgbouncer.ini.");
  private final OptionSpec passwordDirectory =
      OptionSpec.builder("--password-dir")
          .type(Path.class)
          .paramLabel("DIR")
          .description("Write each password= of [databases] to a file in this directory.")
          .build();
  private final CommandSpec spec =
      CommandSpecs.command(
          this,
          "import",
          "Print the YAML equivalent of a pgbouncer.ini, or fail and name the lines that have none.");

  ImportCommand() {
    spec.addPositional(file).addOption(passwordDirectory);
  }

  CommandSpec spec() {
    return spec;
  }

  @Override
  public Integer call() {
    PgBouncerImport result = new PgBouncerImport(file.getValue(), passwordDirectory.getValue());
    for (Map.Entry<Path, String> password : result.passwords().entrySet()) {
      save(password.getKey(), password.getValue() + "\n");
    }
    String yaml = result.yaml();
    spec.commandLine().getOut().append(yaml).flush();
    result.problems().forEach(this::say);
    if (!result.problems().isEmpty()) {
      throw new ConfigException("the output needs an edit before use: it does not mean the same");
    }
    checkFiles(ConfigLoader.parse(yaml));
    if (!result.notes().isEmpty()) {
      say("read the " + result.notes().size() + " note(s) at the end of the output");
    }
    return ExitCode.OK;
  }

  /** Carpool goes on using PgBouncer's files, and may not take all that is in them. */
  private void checkFiles(Config config) {
    config.get(Settings.HBA_FILE).ifPresent(Hba::load);
    config.get(Settings.AUTH_FILE).filter(Files::isReadable).ifPresent(AuthFile::load);
    List<Path> absent = config.files().stream().filter(path -> !Files.isReadable(path)).toList();
    absent.forEach(path -> say(path + " cannot be read here: run check where it can"));
    if (absent.isEmpty()) {
      Security.load(config);
    }
  }

  private static void save(Path path, String text) {
    try {
      if (!Files.exists(path)) {
        Files.createDirectories(path.resolveSibling(""));
        Files.createFile(
            path,
            PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
        Files.writeString(path, text);
      } else if (!Files.readString(path).equals(text)) {
        throw new ConfigException(path + ": exists, with another password");
      }
    } catch (IOException e) {
      throw new ConfigException(path + ": cannot be written: " + e, e);
    }
  }

  private void say(String text) {
    spec.commandLine().getErr().println("carpool: " + LogLine.escape(text));
  }
}
