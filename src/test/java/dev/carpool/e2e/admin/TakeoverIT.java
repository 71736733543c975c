package dev.carpool.e2e.admin;

import static dev.carpool.fixture.ClientMessages.query;
import static dev.carpool.fixture.Eventually.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.fixture.CarpoolProcess;
import dev.carpool.fixture.Subprocess;
import dev.carpool.fixture.Wire;
import io.netty.channel.epoll.Epoll;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Assumptions;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A new process takes the ports of a running one. */
class TakeoverIT {
  @TempDir Path directory;

  private static String refusal(Site site, String... more) {
    List<String> command =
        CarpoolProcess.command(
            "--config=" + site.file,
            "--listen-port=" + site.process.port(),
            "--http-port=" + site.process.httpPort());
    command.addAll(List.of(more));
    Subprocess.Result result = Subprocess.run(command, Map.of());
    assertThat(result.status()).as(result.output()).isEqualTo(2);
    return result.output();
  }

  private static void sleep(Site site, Wire client) {
    client.send(query("SELECT pg_sleep(600)"));
    eventually().until(() -> site.backends("wait_event = 'PgSleep'") == 1);
  }

  /** Connects to every port again and again, and returns how often. */
  private int knock(Site site, AtomicBoolean over) {
    var unix = UnixDomainSocketAddress.of(directory.resolve(".s.PGSQL." + site.process.port()));
    int rounds = 0;
    for (; !over.get(); rounds++) {
      try (Wire client = site.client();
          SocketChannel local = SocketChannel.open(unix)) {
        assertThat(client.value("SELECT 1")).isEqualTo("1");
        local.write(ByteBuffer.allocate(8).putInt(8).putInt(80877103).flip());
        assertThat(local.read(ByteBuffer.allocate(1))).isOne();
      } catch (IOException e) {
        throw new UncheckedIOException(e);
      }
    }
    return rounds;
  }

  @Test
  void noClientIsLostAndEachCanBeReachedFromTheOtherProcess() throws Exception {
    Assumptions.assumeTrue(Epoll.isAvailable());
    String[] settings = {
      "takeover_dir: " + directory, "unix_socket_dir: " + directory, "shutdown_timeout: 10m"
    };
    try (Site site = new Site(directory, 2, settings);
        Wire old = site.client()) {
      var over = new AtomicBoolean();
      var knocks = CompletableFuture.supplyAsync(() -> knock(site, over));
      Files.createFile(directory.resolve(".s.CARPOOL." + site.process.port() + ".stale"));
      try (CarpoolProcess next = site.process.successor("--config=" + site.file);
          Wire fresh = site.client()) {
        over.set(true);
        assertThat(knocks.get()).isPositive();
        assertThat(next.log()).contains("took over");
        assertThat(site.get("/readyz").status()).isEqualTo(200);

        sleep(site, old);
        old.cancel();
        old.ready("57014");
        sleep(site, old);
        assertThat(fresh.value("SELECT pg_cancel_backend(" + old.processId() + ")")).isEqualTo("t");
        old.ready("57014");
        sleep(site, fresh);
        assertThat(old.value("SELECT pg_cancel_backend(" + fresh.processId() + ")")).isEqualTo("t");
        fresh.ready("57014");

        fresh.sql("SELECT pg_terminate_backend(" + old.processId() + ")");
        old.drain().expect("57P01");
        ShutdownIT.assertExitsZero(site.process);
        over.set(false);
        CompletableFuture.delayedExecutor(100, TimeUnit.MILLISECONDS).execute(() -> over.set(true));
        assertThat(knock(site, over)).isPositive();

        fresh.close();
        next.process().destroy();
        ShutdownIT.assertExitsZero(next);
        assertThat(directory).isDirectoryNotContaining("glob:**/.s.*");
      } finally {
        over.set(true);
      }
    }
  }

  @Test
  void aMistakeLeavesTheRunningProcessAsItWas() throws IOException {
    Assumptions.assumeTrue(Epoll.isAvailable());
    try (Site site =
            new Site(directory, 1, "takeover_dir: " + directory, "unix_socket_dir: " + directory);
        var taken = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      assertThat(refusal(site)).contains("cannot listen", "in use");
      assertThat(refusal(site, "--takeover", "--http-port=" + taken.getLocalPort()))
          .contains("http_port");
      eventually().until(() -> site.process.log().contains("this one goes on"));
      assertThat(directory.resolve(".s.PGSQL." + site.process.port())).exists();
      try (Wire client = site.client()) {
        assertThat(client.value("SELECT 1")).isEqualTo("1");
      }
    }
  }
}
