package dev.carpool.config;

import dev.carpool.config.IniFile.Entry;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Collectors;
import org.snakeyaml.engine.v2.api.Dump;
import org.snakeyaml.engine.v2.api.DumpSettings;
import org.snakeyaml.engine.v2.common.FlowStyle;

/** Translates pgbouncer.ini into Carpool's YAML, and says what it could not carry over. */
public final class PgBouncerImport {
  /** Keys whose value means the same in both programs. */
  private static final Map<String, Setting<?>> SAME =
      Map.ofEntries(
          Map.entry("listen_port", Settings.LISTEN_PORT),
          Map.entry("unix_socket_dir", Settings.UNIX_SOCKET_DIR),
          Map.entry("pool_mode", Settings.POOL_MODE),
          Map.entry("default_pool_size", Settings.MAX_POOL_SIZE),
          Map.entry("pool_size", Settings.MAX_POOL_SIZE),
          Map.entry("min_pool_size", Settings.MIN_POOL_SIZE),
          Map.entry("max_client_conn", Settings.MAX_CLIENT_CONNECTIONS),
          Map.entry("max_db_connections", Settings.MAX_DB_CONNECTIONS),
          Map.entry("max_user_connections", Settings.MAX_USER_CONNECTIONS),
          Map.entry("max_db_client_connections", Settings.MAX_DB_CLIENT_CONNECTIONS),
          Map.entry("max_user_client_connections", Settings.MAX_USER_CLIENT_CONNECTIONS),
          Map.entry("max_prepared_statements", Settings.MAX_PREPARED_STATEMENTS),
          Map.entry("ignore_startup_parameters", Settings.IGNORE_STARTUP_PARAMETERS),
          Map.entry("client_idle_timeout", Settings.CLIENT_CONNECTION_IDLE_TIMEOUT),
          Map.entry("client_login_timeout", Settings.LOGIN_TIMEOUT),
          Map.entry("server_idle_timeout", Settings.SERVER_CONNECTION_IDLE_TIMEOUT),
          Map.entry("server_connect_timeout", Settings.BACKEND_CONNECT_TIMEOUT),
          Map.entry("server_lifetime", Settings.SERVER_LIFETIME),
          Map.entry("query_wait_timeout", Settings.QUERY_WAIT_TIMEOUT),
          Map.entry("query_timeout", Settings.QUERY_TIMEOUT),
          Map.entry("idle_transaction_timeout", Settings.IDLE_TRANSACTION_TIMEOUT),
          Map.entry("auth_file", Settings.AUTH_FILE),
          Map.entry("auth_user", Settings.AUTH_USER),
          Map.entry("auth_query", Settings.AUTH_QUERY),
          Map.entry("auth_dbname", Settings.AUTH_DATABASE),
          Map.entry("admin_users", Settings.ADMIN_USERS),
          Map.entry("stats_users", Settings.STATS_USERS),
          Map.entry("application_name_add_host", Settings.APPLICATION_NAME_ADD_HOST),
          Map.entry("client_tls_cert_file", Settings.TLS_CERT_FILE),
          Map.entry("client_tls_key_file", Settings.TLS_KEY_FILE),
          Map.entry("client_tls_ca_file", Settings.TLS_CA_FILE),
          Map.entry("server_tls_sslmode", Settings.BACKEND_SSLMODE),
          Map.entry("server_tls_ca_file", Settings.BACKEND_SSLROOTCERT),
          Map.entry("server_tls_cert_file", Settings.BACKEND_SSLCERT),
          Map.entry("server_tls_key_file", Settings.BACKEND_SSLKEY),
          Map.entry("dbname", Settings.NAME));

  /** Limits that PgBouncer turns off at 0, and Carpool always has. */
  private static final Set<Setting<?>> NO_ZERO =
      Set.of(Settings.LOGIN_TIMEOUT, Settings.BACKEND_CONNECT_TIMEOUT, Settings.MAX_POOL_SIZE);

  /** Limits for which PgBouncer takes 0 in an entry to mean the global value. */
  private static final Set<Setting<?>> ZERO_INHERITS =
      Set.of(
          Settings.MAX_DB_CONNECTIONS,
          Settings.MAX_USER_CONNECTIONS,
          Settings.MAX_DB_CLIENT_CONNECTIONS,
          Settings.MAX_USER_CLIENT_CONNECTIONS);

  /** What to do instead, for keys that people rely on. */
  private static final Map<String, String> HINTS =
      Map.ofEntries(
          Map.entry("user", "clients log in to PostgreSQL as themselves"),
          Map.entry("password", "put it in a file named by backend_password_file"),
          Map.entry("reserve_pool_size", "add it to max_pool_size"),
          Map.entry("server_reset_query", "Carpool resets connections itself"),
          Map.entry("track_extra_parameters", "every parameter is tracked"),
          Map.entry("connect_query", "use ALTER ROLE or ALTER DATABASE ... SET"),
          Map.entry("so_reuseport", "raise poolers to use more cores"),
          Map.entry("peer_id", "list the replicas in cancel_peers"),
          Map.entry("logfile", "logs go to standard output"));

  private static final String DEFAULT_AUTH_QUERY =
      "SELECT rolname, CASE WHEN rolvaliduntil < now() THEN NULL ELSE rolpassword END FROM"
          + " pg_authid WHERE rolname = $1 AND rolcanlogin";

  private final Map<String, Object> top = new LinkedHashMap<>();
  private final List<String> notes = new ArrayList<>();

  /**
   * Reads and translates a file. Blocks.
   *
   * @throws ConfigException if the file is not a valid pgbouncer.ini
   */
  public PgBouncerImport(Path file) {
    IniFile ini = new IniFile(file);
    if (!ini.sectionNames().contains("pgbouncer") && !ini.sectionNames().contains("databases")) {
      throw new ConfigException(file + ": no [pgbouncer] or [databases] section");
    }
    // PgBouncer's defaults, where Carpool's would change what clients or the server see. Its limits
    // are per process and Carpool's are per pooler, hence the single pooler.
    top.put(Settings.POOLERS.name(), 1);
    top.put(Settings.POOL_MODE.name(), "session");
    top.put(Settings.MAX_POOL_SIZE.name(), 20);

    Map<String, Entry> main = new LinkedHashMap<>();
    ini.section("pgbouncer").forEach((key, entry) -> main.put(key.toLowerCase(Locale.ROOT), entry));
    main.values().removeIf(entry -> entry.value().isEmpty());
    listenAddress(main);
    clientTls(main);
    login(main);
    copy(main, SettingScope.GLOBAL, top);
    if (top.containsKey(Settings.BACKEND_SSLROOTCERT.name())) {
      top.putIfAbsent(Settings.BACKEND_SSLMODE.name(), "prefer");
    }
    databases(ini.section("databases"));
    users(ini.section("users"));
    for (String name : ini.sectionNames()) {
      if (!Set.of("pgbouncer", "databases", "users").contains(name)) {
        notes.add(
            "["
                + name
                + "] has no equivalent"
                + (name.equals("peers") ? ": list the replicas in cancel_peers" : ""));
      }
    }
  }

  /** The equivalent configuration, with the notes as comments at its end. */
  public String yaml() {
    DumpSettings style =
        DumpSettings.builder().setDefaultFlowStyle(FlowStyle.BLOCK).setSplitLines(false).build();
    return new Dump(style).dumpToString(top)
        + (notes.isEmpty() ? "" : "\n# Not carried over, or different:\n")
        + notes.stream()
            .map(note -> "# - " + note.replaceAll("\\p{Cc}", " ") + "\n")
            .collect(Collectors.joining());
  }

  /** What has no equivalent or behaves differently. Values are left out, as some are passwords. */
  public List<String> notes() {
    return List.copyOf(notes);
  }

  private void listenAddress(Map<String, Entry> main) {
    Entry addresses = main.remove("listen_addr");
    if (addresses != null) {
      String[] hosts = addresses.value().split(",", -1);
      put(top, Settings.LISTEN_HOST, hosts[0].strip(), addresses);
      if (hosts.length > 1) {
        note(addresses, "keeps its first address: add the others under listeners");
      }
    }
  }

  private void clientTls(Map<String, Entry> main) {
    Entry mode = main.remove("client_tls_sslmode");
    String value = mode == null ? "disable" : mode.value().toLowerCase(Locale.ROOT);
    if (mode == null || value.equals("disable")) {
      for (String key :
          List.of("client_tls_cert_file", "client_tls_key_file", "client_tls_ca_file")) {
        Optional.ofNullable(main.remove(key))
            .ifPresent(entry -> note(entry, "is left out, since client_tls_sslmode is disable"));
      }
      return;
    }
    switch (value) {
      case "allow", "prefer" -> top.put(Settings.TLS_MODE.name(), "optional");
      case "require" -> top.put(Settings.TLS_MODE.name(), "required");
      case "verify-ca", "verify-full" -> {
        top.put(Settings.TLS_MODE.name(), "required");
        top.put(Settings.TLS_CLIENT_CERT.name(), "required");
      }
      default ->
          throw new ConfigException(
              mode.origin() + ": unknown client_tls_sslmode \"" + value + "\"");
    }
  }

  private void login(Map<String, Entry> main) {
    Entry type = main.remove("auth_type");
    if (type != null) {
      String value = type.value().toLowerCase(Locale.ROOT);
      switch (value) {
        case "md5", "scram-sha-256", "cert" -> top.put(Settings.AUTH_TYPE.name(), value);
        case "plain" -> top.put(Settings.AUTH_TYPE.name(), "password");
        case "trust" -> {
          top.put(Settings.AUTH_TYPE.name(), value);
          note(type, "trust admits any role that PostgreSQL does, not only those in auth_file");
        }
        case "hba" ->
            Optional.ofNullable(main.remove("auth_hba_file"))
                .ifPresent(hba -> put(top, Settings.HBA_FILE, hba.value(), hba));
        case "any", "pam", "ldap" ->
            note(type, value + " has no equivalent: clients are asked for their password");
        default ->
            throw new ConfigException(type.origin() + ": unknown auth_type \"" + value + "\"");
      }
    }
    Optional.ofNullable(main.remove("auth_hba_file"))
        .ifPresent(entry -> note(entry, "is left out, since auth_type is not hba"));
    Entry user = main.get("auth_user");
    if (user != null) {
      top.put(Settings.AUTH_QUERY.name(), DEFAULT_AUTH_QUERY);
      note(user, "takes its password from auth_password_file");
      if (!main.containsKey("auth_dbname")) {
        note(
            user,
            "runs auth_query in auth_database, which defaults to postgres, not in the client's"
                + " database");
      }
    }
  }

  private void databases(Map<String, Entry> entries) {
    Map<String, Object> displaced = new LinkedHashMap<>();
    Entry wildcard = entries.remove("*");
    if (wildcard == null) {
      notes.add(
          "[databases] has no * entry, but Carpool passes unlisted databases to the top-level"
              + " backend: use hba_file to refuse them");
    } else {
      // The top level is Carpool's wildcard. Named databases must not inherit what it gains here.
      database(wildcard, SettingScope.GLOBAL)
          .forEach(
              (key, value) -> {
                displaced.put(
                    key,
                    top.getOrDefault(key, plain(Settings.named(key).orElseThrow().defaultText())));
                top.put(key, value);
              });
    }
    Map<String, Object> databases = new LinkedHashMap<>();
    entries.forEach(
        (name, entry) -> {
          Map<String, Object> database = database(entry, SettingScope.DATABASE);
          displaced.forEach(database::putIfAbsent);
          databases.put(name, database);
        });
    if (!databases.isEmpty()) {
      top.put(SettingScope.DATABASE.section(), databases);
    }
  }

  private Map<String, Object> database(Entry entry, SettingScope scope) {
    Map<String, Entry> parameters = IniFile.parameters(entry);
    String port = Optional.ofNullable(parameters.remove("port")).map(Entry::value).orElse("5432");
    String hosts = Optional.ofNullable(parameters.remove("host")).map(Entry::value).orElse("");
    if (hosts.isEmpty() || hosts.startsWith("/") || hosts.startsWith("@")) {
      note(entry, "used a Unix socket; Carpool connects to 127.0.0.1");
      hosts = "127.0.0.1";
    } else if (hosts.contains(",")) {
      note(
          entry,
          "was balanced over its hosts; Carpool uses the primary unless backend_target says"
              + " otherwise");
    }
    String backend =
        Arrays.stream(hosts.split(",", -1))
            .map(String::strip)
            .map(host -> (host.contains(":") ? "[" + host + "]" : host) + ":" + port)
            .collect(Collectors.joining(", "));
    Map<String, Object> database = new LinkedHashMap<>();
    put(database, Settings.BACKEND, backend, entry);
    Optional.ofNullable(parameters.remove("auth_user"))
        .ifPresent(user -> note(user, "can only be set at the top level"));
    copy(parameters, scope, database);
    return database;
  }

  private void users(Map<String, Entry> entries) {
    Map<String, Object> users = new LinkedHashMap<>();
    entries.forEach(
        (name, entry) -> {
          Map<String, Object> user = new LinkedHashMap<>();
          copy(IniFile.parameters(entry), SettingScope.USER, user);
          if (!user.isEmpty()) {
            users.put(name, user);
          }
        });
    if (!users.isEmpty()) {
      top.put(SettingScope.USER.section(), users);
    }
  }

  private void copy(Map<String, Entry> entries, SettingScope scope, Map<String, Object> into) {
    entries.forEach(
        (key, entry) -> {
          Setting<?> setting = SAME.get(key);
          if (setting == null || !setting.allowedIn(scope)) {
            note(
                entry, "has no equivalent" + (HINTS.containsKey(key) ? ": " + HINTS.get(key) : ""));
          } else if (setting == Settings.POOL_MODE && entry.value().equalsIgnoreCase("statement")) {
            into.put(setting.name(), "transaction");
            note(entry, "statement became transaction, which also allows transaction blocks");
          } else if (NO_ZERO.contains(setting) && entry.value().matches("0+(\\.0*)?")) {
            note(entry, "0 has no equivalent: " + setting + " keeps its default");
          } else if (!ZERO_INHERITS.contains(setting) || !entry.value().matches("0+")) {
            put(into, setting, entry.value(), entry);
          }
        });
  }

  private static void put(Map<String, Object> into, Setting<?> setting, String text, Entry source) {
    setting.parse(setting.type().items(text), Path.of(""), source.origin());
    into.put(setting.name(), plain(text));
  }

  /** A number as a number, so that it is printed without quotes. */
  private static Object plain(String text) {
    return text.matches("0|[1-9]\\d{0,8}") ? Integer.valueOf(text) : text;
  }

  private void note(Entry entry, String text) {
    notes.add(entry.origin() + ": " + entry.key() + " " + text);
  }
}
