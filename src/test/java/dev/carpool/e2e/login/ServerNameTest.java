package dev.carpool.e2e.login;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import dev.carpool.config.ConfigLoader;
import dev.carpool.config.HostPort;
import dev.carpool.e2e.login.Authority.Issued;
import dev.carpool.transport.Tls;
import io.netty.channel.embedded.EmbeddedChannel;
import io.netty.handler.ssl.SslHandler;
import java.nio.file.Path;
import java.security.KeyPairGenerator;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The names that verify-full takes. None is looked up. */
class ServerNameTest {
  @TempDir Path directory;

  @ParameterizedTest
  @CsvSource({
    "cn, my_db, MY_DB, true",
    "cn, my_db, my_db2, false",
    "cn, *.my_net, db.my_net, true",
    "cn, *.my_net, a.db.my_net, false",
    "cn, *.my_net, my_net, false",
    "my_db, , my_db, true",
    "my_db, other, my_db, false",
    "127.0.0.2, , 127.0.0.2, false",
    "cn, , 127.0.0.1, true",
  })
  void areThoseOfLibpq(String commonName, String dnsName, String host, boolean taken)
      throws Exception {
    var authority = new Authority(directory, "ours");
    Issued issued =
        authority.issue(
            commonName,
            KeyPairGenerator.getInstance("EC").generateKeyPair(),
            Stream.ofNullable(dnsName).toArray(String[]::new));
    assertThat(isTaken(authority, issued, host)).isEqualTo(taken);
    assertThat(isTaken(new Authority(directory, "theirs"), issued, host)).isFalse();
  }

  private static boolean isTaken(Authority root, Issued issued, String host) throws Exception {
    var settings = ConfigLoader.parse("backend_sslrootcert: " + root.file()).backend().tls();
    var listener = ConfigLoader.parse(issued.yaml()).listeners().get(0).tls();
    var client = new EmbeddedChannel();
    var server = new EmbeddedChannel();
    SslHandler tls = Tls.watch(settings, false).last().connect(client, new HostPort(host, 5432));
    server.pipeline().addLast(Tls.load(listener).accept(server));
    client.pipeline().addLast(tls);
    Throwable unused =
        catchThrowable(
            () -> {
              for (int i = 0; i < 20 && !tls.handshakeFuture().isDone(); i++) {
                pass(client, server);
                pass(server, client);
              }
            });
    boolean taken = tls.handshakeFuture().isSuccess();
    unused = catchThrowable(client::finishAndReleaseAll);
    unused = catchThrowable(server::finishAndReleaseAll);
    return taken;
  }

  private static void pass(EmbeddedChannel from, EmbeddedChannel to) {
    for (Object bytes = from.readOutbound(); bytes != null; bytes = from.readOutbound()) {
      to.writeInbound(bytes);
    }
  }
}
