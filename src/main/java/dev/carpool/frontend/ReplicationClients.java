package dev.carpool.frontend;

import dev.carpool.connect.LoginCheck;
import dev.carpool.connect.ServerConnector;
import dev.carpool.login.Admitted;
import dev.carpool.login.Login;
import dev.carpool.login.ReplicationProxy;
import dev.carpool.pool.Purpose;
import dev.carpool.protocol.PgError;
import io.netty.channel.Channel;
import io.vertx.core.Future;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One pooler's replication clients. Each has a server connection of its own, outside the pool, and
 * opening it is the check of the login. Belongs to the pooler's event loop.
 */
public final class ReplicationClients {
  private final CancelKeys cancelKeys;
  private final Set<Channel> open = new HashSet<>();

  public ReplicationClients(CancelKeys cancelKeys) {
    this.cancelKeys = cancelKeys;
  }

  /**
   * Logs in for a client.
   *
   * @param enter counts it in once PostgreSQL has accepted it, or says why it may not stay
   * @param onEnd runs when the connection of one that was counted closes
   */
  public Future<Admitted> admit(
      Login login, ServerConnector connector, Supplier<@Nullable PgError> enter, Runnable onEnd) {
    Map<String, String> startup = new LinkedHashMap<>(login.parameters());
    startup.put("replication", login.replication());
    return connector
        .open(login.credential(), startup, Purpose.CLIENTS)
        .<Admitted>map(
            session -> {
              Channel server = session.channel();
              PgError refusal =
                  login.provenByBackend() && !session.passwordChecked()
                      ? LoginCheck.unchecked(login.user())
                      : enter.get();
              if (refusal != null) {
                var unused = server.close();
                throw refusal;
              }
              byte[] key = cancelKeys.newKey(login.minorVersion());
              cancelKeys.register(key, () -> connector.cancel(session));
              open.add(server);
              var unused =
                  server
                      .closeFuture()
                      .addListener(
                          closed -> {
                            open.remove(server);
                            cancelKeys.revoke(key);
                            onEnd.run();
                          });
              return new ReplicationProxy(session, key);
            });
  }

  /** A stream has no end to wait for, and its client resumes from its own position. */
  public void closeAll() {
    for (Channel channel : List.copyOf(open)) {
      var unused = channel.close();
    }
  }
}
