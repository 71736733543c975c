package dev.carpool.connect;

import dev.carpool.backend.InternalQuery;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.PgError;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.topology.Backend;
import io.vertx.core.Future;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What a new session of one pool starts with, and which role and database it is of, as the latest
 * logins have shown. Belongs to the pool's event loop.
 */
final class PoolDefaults {
  private static final Logger LOG = LoggerFactory.getLogger(PoolDefaults.class);

  /** How many connections the server takes from roles with no privilege. */
  private static final String CAPACITY =
      """
      SELECT pg_catalog.current_setting('max_connections'),
        pg_catalog.current_setting('superuser_reserved_connections'),
        pg_catalog.current_setting('reserved_connections', true)
      """;

  final Identities identities = new Identities();
  final OwnStartup ownStartup;

  private final ServerConnector connector;
  private final Consumer<PgError> disconnectAll;
  private @Nullable SessionDefaults defaults;
  private int maxConnections;

  PoolDefaults(
      ServerConnector connector, Interner<Parameters> values, Consumer<PgError> disconnectAll) {
    this.connector = connector;
    this.disconnectAll = disconnectAll;
    ownStartup = new OwnStartup(values, () -> Objects.requireNonNull(defaults));
  }

  /** Null until a login has succeeded. */
  @Nullable SessionDefaults get() {
    return defaults;
  }

  int maxConnections() {
    return maxConnections;
  }

  /** Readies a new connection for the pool. */
  Future<ServerConnection> prepare(
      ServerConnection server, Map<String, String> startup, long loginBegan) {
    return startup.isEmpty()
        ? learn(server, loginBegan).map(server)
        : identify(identities.read(server), loginBegan)
            .compose(known -> ownStartup.prepare(server, startup));
  }

  /** Learns what a new connection starts with. Connections with other defaults retire. */
  Future<SessionDefaults> learn(ServerConnection server, long loginBegan) {
    Backend backend = connector.backend();
    long asked = connector.loop().now();
    return new InternalQuery(server)
        .send()
        .compose(
            answered -> {
              connector.answeredIn(connector.loop().now() - asked);
              InternalQuery capacity = new InternalQuery(server);
              List<String[]> rows = capacity.query(CAPACITY);
              capacity
                  .send()
                  .onSuccess(
                      done -> {
                        maxConnections = Integer.parseInt(rows.get(0)[0]);
                        backend.serverTakes(ordinarySlots(rows.get(0)));
                      });
              Future<Identities.Identity> identity = identities.read(server);
              return SessionDefaultsReader.read(server)
                  .compose(found -> identify(identity, loginBegan).map(found));
            })
        .map(
            found -> {
              SessionDefaults known = defaults;
              if (known == null || !known.absorb(found)) {
                logLimits(known, found);
                known = found;
                defaults = found;
                connector.pool().retireAll();
              }
              server.defaults(known);
              return known;
            });
  }

  /**
   * The connections and clients of a role or database that has lost its name must not meet those of
   * its successor, and no connection can be opened for them any more.
   */
  private Future<Void> identify(Future<Identities.Identity> identity, long loginBegan) {
    return identity.compose(
        found -> {
          if (identities.isReplacedBy(found, loginBegan, connector.loop().now())) {
            connector.changes().incrementAndGet();
            LOG.warn(
                "{}/{} now names another role or database",
                connector.config().database(),
                connector.config().user());
            connector.pool().retireAll();
            disconnectAll.accept(Identities.replaced());
          }
          return Future.succeededFuture();
        });
  }

  private static int ordinarySlots(String[] limits) {
    return Integer.parseInt(limits[0])
        - Integer.parseInt(limits[1])
        - (limits[2] == null ? 0 : Integer.parseInt(limits[2]));
  }

  /** Says once what a hardened server, or a login trigger, costs. */
  private void logLimits(@Nullable SessionDefaults before, SessionDefaults found) {
    Set<String> denied = new TreeSet<>(found.access().denied());
    denied.remove("ddl_check"); // No object of the server's, and its lack costs little.
    if (!denied.isEmpty() && (before == null || !before.access().equals(found.access()))) {
      boolean blind =
          denied.stream()
              .anyMatch(
                  name ->
                      !Set.of("set_config", "pg_database", "pg_db_role_setting").contains(name));
      LOG.warn(
          "{}/{} may not use {}. {}",
          connector.config().database(),
          connector.config().user(),
          denied,
          blind
              ? "What a statement reaches is unknown, so each transaction is followed by a probe and few reads share. Routines are found only by name, and what any other leaves in a session can be lost."
              : "Settings are restored more slowly, or a custom setting from ALTER ROLE changes for connected clients too.");
    }
    if (found.loginTrigger().needsOwnBackend()
        && (before == null || !before.loginTrigger().needsOwnBackend())) {
      LOG.warn(
          "a login trigger of {} leaves state that cannot be copied, so each client of {} gets a backend of its own",
          connector.config().database(),
          connector.config().user());
    }
  }

  Future<?> relearn() {
    long began = connector.loop().now();
    return connector
        .openOwn(Map.of())
        .compose(plain -> learn(plain, began).andThen(done -> plain.close()));
  }
}
