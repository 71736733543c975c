package dev.carpool.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What imports mean. {@code loadtest/migration/run} has PgBouncer confirm it for the samples. */
class PgBouncerImportTest {
  private static final Path TYPICAL =
      Path.of("src/test/resources/dev/carpool/config/pgbouncer.ini");

  /** Four lines, after which a test's own stand in [pgbouncer]. */
  private static final String HEAD = "[databases]\n* = host=db\n[pgbouncer]\nauth_file = /users\n";

  @TempDir Path dir;

  @Test
  void translatesATypicalFile() {
    var result = new PgBouncerImport(TYPICAL, dir);
    Config config = ConfigLoader.parse(result.yaml());
    PoolConfig app = config.pool("app", "u");
    assertThat(app.backend().hosts()).containsExactly(new HostPort("db1", 5433));
    assertThat(app.backendDatabase()).isEqualTo("app_production");
    assertThat(app.maxPoolSize()).as("with the reserve").isEqualTo(45);
    assertThat(app.minPoolSize()).as("not inherited from the * entry").isZero();
    assertThat(app.serverIdleTimeout()).hasSeconds(300);
    assertThat(config.pool("unlisted", "u").minPoolSize()).isEqualTo(2);
    assertThat(config.pool("007", "u").backend().hosts())
        .containsExactly(new HostPort("db3", 5432));
    assertThat(config.pool("app", "migrator").poolMode()).isEqualTo(PoolMode.SESSION);
    assertThat(config.get(Settings.ADMIN_USERS)).containsExactly("postgres", "ops");
    assertThat(config.get(Settings.LISTEN_HOST)).isEqualTo("0.0.0.0");
    PoolConfig reports = config.pool("reports", "reader");
    assertThat(reports.backend().target()).isEqualTo(Target.ANY);
    assertThat(result.passwords())
        .containsExactly(Map.entry(reports.backendPasswordFile(), "s3cr'et value"));
    assertThat(result.yaml()).contains("line 26: logfile is left out").doesNotContain("s3cr");
  }

  @Test
  void anOperatorsCaFileCountsOnlyIfItIsVerified() throws IOException {
    Config config = sample("operator-tls");
    assertThat(config.backend().tls())
        .extracting(BackendTls::mode, BackendTls::rootCert)
        .containsExactly(SslMode.REQUIRE, null);
    assertThat(config.authQuery("any"))
        .contains(new AuthQueryConfig("SELECT * FROM lookup($1)", "pooler", "postgres", null));
    assertThat(sample("operator-hba").backend().tls().rootCert())
        .isEqualTo(dir.resolve("server.crt"));
  }

  @Test
  void trackedParametersAreNeverIgnored() throws IOException {
    Config config = sample("operator-hba");
    assertThat(config.pool("d", "u").ignoreStartupParameters())
        .containsOnly("extra_float_digits", "options");
    assertThat(config.keptOptions("d", "u"))
        .contains("timezone", "intervalstyle")
        .doesNotContain("search_path");
  }

  @Test
  void aSecondMainSectionForgetsTheFirst() throws IOException {
    Config config = sample("operator-include");
    assertThat(config.get(Settings.AUTH_TYPE)).isEqualTo(AuthType.MD5);
    assertThat(config.get(Settings.POOL_MODE)).isEqualTo(PoolMode.SESSION);
    assertThat(config.get(Settings.TLS_MIN_VERSION)).isEqualTo(TlsVersion.V1_3);
    assertThat(config.get(Settings.UNIX_SOCKET_DIR)).isEmpty();
    assertThat(config.authQuery("app").map(AuthQueryConfig::database)).contains("app");
  }

  @Test
  void aliasesKeepTheirRolesAndSettingsAndAreTheOnlyNames() throws IOException {
    Config config = sample("aliases");
    assertThat(config.serves("postgres")).isFalse();
    assertThat(config.backendUser("reports")).contains("bob");
    assertThat(config.sessionSettings("reports", "bob"))
        .isEqualTo(
            Map.of(
                "timezone",
                "Europe/Oslo",
                "default_transaction_read_only",
                "on",
                "search_path",
                "reports, public"));
    assertThat(config.sessionSettings("other", "ann"))
        .isEqualTo(Map.of("role", "owner", "timezone", "Asia/Dubai"));
    assertThat(config.pool("old app", "ann").poolMode()).isEqualTo(PoolMode.STATEMENT);
    assertThat(config.pool("other", "ann").backend().hosts()).allMatch(HostPort::isSocket);
  }

  @Test
  void entriesInheritNothingFromTheWildcard() throws IOException {
    Config config = sample("wildcard");
    assertThat(config.backendUser("app")).contains("owner");
    assertThat(config.backendUser("other")).isEmpty();
    assertThat(sample("lookups").authQuery("other")).isEmpty();
    assertThat(config.sessionSettings("other", "u")).isEmpty();
    assertThat(config.pool("other", "u").backendPasswordFile()).isNull();
    assertThat(sample("lookups").authQuery("reports").map(AuthQueryConfig::database))
        .contains("app");
    assertThat(config.backend().tls().mode()).isEqualTo(SslMode.PREFER);
  }

  @Test
  void noDatabasesOwnAuthQueryOpensTheConsole() throws IOException {
    String own =
        HEAD + "auth_dbname = d~%s~[databases]~* = host=db auth_user=own auth_query='SELECT $1, 1'";
    assertThat(ConfigLoader.parse(translate(own.formatted("")).yaml()).authQuery("pgbouncer"))
        .isEmpty();
    assertThat(
            ConfigLoader.parse(translate(own.formatted("auth_user = global")).yaml())
                .authQuery("carpool"))
        .hasValueSatisfying(
            auth -> assertThat(auth.user() + auth.query()).contains("global", "pg_authid"));
  }

  @Test
  void trustIsForKnownUsers() throws IOException {
    assertThat(sample("trust").get(Settings.UNLISTED_USERS)).isEqualTo(Unlisted.REFUSE);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "default_pool_size = 010|max_pool_size|8",
        "default_pool_size = 0|max_pool_size|262143",
        "min_pool_size = 99|min_pool_size|20",
        "reserve_pool_size = 5~reserve_pool_timeout = 0|max_pool_size|20",
        "client_login_timeout = 0|login_timeout|2147483",
        "query_timeout = .5|query_timeout|0.5",
        "; nothing|max_client_connections|100",
        "listen_addr = 10.0.0.1, ::1|listeners.address2.listen_host|::1",
        "[peers]~1 = host=a~2 = host=b port=7|cancel_peers|a:6432, b:7",
        "[users]~u = transaction_timeout=9|users.u.transaction_timeout|9",
        "[databases]~a = port=1|databases.a.backend|/tmp:1",
        "[databases]~a = host=db max_db_connections=3|databases.a.max_db_connections|3",
        "[databases]~a = host=db server_lifetime=0 pool_size=-1|databases.a.server_lifetime|",
        "auth_user = a~auth_dbname = b~[databases]~b = host=db dbname=c|auth_database|c"
      })
  void readsValuesAsPgBouncerDoes(String lines, String key, String value) throws IOException {
    assertThat(
            ConfigLoader.parse(translate(HEAD + lines).yaml()).rows().stream()
                .filter(row -> row.key().equals(key))
                .map(Config.Row::value)
                .findFirst())
        .isEqualTo(Optional.ofNullable(value));
  }

  @Test
  void readsEachSpellingOfSet() {
    assertThat(
            ConnectQuery.settings(
                "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY, ISOLATION LEVEL SERIALIZABLE; set schema 'A;b';"
                    + " SELECT set_config('a.b', 'c', false); SET LOCAL work_mem = 64; SET role TO r;"))
        .contains(
            Map.of(
                "default_transaction_read_only",
                "on",
                "default_transaction_isolation",
                "serializable",
                "search_path",
                "\"A;b\"",
                "a.b",
                "c",
                "role",
                "r"));
  }

  @Test
  void followsIncludesAndReadsWindowsFiles() throws IOException {
    Files.writeString(dir.resolve("more.ini"), "\"my db\" = host = ::1 dbname='it''s'\n");
    Config config =
        ConfigLoader.parse(
            translate("\uFEFF[pgbouncer]\r\nauth_file=u\r\n[databases]\r\n%include more.ini\r\n")
                .yaml());
    assertThat(config.pool("my db", "u").backendDatabase()).isEqualTo("it's");
    assertThat(config.pool("my db", "u").backend().hosts())
        .containsExactly(new HostPort("::1", 5432));
    assertThat(config.get(Settings.AUTH_FILE)).contains(dir.resolve("u"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "auth_type = any|line 5: auth_type",
        "auth_type = ldap|line 5: auth_type",
        "auth_type = hba|line 5: auth_type",
        "auth_type = hba~auth_hba_file = /absent|line 6: auth_hba_file",
        "disable_pqexec = 1|line 5: disable_pqexec",
        "unix_socket_mode = 0770|line 5: unix_socket_mode",
        "server_tls_ciphers = HIGH:!aNULL|line 5: server_tls_ciphers",
        "server_tls_protocols = tlsv1.1|line 5: server_tls_protocols",
        "server_tls_sslmode = verify-full|line 5: backend_sslmode",
        "server_reset_query = DISCARD ALL; SET search_path = a|line 5: server_reset_query",
        "pool_mod = session|line 5: pool_mod is unknown",
        "auth_file =|line 2: * has neither",
        "auth_type = trust~[databases]~a = host=db user=u|line 7: backend_user",
        "[databases]~a = host=db user=u password=s3cr|line 6: password",
        "[databases]~a = host=db sslmode=require|line 6: sslmode",
        "[databases]~a = host=@abstract|line 6: a needs a host",
        "[databases]~a = host=a,b load_balance_hosts=disable|line 6: load_balance_hosts",
        "[databases]~a = host=db connect_query='SELECT prepare_things()'|line 6: connect_query",
        "[databases]~a = host=db connect_query='SET search_path TO DEFAULT'|line 6: connect_query",
        "[databases]~a = host=far auth_user=u auth_dbname=b|line 6: auth_dbname",
        "[databases]~* = host=db dbname=one|line 6: dbname",
        "[databases]~carpool = host=db|line 6: carpool",
        "[databases]~a = host=db user=u~[users]~b = client_idle_timeout=5|line 8: client_idle_timeout"
      })
  void whatCannotBeKeptIsNamedAndStopsTheOutputLoading(String lines, String problem)
      throws IOException {
    PgBouncerImport result = translate(HEAD + lines);
    assertThat(result.problems()).singleElement().asString().contains(problem);
    assertThat(result.yaml()).doesNotContain("s3cr");
    assertThatThrownBy(() -> ConfigLoader.parse(result.yaml())).hasMessageContaining("unresolved");
  }

  @ParameterizedTest
  @CsvSource({
    "host all all samenet trust",
    "host all /^a 10.0.0.0/8 trust",
    "hostssl all all all md5 clientcert=verify-ca"
  })
  void aRuleThatOnlyCarpoolWouldObeyIsAProblem(String rule) throws IOException {
    Path rules =
        Files.writeString(dir.resolve("hba"), "host all all ::/0 md5 # or samenet\n" + rule);
    assertThat(translate(HEAD + "auth_type = hba~auth_hba_file = " + rules).problems())
        .singleElement()
        .asString()
        .startsWith(rules + ", line 2");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "pool_mode = transaction ; busy|line 5: bad value",
        "auth_type = md6|line 5: bad value",
        "[database]|line 5: expected [pgbouncer]",
        "[databases]~a =\u00A0host=h|no-break space",
        "[databases]~oops|line 6: expected key = value",
        "[databases]~a = host=h oops|line 6: expected only key=value",
        "[databases]~a = host=h port=x|line 6: bad value",
        "[databases]~a = host=h pool_size=1.5|line 6: bad value",
        "[databases]~a = host=h user= password=p|line 6: user has no value",
        "[databases]~a = host=h dbname='open|line 6: dbname has no value",
        "%include absent.ini|line 5: cannot read",
        "%include pgbouncer.ini|nested too deeply"
      })
  void refusesWhatItCannotRead(String lines, String message) {
    assertThatThrownBy(() -> translate(HEAD + lines)).hasMessageContaining(message);
  }

  private Config sample(String name) throws IOException {
    for (String file : List.of(name + ".ini", "rules.hba", "overrides.inc")) {
      String text = Files.readString(Path.of("loadtest/migration/samples", file));
      Files.writeString(
          dir.resolve(file),
          text.replace("@DIR@", dir.toString())
              .replace("@PORT@", "6432")
              .replace("@BACKEND@", "5432"));
    }
    return ConfigLoader.parse(new PgBouncerImport(dir.resolve(name + ".ini"), dir).yaml());
  }

  /** A tilde is a line break. */
  private PgBouncerImport translate(String text) throws IOException {
    return new PgBouncerImport(
        Files.writeString(dir.resolve("pgbouncer.ini"), text.replace('~', '\n')), null);
  }
}
