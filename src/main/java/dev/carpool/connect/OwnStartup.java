package dev.carpool.connect;

import dev.carpool.backend.ServerConnection;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import io.vertx.core.Future;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Prepares the connections that are opened with a client's startup values. Those values hide the
 * defaults, which only a plain login can show. Belongs to the pool's event loop.
 */
final class OwnStartup {
  private final Interner<Parameters> values;
  private final Supplier<SessionDefaults> defaults;
  private final Supplier<Future<?>> plainLogin;
  private @Nullable List<String> roleSettings;

  /** {@code plainLogin} brings the defaults up to date. */
  OwnStartup(
      Interner<Parameters> values,
      Supplier<SessionDefaults> defaults,
      Supplier<Future<?>> plainLogin) {
    this.values = values;
    this.defaults = defaults;
    this.plainLogin = plainLogin;
  }

  Future<ServerConnection> prepare(ServerConnection server, Map<String, String> startup) {
    return followRoleSettings(server)
        .map(
            current -> {
              server.defaults(defaults.get());
              Parameters resetValues = Parameters.NONE.edit(values, map -> map.putAll(startup));
              server.state.traits.openedWith(resetValues);
              server.state.settingsAre(
                  resetValues.edit(
                      values, map -> map.putAll(server.defaults().loginTrigger().settings())));
              return server;
            });
  }

  private Future<?> followRoleSettings(ServerConnection server) {
    server.access(defaults.get().access());
    if (!SessionDefaultsReader.showsRoleSettings(server.access())) {
      return Future.succeededFuture();
    }
    return SessionDefaultsReader.roleSettings(server)
        .compose(
            found ->
                found.equals(roleSettings)
                    ? Future.succeededFuture()
                    : plainLogin.get().onSuccess(done -> roleSettings = found).mapEmpty());
  }
}
