package dev.carpool.pooler;

import dev.carpool.admin.console.Console;
import dev.carpool.admin.snapshot.LoginSnapshot;
import dev.carpool.config.BackendConfig;
import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.login.Admitted;
import dev.carpool.login.ClientLogin;
import dev.carpool.login.Login;
import dev.carpool.login.LoginTarget;
import dev.carpool.login.RefusalReason;
import dev.carpool.login.Security;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.topology.Backend;
import dev.carpool.topology.DatabaseSite;
import io.netty.channel.Channel;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.util.EnumMap;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;

/**
 * Takes one pooler's new connections. It sends a login to the console, a pause or the pools, and a
 * cancel request to the pools or the peers. Nothing here is on the query path. Belongs to that
 * event loop.
 */
final class LoginRouter implements LoginTarget {
  private final Pooler pooler;
  private final PoolerServices services;
  private final Function<byte[], Future<Boolean>> cancelInProcess;
  private final ClientLogin logins;
  private final ConsoleGate console;
  private final CancelPeers peers;
  private final HeldLogins held = new HeldLogins();
  private final Map<RefusalReason, Long> refused = new EnumMap<>(RefusalReason.class);
  private Security security;
  private Set<String> disabled = Set.of();

  LoginRouter(
      Context context,
      ServerLogin serverLogin,
      Pooler pooler,
      Security security,
      PoolerServices services,
      Function<byte[], Future<Boolean>> cancelInProcess) {
    this.pooler = pooler;
    this.security = security;
    this.services = services;
    this.cancelInProcess = cancelInProcess;
    console = new ConsoleGate(serverLogin, services.console());
    peers = new CancelPeers(context, serverLogin, services.meters());
    logins = new ClientLogin(context, () -> this.security, this, serverLogin, pooler.memory());
  }

  void accept(Channel channel, String listener) {
    services.logins().attempted();
    logins.accept(channel, listener);
  }

  @Override
  public Future<Admitted> admit(Login login) {
    if (Console.isConsole(login.database())) {
      return console.admit(login, pooler.config());
    }
    Future<Admitted> admitted =
        pooler.pauses().covers(login.database()) && !disabled.contains(login.database())
            ? held.hold(login.database(), pooler.config()).compose(resumed -> enter(login))
            : enter(login);
    return login.replication() == null ? admitted : admitted.map(services.logins()::replicating);
  }

  @Override
  public void refused(RefusalReason reason) {
    services.logins().refused(reason);
    refused.merge(reason, 1L, Long::sum);
  }

  @Override
  public Backend backend(BackendConfig config) {
    return services.backends().of(config);
  }

  @Override
  public Future<Void> cancel(byte[] key) {
    return peers.cancel(key, pooler.config().get(Settings.CANCEL_PEERS), cancelInProcess);
  }

  LoginSnapshot snapshot() {
    return new LoginSnapshot(logins.inProgress(), held.snapshot(), Map.copyOf(refused));
  }

  void vacate(DatabaseSite site) {
    logins.vacate(site);
  }

  void reconfigure(Security next) {
    security = next;
  }

  /** Refuses new clients of these databases, and of no others. */
  void disable(Set<String> databases) {
    disabled = databases;
  }

  /** Lets held logins go on after RESUME, or times them out. Call it several times a second. */
  void reviewHeld() {
    held.review(pooler.pauses(), pooler.config());
  }

  /** Lets the logins in progress finish, and refuses later ones but the console's. */
  void refuseNew() {
    logins.refuseNew(Pooler.stopping());
  }

  /** Whether a login that began before {@link #refuseNew} is still in progress. */
  boolean expectsClients() {
    return logins.expectsClients();
  }

  /** Refuses the logins in progress too. */
  void refuseAll() {
    refuseNew();
    logins.refuseAll(Pooler.stopping());
  }

  void close() {
    console.close();
  }

  private Future<Admitted> enter(Login login) {
    return disabled.contains(login.database())
        ? Future.failedFuture(
            PgError.fatal(
                SqlState.CANNOT_CONNECT_NOW, "database \"" + login.database() + "\" is disabled"))
        : pooler.admit(login);
  }
}
