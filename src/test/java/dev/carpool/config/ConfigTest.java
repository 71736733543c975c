package dev.carpool.config;

import static dev.carpool.config.ConfigLoader.parse;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ConfigTest {
  @Test
  void aUserBeatsADatabaseWhichBeatsTheTopLevel() {
    Config config =
        parse(
            """
            max_pool_size: 30
            ignore_startup_parameters: DateStyle
            databases:
              app: {name: real, max_pool_size: 20, min_pool_size: 15, backend: "other:1"}
            users:
              bob: {max_pool_size: 10, pool_mode: session}
            """);
    assertThat(config.pool("x", "y").maxPoolSize()).isEqualTo(30);
    assertThat(config.pool("app", "y").maxPoolSize()).isEqualTo(20);
    PoolConfig both = config.pool("app", "bob");
    assertThat(both.maxPoolSize()).isEqualTo(10);
    assertThat(both.minPoolSize()).isEqualTo(10);
    assertThat(both.poolMode()).isEqualTo(PoolMode.SESSION);
    assertThat(both.backendDatabase()).isEqualTo("real");
    assertThat(both.ignoreStartupParameters()).containsExactly("datestyle");
    assertThat(both.backend())
        .isEqualTo(config.pool("app", "y").backend())
        .isNotEqualTo(config.backend());
  }

  @ParameterizedTest
  @CsvSource({"1,1", "2,1", "4,1", "7,1", "8,2", "64,16"})
  void autoIsAPoolerForEveryFourCpus(int cpus, int poolers) {
    assertThat(new Config(Section.EMPTY, Map.of(), Map.of(), Map.of(), cpus).poolers())
        .isEqualTo(poolers);
  }

  @Test
  void oneBackendHasOneCap() {
    assertThatThrownBy(() -> parse("databases: {a: {max_server_connections: 5}}"))
        .hasMessageContainingAll(
            "is 5 in databases.a but auto at the top level", "max_db_connections");
    assertThatThrownBy(
            () -> parse("databases: {a: {backend: x, max_server_connections: 5}, b: {backend: x}}"))
        .hasMessageContaining("is 5 in databases.a but auto in databases.b");
    Config config =
        parse(
            "{max_server_connections: 9, databases: {a: {backend: x, max_server_connections: 5}}, users: {away: {backend: y}, there: {backend: x}}}");
    assertThat(config.pool("a", "u").backend().maxServerConnections()).isEqualTo(5);
    assertThat(config.pool("a", "away").backend().maxServerConnections()).isEqualTo(9);
    assertThat(config.pool("b", "there").backend().maxServerConnections()).isEqualTo(5);
  }

  @Test
  void aCaFileTurnsVerificationOn() {
    assertThat(parse("poolers: 1").backend().tls().mode()).isEqualTo(SslMode.PREFER);
    assertThat(parse("backend_sslrootcert: ca").backend().tls().mode())
        .isEqualTo(SslMode.VERIFY_FULL);
    assertThat(
            parse("{backend_sslrootcert: ca, backend_sslmode: verify-ca}").backend().tls().mode())
        .isEqualTo(SslMode.VERIFY_CA);
  }

  @Test
  void listenersInheritTlsAndLoginButNotSocketsOrProxies() {
    List<ListenerConfig> listeners =
        parse(
                """
                tls_cert_file: c
                tls_key_file: k
                hba_file: h
                unix_socket_dir: /run
                proxy_protocol_from: 10.0.0.0/8
                listeners:
                  proxy: {listen_port: 3307}
                  plain: {listen_port: 3308, tls_cert_file: "", tls_key_file: null}
                """)
            .listeners();
    assertThat(listeners)
        .extracting(ListenerConfig::name)
        .containsExactly("main", "proxy", "plain");
    assertThat(listeners.get(0).tls()).isNotNull();
    assertThat(listeners.get(1))
        .isEqualTo(
            new ListenerConfig(
                "proxy",
                "127.0.0.1",
                3307,
                null,
                listeners.get(0).tls(),
                Path.of("h"),
                AuthType.AUTO,
                List.of()));
    assertThat(listeners.get(2).tls()).isNull();
  }

  @Test
  void keysThatNeedARestartKeepTheirRunningValue() {
    Config running = parse("listeners: {a: {listen_port: 1}, gone: {listen_port: 2}}");
    Config.Update update =
        running.update(
            parse(
                "{listen_port: 7, max_pool_size: 9, listeners: {a: {listen_port: 3, hba_file: h},"
                    + " new: {listen_port: 4}}}"));
    assertThat(update.needRestart())
        .containsExactly(
            "listen_port", "listeners.a.listen_port", "listeners.gone", "listeners.new");
    assertThat(update.config().listeners())
        .extracting(ListenerConfig::port)
        .containsExactly(6432, 1, 2);
    assertThat(update.config().listeners().get(1).hbaFile()).isEqualTo(Path.of("h"));
    assertThat(update.config().get(Settings.MAX_POOL_SIZE)).isEqualTo(9);
  }

  @ParameterizedTest
  @CsvSource({"127.0.0.1,true", "10.0.0.2,true", "10.0.0.1,false"})
  void aListenerKeepsTheHostThatItInherited(String host, boolean needsRestart) {
    String yaml = "{listen_host: 10.0.0.1, listeners: {a: {listen_port: 1%s}}}";
    Config.Update update =
        parse(yaml.formatted("")).update(parse(yaml.formatted(", listen_host: " + host)));
    assertThat(update.config().listeners().get(1).host()).isEqualTo("10.0.0.1");
    assertThat(update.needRestart().contains("listeners.a.listen_host")).isEqualTo(needsRestart);
  }

  @Test
  void rowsShowOverridesAndMaskSecrets() {
    assertThat(
            parse(
                    "{auth_user: a, auth_query: select 'x' || $1, databases: {d: {max_pool_size: 3}}}")
                .rows())
        .contains(
            new Config.Row("auth_query", "********", "", true),
            new Config.Row("listen_port", "6432", "6432", false),
            new Config.Row("databases.d.max_pool_size", "3", "50", true));
  }
}
