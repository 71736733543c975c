package dev.carpool.cli;

import dev.carpool.config.ConfigLoader;
import dev.carpool.config.Setting;
import dev.carpool.config.SettingScope;
import dev.carpool.config.Settings;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Model.OptionSpec;

/** {@code carpool [flags]}: runs the pooler until it is told to stop. Main thread. */
final class RunCommand implements Callable<Integer> {
  private final Map<String, String> environment;
  private final OptionSpec file =
      OptionSpec.builder("-c", "--config")
          .paramLabel("FILE")
          .type(String.class)
          .description(
              "A YAML file, watched for changes. Also " + ConfigLoader.CONFIG_VARIABLE + ".")
          .build();
  private final OptionSpec takeover =
      OptionSpec.builder("--takeover")
          .initialValue(false)
          .description(
              "Take the ports of the Carpool that has the same takeover_dir, which then drains.")
          .build();
  private final CommandSpec spec =
      CommandSpecs.command(
          this,
          "carpool",
          "A PostgreSQL connection pooler. --backend HOST:PORT is a complete set-up.",
          "",
          "Each flag is also a YAML key (max_pool_size) and a variable (CARPOOL_MAX_POOL_SIZE). A"
              + " flag beats a variable, which beats the file. A bare TIME is seconds; 500ms, 10m"
              + " and 1h work too.",
          "");

  RunCommand(Map<String, String> environment) {
    this.environment = environment;
    spec.addOption(file).addOption(takeover);
    Settings.in(SettingScope.GLOBAL).forEach(setting -> spec.addOption(option(setting)));
  }

  CommandSpec spec() {
    return spec;
  }

  @Override
  public Integer call() {
    return new Daemon().run(loader(), takeover.<Boolean>getValue());
  }

  private ConfigLoader loader() {
    Map<Setting<?>, String> flags = new LinkedHashMap<>();
    for (Setting<?> setting : Settings.in(SettingScope.GLOBAL)) {
      List<String> given = spec.findOption(setting.flag()).stringValues();
      if (!given.isEmpty()) {
        flags.put(
            setting, setting.isList() ? String.join(",", given) : given.get(given.size() - 1));
      }
    }
    String path =
        Objects.requireNonNullElse(
            file.getValue(), environment.getOrDefault(ConfigLoader.CONFIG_VARIABLE, ""));
    return new ConfigLoader(path.isEmpty() ? null : Path.of(path), environment, flags);
  }

  private static OptionSpec option(Setting<?> setting) {
    String help =
        setting.description()
            + (setting.label().equals("WORD") ? " It is " + setting.accepts() + "." : "")
            + (setting.defaultText().isEmpty() ? "" : " Default: " + setting.defaultText() + ".");
    OptionSpec.Builder option =
        OptionSpec.builder(setting.flag())
            .paramLabel(setting.label())
            .type(String.class)
            .description(help);
    return (setting.label().equals("BOOL") ? option.arity("0..1").fallbackValue("true") : option)
        .build();
  }
}
