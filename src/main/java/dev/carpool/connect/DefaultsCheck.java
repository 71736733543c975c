package dev.carpool.connect;

import dev.carpool.backend.ServerConnection;
import dev.carpool.session.LoginTrigger;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import io.vertx.core.Future;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Brings a pool's session defaults up to date at a login check. Reading them costs more than the
 * login, so it is left out while one round trip shows the same role, database and role settings.
 * Belongs to the pool's event loop.
 */
final class DefaultsCheck {
  /** For what a summary misses: the server's config file, privileges and new login triggers. */
  private static final long REREAD_NANOS = TimeUnit.SECONDS.toNanos(10);

  private record Summary(
      Identities.Identity identity,
      List<String> roleSettings,
      Parameters reported,
      SessionDefaults defaults,
      long changes) {}

  private final ServerConnector connector;
  private @Nullable Summary last;

  /**
   * A change between a login and its summary shows in the summary and not in the session, so the
   * defaults count as read only by a login that followed an equal summary.
   */
  private boolean settled;

  private long readAt;

  DefaultsCheck(ServerConnector connector) {
    this.connector = connector;
  }

  /** Reads the defaults again if need be. Call it for one new connection at a time. */
  Future<?> run(ServerConnection server, long loginBegan) {
    return summarize(server)
        .compose(
            found -> {
              boolean same = found.isPresent() && found.get().equals(last);
              if (same && settled && loginBegan - readAt < REREAD_NANOS) {
                return Future.succeededFuture();
              }
              last = found.orElse(null);
              settled = false;
              return connector
                  .defaults
                  .learn(server, loginBegan)
                  .andThen(
                      read -> {
                        settled = same && read.succeeded();
                        readAt = loginBegan;
                      });
            });
  }

  private Future<Optional<Summary>> summarize(ServerConnection server) {
    SessionDefaults defaults = connector.defaults();
    if (defaults == null
        || !SessionDefaultsReader.showsRoleSettings(defaults.access())
        || !defaults.loginTrigger().equals(LoginTrigger.NONE)) {
      return Future.succeededFuture(Optional.empty());
    }
    server.access(defaults.access());
    Future<Identities.Identity> identity = connector.defaults.identities.read(server);
    Future<List<String>> settings = SessionDefaultsReader.roleSettings(server);
    return Future.join(identity, settings)
        .map(
            both ->
                Optional.of(
                    new Summary(
                        identity.result(),
                        settings.result(),
                        server.reported(),
                        Objects.requireNonNull(connector.defaults()),
                        connector.changes().get())))
        .otherwise(Optional.empty());
  }
}
