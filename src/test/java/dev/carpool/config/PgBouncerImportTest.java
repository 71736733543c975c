package dev.carpool.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PgBouncerImportTest {
  private static final Path SAMPLE = Path.of("src/test/resources/dev/carpool/config/pgbouncer.ini");

  @TempDir Path dir;

  @Test
  void translatesATypicalFile() {
    var result = new PgBouncerImport(SAMPLE);
    Config config = ConfigLoader.parse(result.yaml());
    PoolConfig app = config.pool("app", "u");
    assertThat(app.backend().hosts()).containsExactly(new HostPort("db1", 5433));
    assertThat(app.backendDatabase()).isEqualTo("app_production");
    assertThat(app.maxPoolSize()).isEqualTo(40);
    assertThat(app.minPoolSize()).as("not inherited from the * entry").isZero();
    assertThat(app.serverIdleTimeout()).hasSeconds(300);
    assertThat(config.pool("unlisted", "u").minPoolSize()).isEqualTo(2);
    assertThat(config.pool("007", "u").backend().hosts())
        .containsExactly(new HostPort("db3", 5432));
    assertThat(config.pool("app", "migrator").poolMode()).isEqualTo(PoolMode.SESSION);
    assertThat(config.get(Settings.ADMIN_USERS)).containsExactly("postgres", "ops");
    assertThat(config.get(Settings.LISTEN_HOST)).isEqualTo("0.0.0.0");
    assertThat(config.get(Settings.TLS_MODE)).isEqualTo(TlsMode.REQUIRED);
    assertThat(result.yaml())
        .contains(
            "line 20: reserve_pool_size has no equivalent", "line 4: password has no equivalent")
        .doesNotContain("s3cr");
  }

  @Test
  void carriesTheLimitsOfDatabasesAndUsers() throws IOException {
    Config config =
        ConfigLoader.parse(
            translate(
                    """
                    [databases]
                    app = host=db max_db_connections=3 max_db_client_connections=0
                    [users]
                    ann = max_user_client_connections=4
                    [pgbouncer]
                    max_db_client_connections=5
                    max_user_connections=6
                    """)
                .yaml());
    assertThat(config.pool("app", "ann"))
        .extracting(
            PoolConfig::maxDbConnections,
            PoolConfig::maxUserClients,
            PoolConfig::maxDbClients,
            PoolConfig::maxUserConnections)
        .containsExactly(3, 4, 5, 6);
  }

  @Test
  void keepsPgBouncersDefaultsWhereTheyDiffer() throws IOException {
    Config config =
        ConfigLoader.parse(
            translate(
                    """
                    [pgbouncer]
                    server_tls_ca_file=ca
                    client_tls_cert_file=c
                    auth_user=a
                    auth_hba_file=h
                    """)
                .yaml());
    assertThat(config.get(Settings.POOL_MODE)).isEqualTo(PoolMode.SESSION);
    assertThat(config.get(Settings.MAX_POOL_SIZE)).isEqualTo(20);
    assertThat(config.backend().tls().mode()).isEqualTo(SslMode.PREFER);
    assertThat(config.get(Settings.TLS_CERT_FILE)).isEmpty();
    assertThat(config.get(Settings.HBA_FILE)).isEmpty();
    assertThat(config.get(Settings.AUTH_QUERY)).isPresent();
  }

  @Test
  void saysWhereAuthQueryRunsUnlessTheFileDoes() throws IOException {
    assertThat(translate("[pgbouncer]\nauth_user=a").yaml())
        .contains("auth_database, which defaults to postgres");
    assertThat(translate("[pgbouncer]\nauth_user=a\nauth_dbname=d").yaml())
        .doesNotContain("postgres");
  }

  @Test
  void followsIncludesAndReadsWindowsFiles() throws IOException {
    Files.writeString(dir.resolve("more.ini"), "\"my db\" = host = ::1 dbname='it''s'\n");
    Config config =
        ConfigLoader.parse(translate("\uFEFF[databases]\r\n%include more.ini\r\n").yaml());
    assertThat(config.pool("my db", "u").backendDatabase()).isEqualTo("it's");
    assertThat(config.pool("my db", "u").backend().hosts())
        .containsExactly(new HostPort("::1", 5432));
  }

  @Test
  void listsValuesThatCarpoolDoesNotTake() throws IOException {
    assertThat(
            translate("[pgbouncer]\nauth_type=any\npool_mode=statement\nclient_login_timeout=0")
                .yaml())
        .contains(
            "auth_type any has no equivalent",
            "statement became transaction",
            "client_login_timeout 0 has no equivalent")
        .doesNotContain("auth_type:");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "; empty|no [pgbouncer]",
        "[pgbouncer]/pool_mode = transaction ; busy|line 2: bad value",
        "[pgbouncer]/auth_type = md6|unknown auth_type",
        "[databases]/a =\u00A0host=h|no-break space",
        "a = b|line 1: expected a [section]",
        "[databases]/oops|line 2: expected key = value",
        "[databases]/a = host=h oops|line 2: expected only key=value",
        "[databases]/a = host=h port=x|line 2: bad value",
        "%include pgbouncer.ini|nested too deeply"
      })
  void refusesWhatItCannotRead(String lines, String message) {
    assertThatThrownBy(() -> translate(lines.replace('/', '\n'))).hasMessageContaining(message);
  }

  private PgBouncerImport translate(String text) throws IOException {
    return new PgBouncerImport(Files.writeString(dir.resolve("pgbouncer.ini"), text));
  }
}
