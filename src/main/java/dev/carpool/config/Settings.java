package dev.carpool.config;

import static dev.carpool.config.Setting.Trait.NOT_INHERITED;
import static dev.carpool.config.Setting.Trait.RESTART;
import static dev.carpool.config.Setting.Trait.SECRET;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.Set;

/**
 * The table of settings. The file parser, the flags, the variables, SHOW CONFIG and the reference
 * page are all made from it, so a new key is one entry here. A key is public only if another
 * package names it; the others reach their readers resolved, as in {@link PoolConfig}.
 */
public final class Settings {
  /** The value of a number that was given as {@code auto}. */
  public static final int AUTO = -1;

  private static final List<Setting<?>> TABLE = new ArrayList<>();

  private static final Set<SettingScope> GLOBAL = Set.of(SettingScope.GLOBAL);
  private static final Set<SettingScope> DATABASE =
      Set.of(SettingScope.GLOBAL, SettingScope.DATABASE);
  private static final Set<SettingScope> USER = Set.of(SettingScope.GLOBAL, SettingScope.USER);
  private static final Set<SettingScope> POOL =
      Set.of(SettingScope.GLOBAL, SettingScope.DATABASE, SettingScope.USER);
  private static final Set<SettingScope> LISTENER =
      Set.of(SettingScope.GLOBAL, SettingScope.LISTENER);

  private static final Type<Optional<Path>> PATH = Type.path().optional();
  private static final Type<Optional<String>> TEXT = Type.text().optional();
  private static final Type<List<String>> PARAMETERS =
      Type.listOf("NAME", "a list of names", name -> name.toLowerCase(Locale.ROOT));
  private static final Type<Duration> TIME = Type.time();
  private static final Type<Integer> PORT = Type.integer(0, 65535);

  /** PostgreSQL's own ceiling for max_connections. */
  private static final int MAX_BACKENDS = 262_143;

  private static final int MILLION = 1_000_000;

  static final Setting<List<HostPort>> BACKEND =
      key(
          "backend",
          Type.servers().nonEmpty(),
          "127.0.0.1:5432",
          POOL,
          "Where PostgreSQL is. `/dir:PORT` is a Unix socket. A list names failover candidates.");
  static final Setting<Optional<String>> NAME =
      key(
          "name",
          TEXT,
          "",
          Set.of(SettingScope.DATABASE),
          "The database's name in PostgreSQL, if clients ask for it by another.");
  static final Setting<Unlisted> UNLISTED_DATABASES =
      key(
          "unlisted_databases",
          Type.choice(Unlisted.class),
          "allow",
          GLOBAL,
          "Whether clients may ask for a database that has no entry under `databases`.");
  static final Setting<Optional<String>> BACKEND_USER =
      key(
          "backend_user",
          TEXT,
          "",
          DATABASE,
          "The one role that all clients of a database become. Carpool must check them itself.");
  static final Setting<SessionSettings> SESSION_SETTINGS =
      key(
          "session_settings",
          SessionSettings.TYPE,
          "",
          POOL,
          "Startup values for each client that does not send its own.",
          SECRET);
  static final Setting<Target> BACKEND_TARGET =
      key(
          "backend_target",
          Type.choice(Target.class),
          "primary",
          POOL,
          "Which of the backend's hosts to use.");
  static final Setting<Duration> BACKEND_MAX_LAG =
      key(
          "backend_max_lag",
          TIME,
          "30s",
          POOL,
          "A standby further behind than this is not used. 0 is no limit.");
  static final Setting<Boolean> STANDBY_READS =
      key(
          "standby_reads",
          Type.bool(),
          "false",
          POOL,
          "Runs reads on the standbys of a `backend` list, never stale. Needs `backend_target: primary`.");
  static final Setting<Duration> BACKEND_CONNECT_TIMEOUT =
      key(
          "backend_connect_timeout",
          Type.positiveTime(),
          "5s",
          POOL,
          "The longest wait to connect and log in to one host.");
  public static final Setting<Duration> BACKEND_CHECK_INTERVAL =
      key(
          "backend_check_interval",
          TIME,
          "5s",
          GLOBAL,
          "How often a host with no new logins is checked, for `SHOW HOSTS`. 0 is off, which lets a serverless database sleep.");
  static final Setting<Optional<SslMode>> BACKEND_SSLMODE =
      key(
          "backend_sslmode",
          Type.choice(SslMode.class).optional(),
          "",
          POOL,
          "As libpq's sslmode. Unset, it is verify-full with backend_sslrootcert and prefer"
              + " without. Once a server has offered TLS, prefer does not fall back to plain text.");
  static final Setting<Optional<Path>> BACKEND_SSLROOTCERT =
      key(
          "backend_sslrootcert",
          PATH,
          "",
          POOL,
          "The CA certificates (PEM) that PostgreSQL's certificate must chain to.");
  static final Setting<Optional<Path>> BACKEND_SSLCRL =
      key(
          "backend_sslcrl",
          PATH,
          "",
          POOL,
          "The revocation lists (PEM) for PostgreSQL's certificate.");
  static final Setting<TlsVersion> BACKEND_SSL_MIN_PROTOCOL_VERSION =
      key(
          "backend_ssl_min_protocol_version",
          Type.tlsVersion(),
          "TLSv1.2",
          POOL,
          "The oldest TLS that Carpool speaks to PostgreSQL.");
  static final Setting<Optional<Path>> BACKEND_SSLCERT =
      key(
          "backend_sslcert",
          PATH,
          "",
          POOL,
          "The client certificate (PEM) that Carpool shows PostgreSQL.");
  static final Setting<Optional<Path>> BACKEND_SSLKEY =
      key("backend_sslkey", PATH, "", POOL, "The private key (PEM) of backend_sslcert.");
  static final Setting<Optional<Path>> BACKEND_PASSWORD_FILE =
      key(
          "backend_password_file",
          PATH,
          "",
          POOL,
          "A file with the password that Carpool gives PostgreSQL. It is read again as it"
              + " rotates.");
  static final Setting<List<String>> BACKEND_PASSWORD_COMMAND =
      key(
          "backend_password_command",
          Type.command(),
          "",
          POOL,
          "Prints the password that Carpool gives PostgreSQL, such as a cloud's token.",
          SECRET);
  static final Setting<Duration> BACKEND_PASSWORD_REFRESH =
      key(
          "backend_password_refresh",
          Type.positiveTime(),
          "5m",
          POOL,
          "How often backend_password_command is run again. Keep it under half of a token's life.");
  public static final Setting<Integer> MAX_SERVER_CONNECTIONS =
      key(
          "max_server_connections",
          Type.integerOrAuto(1, MAX_BACKENDS),
          "auto",
          DATABASE,
          "Connections to one backend, over all pools and poolers. auto is what the server's"
              + " max_connections leaves. Entries with the same backend must agree.");

  public static final Setting<Integer> MAX_DB_CONNECTIONS =
      key(
          "max_db_connections",
          Type.integer(0, MAX_BACKENDS),
          "0",
          DATABASE,
          "Server connections of one database, over all users and poolers. 0 is no limit.");

  public static final Setting<Integer> MAX_USER_CONNECTIONS =
      key(
          "max_user_connections",
          Type.integer(0, MAX_BACKENDS),
          "0",
          USER,
          "Server connections of one user, over all databases and poolers. 0 is no limit.");

  public static final Setting<Integer> MAX_DB_CLIENT_CONNECTIONS =
      key(
          "max_db_client_connections",
          Type.integer(0, MILLION),
          "0",
          DATABASE,
          "Clients of one database, over all users and poolers. 0 is no limit.");

  public static final Setting<Integer> MAX_USER_CLIENT_CONNECTIONS =
      key(
          "max_user_client_connections",
          Type.integer(0, MILLION),
          "0",
          USER,
          "Clients of one user, over all databases and poolers. 0 is no limit.");

  static final Setting<String> LISTEN_HOST =
      key(
          "listen_host",
          Type.bindHost(),
          "127.0.0.1",
          LISTENER,
          "The address that clients connect to.",
          RESTART);
  public static final Setting<Integer> LISTEN_PORT =
      key(
          "listen_port",
          PORT,
          "6432",
          LISTENER,
          "The port that clients connect to. 0 is any free port.",
          RESTART,
          NOT_INHERITED);
  static final Setting<Optional<Path>> UNIX_SOCKET_DIR =
      key(
          "unix_socket_dir",
          PATH,
          "",
          LISTENER,
          "Also listen on the socket .s.PGSQL.PORT in this directory.",
          RESTART,
          NOT_INHERITED);
  static final Setting<List<Cidr>> PROXY_PROTOCOL_FROM =
      key(
          "proxy_protocol_from",
          Type.listOf("CIDR", "a list of address blocks, such as 10.0.0.0/8", Cidr::parse),
          "",
          LISTENER,
          "The peers that send a PROXY protocol header with the real client's address.",
          NOT_INHERITED);
  static final Setting<Optional<Path>> TLS_CERT_FILE =
      key(
          "tls_cert_file",
          PATH,
          "",
          LISTENER,
          "The certificate chain (PEM) that clients are shown. It turns TLS on.");
  static final Setting<Optional<Path>> TLS_KEY_FILE =
      key("tls_key_file", PATH, "", LISTENER, "The private key (PEM) of tls_cert_file.");
  static final Setting<TlsMode> TLS_MODE =
      key(
          "tls_mode",
          Type.choice(TlsMode.class),
          "optional",
          LISTENER,
          "Whether TCP clients must use TLS.");
  static final Setting<Optional<Path>> TLS_CA_FILE =
      key(
          "tls_ca_file",
          PATH,
          "",
          LISTENER,
          "The CA certificates (PEM) that client certificates must chain to.");
  static final Setting<Optional<Path>> TLS_CRL_FILE =
      key(
          "tls_crl_file",
          PATH,
          "",
          LISTENER,
          "The revocation lists (PEM) for client certificates.");
  static final Setting<TlsVersion> TLS_MIN_VERSION =
      key(
          "tls_min_version",
          Type.tlsVersion(),
          "TLSv1.2",
          LISTENER,
          "The oldest TLS that clients may speak.");
  static final Setting<ClientCert> TLS_CLIENT_CERT =
      key(
          "tls_client_cert",
          Type.choice(ClientCert.class),
          "none",
          LISTENER,
          "Whether TLS clients are asked for a certificate.");
  public static final Setting<PoolMode> POOL_MODE =
      key(
          "pool_mode",
          Type.choice(PoolMode.class),
          "transaction",
          POOL,
          "How long a client keeps a server connection. statement is transaction, but disconnects a client that leaves a transaction block open.");
  public static final Setting<Integer> MAX_POOL_SIZE =
      key(
          "max_pool_size",
          Type.integer(1, MAX_BACKENDS),
          "50",
          POOL,
          "Server connections per database and user, in each pooler.");
  static final Setting<Integer> MIN_POOL_SIZE =
      key(
          "min_pool_size",
          Type.integer(0, MAX_BACKENDS),
          "0",
          POOL,
          "Server connections kept open and ready per database and user, in each pooler.");
  static final Setting<Integer> MAX_PREPARED_STATEMENTS =
      key(
          "max_prepared_statements",
          Type.integer(0, MILLION),
          "1000",
          POOL,
          "Prepared statements kept per server connection. 0 is the default: statements are always carried.");
  static final Setting<Integer> MAX_STREAMS_PER_CONNECTION =
      key(
          "max_streams_per_connection",
          Type.integer(1, 10_000),
          "100",
          POOL,
          "Statements in flight on a shared connection. 1 turns sharing off.");
  static final Setting<List<String>> IGNORE_STARTUP_PARAMETERS =
      key(
          "ignore_startup_parameters",
          PARAMETERS,
          "",
          POOL,
          "Parameters dropped from startup packets. All others are honoured.");
  static final Setting<List<String>> KEEP_STARTUP_OPTIONS =
      key(
          "keep_startup_options",
          PARAMETERS,
          "",
          POOL,
          "The settings in `options` that apply even if ignore_startup_parameters lists `options`.");
  static final Setting<Duration> CLIENT_CONNECTION_IDLE_TIMEOUT =
      key(
          "client_connection_idle_timeout",
          TIME,
          "0",
          POOL,
          "A client idle for this long is disconnected. 0 is off.");
  static final Setting<Duration> SERVER_CONNECTION_IDLE_TIMEOUT =
      key(
          "server_connection_idle_timeout",
          TIME,
          "600",
          POOL,
          "A server connection unused for this long is closed, unless connected clients might get"
              + " no other. 0 is off.");
  static final Setting<Duration> QUERY_WAIT_TIMEOUT =
      key(
          "query_wait_timeout",
          TIME,
          "120",
          POOL,
          "The longest wait for a server connection. 0 is no limit.");
  static final Setting<Duration> SERVER_LIFETIME =
      key(
          "server_lifetime",
          TIME,
          "3600",
          POOL,
          "An older server connection is retired once free, with jitter. 0 closes it after each"
              + " use.");
  public static final Setting<Duration> IDLE_TRANSACTION_TIMEOUT =
      key(
          "idle_transaction_timeout",
          TIME,
          "0",
          POOL,
          "A client idle in a transaction for this long is disconnected. 0 is off.");
  static final Setting<Duration> TRANSACTION_TIMEOUT =
      key(
          "transaction_timeout",
          TIME,
          "0",
          POOL,
          "A client whose transaction has lasted this long, busy or idle, is disconnected. 0 is off.");
  static final Setting<Duration> QUERY_TIMEOUT =
      key(
          "query_timeout",
          TIME,
          "0",
          POOL,
          "A query that runs for this long is cancelled. 0 is off.");
  static final Setting<AuthType> AUTH_TYPE =
      key(
          "auth_type",
          Type.choice(AuthType.class),
          "auto",
          LISTENER,
          "The login method when there is no hba_file. auto uses auth_file or auth_query if set,"
              + " and otherwise has PostgreSQL check the password.");
  public static final Setting<Optional<Path>> HBA_FILE =
      key("hba_file", PATH, "", LISTENER, "Login rules in pg_hba.conf syntax.");
  public static final Setting<Optional<Path>> AUTH_FILE =
      key(
          "auth_file",
          PATH,
          "",
          GLOBAL,
          "User names and secrets in PgBouncer's userlist.txt format.");
  static final Setting<Optional<String>> AUTH_QUERY =
      key(
          "auth_query",
          TEXT,
          "",
          DATABASE,
          "A query that takes a user name as $1 and returns the name and its secret.",
          SECRET);
  static final Setting<Optional<String>> AUTH_USER =
      key("auth_user", TEXT, "", DATABASE, "The role that runs auth_query.");
  static final Setting<Optional<Path>> AUTH_PASSWORD_FILE =
      key("auth_password_file", PATH, "", DATABASE, "A file with the password of auth_user.");
  static final Setting<Optional<String>> AUTH_DATABASE =
      key(
          "auth_database",
          TEXT,
          "postgres",
          DATABASE,
          "The database where auth_query runs. Empty, it is the client's.");
  public static final Setting<Unlisted> UNLISTED_USERS =
      key(
          "unlisted_users",
          Type.choice(Unlisted.class),
          "allow",
          GLOBAL,
          "Whether a login method without a password admits a user that neither auth_file nor auth_query knows.");
  public static final Setting<Optional<String>> TOKEN_JWKS =
      key(
          "token_jwks",
          Type.pathOrUrl().optional(),
          "",
          GLOBAL,
          "The JSON Web Key Set that login tokens are checked against. Off loopback, a URL must be"
              + " https.",
          SECRET);
  public static final Setting<Optional<String>> TOKEN_ISSUER =
      key("token_issuer", TEXT, "", GLOBAL, "The iss claim that a token must have.");
  public static final Setting<Optional<String>> TOKEN_AUDIENCE =
      key("token_audience", TEXT, "", GLOBAL, "The aud claim that a token must have.");
  public static final Setting<String> TOKEN_ROLE_CLAIM =
      key("token_role_claim", Type.text(), "sub", GLOBAL, "The claim that names the role.");
  public static final Setting<List<String>> ADMIN_USERS =
      key("admin_users", Type.names(), "", GLOBAL, "Who may run every console command.");
  public static final Setting<List<String>> STATS_USERS =
      key("stats_users", Type.names(), "", GLOBAL, "Who may run the console's SHOW commands.");
  public static final Setting<Boolean> APPLICATION_NAME_ADD_HOST =
      key(
          "application_name_add_host",
          Type.bool(),
          "false",
          GLOBAL,
          "Append the client's address to application_name.");
  public static final Setting<Integer> MAX_CLIENT_CONNECTIONS =
      key(
          "max_client_connections",
          Type.integer(1, MILLION),
          "5000",
          GLOBAL,
          "Clients per pooler.");
  public static final Setting<Duration> LOGIN_TIMEOUT =
      key(
          "login_timeout",
          Type.positiveTime(),
          "60s",
          GLOBAL,
          "The longest time from connecting to being logged in.");
  public static final Setting<Integer> MAX_LOGINS_IN_PROGRESS =
      key(
          "max_logins_in_progress",
          Type.integer(1, MILLION),
          "5000",
          GLOBAL,
          "Clients that have connected but not yet logged in, per pooler.");
  public static final Setting<Integer> MAX_POOLS =
      key(
          "max_pools",
          Type.integer(1, MILLION),
          "10000",
          GLOBAL,
          "Pairs of database and user, per pooler.");
  public static final Setting<Integer> MAX_CLIENT_STATEMENTS =
      key(
          "max_client_statements",
          Type.integer(1, 10 * MILLION),
          "50000",
          GLOBAL,
          "Prepared statements that one client may hold.");
  public static final Setting<String> HTTP_HOST =
      key(
          "http_host",
          Type.bindHost(),
          "127.0.0.1",
          GLOBAL,
          "The address of /metrics, /healthz, /readyz and the dashboard.",
          RESTART);
  public static final Setting<Integer> HTTP_PORT =
      key("http_port", PORT, "9127", GLOBAL, "The HTTP port. 0 is any free port.", RESTART);
  public static final Setting<Optional<String>> HTTP_USER =
      key("http_user", TEXT, "", GLOBAL, "The dashboard's login name, needed off loopback.");
  public static final Setting<Optional<Path>> HTTP_PASSWORD_FILE =
      key("http_password_file", PATH, "", GLOBAL, "A file with the password of http_user.");
  public static final Setting<Integer> METRICS_MAX_POOLS =
      key(
          "metrics_max_pools",
          Type.integer(0, 1000),
          "20",
          GLOBAL,
          "How many of the busiest pairs of database and user have metric series of their own. The rest are summed.");
  static final Setting<Integer> POOLERS =
      key(
          "poolers",
          Type.integerOrAuto(1, 1024),
          "auto",
          GLOBAL,
          "Event loops, each with its own pools. auto is one per 4 vCPUs and at least 1, counting a"
              + " container's CPU limit.",
          RESTART);
  public static final Setting<TransportKind> TRANSPORT =
      key(
          "transport",
          Type.choice(TransportKind.class, '_'),
          "epoll",
          GLOBAL,
          "How sockets are driven. Default container profiles block io_uring.",
          RESTART);
  public static final Setting<List<HostPort>> CANCEL_PEERS =
      key(
          "cancel_peers",
          Type.addresses(6432),
          "",
          GLOBAL,
          "The replicas that a cancel request may be forwarded to. A DNS name may give many"
              + " addresses.");
  public static final Setting<Duration> SHUTDOWN_TIMEOUT =
      key(
          "shutdown_timeout",
          TIME,
          "25s",
          GLOBAL,
          "How long Carpool may take to stop. Until its last 5 seconds, SIGTERM waits for clients to leave.");
  public static final Setting<Optional<Path>> TAKEOVER_DIR =
      key(
          "takeover_dir",
          PATH,
          "",
          GLOBAL,
          "A directory for a socket, through which a process started with `--takeover` gets this one's ports.",
          RESTART);
  public static final Setting<LogLevel> LOG_LEVEL =
      key(
          "log_level",
          Type.choice(LogLevel.class),
          "info",
          GLOBAL,
          "The least severe events that are logged.");
  public static final Setting<LogFormat> LOG_FORMAT =
      key(
          "log_format",
          Type.choice(LogFormat.class),
          "text",
          GLOBAL,
          "How each log line is written.");
  public static final Setting<Duration> LOG_WAIT_THRESHOLD =
      key(
          "log_wait_threshold",
          TIME,
          "5s",
          GLOBAL,
          "A longer wait for a server connection is logged with the connections' holders. 0 is"
              + " off.");
  public static final Setting<Optional<Duration>> LOG_MIN_DURATION_STATEMENT =
      key(
          "log_min_duration_statement",
          Type.millisOrOff(),
          "-1",
          GLOBAL,
          "A statement that takes this long is logged without its literals. As in PostgreSQL, a bare number is milliseconds, 0 is every statement and -1 is off.");

  private Settings() {}

  /** Every key, in the order of the reference page. */
  public static List<Setting<?>> all() {
    return Collections.unmodifiableList(TABLE);
  }

  /** The keys that may stand in a scope. */
  public static List<Setting<?>> in(SettingScope scope) {
    return TABLE.stream().filter(setting -> setting.allowedIn(scope)).toList();
  }

  /** The key with this name. */
  static Optional<Setting<?>> named(String name) {
    return TABLE.stream().filter(setting -> setting.name().equals(name)).findFirst();
  }

  private static <T> Setting<T> key(
      String name,
      Type<T> type,
      String defaultText,
      Set<SettingScope> scopes,
      String description,
      Setting.Trait... traits) {
    Setting<T> setting = new Setting<>(name, type, defaultText, scopes, description, traits);
    TABLE.add(setting);
    return setting;
  }
}
