package dev.carpool.frontend;

import dev.carpool.backend.LoginCheck;
import dev.carpool.backend.Servers;
import dev.carpool.frontend.login.Admitted;
import dev.carpool.frontend.login.Login;
import dev.carpool.frontend.login.Pipe;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * One pooler's replication clients. Each has a server connection of its own, outside the pool, and
 * opening it is the check of the login. Belongs to the pooler's event loop.
 */
final class Replications {
  private final CancelKeys cancelKeys;
  private final Set<Channel> open = new HashSet<>();

  Replications(CancelKeys cancelKeys) {
    this.cancelKeys = cancelKeys;
  }

  /** Runs {@code onEnd} once, when the login fails or the connection closes. */
  Future<Admitted> admit(Login login, Servers servers, Runnable onEnd) {
    Map<String, String> startup = new LinkedHashMap<>(login.parameters());
    startup.put("replication", login.replication());
    return servers
        .open(login.credential(), startup)
        .<Admitted>map(
            session -> {
              Channel server = session.channel();
              if (login.provenByBackend() && !session.passwordChecked()) {
                var unused = server.close();
                throw LoginCheck.unchecked(login.user());
              }
              byte[] key =
                  cancelKeys.issue(server, () -> servers.cancel(session), login.minorVersion());
              open.add(server);
              var unused =
                  server
                      .closeFuture()
                      .addListener(
                          closed -> {
                            open.remove(server);
                            cancelKeys.revoke(server);
                            onEnd.run();
                          });
              return new Pipe(session, key);
            })
        .onFailure(refused -> onEnd.run());
  }

  /** A stream has no end to wait for, and its client resumes from its own position. */
  void closeAll() {
    for (Channel channel : List.copyOf(open)) {
      var unused = channel.close();
    }
  }
}
