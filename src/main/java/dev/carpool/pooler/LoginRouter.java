package dev.carpool.pooler;

import dev.carpool.admin.console.Console;
import dev.carpool.config.Settings;
import dev.carpool.connect.ServerLogin;
import dev.carpool.login.Admitted;
import dev.carpool.login.Login;
import dev.carpool.routing.PoolGroup;
import io.micrometer.core.instrument.MeterRegistry;
import io.vertx.core.Context;
import io.vertx.core.Future;
import java.util.List;
import java.util.function.Function;

/**
 * One pooler's front desk: it sends a login to the console, a pause or the pools, and a cancel
 * request to the pools or the peers. Nothing here is on the query path. Belongs to that event loop.
 */
final class LoginRouter {
  private static final int ROUND_MILLIS = 250;

  final Inspector inspector;

  private final Pooler pooler;
  private final ConsoleGate console;
  private final CancelPeers peers;
  private final WaitLog waits;
  private final HeldLogins held = new HeldLogins();
  private Pauses pauses = Pauses.NONE;

  LoginRouter(
      Context context,
      ServerLogin serverLogin,
      Pooler pooler,
      int index,
      Console console,
      MeterRegistry meters) {
    this.pooler = pooler;
    this.console = new ConsoleGate(serverLogin, console);
    inspector = new Inspector(pooler, index);
    waits = new WaitLog(inspector);
    peers = new CancelPeers(context, serverLogin, meters);
    context.owner().setPeriodic(1000, timer -> peers.refill());
    context.owner().setPeriodic(ROUND_MILLIS, timer -> round());
  }

  Future<Admitted> admit(Login login) {
    if (Console.isConsole(login.database())) {
      return console.admit(login, pooler.config());
    }
    return pauses.covers(login.database())
        ? held.hold(login.database(), pooler.config()).compose(resumed -> pooler.admit(login))
        : pooler.admit(login);
  }

  Future<Void> cancel(byte[] key, Function<byte[], Future<Boolean>> local) {
    return peers.cancel(key, pooler.config().get(Settings.CANCEL_PEERS), local);
  }

  /** Pauses these databases and resumes the others. */
  void pause(Pauses next) {
    Pauses before = pauses;
    pauses = next;
    for (PoolGroup group : List.copyOf(pooler.groups())) {
      if (next.covers(group.config().database())) {
        group.pool().pause();
      } else if (before.covers(group.config().database())) {
        group.pool().resume();
      }
    }
    held.review(pauses, pooler.config());
  }

  void close() {
    console.close();
  }

  private void round() {
    held.review(pauses, pooler.config());
    waits.check(pooler.groups(), pooler.config().get(Settings.LOG_WAIT_THRESHOLD));
  }
}
