package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** Imports the lines of [databases]: where each leads, as whom, and with which settings. */
final class ImportDatabases {
  static final String WILDCARD = "*";

  private static final String DEFAULT_AUTH_QUERY =
      "SELECT rolname, CASE WHEN rolvaliduntil < now() THEN NULL ELSE rolpassword END FROM"
          + " pg_authid WHERE rolname = $1 AND rolcanlogin";

  /** The files that the import names, and the password that each must be given. */
  final Map<Path, String> passwords = new LinkedHashMap<>();

  private final IniFile ini;
  private final IniKeys main;
  private final ImportLimits limits;
  private final ImportReport report;
  private final @Nullable Path passwordDirectory;

  ImportDatabases(
      IniFile ini,
      IniKeys main,
      ImportLimits limits,
      ImportReport report,
      @Nullable Path passwordDirectory) {
    this.ini = ini;
    this.main = main;
    this.limits = limits;
    this.report = report;
    this.passwordDirectory = passwordDirectory;
    main.ignore(List.of("auth_user", "auth_query", "auth_dbname"));
  }

  /** All that holds for one line's database: its parameters, laid over the global keys. */
  ImportDraft read(Entry line, ImportDraft global) {
    IniKeys keys = IniFile.parameters(line);
    ImportDraft database = global.copy();
    if (Config.CONSOLE_NAMES.contains(line.key())) {
      report.problem(line, "is a name of Carpool's console: give the database another");
    }
    List<String> hosts = hosts(keys);
    if (hosts.stream().anyMatch(host -> host.matches("[@:].*"))) {
      report.problem(line, "needs a host, or a socket directory outside the abstract namespace");
    } else {
      database.putItems(Settings.BACKEND, hosts, line.origin());
    }
    Entry balance = keys.take("load_balance_hosts", "round-robin");
    if (hosts.size() > 1) {
      // PgBouncer knows nothing of roles or lag.
      database.put(Settings.BACKEND_TARGET, "any", line);
      database.put(Settings.BACKEND_MAX_LAG, 0, line);
      if (balance.value().equalsIgnoreCase("disable")) {
        report.problem(balance, "stays on one host until it fails: choose a backend_target");
      } else {
        report.note(line, "is spread over one primary and its standbys; other hosts are not used");
      }
    }
    keys.take("dbname")
        .ifPresent(
            name -> {
              if (line.key().equals(WILDCARD)) {
                report.problem(
                    name, "leads every name to one database: list the names that clients use");
              } else if (!name.value().equals(line.key())) {
                database.put(Settings.NAME, name.value(), name);
              }
            });
    role(line, keys, database);
    lookup(line, keys, hosts, database);
    sessionSettings(line, keys, database);
    limits.database(keys, database);
    keys.finish(report);
    return database;
  }

  /**
   * The console's entry, if the top level would look its users up otherwise than PgBouncer does: by
   * the global keys alone, and only with an auth_dbname.
   */
  Optional<ImportDraft> console(ImportDraft top, Entry source) {
    ImportDraft console = top.copy();
    Entry line =
        main.take("auth_user")
            .flatMap(user -> main.take("auth_dbname"))
            .flatMap(this::lineOf)
            .orElse(null);
    if (line != null) {
      List<String> hosts = hosts(IniFile.parameters(line));
      console.putItems(Settings.BACKEND, hosts, line.origin());
      lookup(line, new IniKeys(Map.of(), line.origin()), hosts, console);
    } else if (top.get(Settings.AUTH_DATABASE).isPresent()) {
      console.put(Settings.AUTH_QUERY, "", source);
    }
    return Optional.of(console).filter(entry -> !entry.beneath(top).toYaml().isEmpty());
  }

  private Optional<Entry> lineOf(Entry name) {
    Map<String, Entry> lines = ini.section("databases");
    return Optional.ofNullable(lines.getOrDefault(name.value(), lines.get(WILDCARD)));
  }

  private List<String> hosts(IniKeys keys) {
    Entry named = keys.take("host").orElseGet(() -> main.take("unix_socket_dir", "/tmp"));
    String port = keys.take("port", "5432").value();
    List<String> hosts =
        named.key().equals("host") || named.value().matches("@.*|")
            ? named.items()
            : List.of(ini.locate(named).toString());
    return (hosts.isEmpty() ? List.of("") : hosts)
        .stream().map(host -> address(host, port)).toList();
  }

  static String address(String host, String port) {
    return (host.contains(":") && !host.matches("[/@].*") ? "[" + host + "]" : host) + ":" + port;
  }

  private void role(Entry line, IniKeys keys, ImportDraft database) {
    Entry user = keys.take("user").orElse(null);
    Entry password = keys.take("password").orElse(null);
    if (user == null) {
      return;
    }
    database.put(Settings.BACKEND_USER, user.value(), user);
    if (password == null) {
      return;
    }
    if (password.value().matches("md5[0-9a-f]{32}|SCRAM-SHA-256\\$.*")) {
      report.problem(password, "is a hash: put the password itself in a backend_password_file");
    } else if (passwordDirectory == null) {
      report.problem(password, "is never printed: import with --password-dir to put it in a file");
    } else {
      Path file =
          passwordDirectory
              .toAbsolutePath()
              .resolve(
                  line.key().replaceAll("[^\\w-]", "_")
                      + "."
                      + (passwords.size() + 1)
                      + ".password");
      passwords.put(file, password.value());
      database.put(Settings.BACKEND_PASSWORD_FILE, file, password);
    }
  }

  private void lookup(Entry line, IniKeys keys, List<String> hosts, ImportDraft database) {
    Entry user = inherited(keys, "auth_user").orElse(null);
    Optional<Entry> query = inherited(keys, "auth_query");
    Optional<Entry> alias = inherited(keys, "auth_dbname");
    if (user == null) {
      if (database.get(Settings.AUTH_FILE).isEmpty()) {
        report.problem(line, "has neither auth_file nor auth_user to check its clients by");
      }
      return;
    }
    database.put(Settings.AUTH_USER, user.value(), user);
    database.put(
        Settings.AUTH_QUERY,
        query.map(Entry::value).orElse(DEFAULT_AUTH_QUERY),
        query.orElse(user));
    database.put(
        Settings.AUTH_DATABASE,
        alias.map(name -> authDatabase(name, hosts)).orElse(""),
        alias.orElse(user));
  }

  /** PgBouncer takes auth_dbname as a client's name for a database, and Carpool as the server's. */
  private String authDatabase(Entry alias, List<String> hosts) {
    Entry line = lineOf(alias).orElse(null);
    if (line == null) {
      report.problem(alias, "is not in [databases]");
      return alias.value();
    }
    IniKeys keys = IniFile.parameters(line);
    if (!hosts(keys).equals(hosts)) {
      report.problem(
          alias, "is on another server, and Carpool runs auth_query on each database's own");
    }
    return keys.take("dbname", alias.value()).value();
  }

  private Optional<Entry> inherited(IniKeys keys, String key) {
    return keys.take(key).or(() -> main.take(key));
  }

  private void sessionSettings(Entry line, IniKeys keys, ImportDraft database) {
    Map<String, String> settings = new LinkedHashMap<>();
    for (String name : List.of("client_encoding", "datestyle", "timezone", "application_name")) {
      keys.take(name).ifPresent(entry -> settings.put(name, entry.value()));
    }
    keys.take("connect_query")
        .ifPresent(
            query ->
                ConnectQuery.settings(query.value())
                    .ifPresentOrElse(
                        settings::putAll,
                        () ->
                            report.problem(
                                query,
                                "is more than plain SETs: write session_settings, or use a login trigger")));
    if (!settings.isEmpty()) {
      database.putItems(
          Settings.SESSION_SETTINGS,
          settings.entrySet().stream().map(one -> one.getKey() + "=" + one.getValue()).toList(),
          line.origin());
    }
  }
}
