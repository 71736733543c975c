package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.e2e.login.Logins.psqlAdmitted;
import static dev.carpool.e2e.login.Logins.psqlRefused;
import static dev.carpool.e2e.login.Logins.refused;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.Wire;
import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketAddress;
import java.nio.file.Path;
import java.util.HexFormat;
import javax.net.SocketFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Where clients come from: sockets, proxies and the rules about them. */
public class ListenerTest {
  private static final String PROXIED = "proxy_protocol_from: 127.0.0.1/32";
  private static final String ADD_HOST = "application_name_add_host: true";
  private static final String V2 = "0d0a0d0a000d0a515549540a";

  @TempDir static Path directory;
  private static Database direct;

  @BeforeAll
  static void start() {
    direct = Postgres.shared().createDatabase();
  }

  @AfterAll
  static void stop() {
    direct.close();
  }

  @ParameterizedTest
  @ValueSource(strings = {"epoll", "io_uring", "nio"})
  void unixSocketsFollowLocalRulesOnEveryTransport(String transport) throws Exception {
    Path rules =
        file(directory, "local all " + direct.user() + " password", "host all all all reject");
    Path socket;
    try (var front =
        new Front(
            direct,
            "transport: " + transport,
            "unix_socket_dir: " + directory,
            "hba_file: " + rules)) {
      socket = directory.resolve(".s.PGSQL." + front.db().port());
      assertThat(socket).exists();
      assertThat(refused("28000", front.db())).contains("hba_file rejects");
      psqlAdmitted(front.db(), "host=" + directory);
      assertThat(psqlRefused(front.db().asSuperuser(), "host=" + directory)).contains("[local]");
    }
    assertThat(socket).doesNotExist();
  }

  @Test
  void aPortInUseStopsStartUp() {
    try (var front = new Front(direct)) {
      String again = "listeners: {again: {listen_port: " + front.db().port() + "}}";
      assertThatThrownBy(() -> new Front(direct, again).close())
          .hasMessageContaining("again cannot listen on " + front.db().address());
    }
  }

  @Test
  void rulesAndPostgresSeeTheAddressThatAListedProxyStates() throws Exception {
    Path rules =
        file(
            directory,
            "host all all 192.0.2.0/24 password",
            "host all all 2001:db8::/32 password",
            "host all all 127.0.0.1/32 password");
    try (var front = new Front(direct, PROXIED, ADD_HOST, "hba_file: " + rules)) {
      assertThat(nameVia(front, v1("192.0.2.7"), "app")).isEqualTo("app - 192.0.2.7:4000");
      assertThat(nameVia(front, hex(V2 + "2111000cc0000208c00002010fa01920"), "x".repeat(80)))
          .hasSize(63)
          .endsWith("x - 192.0.2.8:4000");
      assertThat(nameVia(front, text("PROXY TCP6 2001:db8::1 2001:db8::2 4000 6432\r\n"), ""))
          .isEqualTo("[2001:db8::1]:4000");
      assertThat(nameVia(front, hex(V2 + "20000000"), "")).startsWith("127.0.0.1:");
      assertThat(nameVia(front, text("PROXY UNKNOWN\r\n"), "")).startsWith("127.0.0.1:");
      try (var client = new Wire(front.db()).send(v1("198.51.100.1"))) {
        assertThat(client.startup(Wire.PROTOCOL_3_0).expect("28000").errorText())
            .contains("198.51.100.1");
      }
    }
  }

  @Test
  void aHeaderIsRequiredFromListedPeersAndRefusedFromOthers() {
    try (var front = new Front(direct, PROXIED);
        var bare = new Wire(front.db());
        var garbled = new Wire(front.db())) {
      assertThat(bare.startup(Wire.PROTOCOL_3_0).expect("08P01").errorText())
          .contains("proxy_protocol_from");
      garbled.send(text("PROXY TCP4 localhost localhost 1 2\r\n"));
      assertThat(garbled.readByte()).isEqualTo(-1);
    }
    try (var front = new Front(direct, "proxy_protocol_from: 192.0.2.0/24");
        var client = new Wire(front.db())) {
      client.send(v1("192.0.2.7")).drain().expect("08P01");
    }
  }

  @Test
  void aRemoteClientIsAskedForItsPasswordOnlyOverTls() throws Exception {
    String tls = new Authority(directory, "ours").issue("carpool").yaml();
    String factory = BehindProxy.class.getName();
    try (var front = new Front(direct, PROXIED, tls)) {
      admitted(front.db(), "socketFactory", factory, "sslmode", "require");
      admitted(
          front.db(), "socketFactory", factory, "sslmode", "require", "sslNegotiation", "direct");
      assertThat(refused("28000", front.db(), "socketFactory", factory, "sslmode", "disable"))
          .contains("unencrypted");
    }
  }

  /** Makes pgjdbc open each connection with a PROXY header. */
  public static final class BehindProxy extends SocketFactory {
    @Override
    public Socket createSocket() {
      return new Socket() {
        @Override
        public void connect(SocketAddress address, int timeout) throws IOException {
          super.connect(address, timeout);
          getOutputStream().write(v1("192.0.2.7"));
        }
      };
    }

    @Override
    public Socket createSocket(String host, int port) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(String host, int port, InetAddress local, int localPort) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(InetAddress host, int port) {
      throw new UnsupportedOperationException();
    }

    @Override
    public Socket createSocket(InetAddress host, int port, InetAddress local, int localPort) {
      throw new UnsupportedOperationException();
    }
  }

  private static String nameVia(Front front, byte[] header, String name) {
    try (var client = new Wire(front.db()).dribble().send(header)) {
      return client
          .login("application_name", name)
          .value("SELECT application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()");
    }
  }

  private static byte[] v1(String source) {
    return text("PROXY TCP4 " + source + " 192.0.2.1 4000 6432\r\n");
  }

  private static byte[] text(String header) {
    return header.getBytes(ISO_8859_1);
  }

  private static byte[] hex(String header) {
    return HexFormat.of().parseHex(header);
  }
}
