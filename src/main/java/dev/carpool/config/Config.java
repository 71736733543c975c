package dev.carpool.config;

import static dev.carpool.config.Settings.AUTH_DATABASE;
import static dev.carpool.config.Settings.AUTH_FILE;
import static dev.carpool.config.Settings.AUTH_PASSWORD_FILE;
import static dev.carpool.config.Settings.AUTH_QUERY;
import static dev.carpool.config.Settings.AUTH_TYPE;
import static dev.carpool.config.Settings.AUTH_USER;
import static dev.carpool.config.Settings.AUTO;
import static dev.carpool.config.Settings.BACKEND;
import static dev.carpool.config.Settings.BACKEND_CONNECT_TIMEOUT;
import static dev.carpool.config.Settings.BACKEND_MAX_LAG;
import static dev.carpool.config.Settings.BACKEND_PASSWORD_COMMAND;
import static dev.carpool.config.Settings.BACKEND_PASSWORD_FILE;
import static dev.carpool.config.Settings.BACKEND_PASSWORD_REFRESH;
import static dev.carpool.config.Settings.BACKEND_SSLCERT;
import static dev.carpool.config.Settings.BACKEND_SSLCRL;
import static dev.carpool.config.Settings.BACKEND_SSLKEY;
import static dev.carpool.config.Settings.BACKEND_SSLMODE;
import static dev.carpool.config.Settings.BACKEND_SSLROOTCERT;
import static dev.carpool.config.Settings.BACKEND_SSL_MIN_PROTOCOL_VERSION;
import static dev.carpool.config.Settings.BACKEND_TARGET;
import static dev.carpool.config.Settings.BACKEND_USER;
import static dev.carpool.config.Settings.CLIENT_CONNECTION_IDLE_TIMEOUT;
import static dev.carpool.config.Settings.HBA_FILE;
import static dev.carpool.config.Settings.IDLE_TRANSACTION_TIMEOUT;
import static dev.carpool.config.Settings.IGNORE_STARTUP_PARAMETERS;
import static dev.carpool.config.Settings.KEEP_STARTUP_OPTIONS;
import static dev.carpool.config.Settings.LISTEN_HOST;
import static dev.carpool.config.Settings.LISTEN_PORT;
import static dev.carpool.config.Settings.MAX_DB_CLIENT_CONNECTIONS;
import static dev.carpool.config.Settings.MAX_DB_CONNECTIONS;
import static dev.carpool.config.Settings.MAX_POOL_SIZE;
import static dev.carpool.config.Settings.MAX_PREPARED_STATEMENTS;
import static dev.carpool.config.Settings.MAX_SERVER_CONNECTIONS;
import static dev.carpool.config.Settings.MAX_STREAMS_PER_CONNECTION;
import static dev.carpool.config.Settings.MAX_USER_CLIENT_CONNECTIONS;
import static dev.carpool.config.Settings.MAX_USER_CONNECTIONS;
import static dev.carpool.config.Settings.MIN_POOL_SIZE;
import static dev.carpool.config.Settings.NAME;
import static dev.carpool.config.Settings.POOLERS;
import static dev.carpool.config.Settings.POOL_MODE;
import static dev.carpool.config.Settings.PROXY_PROTOCOL_FROM;
import static dev.carpool.config.Settings.QUERY_TIMEOUT;
import static dev.carpool.config.Settings.QUERY_WAIT_TIMEOUT;
import static dev.carpool.config.Settings.SERVER_CONNECTION_IDLE_TIMEOUT;
import static dev.carpool.config.Settings.SERVER_LIFETIME;
import static dev.carpool.config.Settings.SESSION_SETTINGS;
import static dev.carpool.config.Settings.STANDBY_READS;
import static dev.carpool.config.Settings.TAKEOVER_DIR;
import static dev.carpool.config.Settings.TLS_CA_FILE;
import static dev.carpool.config.Settings.TLS_CERT_FILE;
import static dev.carpool.config.Settings.TLS_CLIENT_CERT;
import static dev.carpool.config.Settings.TLS_CRL_FILE;
import static dev.carpool.config.Settings.TLS_KEY_FILE;
import static dev.carpool.config.Settings.TLS_MIN_VERSION;
import static dev.carpool.config.Settings.TLS_MODE;
import static dev.carpool.config.Settings.TOKEN_JWKS;
import static dev.carpool.config.Settings.TRANSACTION_TIMEOUT;
import static dev.carpool.config.Settings.UNIX_SOCKET_DIR;
import static dev.carpool.config.Settings.UNLISTED_DATABASES;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/** A whole, validated configuration. Immutable, so any thread may hold it. */
public final class Config {
  /**
   * A line of SHOW CONFIG, with secrets masked.
   *
   * @param key a top-level key, or a path such as {@code databases.app.max_pool_size}
   * @param changeable false if a change needs a restart
   */
  public record Row(String key, String value, String defaultValue, boolean changeable) {}

  /**
   * What a running process can take from a new configuration.
   *
   * @param needRestart the changed keys that kept their running value
   */
  public record Update(Config config, List<String> needRestart) {}

  /** The names under which clients reach the console. */
  public static final Set<String> CONSOLE_NAMES = Set.of("carpool", "pgbouncer");

  /** The keys whose path is not a file to read. */
  private static final Set<Setting<?>> DIRECTORIES = Set.of(UNIX_SOCKET_DIR, TAKEOVER_DIR);

  private final Section top;
  private final Map<String, Section> databases;
  private final Map<String, Section> users;
  private final Map<String, Section> moreListeners;
  private final List<ListenerConfig> listeners;
  private final Map<List<HostPort>, Integer> backendCaps;
  private final int cpus;

  Config(
      Section top,
      Map<String, Section> databases,
      Map<String, Section> users,
      Map<String, Section> moreListeners,
      int cpus) {
    this.top = top;
    this.databases = Collections.unmodifiableMap(new LinkedHashMap<>(databases));
    this.users = Collections.unmodifiableMap(new LinkedHashMap<>(users));
    this.moreListeners = Collections.unmodifiableMap(new LinkedHashMap<>(moreListeners));
    this.cpus = cpus;

    Map<String, Section> resolved = new LinkedHashMap<>();
    resolved.put(ListenerConfig.MAIN, top);
    Section inherited = forListeners(top);
    for (Map.Entry<String, Section> entry : moreListeners.entrySet()) {
      Section listener = inherited.with(entry.getValue());
      CrossChecks.ownMethod(entry.getKey(), entry.getValue(), listener);
      resolved.put(entry.getKey(), listener);
    }
    CrossChecks.run(top, databases, users, resolved);
    this.backendCaps = CrossChecks.backendCaps(top, databases);
    this.listeners =
        resolved.entrySet().stream().map(e -> listener(e.getKey(), e.getValue())).toList();
  }

  /** What a further listener takes from the top level. */
  private static Section forListeners(Section top) {
    Section inherited = top;
    for (Setting<?> setting : Settings.in(SettingScope.LISTENER)) {
      if (!setting.inherited()) {
        inherited = inherited.with(setting, Section.EMPTY);
      }
    }
    return inherited;
  }

  /** The top-level value of a key. */
  public <T> T get(Setting<T> setting) {
    return top.get(setting);
  }

  /** The number of poolers, with {@code auto} resolved. */
  public int poolers() {
    return get(POOLERS) == AUTO ? Math.max(1, cpus / 4) : get(POOLERS);
  }

  /** Every listener; the first is the main one. */
  public List<ListenerConfig> listeners() {
    return listeners;
  }

  /** The overrides under {@code databases}, by the name that clients ask for. */
  public Map<String, Section> databases() {
    return databases;
  }

  /** The overrides under {@code users}, by role name. */
  public Map<String, Section> users() {
    return users;
  }

  /** The settings of one pool: the user's entry beats the database's, which beats the top level. */
  public PoolConfig pool(String database, String user) {
    Section s = forPool(database, user);
    return new PoolConfig(
        database,
        user,
        s.get(NAME).orElse(database),
        backend(s),
        s.get(POOL_MODE),
        s.get(MAX_POOL_SIZE),
        // A database's minimum can meet a user's smaller maximum, with neither entry at fault.
        Math.min(s.get(MIN_POOL_SIZE), s.get(MAX_POOL_SIZE)),
        s.get(MAX_DB_CONNECTIONS),
        s.get(MAX_USER_CONNECTIONS),
        s.get(MAX_DB_CLIENT_CONNECTIONS),
        s.get(MAX_USER_CLIENT_CONNECTIONS),
        // PgBouncer's 0 gives up on named statements, which nobody wants for its own sake.
        (s.get(MAX_PREPARED_STATEMENTS) == 0 ? Section.EMPTY : s).get(MAX_PREPARED_STATEMENTS),
        s.get(MAX_STREAMS_PER_CONNECTION),
        s.get(STANDBY_READS),
        s.get(CLIENT_CONNECTION_IDLE_TIMEOUT),
        s.get(SERVER_CONNECTION_IDLE_TIMEOUT),
        s.get(QUERY_WAIT_TIMEOUT),
        s.get(SERVER_LIFETIME),
        s.get(IDLE_TRANSACTION_TIMEOUT),
        s.get(TRANSACTION_TIMEOUT),
        s.get(QUERY_TIMEOUT),
        Set.copyOf(s.get(IGNORE_STARTUP_PARAMETERS)),
        s.get(BACKEND_PASSWORD_FILE).orElse(null),
        s.get(BACKEND_PASSWORD_COMMAND).isEmpty()
            ? null
            : new PasswordCommand(
                s.get(BACKEND_PASSWORD_COMMAND), s.get(BACKEND_PASSWORD_REFRESH)));
  }

  /** Whether clients may ask for this name. */
  public boolean serves(String database) {
    return get(UNLISTED_DATABASES) == Unlisted.ALLOW
        || databases.containsKey(database)
        || CONSOLE_NAMES.contains(database);
  }

  /** The role that all clients of a database become, if there is one. */
  public Optional<String> backendUser(String database) {
    return CONSOLE_NAMES.contains(database) || !serves(database)
        ? Optional.empty()
        : forDatabase(database).get(BACKEND_USER);
  }

  /** How the secrets of a database's clients are looked up, if they are. */
  public Optional<AuthQueryConfig> authQuery(String database) {
    Section s = forDatabase(database);
    Optional<String> clients =
        CONSOLE_NAMES.contains(database) ? s.get(NAME) : Optional.of(s.get(NAME).orElse(database));
    Optional<String> where = s.get(AUTH_DATABASE).or(() -> clients);
    return s.get(AUTH_QUERY)
        .filter(query -> serves(database) && where.isPresent())
        .map(
            query ->
                new AuthQueryConfig(
                    query,
                    s.get(AUTH_USER).orElseThrow(),
                    where.orElseThrow(),
                    s.get(AUTH_PASSWORD_FILE).orElse(null)));
  }

  /** Whether Carpool, and not PostgreSQL, checks the passwords of a database's clients. */
  public boolean storesPasswords(String database) {
    return get(AUTH_FILE).isPresent() || forDatabase(database).get(AUTH_QUERY).isPresent();
  }

  /** Whether it does for any database. */
  public boolean storesPasswords() {
    return everyDatabase().anyMatch(this::storesPasswords);
  }

  /** The names under {@code databases}, and the empty name, which stands for all others. */
  public Stream<String> everyDatabase() {
    return Stream.concat(Stream.of(""), databases.keySet().stream());
  }

  /** A pool's {@code session_settings}, merged name by name. */
  public Map<String, String> sessionSettings(String database, String user) {
    Map<String, String> merged = new LinkedHashMap<>();
    Stream.of(
            top,
            databases.getOrDefault(database, Section.EMPTY),
            users.getOrDefault(user, Section.EMPTY))
        .forEach(section -> section.get(SESSION_SETTINGS).applyTo(merged));
    return merged;
  }

  /** A pool's {@code keep_startup_options}. */
  public List<String> keptOptions(String database, String user) {
    return forPool(database, user).get(KEEP_STARTUP_OPTIONS);
  }

  private Section forDatabase(String database) {
    return top.with(databases.getOrDefault(database, Section.EMPTY));
  }

  private Section forPool(String database, String user) {
    return forDatabase(database).with(users.getOrDefault(user, Section.EMPTY));
  }

  /** The backend of databases and users that have no entry. */
  public BackendConfig backend() {
    return backend(top);
  }

  /** Every top-level key, then every override. */
  public List<Row> rows() {
    List<Row> rows = new ArrayList<>();
    Settings.in(SettingScope.GLOBAL).forEach(setting -> rows.add(row("", setting, top)));
    addRows(rows, SettingScope.DATABASE, databases);
    addRows(rows, SettingScope.USER, users);
    addRows(rows, SettingScope.LISTENER, moreListeners);
    return List.copyOf(rows);
  }

  /** The auth, HBA, TLS, key-set and password files that this configuration names. */
  public Set<Path> files() {
    Set<Path> files = new LinkedHashSet<>();
    List<Section> sections = new ArrayList<>(List.of(top));
    Stream.of(databases, users, moreListeners)
        .forEach(entries -> sections.addAll(entries.values()));
    for (Section section : sections) {
      for (Setting<?> setting : section.keys()) {
        if (!DIRECTORIES.contains(setting)
            && section.get(setting) instanceof Optional<?> value
            && value.orElse(null) instanceof Path file) {
          files.add(file);
        }
      }
    }
    get(TOKEN_JWKS).filter(source -> !Type.isUrl(source)).map(Path::of).ifPresent(files::add);
    return Collections.unmodifiableSet(files);
  }

  /**
   * Takes from {@code next} all that can change while this configuration is running.
   *
   * @throws ConfigException if the result fails a cross-check
   */
  public Update update(Config next) {
    List<String> held = new ArrayList<>();
    Section newTop = hold("", Section.EMPTY, top, next.top, held);
    Section inherited = forListeners(newTop);
    Map<String, Section> newListeners = new LinkedHashMap<>();
    moreListeners.forEach(
        (name, running) -> {
          Section wanted = next.moreListeners.get(name);
          if (wanted == null) {
            held.add("listeners." + name);
          }
          newListeners.put(
              name,
              wanted == null
                  ? running
                  : hold("listeners." + name + ".", inherited, running, wanted, held));
        });
    next.moreListeners.keySet().stream()
        .filter(name -> !moreListeners.containsKey(name))
        .forEach(name -> held.add("listeners." + name));
    return new Update(
        new Config(newTop, next.databases, next.users, newListeners, cpus), List.copyOf(held));
  }

  /** Gives {@code wanted} the running value of each key that needs a restart, and notes which. */
  private static Section hold(
      String prefix, Section inherited, Section running, Section wanted, List<String> held) {
    Section before = inherited.with(running);
    Section after = inherited.with(wanted);
    Section result = wanted;
    for (Setting<?> setting : Settings.all()) {
      if (setting.needsRestart() && !before.get(setting).equals(after.get(setting))) {
        held.add(prefix + setting.name());
        result = result.with(setting, before);
      }
    }
    return result;
  }

  private static void addRows(List<Row> rows, SettingScope scope, Map<String, Section> entries) {
    entries.forEach(
        (name, section) ->
            section
                .keys()
                .forEach(
                    setting ->
                        rows.add(row(scope.section() + "." + name + ".", setting, section))));
  }

  private static Row row(String prefix, Setting<?> setting, Section section) {
    return new Row(
        prefix + setting.name(),
        // Programs read these, and would trip over 1_000.
        section.get(setting) instanceof Integer number && number != AUTO
            ? number.toString()
            : setting.shown(section.value(setting).text()),
        setting.defaultText(),
        !setting.needsRestart());
  }

  /** Every backend that some database and user leads to. */
  public Set<BackendConfig> backends() {
    Set<BackendConfig> all = new LinkedHashSet<>();
    List<Section> byUser = backendChoices(users);
    for (Section database : backendChoices(databases)) {
      byUser.forEach(user -> all.add(backend(top.with(database).with(user))));
    }
    return all;
  }

  /** Whether a host is only there by default, while the entries name backends of their own. */
  public boolean isLeftOver(HostPort host) {
    List<HostPort> named =
        Stream.concat(databases.values().stream(), users.values().stream())
            .filter(entry -> entry.has(BACKEND))
            .flatMap(entry -> entry.get(BACKEND).stream())
            .toList();
    return !top.has(BACKEND) && !named.isEmpty() && !named.contains(host);
  }

  /** No entry, and one of each group of entries that say the same about the backend. */
  private List<Section> backendChoices(Map<String, Section> entries) {
    Map<List<?>, Section> distinct = new LinkedHashMap<>();
    Stream.concat(Stream.of(Section.EMPTY), entries.values().stream())
        .forEach(s -> distinct.putIfAbsent(List.of(backend(top.with(s)), s.keys()), s));
    return List.copyOf(distinct.values());
  }

  private BackendConfig backend(Section s) {
    Optional<Path> rootCert = s.get(BACKEND_SSLROOTCERT);
    BackendTls tls =
        new BackendTls(
            s.get(BACKEND_SSLMODE)
                .orElse(rootCert.isPresent() ? SslMode.VERIFY_FULL : SslMode.PREFER),
            rootCert.orElse(null),
            s.get(BACKEND_SSLCERT).orElse(null),
            s.get(BACKEND_SSLKEY).orElse(null),
            s.get(BACKEND_SSLCRL).orElse(null),
            s.get(BACKEND_SSL_MIN_PROTOCOL_VERSION));
    return new BackendConfig(
        s.get(BACKEND),
        s.get(BACKEND_TARGET),
        s.get(BACKEND_MAX_LAG),
        tls,
        s.get(BACKEND_CONNECT_TIMEOUT),
        // A user's entry can lead a database's pool to another backend than its number is for.
        backendCaps.getOrDefault(s.get(BACKEND), top.get(MAX_SERVER_CONNECTIONS)));
  }

  private static ListenerConfig listener(String name, Section s) {
    Optional<ListenerTls> tls =
        s.get(TLS_CERT_FILE)
            .map(
                cert ->
                    new ListenerTls(
                        cert,
                        s.get(TLS_KEY_FILE).orElseThrow(),
                        s.get(TLS_MODE),
                        s.get(TLS_CA_FILE).orElse(null),
                        s.get(TLS_CLIENT_CERT),
                        s.get(TLS_CRL_FILE).orElse(null),
                        s.get(TLS_MIN_VERSION)));
    return new ListenerConfig(
        name,
        s.get(LISTEN_HOST),
        s.get(LISTEN_PORT),
        s.get(UNIX_SOCKET_DIR).orElse(null),
        tls.orElse(null),
        s.get(HBA_FILE).orElse(null),
        s.get(AUTH_TYPE),
        s.get(PROXY_PROTOCOL_FROM));
  }
}
