package dev.carpool.config;

import static dev.carpool.config.ConfigLoader.parse;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ConfigLoaderTest {
  @TempDir Path dir;

  @Test
  void aFlagBeatsAVariableWhichBeatsTheFile() throws IOException {
    Path file =
        Files.writeString(
            dir.resolve("c.yaml"), "max_pool_size: 1\nmax_pools: 1\nlisten_port: 1\n");
    Config config =
        new ConfigLoader(
                file,
                Map.of("CARPOOL_MAX_POOL_SIZE", "2", "CARPOOL_MAX_POOLS", "2"),
                Map.of(Settings.MAX_POOL_SIZE, "3"))
            .load();
    assertThat(config.get(Settings.MAX_POOL_SIZE)).isEqualTo(3);
    assertThat(config.get(Settings.MAX_POOLS)).isEqualTo(2);
    assertThat(config.get(Settings.LISTEN_PORT)).isEqualTo(1);
  }

  @Test
  void kubernetesServiceLinksAreNotSettings() {
    var loader =
        new ConfigLoader(
            null,
            Map.of(
                "CARPOOL_PORT",
                "tcp://10.0.0.1:6432",
                "CARPOOL_HTTP_PORT",
                "tcp://10.0.0.2:80",
                "CARPOOL_SERVICE_HOST",
                "10.0.0.1",
                "CARPOOL_SERVICE_PORT_POSTGRES",
                "6432",
                "CARPOOL_PORT_6432_TCP_ADDR",
                "10.0.0.1",
                "CARPOOL_PEERS_SERVICE_PORT",
                "6432",
                "CARPOOL_HOME",
                "/opt"),
            Map.of());
    assertThat(loader.load().get(Settings.HTTP_PORT)).isEqualTo(9127);
    assertThat(loader.ignoredVariables()).containsExactly("CARPOOL_HOME");
  }

  @ParameterizedTest
  @ValueSource(strings = {"CARPOOL_MAX_POOLSIZE", "CARPOOL_max_pool_size", "CARPOOL_POOL_SIZE"})
  void aMisspelledVariableIsRefused(String variable) {
    assertThatThrownBy(() -> new ConfigLoader(null, Map.of(variable, "5"), Map.of()))
        .hasMessageContainingAll(variable, "CARPOOL_MAX_POOL_SIZE");
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void readsFilesAsPeopleSaveThem(String charset) throws IOException {
    String text =
        "\uFEFF"
            + """
            # pools
            max_pool_size: "7"  # quoted
            databases:
              no: {name: on}
              007:
                name: 1e3
              null: {name: café}
              bare:
            """
                .replace("\n", "\r\n");
    Config config =
        new ConfigLoader(
                Files.write(dir.resolve("c.yaml"), text.getBytes(charset)), Map.of(), Map.of())
            .load();
    assertThat(config.get(Settings.MAX_POOL_SIZE)).isEqualTo(7);
    assertThat(config.databases().keySet()).containsExactly("no", "007", "null", "bare");
    assertThat(
            config.databases().keySet().stream()
                .map(name -> config.pool(name, "u").backendDatabase()))
        .containsExactly("on", "1e3", "café", "bare");
  }

  @Test
  void relativePathsStartAtTheFile() throws IOException {
    Path file =
        Files.writeString(
            dir.resolve("c.yaml"),
            "auth_file: users.txt\nunix_socket_dir: run\nusers: {u: {backend_password_file: /pw}}");
    assertThat(new ConfigLoader(file, Map.of(), Map.of()).load().files())
        .containsExactly(dir.resolve("users.txt"), Path.of("/pw"));
  }

  @ParameterizedTest
  @CsvSource({
    "0,0",
    "30,30000",
    "1.5,1500",
    "500ms,500",
    "30 s,30000",
    "10m,600000",
    "1h,3600000",
    "0.0001,1",
    "2147483,2147483000"
  })
  void readsTimes(String text, long millis) {
    assertThat(parse("query_timeout: " + text).get(Settings.QUERY_TIMEOUT)).hasMillis(millis);
  }

  @Test
  void readsAddresses() {
    var expected = List.of(new HostPort("a", 5432), new HostPort("::1", 5433));
    assertThat(parse("backend: a, [::1]:5433").backend().hosts()).isEqualTo(expected);
    assertThat(parse("backend: [a, '[::1]:5433']").backend().hosts()).isEqualTo(expected);
    assertThat(expected.get(1)).hasToString("[::1]:5433");
  }

  @ParameterizedTest
  @CsvSource({
    "10.0.0.0/8,10.255.0.1,true",
    "10.0.0.0/8,11.0.0.0,false",
    "10.0.0.0/9,10.128.0.0,false",
    "10.0.0.1,10.0.0.1,true",
    "10.0.0.1,10.0.0.0,false",
    "0.0.0.0/0,200.1.1.1,true",
    "0.0.0.0/0,::1,false",
    "::/0,10.0.0.1,false",
    "fd00::/8,fdff::1,true",
    "fd00::/8,ff02::1,false",
    "fd00::/8,fe00::1,false"
  })
  void addressBlocks(String block, String address, boolean held) throws IOException {
    assertThat(Cidr.parse(block).contains(InetAddress.getByName(address))).isEqualTo(held);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          ``                                       | the file has no settings
          `# a comment`                            | the file has no settings
          {}                                       | the file has no settings
          backend:db                               | line 1: the file must be a map
          poolers: 1/max_pool_sise: 5              | line 2: unknown key "max_pool_sise" with value "5"; the nearest valid key is max_pool_size
          database: {a: {}}                        | the nearest valid key is databases
          users:/  u:/    poolmode: session        | line 3: unknown key "poolmode" with value "session"; the nearest valid key is pool_mode
          users: {u: {name: x}}                    | "name" is not allowed in an entry of users
          name: x                                  | "name" is not allowed at the top level
          poolers: 1/poolers: 2                    | line 2: duplicate key "poolers", first given at config, line 1
          databases: {a: {}, "a": {}}              | duplicate key "a"
          databases: {"*": {}}                     | not a wildcard
          databases: [a]                           | databases must be a map
          poolers: 1/---/poolers: 2                | line 2: not valid YAML
          poolers:\u00A01/max_pools: 1              | no-break space
          poolers: [1                              | not valid YAML
          max_pool_size: 0                         | bad value "0" for max_pool_size: expected a whole number from 1 to
          max_pool_size: 1,000                     | bad value "1,000"
          max_pool_size: 4294967297                | bad value "4294967297"
          max_pool_size:                           | bad value ""
          max_pool_size: [1]                       | but found a list
          listen_port: 65536                       | from 0 to 65535
          listen_host: a:1                         | without a port
          pool_mode: sometimes                     | one of transaction, session
          query_timeout: -1                        | bad value "-1"
          query_timeout: 2147484                   | from 0 to 2147483 seconds
          login_timeout: 0                         | from 1ms
          backend: []                              | expected a list of HOST:PORT
          backend: 5432                            | the host is missing
          backend: a:0                             | from 1 to 65535
          proxy_protocol_from: example.com         | expected an address block
          proxy_protocol_from: 10.1                | expected an address block
          min_pool_size: 51                        | line 1: min_pool_size "51" is above max_pool_size 50
          min_pool_size: 5/users: {u: {max_pool_size: 4}} | is above max_pool_size 4 in users.u
          tls_cert_file: c                         | needs tls_key_file
          tls_mode: required                       | needs tls_cert_file
          backend_sslmode: verify-full             | needs backend_sslrootcert
          auth_type: md5                           | needs auth_file or auth_query
          auth_type: cert                          | needs tls_client_cert
          auth_type: token                         | needs token_jwks
          token_jwks: k/token_issuer: i            | needs token_audience
          hba_file: h/listeners: {x: {listen_port: 1, auth_type: password}} | has no effect beside hba_file
          listeners: {x: {}}                       | listeners.x needs listen_port
          listeners: {x: {listen_port: 6432}}      | is also the port of listener main
          listen_port: 9127                        | is also the port of the HTTP server
          """)
  void saysWhatIsWrong(String lines, String message) {
    assertThatThrownBy(() -> parse(lines.replace('/', '\n')))
        .isInstanceOf(ConfigException.class)
        .hasMessageContaining(message);
  }

  @Test
  void keysComeInClearOnlyFromLoopback() {
    String rest = "token_issuer: i\ntoken_audience: a\ntoken_jwks: ";
    for (String url : List.of("https://k.example", "http://localhost:1/k", "http://[::1]/k")) {
      assertThat(parse(rest + url).get(Settings.TOKEN_JWKS)).contains(url);
    }
    for (String host :
        List.of("k.example", "192.0.2.1", "localhost@k.example", "127.0.0.1.example")) {
      assertThatThrownBy(() -> parse(rest + "http://" + host))
          .hasMessageContaining("must use https");
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "backend: postgres://u:hunter2@h/db",
        "backend: host=h password=hunter2",
        "backend_password: hunter2",
        "auth_query: select 'hunter2'",
        "auth_qeury: select 'hunter2'"
      })
  void errorsDoNotRepeatSecrets(String yaml) {
    assertThatThrownBy(() -> parse(yaml))
        .isInstanceOf(ConfigException.class)
        .message()
        .doesNotContain("hunter2");
  }
}
