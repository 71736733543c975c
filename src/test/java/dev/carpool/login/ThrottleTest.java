package dev.carpool.login;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.auth.Credential;
import dev.carpool.config.BackendConfig;
import dev.carpool.topology.Backend;
import io.netty.channel.embedded.EmbeddedChannel;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.io.EOFException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** The queue before a gate that is slow, as it is during an outage or a pause. */
class ThrottleTest implements LoginTarget {
  private final List<String> tried = new ArrayList<>();
  private final Promise<Admitted> outage = Promise.promise();

  @Test
  void clientsThatHaveLeftAreNotKept() {
    var channel = new EmbeddedChannel();
    channel.freezeTime();
    var throttle = new Throttle(this, channel.eventLoop());
    Future<Void> stays = Promise.<Void>promise().future();
    Promise<Void> leaves = Promise.promise();
    for (String user : List.of("a", "b", "c", "d", "gone", "shared", "gone", "also gone")) {
      var unused = throttle.admit(login(user), leaves.future());
    }
    Future<Admitted> patient = throttle.admit(login("shared"), stays);

    leaves.fail(new EOFException());
    assertThat(patient.isComplete()).isFalse();
    outage.fail("the server is down");

    assertThat(tried).containsExactly("a", "b", "c", "d", "shared");
    assertThat(patient.cause()).hasMessage("the server is down");
    channel.finishAndReleaseAll();
  }

  @Override
  public Backend backend(BackendConfig config) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Future<Admitted> admit(Login login) {
    tried.add(login.user());
    return outage.future();
  }

  @Override
  public Future<Void> cancel(byte[] key) {
    throw new UnsupportedOperationException();
  }

  @Override
  public void refused(RefusalReason reason) {}

  private static Login login(String user) {
    var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), 1);
    return new Login(
        user, "db", Map.of(), null, 0, Credential.password("p"), true, address, false, "main");
  }
}
