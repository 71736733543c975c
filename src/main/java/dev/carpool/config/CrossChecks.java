package dev.carpool.config;

import static dev.carpool.config.Settings.AUTH_FILE;
import static dev.carpool.config.Settings.AUTH_PASSWORD_FILE;
import static dev.carpool.config.Settings.AUTH_QUERY;
import static dev.carpool.config.Settings.AUTH_TYPE;
import static dev.carpool.config.Settings.AUTH_USER;
import static dev.carpool.config.Settings.BACKEND;
import static dev.carpool.config.Settings.BACKEND_PASSWORD_COMMAND;
import static dev.carpool.config.Settings.BACKEND_PASSWORD_FILE;
import static dev.carpool.config.Settings.BACKEND_SSLCERT;
import static dev.carpool.config.Settings.BACKEND_SSLCRL;
import static dev.carpool.config.Settings.BACKEND_SSLKEY;
import static dev.carpool.config.Settings.BACKEND_SSLMODE;
import static dev.carpool.config.Settings.BACKEND_SSLROOTCERT;
import static dev.carpool.config.Settings.BACKEND_USER;
import static dev.carpool.config.Settings.HBA_FILE;
import static dev.carpool.config.Settings.HTTP_HOST;
import static dev.carpool.config.Settings.HTTP_PASSWORD_FILE;
import static dev.carpool.config.Settings.HTTP_PORT;
import static dev.carpool.config.Settings.HTTP_USER;
import static dev.carpool.config.Settings.LISTEN_HOST;
import static dev.carpool.config.Settings.LISTEN_PORT;
import static dev.carpool.config.Settings.MAX_POOL_SIZE;
import static dev.carpool.config.Settings.MAX_SERVER_CONNECTIONS;
import static dev.carpool.config.Settings.MIN_POOL_SIZE;
import static dev.carpool.config.Settings.TAKEOVER_DIR;
import static dev.carpool.config.Settings.TLS_CA_FILE;
import static dev.carpool.config.Settings.TLS_CERT_FILE;
import static dev.carpool.config.Settings.TLS_CLIENT_CERT;
import static dev.carpool.config.Settings.TLS_CRL_FILE;
import static dev.carpool.config.Settings.TLS_KEY_FILE;
import static dev.carpool.config.Settings.TLS_MODE;
import static dev.carpool.config.Settings.TOKEN_AUDIENCE;
import static dev.carpool.config.Settings.TOKEN_ISSUER;
import static dev.carpool.config.Settings.TOKEN_JWKS;
import static dev.carpool.config.Settings.TRANSPORT;
import static dev.carpool.config.Settings.UNIX_SOCKET_DIR;
import static dev.carpool.config.Settings.UNLISTED_DATABASES;
import static dev.carpool.config.Settings.UNLISTED_USERS;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** The rules that involve more than one key, applied to one section with its inherited values. */
final class CrossChecks {
  private final Section section;
  private final String where;

  private CrossChecks(Section section, String where) {
    this.section = section;
    this.where = where;
  }

  /** Throws for the first rule that is broken. The listeners come with inheritance applied. */
  static void run(
      Section top,
      Map<String, Section> databases,
      Map<String, Section> users,
      Map<String, Section> listeners) {
    CrossChecks topLevel = new CrossChecks(top, "");
    topLevel.global();
    List<CrossChecks> served = new ArrayList<>();
    if (top.get(UNLISTED_DATABASES) == Unlisted.ALLOW) {
      served.add(topLevel);
    } else if (databases.isEmpty()) {
      throw topLevel.broken(UNLISTED_DATABASES, "needs an entry under databases");
    }
    databases.forEach(
        (name, s) -> served.add(new CrossChecks(top.with(s), " in databases." + name)));
    topLevel.pool();
    served.forEach(CrossChecks::pool);
    boolean storesPasswords = served.stream().anyMatch(CrossChecks::storesPasswords);
    if (top.get(UNLISTED_USERS) == Unlisted.REFUSE && !storesPasswords) {
      throw topLevel.broken(UNLISTED_USERS, "needs auth_file or auth_query");
    }
    users.forEach((name, s) -> new CrossChecks(top.with(s), " in users." + name).pool());

    Map<HostPort, String> bound = new HashMap<>();
    topLevel.bind(HTTP_HOST, HTTP_PORT, "the HTTP server", bound);
    listeners.forEach(
        (name, s) -> {
          CrossChecks checks =
              new CrossChecks(s, name.equals(ListenerConfig.MAIN) ? "" : " in listeners." + name);
          checks.listener(storesPasswords);
          if (!checks.given(HBA_FILE)) {
            served.forEach(database -> database.backendUser(s.get(AUTH_TYPE), name));
          }
          checks.bind(LISTEN_HOST, LISTEN_PORT, "listener " + name, bound);
        });
  }

  /** Throws if an inherited hba_file would silently replace a listener's own login method. */
  static void ownMethod(String name, Section own, Section resolved) {
    CrossChecks checks = new CrossChecks(resolved, " in listeners." + name);
    if (own.has(AUTH_TYPE) && checks.given(HBA_FILE)) {
      throw checks.broken(AUTH_TYPE, "has no effect beside hba_file: set hba_file to \"\"");
    }
  }

  /**
   * Each backend's max_server_connections. Throws if two places give one backend different ones.
   */
  static Map<List<HostPort>, Integer> backendCaps(Section top, Map<String, Section> databases) {
    Map<List<HostPort>, CrossChecks> first = new HashMap<>();
    first.put(top.get(BACKEND), new CrossChecks(top, " at the top level"));
    databases.forEach(
        (name, own) -> {
          CrossChecks entry = new CrossChecks(top.with(own), " in databases." + name);
          CrossChecks other = first.putIfAbsent(entry.section.get(BACKEND), entry);
          if (other != null && other.cap() != entry.cap()) {
            throw own.has(MAX_SERVER_CONNECTIONS) ? entry.disagrees(other) : other.disagrees(entry);
          }
        });
    return first.entrySet().stream()
        .collect(Collectors.toUnmodifiableMap(Map.Entry::getKey, e -> e.getValue().cap()));
  }

  private int cap() {
    return section.get(MAX_SERVER_CONNECTIONS);
  }

  private ConfigException disagrees(CrossChecks other) {
    Value<Integer> value = section.value(MAX_SERVER_CONNECTIONS);
    return new ConfigException(
        ("%s: max_server_connections is %s%s but %s%s, which has the same backend. It caps the"
                + " whole backend: give both one number, and limit a database with max_db_connections")
            .formatted(
                value.origin(),
                value.text(),
                where,
                other.section.value(MAX_SERVER_CONNECTIONS).text(),
                other.where));
  }

  private void global() {

    // A key set alone would admit every token that its issuer signed for any other service.
    needs(TOKEN_JWKS, TOKEN_ISSUER);
    needs(TOKEN_JWKS, TOKEN_AUDIENCE);
    if (section.get(TOKEN_JWKS).filter(CrossChecks::crossesNetworkInClear).isPresent()) {
      throw broken(
          TOKEN_JWKS, "must use https off loopback: whoever can change the keys can log in");
    }
    needs(HTTP_USER, HTTP_PASSWORD_FILE);
    needs(HTTP_PASSWORD_FILE, HTTP_USER);
    if (section.get(TAKEOVER_DIR).isPresent() && section.get(TRANSPORT) != TransportKind.EPOLL) {
      throw broken(TAKEOVER_DIR, "needs the epoll transport");
    }
  }

  private static boolean crossesNetworkInClear(String source) {
    if (!source.startsWith("http://")) {
      return false;
    }
    try {
      String host = new URI(source).getHost();
      return host == null || !HostPort.isLoopback(host);
    } catch (URISyntaxException e) {
      return true;
    }
  }

  private boolean storesPasswords() {
    return given(AUTH_FILE) || given(AUTH_QUERY);
  }

  private void backendUser(AuthType method, String listener) {
    if (given(BACKEND_USER) && !method.isCheckedByCarpool(storesPasswords())) {
      throw broken(
          BACKEND_USER,
          "is open to anybody on listener %s, which %s"
              .formatted(
                  listener,
                  method == AuthType.TRUST
                      ? "has auth_type trust"
                      : "needs auth_file or auth_query to check a password"));
    }
  }

  private void pool() {
    needs(AUTH_QUERY, AUTH_USER);
    needs(AUTH_PASSWORD_FILE, AUTH_USER);
    if (given(AUTH_QUERY) && !section.value(AUTH_QUERY).text().contains("$1")) {
      throw broken(AUTH_QUERY, "must take the user name as $1");
    }
    if (section.get(MIN_POOL_SIZE) > section.get(MAX_POOL_SIZE)) {
      throw broken(MIN_POOL_SIZE, "is above max_pool_size " + section.get(MAX_POOL_SIZE));
    }
    needs(BACKEND_SSLCRL, BACKEND_SSLROOTCERT);
    if (given(BACKEND_PASSWORD_FILE) && given(BACKEND_PASSWORD_COMMAND)) {
      throw broken(
          BACKEND_PASSWORD_FILE,
          "has no effect beside backend_password_command: set one of them to \"\"");
    }
    needs(BACKEND_SSLCERT, BACKEND_SSLKEY);
    needs(BACKEND_SSLKEY, BACKEND_SSLCERT);
    if (section.get(BACKEND_SSLMODE).filter(SslMode::verifies).isPresent()) {
      needs(BACKEND_SSLMODE, BACKEND_SSLROOTCERT);
    }
  }

  private void listener(boolean storesPasswords) {
    needs(TLS_CRL_FILE, TLS_CA_FILE);
    needs(TLS_CERT_FILE, TLS_KEY_FILE);
    needs(TLS_KEY_FILE, TLS_CERT_FILE);
    if (section.get(TLS_MODE) == TlsMode.REQUIRED) {
      needs(TLS_MODE, TLS_CERT_FILE);
    }
    if (section.get(TLS_CLIENT_CERT) != ClientCert.NONE) {
      needs(TLS_CLIENT_CERT, TLS_CERT_FILE);
      needs(TLS_CLIENT_CERT, TLS_CA_FILE);
    }
    if (given(HBA_FILE)) {
      return;
    }
    AuthType method = section.get(AUTH_TYPE);
    if (method == AuthType.CERT && section.get(TLS_CLIENT_CERT) == ClientCert.NONE) {
      throw broken(AUTH_TYPE, "needs tls_client_cert to be optional or required");
    }
    if (method == AuthType.PEER) {
      needs(AUTH_TYPE, UNIX_SOCKET_DIR);
    }
    if (method == AuthType.TOKEN) {
      needs(AUTH_TYPE, TOKEN_JWKS);
    }
    if ((method == AuthType.MD5 || method == AuthType.SCRAM_SHA_256) && !storesPasswords) {
      throw broken(AUTH_TYPE, "needs auth_file or auth_query");
    }
  }

  private void bind(
      Setting<String> host, Setting<Integer> port, String owner, Map<HostPort, String> bound) {
    // Vert.x shares a port between servers of one process, so the bind itself would not fail.
    String other = bound.put(new HostPort(section.get(host), section.get(port)), owner);
    if (other != null && section.get(port) != 0) {
      throw broken(port, "is also the port of " + other);
    }
  }

  private boolean given(Setting<?> setting) {
    return !section.value(setting).text().isEmpty();
  }

  private void needs(Setting<?> setting, Setting<?> other) {
    if (given(setting) && !given(other)) {
      throw broken(setting, "needs " + other.name());
    }
  }

  private ConfigException broken(Setting<?> setting, String problem) {
    Value<?> value = section.value(setting);
    return new ConfigException(
        value.origin()
            + ": "
            + setting.name()
            + " \""
            + setting.shown(value.text())
            + "\" "
            + problem
            + where);
  }
}
