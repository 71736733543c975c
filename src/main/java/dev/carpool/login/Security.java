package dev.carpool.login;

import dev.carpool.auth.AuthFile;
import dev.carpool.auth.Hba;
import dev.carpool.auth.HbaRule;
import dev.carpool.auth.JwtVerifier;
import dev.carpool.auth.SecretFiles;
import dev.carpool.config.AuthQueryConfig;
import dev.carpool.config.AuthType;
import dev.carpool.config.ClientCert;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigException;
import dev.carpool.config.ListenerConfig;
import dev.carpool.config.PoolConfig;
import dev.carpool.config.Settings;
import dev.carpool.transport.Tls;
import dev.carpool.transport.Watched;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A configuration with everything that logins read from files. Safe on any thread: the poolers
 * share one, and a reload replaces it. Only {@code auth_file} does not wait for a reload, so that a
 * new password works at once.
 */
public final class Security {
  /** One listener's settings, rules and certificates. */
  record ListenerRules(ListenerConfig config, Hba rules, @Nullable Tls tls) {}

  private final Config config;
  private final Map<String, ListenerRules> rulesByListener = new HashMap<>();
  private final Watched<AuthFile> authFile;
  private final Optional<JwtVerifier> tokens;

  private Security(Config config, AuthFile before) {
    this.config = config;
    Optional<Path> users = config.get(Settings.AUTH_FILE);
    AtomicReference<AuthFile> last = new AtomicReference<>(before);
    authFile =
        new Watched<>(
            users.stream().toList(),
            () -> last.updateAndGet(file -> users.map(file::next).orElse(AuthFile.EMPTY)));
    tokens = config.get(Settings.TOKEN_JWKS).map(source -> new JwtVerifier(config));
  }

  /** Reads every file, blocking. Throws a {@link ConfigException} that names the file and line. */
  public static Security load(Config config) {
    return load(config, AuthFile.EMPTY);
  }

  /** Like {@link #load}, for a reload, which may come while {@code auth_file} is being written. */
  public Security next(Config next) {
    boolean sameFile = next.get(Settings.AUTH_FILE).equals(config.get(Settings.AUTH_FILE));
    return load(next, sameFile ? authFile.last() : AuthFile.EMPTY);
  }

  private static Security load(Config config, AuthFile before) {
    Security security = new Security(config, before);
    config
        .listeners()
        .forEach(
            listener -> security.rulesByListener.put(listener.name(), security.open(listener)));
    security.checkBackendFiles();
    return security;
  }

  public Config config() {
    return config;
  }

  ListenerRules listenerRules(String listener) {
    return Objects.requireNonNull(rulesByListener.get(listener), listener);
  }

  Watched<AuthFile> authFile() {
    return authFile;
  }

  JwtVerifier tokens() {
    return tokens.orElseThrow();
  }

  private ListenerRules open(ListenerConfig listener) {
    Path file = listener.hbaFile();
    Hba rules = file == null ? Hba.of(listener.authType()) : checked(Hba.load(file), listener);
    return new ListenerRules(
        listener, rules, listener.tls() == null ? null : Tls.load(listener.tls()));
  }

  private Hba checked(Hba hba, ListenerConfig listener) {
    for (HbaRule rule : hba.rules()) {
      AuthType method = rule.method();
      if (method != null) {
        guardBackendUsers(rule, method);
      }
      if ((method == AuthType.MD5 || method == AuthType.SCRAM_SHA_256)
          && !config.storesPasswords()) {
        throw new ConfigException(
            rule.origin()
                + ": this method needs auth_file or auth_query;"
                + " with the method password, PostgreSQL does the checking");
      }
      if (method == AuthType.TOKEN && tokens.isEmpty()) {
        throw new ConfigException(rule.origin() + ": the method token needs token_jwks");
      }
      if ((method == AuthType.CERT || rule.check() != HbaRule.CertificateCheck.NONE)
          && (listener.tls() == null || listener.tls().clientCert() == ClientCert.NONE)) {
        throw new ConfigException(
            rule.origin()
                + ": client certificates need tls_client_cert to be optional or required on"
                + " listener "
                + listener.name());
      }
    }
    return hba;
  }

  /** Throws if the rule may let a client become a {@code backend_user} unchecked. */
  private void guardBackendUsers(HbaRule rule, AuthType method) {
    Set<String> named = rule.databases();
    for (String database : named == null ? config.everyDatabase().toList() : named) {
      Optional<String> role = config.backendUser(database);
      if (role.isPresent() && !method.isCheckedByCarpool(config.storesPasswords(database))) {
        throw new ConfigException(
            "%s: this rule opens backend_user \"%s\" to anybody: %s"
                .formatted(
                    rule.origin(),
                    role.get(),
                    method == AuthType.TRUST
                        ? "make it name only databases that have none"
                        : "set auth_file or auth_query"));
      }
    }
  }

  /** Server connections read these for themselves, but a mistake should show at start-up. */
  private void checkBackendFiles() {
    List<PoolConfig> pools =
        Stream.of(
                Stream.of(config.pool("", "")),
                config.databases().keySet().stream().map(database -> config.pool(database, "")),
                config.users().keySet().stream().map(user -> config.pool("", user)))
            .flatMap(some -> some)
            .toList();
    pools.stream()
        .map(pool -> pool.backend().tls())
        .filter(tls -> tls.rootCert() != null || tls.cert() != null)
        .distinct()
        .forEach(tls -> Tls.watch(tls, false));
    Stream.concat(
            pools.stream().flatMap(pool -> Stream.ofNullable(pool.backendPasswordFile())),
            config
                .everyDatabase()
                .flatMap(
                    database ->
                        config.authQuery(database).map(AuthQueryConfig::passwordFile).stream()))
        .distinct()
        .forEach(SecretFiles::password);
  }
}
