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

  /** The role settings that a connection showed before the latest plain login for this class. */
  private @Nullable List<String> roleSettings;

  /** The defaults may be older than a connection's role settings, so it cannot be used. */
  static final class StaleDefaults extends RuntimeException {
    private static final long serialVersionUID = 1;
    private final transient List<String> roleSettings;

    private StaleDefaults(List<String> roleSettings) {
      super("the role's settings keep changing", null, false, false);
      this.roleSettings = roleSettings;
    }
  }

  OwnStartup(Interner<Parameters> values, Supplier<SessionDefaults> defaults) {
    this.values = values;
    this.defaults = defaults;
  }

  /** Records that a plain login has brought the defaults up to date since this failure. */
  void relearned(StaleDefaults since) {
    roleSettings = since.roleSettings;
  }

  /** Fails with {@link StaleDefaults} if a plain login must come first. */
  Future<ServerConnection> prepare(ServerConnection server, Map<String, String> startup) {
    return checkRoleSettings(server)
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

  private Future<?> checkRoleSettings(ServerConnection server) {
    server.access(defaults.get().access());
    if (!SessionDefaultsReader.showsRoleSettings(server.access())) {
      return Future.succeededFuture();
    }
    return SessionDefaultsReader.roleSettings(server)
        .compose(
            found ->
                found.equals(roleSettings)
                    ? Future.succeededFuture()
                    : Future.failedFuture(new StaleDefaults(found)));
  }
}
