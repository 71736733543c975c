package dev.carpool.connect;

import static dev.carpool.fixture.ClientMessages.join;
import static dev.carpool.fixture.ClientMessages.message;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.auth.Credential;
import dev.carpool.backend.LoginResult;
import dev.carpool.config.Config;
import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.fixture.Cluster;
import dev.carpool.protocol.PgError;
import dev.carpool.transport.Transports;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.vertx.core.Context;
import io.vertx.core.Vertx;
import io.vertx.core.VertxOptions;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Logins to a mock server that says what PostgreSQL rarely or never does. */
class ServerLoginTest {
  private static final byte[] OK = message('R', 0);
  private static final byte[] READY = message('Z', new byte[] {'I'});
  private static final byte[] SASL = message('R', 10, "SCRAM-SHA-256", "");
  private static Vertx vertx;

  @BeforeAll
  static void start() {
    vertx = Transports.builder(ConfigLoader.parse("poolers: 1"), new VertxOptions()).build();
  }

  @AfterAll
  static void stop() {
    vertx.close().await();
  }

  @Test
  void noticesMayComeAnywhereAndWhatFollowsTheLoginIsPassedOn() throws Exception {
    byte[] notice = message('N', "M" + "x".repeat(20_000), "");
    assertThat(login("disable", notice, OK, notice, READY, message('E', "C57P01", "")))
        .contains("passed on", "57P01");
  }

  @Test
  void scramCannotBeSkippedOrStretched() throws Exception {
    assertThat(login("disable", SASL, OK, READY)).startsWith("08006");
    byte[] longNonce = message('R', 11, ("r=" + "a".repeat(9000)).getBytes(UTF_8));
    assertThat(login("disable", SASL, longNonce)).startsWith("08P01");
    assertThat(login("disable", READY)).startsWith("08006");
  }

  @Test
  void nonsenseFailsThatLoginWithACause() throws Exception {
    assertThat(login("disable", message('E', "Mno code", ""))).isEqualTo("XX000 no code");
    assertThat(login("disable", message('R', 7))).contains("method 7");
    assertThat(login("disable", message('R'))).startsWith("08006");
    assertThat(login("disable", "HTTP/1.1 400 Bad".getBytes(UTF_8))).contains("not PostgreSQL");
    assertThat(login("disable", Collections.nCopies(5000, message('N', "")).toArray(byte[][]::new)))
        .contains("more than");
  }

  @Test
  void plainTextBehindTheAnswerToAnSslRequestIsNotBelieved() throws Exception {
    assertThat(login("require", new byte[] {'S'}, OK, READY)).contains("answer to SSLRequest");
  }

  @Test
  void silenceAndRefusalAreToldApart() throws Exception {
    assertThat(open(Cluster.freePort(), "prefer").get()).startsWith("08001").contains("refused");
    try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      assertThat(open(server.getLocalPort(), "prefer\nbackend_connect_timeout: 500ms").get())
          .contains("timeout");
    }
  }

  private static String login(String sslmode, byte[]... script) throws Exception {
    try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      CompletableFuture<String> outcome = open(server.getLocalPort(), sslmode);
      try (Socket socket = server.accept()) {
        assertThat(socket.getInputStream().read()).isZero();
        socket.getOutputStream().write(join((Object[]) script));
        return outcome.get();
      }
    }
  }

  private static CompletableFuture<String> open(int port, String sslmode) {
    Config config = ConfigLoader.parse("backend_sslmode: " + sslmode);
    var outcome = new CompletableFuture<String>();
    var address = new HostPort("127.0.0.1", port);
    Context context = vertx.getOrCreateContext();
    context.runOnContext(
        started ->
            new ServerLogin(context)
                .open(address, config.backend(), "d", "u", Credential.password("p"), Map.of())
                .onComplete(
                    session -> readOn(session, outcome),
                    cause ->
                        outcome.complete(((PgError) cause).sqlState() + " " + cause.getMessage())));
    return outcome;
  }

  private static void readOn(LoginResult session, CompletableFuture<String> outcome) {
    session
        .channel()
        .pipeline()
        .addLast(
            new SimpleChannelInboundHandler<ByteBuf>() {
              @Override
              protected void channelRead0(ChannelHandlerContext ctx, ByteBuf bytes) {
                outcome.complete("passed on " + bytes.toString(UTF_8));
              }
            });
  }
}
