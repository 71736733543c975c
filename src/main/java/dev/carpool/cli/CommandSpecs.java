package dev.carpool.cli;

import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.Model.PositionalParamSpec;

/** What the commands have in common. Picocli's annotations would slow the start by reflection. */
final class CommandSpecs {
  private CommandSpecs() {}

  /** A command with a description and {@code --help}. */
  static CommandSpec command(Callable<Integer> action, String name, String... description) {
    CommandSpec spec = CommandSpec.wrapWithoutInspection(action).name(name);
    spec.usageMessage().description(description).sortOptions(false).abbreviateSynopsis(true);
    return spec.addOption(
        OptionSpec.builder("-h", "--help").usageHelp(true).description("Print this help.").build());
  }

  /** A command's one required argument. */
  static PositionalParamSpec file(String description) {
    return PositionalParamSpec.builder()
        .paramLabel("FILE")
        .type(Path.class)
        .index("0")
        .arity("1")
        .required(true)
        .description(description)
        .build();
  }
}
