package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.snakeyaml.engine.v2.api.Dump;
import org.snakeyaml.engine.v2.api.DumpSettings;
import org.snakeyaml.engine.v2.common.FlowStyle;

/**
 * Translates pgbouncer.ini into Carpool's YAML. The result means what the original meant, or it has
 * {@link #problems} and does not load until somebody has dealt with them.
 */
public final class PgBouncerImport {
  private final ImportReport report = new ImportReport();
  private final ImportDraft top;
  private final Map<String, ImportDraft> databases = new LinkedHashMap<>();
  private final Map<String, ImportDraft> users = new LinkedHashMap<>();
  private final Map<String, ImportDraft> listeners;
  private final Map<Path, String> passwords;

  /**
   * Reads and translates a file. Blocks.
   *
   * @param passwordDirectory where the caller will write {@link #passwords}
   * @throws ConfigException if the file is not a valid pgbouncer.ini
   */
  public PgBouncerImport(Path file, @Nullable Path passwordDirectory) {
    IniFile ini = new IniFile(file, report);
    if (ini.section("databases").isEmpty()) {
      throw new ConfigException(file + ": no entry under [databases]");
    }
    IniKeys main = new IniKeys(ini.section("pgbouncer"), file + ", by default");
    ImportDraft global = new ImportDraft();
    ImportNetwork network = new ImportNetwork(ini, main, global, report);
    listeners = network.listeners();
    network.clientTls();
    network.serverTls();
    ImportLogins logins = new ImportLogins(ini, main, global, report);
    logins.method();
    logins.startupParameters();
    ImportLimits limits = new ImportLimits(main, global, report);
    peers(ini.section("peers"), global);
    ImportLeftovers.judge(main, report);

    ImportDatabases reader = new ImportDatabases(ini, main, limits, report, passwordDirectory);
    ini.section("databases")
        .forEach((name, line) -> databases.put(name, reader.read(line, global)));
    passwords = reader.passwords;
    main.finish(report);
    boolean forcesUsers =
        databases.values().stream().anyMatch(one -> one.get(Settings.BACKEND_USER).isPresent());
    top = hoist(global, reader, ini.section("databases").values().iterator().next());
    ini.section("users").values().forEach(line -> user(line, limits, forcesUsers));
    if (forcesUsers) {
      countedByClientName(main, "max_user_client_connections");
    }
    if (report.problems.isEmpty()) {
      crossCheck();
    }
  }

  /** The configuration, with the problems as a key that stops it loading, and notes as comments. */
  public String yaml() {
    Map<String, Object> yaml = new LinkedHashMap<>();
    if (!report.problems.isEmpty()) {
      yaml.put(YamlFile.UNRESOLVED, problems());
    }
    yaml.putAll(top.toYaml());
    yaml.put(SettingScope.DATABASE.section(), each(databases, ImportDraft::toYaml));
    yaml.put(SettingScope.USER.section(), each(users, ImportDraft::toYaml));
    yaml.put(SettingScope.LISTENER.section(), each(listeners, ImportDraft::toYaml));
    yaml.values().removeIf(Map.of()::equals);
    DumpSettings style =
        DumpSettings.builder().setDefaultFlowStyle(FlowStyle.BLOCK).setSplitLines(false).build();
    return new Dump(style).dumpToString(yaml)
        + (report.notes.isEmpty() ? "" : "\n# Not carried over, or different:\n")
        + report.notes.stream()
            .map(note -> "# - " + note.replaceAll("\\p{Cc}", " ") + "\n")
            .collect(Collectors.joining());
  }

  /** The lines whose meaning is not kept. */
  public List<String> problems() {
    return List.copyOf(report.problems);
  }

  /** How running Carpool will differ, in ways that leave the meaning alone. */
  public List<String> notes() {
    return List.copyOf(report.notes);
  }

  /** The password files that the configuration names, and what each must hold. */
  public Map<Path, String> passwords() {
    return Map.copyOf(passwords);
  }

  /** Makes the top level, which is Carpool's wildcard, and leaves entries only what differs. */
  private ImportDraft hoist(ImportDraft global, ImportDatabases reader, Entry first) {
    ImportDraft wildcard = databases.remove(ImportDatabases.WILDCARD);
    ImportDraft level = wildcard == null ? global : wildcard;
    if (wildcard == null) {
      // Not the default, which would be a server that the file never named.
      level.put(
          Settings.BACKEND,
          databases.values().iterator().next().section().value(Settings.BACKEND).text(),
          first);
      level.put(Settings.UNLISTED_DATABASES, "refuse", first);
    }
    reader
        .console(level, first)
        .ifPresent(
            console ->
                new TreeSet<>(Config.CONSOLE_NAMES).forEach(name -> databases.put(name, console)));
    databases.replaceAll((name, database) -> database.beneath(level));
    return level;
  }

  private void user(Entry line, ImportLimits limits, boolean forcesUsers) {
    IniKeys keys = IniFile.parameters(line);
    ImportDraft user = new ImportDraft();
    limits.user(keys, user);
    if (user.section().has(Settings.MAX_POOL_SIZE)
        && top.get(Settings.MIN_POOL_SIZE) > user.get(Settings.MAX_POOL_SIZE)) {
      user.put(Settings.MIN_POOL_SIZE, user.get(Settings.MAX_POOL_SIZE), line);
    }
    if (forcesUsers) {
      countedByClientName(keys, "max_user_client_connections");
      countedByClientName(keys, "client_idle_timeout");
    }
    keys.finish(report);
    if (line.key().equals(ImportDatabases.WILDCARD)) {
      report.note(line, "is left out: in [users] it is no wildcard");
    } else {
      users.put(line.key(), user);
    }
  }

  private void countedByClientName(IniKeys keys, String key) {
    keys.take(key)
        .filter(entry -> !entry.value().matches("0+|-.*"))
        .ifPresent(
            entry ->
                report.problem(
                    entry,
                    "goes by the client's name, but in Carpool by the user= of its database"));
  }

  private void peers(Map<String, Entry> lines, ImportDraft global) {
    List<String> addresses = new ArrayList<>();
    for (Entry line : lines.values()) {
      IniKeys keys = IniFile.parameters(line);
      String host = keys.take("host", "").value();
      String port = keys.take("port", "6432").value();
      keys.ignore(List.of("pool_size"));
      keys.finish(report);
      if (host.matches("[/@].*")) {
        report.note(line, "is a peer on this machine: one Carpool with more poolers replaces it");
      } else {
        addresses.add(ImportDatabases.address(host, port));
        global.putItems(Settings.CANCEL_PEERS, addresses, line.origin());
      }
    }
  }

  /** From the drafts and not the YAML, so that a broken rule names a line of the ini. */
  private void crossCheck() {
    try {
      var unused =
          new Config(
              top.section(),
              each(databases, ImportDraft::section),
              each(users, ImportDraft::section),
              each(listeners, ImportDraft::section),
              1);
    } catch (ConfigException e) {
      report.problems.add(String.valueOf(e.getMessage()));
    }
  }

  private static <T> Map<String, T> each(
      Map<String, ImportDraft> drafts, Function<ImportDraft, T> as) {
    Map<String, T> result = new LinkedHashMap<>();
    drafts.forEach((name, draft) -> result.put(name, as.apply(draft)));
    return result;
  }
}
