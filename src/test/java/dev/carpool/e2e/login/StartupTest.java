package dev.carpool.e2e.login;

import static dev.carpool.e2e.login.Logins.admitted;
import static dev.carpool.e2e.login.Logins.entry;
import static dev.carpool.e2e.login.Logins.file;
import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static dev.carpool.fixture.ClientMessages.packet;
import static dev.carpool.fixture.Wire.PROTOCOL_3_0;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.ClientMessages;
import dev.carpool.fixture.Database;
import dev.carpool.fixture.Postgres;
import dev.carpool.fixture.ServerMessages;
import dev.carpool.fixture.Wire;
import dev.carpool.protocol.StartupPacket;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Function;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Startup packets, good and bad, answered as a direct connection answers them. */
class StartupTest {
  private static final int SSL_REQUEST = 80877103;

  private static final String SETTINGS =
      "SELECT concat_ws('|', current_setting('work_mem'), current_setting('search_path'),"
          + " current_setting('datestyle'), nullif(current_setting('app.x', true), ''))";

  @TempDir static Path directory;
  private static Database direct;
  private static Front front;

  @BeforeAll
  static void start() {
    direct = Postgres.shared().createDatabase();
    front = new Front(direct);
  }

  @AfterAll
  static void stop() {
    front.close();
    direct.close();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 77})
  void versionsAreNegotiatedAsByTheServerEvenBeforeItIsKnown(int minor) {
    Function<Wire, Object> plain = client -> client.startup(PROTOCOL_3_0 + minor).all('v');
    try (var fresh = new Front(direct)) {
      assertThat(outcome(fresh.db(), plain)).isEqualTo(outcome(direct, plain));
    }
    same(plain);
    same(client -> client.startup(PROTOCOL_3_0 + minor, "_pq_.a", "1", "_pq_.b", "").all('v'));
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "-c work_mem=5MB --search-path=a,\\ b\t-capp.x=a=b\\\\c",
        "  -c WORK_MEM=5MB -c work_mem=6MB -c app.x= --",
        "-S 2048 -e",
        "-c datestyle=sql,dmy -c datestyle=postgres",
        "-c datestyle=sql,dmy -c datestyle=ymd",
        "-c datestyle=german -c datestyle=iso",
        "-c datestyle=ymd -c datestyle=german",
        "-c app.x=';SELECT\\ 1--",
        "-c work_mem",
        "-c",
        "work_mem=5MB",
        "-c work_mem=5MB extra"
      })
  void optionsMeanWhatTheyDoToPostgres(String options) {
    same(client -> settings(client, "options", options));
    same(client -> settings(client, "Work_Mem", "7MB", "options", options));
  }

  @Test
  void terminateBeforeTheStartupPacketGetsNoAnswer() {
    for (Database database : List.of(direct, front.db())) {
      try (var early = new Wire(database);
          var declined = new Wire(database)) {
        assertThat(early.send(ClientMessages.terminate()).drain().types()).isEmpty();
        assertThat(declined.send(packet(SSL_REQUEST)).readByte()).isEqualTo('N');
        assertThat(declined.send(ClientMessages.terminate()).drain().types()).isEmpty();
      }
    }
  }

  @Test
  void ignoredParametersAreDroppedFromOptionsToo() {
    try (var ignoring = new Front(direct, "ignore_startup_parameters: [bogus]");
        var client = new Wire(ignoring.db())) {
      client.login("Bogus", "1", "options", "-c bogus=2 -c work_mem=5MB");
      assertThat(client.value("SHOW work_mem")).isEqualTo("5MB");
    }
  }

  @Test
  void namesAreCutAndDecodedAsPostgresDoesIt() throws Exception {
    String name = direct.user() + "é" + "x".repeat(61 - direct.user().length());
    direct.asSuperuser().execute("CREATE ROLE \"" + name + "\" LOGIN PASSWORD 'p'");
    admitted(front.db().as(name, "p"));
    assertThat(front.db().as(name + "y".repeat(5000), "p").query("SELECT user")).isEqualTo(name);
    Path rules = file(directory, "host all " + name + " all reject", "host all all all password");
    try (var ruled = new Front(direct, "hba_file: " + rules)) {
      Logins.refused("28000", ruled.db().as(name + "y", "p"));
    }
  }

  @Test
  void aLoginWorksAtAnySplitAndAfterBothEncryptionsAreDeclined() {
    try (var client = new Wire(front.db()).dribble()) {
      assertThat(client.send(packet(StartupPacket.GSS_CODE)).readByte()).isEqualTo('N');
      assertThat(client.send(packet(StartupPacket.SSL_CODE)).readByte()).isEqualTo('N');
      assertThat(client.login().value("SELECT 1")).isEqualTo("1");
    }
  }

  @Test
  void aQuerySentWithThePasswordIsAnswered() {
    try (var client = new Wire(front.db())) {
      client
          .send(startup(), message('p', Postgres.PASSWORD), ClientMessages.query("SELECT 7"))
          .ready();
      assertThat(client.ready().value()).isEqualTo("7");
    }
  }

  @Test
  void aBadStartupPacketEndsOnlyItsOwnConnection() throws Exception {
    for (int length : new int[] {-2, -1, 0, 7, 10_005, Integer.MAX_VALUE}) {
      refuses(front, "08P01", join(length, 0));
    }
    refuses(front, "08P01", "GET / HTTP/1.1\r\n\r\n".getBytes(UTF_8));
    refuses(front, "0A000", packet(2 << 16, "user", "u", ""));
    refuses(front, "28000", packet(PROTOCOL_3_0, "database", "d", ""));
    refuses(front, "08P01", packet(PROTOCOL_3_0));
    refuses(front, "08P01", packet(PROTOCOL_3_0, "user", "u"));
    refuses(front, "08P01", packet(PROTOCOL_3_0, "user", "u", "name", ""));
    try (var client = new Wire(front.db())) {
      assertThat(client.send(packet(StartupPacket.SSL_CODE)).readByte()).isEqualTo('N');
      client.send(packet(StartupPacket.SSL_CODE)).drain().expect("08P01");
    }
    admitted(front.db());
  }

  @Test
  void aBadPasswordMessageEndsOnlyItsOwnConnection() throws Exception {
    for (int length : new int[] {-1, 3, 16_389, Integer.MAX_VALUE}) {
      refuses(front, "08P01", startup(), join(new byte[] {'p'}, length));
    }
    refuses(front, "08P01", startup(), ClientMessages.query("SELECT 1"));
    refuses(front, "08P01", startup(), message('p', "a", "b"));
    refuses(front, "28P01", startup(), message('p', ""));
    refuses(front, "28P01", startup(), message('p', "x".repeat(16_000)));
    admitted(front.db());
  }

  @Test
  void aBadScramMessageEndsOnlyItsOwnConnection() throws Exception {
    Path users = file(directory, entry(direct.user(), Postgres.PASSWORD));
    try (var scram = new Front(direct, "auth_file: " + users)) {
      refuses(scram, "08P01", startup(), message('p', "SCRAM-SHA-256", Integer.MAX_VALUE));
      refuses(
          scram, "08P01", startup(), sasl("SCRAM-SHA-256-PLUS", "p=tls-server-end-point,,n=,r=a"));
      for (String first : List.of("", "n,,", "x,,n=,r=a", "n,a=u,n=,r=a", "n,,m=x,n=,r=a")) {
        refuses(scram, "08P01", startup(), sasl("SCRAM-SHA-256", first));
      }
      refuses(scram, "08P01", startup(), sasl("SCRAM-SHA-256", "n,,n=,r=" + "a".repeat(5000)));
      byte[] replayed = message('p', "c=biws,r=a,p=AAAA".getBytes(UTF_8));
      refuses(scram, "08P01", startup(), sasl("SCRAM-SHA-256", "n,,n=,r=a"), replayed);
      admitted(scram.db());
    }
  }

  private static byte[] sasl(String mechanism, String data) {
    return message('p', mechanism, data.length(), data.getBytes(UTF_8));
  }

  private static byte[] startup() {
    return packet(PROTOCOL_3_0, "user", direct.user(), "database", direct.name(), "");
  }

  private static void refuses(Front target, String sqlState, byte[]... bytes) {
    try (var client = new Wire(target.db())) {
      client.send(bytes).drain().expect(sqlState);
    }
  }

  private static Object settings(Wire client, String... parameters) {
    ServerMessages login = client.startup(PROTOCOL_3_0, parameters);
    return login.errors().isEmpty() ? client.value(SETTINGS) : login.errors();
  }

  private static void same(Function<Wire, Object> scenario) {
    assertThat(outcome(front.db(), scenario)).isEqualTo(outcome(direct, scenario));
  }

  private static Object outcome(Database database, Function<Wire, Object> scenario) {
    try (var client = new Wire(database)) {
      return scenario.apply(client);
    }
  }
}
