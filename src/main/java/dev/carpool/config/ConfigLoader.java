package dev.carpool.config;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Makes a {@link Config} from a file, variables and flags: a flag beats a variable, which beats the
 * file. Immutable. Every method throws {@link ConfigException} for bad input.
 */
public final class ConfigLoader {
  static final String PREFIX = "CARPOOL_";

  /** The variable that stands for {@code --config}. */
  public static final String CONFIG_VARIABLE = PREFIX + "CONFIG";

  /** What Kubernetes gives every pod for a Service whose name starts with "carpool". */
  private static final Pattern SERVICE_LINK =
      Pattern.compile(
          "\\w+_(SERVICE_(HOST|PORT\\w*)=.*|PORT_\\d+_(TCP|UDP|SCTP)\\w*=.*|PORT=(tcp|udp|sctp)://.*)");

  private final @Nullable Path file;
  private final Section overrides;
  private final List<String> ignoredVariables = new ArrayList<>();

  /** Checks the variables and flags; the file is not read until {@link #load()}. */
  public ConfigLoader(
      @Nullable Path file, Map<String, String> environment, Map<Setting<?>, String> flags) {
    this.file = file;
    Map<Setting<?>, Value<?>> values = new LinkedHashMap<>();
    new TreeMap<>(environment)
        .forEach(
            (variable, text) ->
                settingOf(variable, text)
                    .ifPresent(setting -> values.put(setting, parse(setting, text, variable))));
    flags.forEach((setting, text) -> values.put(setting, parse(setting, text, setting.flag())));
    this.overrides = new Section(values);
  }

  /** The configuration that this YAML text gives by itself. */
  public static Config parse(String yaml) {
    return new ConfigLoader(null, Map.of(), Map.of()).load(yaml.getBytes(StandardCharsets.UTF_8));
  }

  public Optional<Path> file() {
    return Optional.ofNullable(file);
  }

  /** The CARPOOL_ variables that are neither settings, misspelled settings nor Kubernetes' own. */
  public List<String> ignoredVariables() {
    return List.copyOf(ignoredVariables);
  }

  /** Reads the file, if there is one. Blocks. */
  public Config load() {
    return file == null
        ? new Config(overrides, Map.of(), Map.of(), Map.of(), cpus())
        : load(read(file));
  }

  /** Takes {@code content} as what the file holds. */
  public Config load(byte[] content) {
    // The link is not followed: a ConfigMap's real directory is deleted at each change.
    Path base = file == null ? Path.of("") : file.toAbsolutePath().resolveSibling("");
    YamlFile yaml = new YamlFile(content, file == null ? "config" : file.toString(), base);
    return new Config(
        yaml.top().with(overrides),
        yaml.entries(SettingScope.DATABASE),
        yaml.entries(SettingScope.USER),
        yaml.entries(SettingScope.LISTENER),
        cpus());
  }

  /** Reads a whole file, or throws with its name and the reason. Blocks. */
  public static byte[] read(Path file) {
    try {
      return Files.readAllBytes(file);
    } catch (NoSuchFileException e) {
      throw new ConfigException(file + ": no such file", e);
    } catch (AccessDeniedException e) {
      throw new ConfigException(file + ": permission denied", e);
    } catch (IOException e) {
      throw new ConfigException(file + ": cannot be read: " + e.getMessage(), e);
    }
  }

  private Optional<Setting<?>> settingOf(String variable, String text) {
    if (!variable.startsWith(PREFIX)
        || variable.equals(CONFIG_VARIABLE)
        || SERVICE_LINK.matcher(variable + "=" + text).matches()) {
      return Optional.empty();
    }
    String typed = variable.substring(PREFIX.length()).toLowerCase(Locale.ROOT);
    String nearest =
        Spelling.nearest(
            typed, Settings.in(SettingScope.GLOBAL).stream().map(Setting::name).toList());
    Setting<?> setting = Settings.named(nearest).orElseThrow();
    if (setting.variable().equals(variable)) {
      return Optional.of(setting);
    }
    // The environment is shared with scripts and images, which have their own CARPOOL_HOME or
    // CARPOOL_VERSION. Only a name that resembles a setting is surely a mistake.
    if (Spelling.distance(typed, nearest) * 2 < typed.length()) {
      throw new ConfigException(
          "unknown variable " + variable + "; the nearest valid one is " + setting.variable());
    }
    ignoredVariables.add(variable);
    return Optional.empty();
  }

  private static Value<?> parse(Setting<?> setting, String text, String origin) {
    return setting.parse(setting.type().items(text), Path.of(""), origin);
  }

  /** The JVM counts a container's CPU limit. */
  private static int cpus() {
    return Runtime.getRuntime().availableProcessors();
  }
}
