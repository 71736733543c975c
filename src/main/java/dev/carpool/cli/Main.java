package dev.carpool.cli;

import dev.carpool.Carpool;
import dev.carpool.config.ConfigException;
import dev.carpool.config.Setting;
import dev.carpool.config.Spelling;
import dev.carpool.logging.LogLine;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import picocli.CommandLine;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.UnmatchedArgumentException;

/** The command line. Its model is built in code, as the flags come from the table of settings. */
public final class Main {

  private Main() {}

  public static void main(String[] args) {
    // YAML is UTF-8, whatever the locale.
    PrintWriter out = new PrintWriter(System.out, true, StandardCharsets.UTF_8);
    System.exit(commandLine(System.getenv()).setOut(out).execute(args));
  }

  static CommandLine commandLine(Map<String, String> environment) {
    CommandSpec spec = new RunCommand(environment).spec();
    spec.version("Carpool " + Carpool.VERSION)
        .addOption(
            OptionSpec.builder("-V", "--version")
                .versionHelp(true)
                .description("Print the version.")
                .build());
    Map<String, String> exitCodes = new LinkedHashMap<>();
    exitCodes.put(Integer.toString(ExitCode.OK), "Success, or a shutdown that was asked for.");
    exitCodes.put(Integer.toString(ExitCode.SOFTWARE), "Any other failure.");
    exitCodes.put(
        Integer.toString(ExitCode.USAGE), "A bad flag, variable or file, or a port in use.");
    spec.usageMessage()
        .commandListHeading("%nCommands:%n")
        .exitCodeListHeading("%nExit status:%n")
        .exitCodeList(exitCodes);
    spec.addSubcommand("check", new CheckCommand(environment).spec());
    spec.addSubcommand("import", new ImportCommand().spec());
    return new CommandLine(spec)
        .setExpandAtFiles(false)
        .setOverwrittenOptionsAllowed(true)
        .setUsageHelpWidth(100)
        .setUsageHelpLongOptionsMaxWidth(40)
        .setParameterExceptionHandler((e, args) -> badArguments(e))
        .setExecutionExceptionHandler(
            (e, command, parsed) ->
                fail(
                    command,
                    Objects.requireNonNullElse(e.getMessage(), e.toString()),
                    e instanceof ConfigException ? ExitCode.USAGE : ExitCode.SOFTWARE));
  }

  private static int badArguments(ParameterException e) {
    CommandSpec spec = e.getCommandLine().getCommandSpec();
    String message = e.getMessage();
    if (e instanceof UnmatchedArgumentException unmatched && !unmatched.getUnmatched().isEmpty()) {
      String typed = unmatched.getUnmatched().get(0);
      if (unmatched.isUnknownOption()) {
        String flag = typed.split("=", 2)[0];
        message =
            "unknown flag "
                + flag
                + "; the nearest valid one is "
                + Spelling.nearest(
                    flag, spec.options().stream().map(OptionSpec::longestName).toList());
      } else {
        message = "unexpected argument \"" + Setting.withoutPassword(typed) + "\"";
      }
    }
    return fail(
        e.getCommandLine(), message + " (see " + spec.qualifiedName() + " --help)", ExitCode.USAGE);
  }

  private static int fail(CommandLine command, String message, int status) {
    command.getErr().println("carpool: " + LogLine.escape(message));
    return status;
  }
}
